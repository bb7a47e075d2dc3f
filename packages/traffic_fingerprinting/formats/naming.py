"""What file and folder names say about sites and visits."""

import re
from pathlib import PurePosixPath

import numpy as np

from forensic_core import progress
from forensic_core.errors import UserError
from forensic_core.predictions import UNMONITORED
from traffic_fingerprinting.traces import TraceSet

# Folders that sort traces without naming their site.
TRAIN_FOLDERS = {"train", "training"}
TEST_FOLDERS = {"test", "testing"}
_WRAPPERS = {"monitored", "valid", "validation", "val"} | TRAIN_FOLDERS | TEST_FOLDERS
_VISIT = re.compile(r"(?:(?P<site>.+)[-_])?\d+(?:\.[a-z]\w*)*", re.IGNORECASE)


def natural_key(name: str) -> list[str | int]:
    """Sorts `2-9` before `2-10`."""
    return [int(part) if i % 2 else part for i, part in enumerate(re.split(r"(\d+)", name))]


def site_folders(name: str) -> list[str]:
    """The folders above a relative path that could name a site."""
    return [part for part in PurePosixPath(name).parts[:-1] if part.lower() not in _WRAPPERS]


def is_unmonitored(name: str) -> bool:
    return any(part.lower() == UNMONITORED for part in site_folders(name))


def site_of(name: str) -> str:
    """The site of a one-trace file, from its folder or else its name; "" if neither tells."""
    if folders := site_folders(name):
        return folders[0]
    visit = _VISIT.fullmatch(PurePosixPath(name).name)
    return (visit["site"] or UNMONITORED) if visit else ""


def check_folders(names: list[str]) -> None:
    """Refuse, or spell out, a layout of files in which other folders may be meant as the sites."""
    paths = {name: name.split("/") for name in names if not is_unmonitored(name)}
    filed = {name: folders for name in paths if (folders := site_folders(name))}
    sites = {folders[0] for folders in filed.values()}
    homes = {tuple(paths[name][: paths[name].index(site)]) for name, (site, *_) in filed.items()}
    for name, parts in paths.items():
        beside_sites = name not in filed and len(parts) > 1 and tuple(parts[:-2]) in homes
        if beside_sites and site_of(name) not in sites:
            raise UserError(
                f"The site of {name} is unclear: a folder named `{parts[-2]}` sorts visits, and "
                "names no site. Rename it if it is a site, or move its files into their sites' "
                f"folders or `{UNMONITORED}`."
            )
    if nested := [name for name, folders in filed.items() if len(folders) > 1]:
        progress.note(
            f"The top folder names the site, so {nested[0]} is a visit to {site_of(nested[0])}. "
            "If the inner folders are the sites, put them on top."
        )


def number_sites(traces: TraceSet) -> tuple[list[str], np.ndarray]:
    """The sites as exports number them, with unmonitored last, and each trace's number."""
    if (traces.labels == "").any():
        raise UserError("This format needs a site for every trace, and some have none.")
    sites = sorted(set(traces.labels.tolist()), key=lambda s: (s == UNMONITORED, natural_key(s)))
    number = {site: i for i, site in enumerate(sites)}
    return sites, np.array([number[label] for label in traces.labels], dtype=np.int64)
