"""What file and folder names say about sites and visits."""

import re
from dataclasses import replace
from pathlib import PurePosixPath

import numpy as np

from forensic_core import progress
from forensic_core.errors import UserError
from forensic_core.predictions import UNMONITORED
from traffic_fingerprinting.traces import TraceSet

# Folders that sort traces without naming their site.
_TRAIN = {"train", "training"}
_TEST = {"test", "testing"}
_WRAPPERS = {"monitored", "valid", "validation", "val"} | _TRAIN | _TEST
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


def split_of(name: str) -> str:
    """The side that a name gives (`train` and `test`, or `.sto` and `.query`), or ""."""
    path = PurePosixPath(name.lower().partition("#")[0])
    marks = {*path.parts[:-1], path.stem, path.suffix}
    return "train" if marks & {".sto", *_TRAIN} else "test" if marks & {".query", *_TEST} else ""


def with_columns(traces: TraceSet) -> TraceSet:
    """Fill in each trace's split and group from its name, where its file did not hold them.

    An unmonitored site is the folder under `unmonitored/`, or the `<site>` of a `<site>-<visit>`
    name. A prefix that all of them have, as in `capture-1` and `capture-2`, names no site.
    """
    names = traces.names.tolist()
    rows = np.flatnonzero(traces.labels == UNMONITORED).tolist()
    prefixes = {row: _site_in_file_name(names[row]) for row in rows}
    telling = len(set(prefixes.values())) > 1
    groups = traces.groups.tolist()
    for row in rows:
        groups[row] = groups[row] or _site_folder(names[row]) or prefixes[row] * telling
    files = [name.partition("#")[0] for name in names]
    sides = {file: split_of(file) for file in set(files)}
    splits = [given or sides[file] for given, file in zip(traces.splits, files, strict=True)]
    return replace(traces, groups=np.array(groups, str), splits=np.array(splits, str))


def _site_folder(name: str) -> str:
    return next((part for part in site_folders(name) if part.lower() != UNMONITORED), "")


def _site_in_file_name(name: str) -> str:
    file, _, inner = PurePosixPath(name).name.lower().partition("#")
    stem, _, suffix = file.rpartition(".")
    if suffix in ("sto", "query"):  # Zhuo has a file for each site, and Siby one for each round
        return stem
    if suffix == "json":
        return inner
    site = site_of(inner or file)
    return "" if site == UNMONITORED else site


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


def number_sites(traces: TraceSet) -> dict[str, int]:
    """The sites as exports number them, with unmonitored last."""
    if not all(label_sets := traces.label_sets):
        raise UserError(
            f"This format needs a site for every trace, and {traces.names[label_sets.index(())]} "
            "has none. Use one folder for each site, or name files <site>-<visit>."
        )
    sites = sorted(set().union(*label_sets), key=lambda s: (s == UNMONITORED, natural_key(s)))
    return {site: number for number, site in enumerate(sites)}
