"""The sites, splits and groups that the names of files and folders give."""

import re
import unicodedata
from collections.abc import Iterable
from dataclasses import replace
from itertools import takewhile
from pathlib import PurePosixPath
from urllib.parse import unquote

import numpy as np

from forensic_core import progress
from forensic_core.errors import UserError
from forensic_core.files import is_stray
from forensic_core.predictions import UNMONITORED
from traffic_fingerprinting.traces import TraceSet

#: What some system forbids in a file's name, and the `#` that marks a trace within a file.
UNSAFE = re.compile(r'[\0-\x1f/\\:*?"<>|#]|^\.|[. ]$')

# Folders that sort traces without naming their site.
_TRAIN = {"train", "training"}
_TEST = {"test", "testing"}
_WRAPPERS = {"monitored", "valid", "validation", "val"} | _TRAIN | _TEST

_YEAR, _DAY = r"(?:19|20)\d\d", r"[0-3]?\d"
_MONTH = r"(?:[01]?\d|(?:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*)"
_DATE = (
    rf"(?:{_YEAR}[-_.]{_MONTH}[-_.]{_DAY}|(?:{_DAY}[-_.]{_MONTH}|{_MONTH}[-_.]{_DAY})[-_.]{_YEAR}"
    rf"|{_YEAR}[01]\d[0-3]\d|\d\d-\d\d-\d\d)(?:[-_.:+ Thm]\d+)*[sZ]?"
)
#: tor-browser-crawler's folder for one visit: batch, site and visit.
CRAWLED = re.compile(rf"(?!{_DATE}$)\d+_(?P<site>.+)_\d+")
_SUFFIXES = r"(?:\.\d+)?(?:\.[a-z]\w*)*"
_VISIT_NAMES = [
    re.compile(pattern + _SUFFIXES, re.IGNORECASE)
    for pattern in (
        r"(?P<number>\d+)",
        _DATE,
        rf"(?P<site>.+?)[-_ ]{_DATE}",
        rf"(?:{_DATE}[-_])?(?P<site>.+)[-_]\d+",
    )
]
_NAMED_BY_SITE = re.compile(r".+\.\d+\.(txt|log)")  # as `writing.names_by_site` names files
_INNER_NAME = re.compile(r"#(?=[^/]*$)")


def natural_key(name: str) -> list[str | int]:
    """A sort key that puts `2-9` before `2-10`."""
    return [int(part) if i % 2 else part for i, part in enumerate(re.split(r"(\d+)", name))]


def sorted_sites(sites: Iterable[str]) -> list[str]:
    """The distinct sites in natural order, with unmonitored last."""
    return sorted(set(sites), key=lambda site: (site == UNMONITORED, natural_key(site)))


def site_name(label: str) -> str:
    """A label in its one spelling: accents are composed, and -1 is UNMONITORED."""
    return (
        UNMONITORED if label.lower() in (UNMONITORED, "-1") else unicodedata.normalize("NFC", label)
    )


def folder_name(site: str) -> str:
    """The name of a folder that is safe on every system, and reads back as this site."""

    def escaped(found: re.Match[str]) -> str:
        return f"%{ord(found[0]):02X}"

    name = UNSAFE.sub(escaped, re.sub("%(?=[0-9a-fA-F]{2})", escaped, site))
    is_reserved = name.lower() in _WRAPPERS or is_stray(name)
    return re.sub("^.", escaped, name) if is_reserved else name


def site_folders(name: str) -> list[str]:
    """The sites that the folders in a relative path could name, from the top down."""
    *folders, file = _INNER_NAME.split(name)[0].split("/")
    sites = [folder for folder in folders if folder.lower() not in _WRAPPERS]
    if _NAMED_BY_SITE.fullmatch(file):
        sites = [unquote(site) if folder_name(unquote(site)) == site else site for site in sites]
    crawled = sites and CRAWLED.fullmatch(sites[-1])
    if crawled and (file.startswith("capture") or not re.search(r"\d", file)):
        sites = [*(site for site in sites if site_name(site) == UNMONITORED), crawled["site"]]
    return list(map(site_name, sites))


def is_unmonitored(name: str) -> bool:
    """Whether a relative path lies under a folder of unmonitored visits."""
    return UNMONITORED in site_folders(name)


def site_of(name: str) -> str:
    """The site of a file, from its folders or else its own name; "" if neither tells."""
    if sites := site_folders(name):
        return UNMONITORED if UNMONITORED in sites else sites[0]
    for pattern in _VISIT_NAMES:
        if visit := pattern.fullmatch(PurePosixPath(name).name):
            parts = visit.groupdict()
            return UNMONITORED if "number" in parts else site_name(parts.get("site", ""))
    return ""


def split_of(name: str) -> str:
    """The split that a name gives (`train` and `test`, or `.sto` and `.query`), or ""."""
    path = PurePosixPath(_INNER_NAME.split(name.lower())[0])
    marks = {*path.parts[:-1], path.stem, path.suffix}
    return "train" if marks & {".sto", *_TRAIN} else "test" if marks & {".query", *_TEST} else ""


def named_after(traces: TraceSet, name: str) -> TraceSet:
    """One file's traces with its relative path as their name, and its site where they have none."""
    site = site_of(name)
    has_own = np.array([bool(sites) for sites in traces.label_sets], bool)
    labels = np.where(has_own & (not is_unmonitored(name)), traces.labels, site)
    inner = [f"#{each.replace('/', '_')}" if len(traces) > 1 else "" for each in traces.names]
    return replace(traces, labels=labels, names=np.array([name + each for each in inner], str))


def with_splits_and_groups(traces: TraceSet) -> TraceSet:
    """The traces with a split and a group from each one's name, where its file gave none.

    An unmonitored site is the folder under `unmonitored/`, or the `<site>` of a `<site>-<visit>`
    name. A prefix that all of them have, as in `capture-1` and `capture-2`, names no site.
    """
    names = traces.names.tolist()
    rows = np.flatnonzero(traces.labels == UNMONITORED).tolist()
    prefixes = {row: _site_in_file_name(names[row]) for row in rows}
    prefixes_differ = len(set(prefixes.values())) > 1
    groups = traces.groups.tolist()
    for row in rows:
        folder = next((site for site in site_folders(names[row]) if site != UNMONITORED), "")
        groups[row] = groups[row] or folder or (prefixes[row] if prefixes_differ else "")
    files = [_INNER_NAME.split(name)[0] for name in names]
    sides = {file: split_of(file) for file in set(files)}
    splits = [given or sides[file] for given, file in zip(traces.splits, files, strict=True)]
    return replace(traces, groups=np.array(groups, str), splits=np.array(splits, str))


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
    """Refuse or note a tree of files in which other folders may be meant as the sites."""
    paths = {name: name.split("/") for name in names if not is_unmonitored(name)}
    filed = {name: folders for name in paths if (folders := site_folders(name))}
    sites = {folders[0] for folders in filed.values()}
    parents = {
        tuple(takewhile(lambda part: part.lower() in _WRAPPERS, paths[name])) for name in filed
    }
    for name, parts in paths.items():
        beside_sites = name not in filed and len(parts) > 1 and tuple(parts[:-2]) in parents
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
