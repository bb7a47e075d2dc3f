"""The public data sets: what each is, whom to credit, and where it is on this machine.

Only `download` opens a connection.
"""

import os
import tomllib
from dataclasses import dataclass
from pathlib import Path

from filelock import FileLock

from forensic_core import cache
from forensic_core.catalogue.archives import unpack
from forensic_core.errors import UserError, unknown
from forensic_core.files import atomic, is_stray, write_text


@dataclass(frozen=True)
class DataSet:
    """An entry of `catalogue.toml`."""

    name: str
    kind: str
    content: str
    credit: str
    terms: str
    #: Where a person can get it.
    origin: str
    #: Its folder or archive under `TELLTRACE_DATA`.
    path: str
    #: The digest of the copy on which the recorded results rest.
    fingerprint: str
    #: A pinned address under which the files of `checksums/<name>.tsv` lie.
    source: str | None = None


_entries = tomllib.loads(Path(__file__).with_name("catalogue.toml").read_text(encoding="utf-8"))
CATALOGUE = {name: DataSet(name, **fields) for name, fields in _entries.items()}


def entry(name: str) -> DataSet:
    """The catalogued data set of this name."""
    if name not in CATALOGUE:
        raise unknown("data set", name, CATALOGUE)
    return CATALOGUE[name]


class MissingData(UserError):
    """A catalogued set is not on this machine."""


def find(name: str) -> Path | None:
    """The set's folder or archive: under `TELLTRACE_DATA`, or else where `fetch` put it."""
    data = entry(name)
    roots = [Path(root).expanduser().absolute() for root in [os.getenv("TELLTRACE_DATA")] if root]
    places = [root / place for root in roots for place in (data.path, name, Path(data.path).name)]
    return next((place for place in [*places, fetched_path(data)] if place.exists()), None)


def fetched_path(data: DataSet) -> Path:
    """Where `fetch` puts a data set."""
    return cache.cache_dir("data") / data.name


def locate(name: str) -> Path:
    """The folder that holds the set's files. An archive is unpacked into the cache, once."""
    found = find(name)
    if found is None:
        data = entry(name)
        get = f"run `telltrace data fetch {name}`" if data.source else f"see {data.origin}"
        raise MissingData(
            f"The data set {name} is not on this machine. Set TELLTRACE_DATA to a folder "
            f"that holds {data.path}, or {get}."
        )
    return _innermost(found if found.is_dir() else _unpacked(found))


def fingerprint(name: str) -> str:
    """A digest of the set's files or, where it is absent, of the catalogued copy."""
    found = find(name)
    if found is None:
        return entry(name).fingerprint
    if found.is_dir():
        return cache.digest_files([locate(name)])
    remembered = _unpacked(found).with_suffix(".fingerprint")
    if not remembered.exists() or remembered.stat().st_size != cache.KEY_LENGTH:
        write_text(remembered, cache.digest_files([locate(name)]))
    return remembered.read_text(encoding="utf-8")


def _unpacked(archive: Path) -> Path:
    folder = cache.cache_dir("unpacked") / cache.sha256(archive)[: cache.KEY_LENGTH]
    with FileLock(folder.with_suffix(".lock")):
        if not folder.exists():
            with atomic(folder) as draft:
                unpack(archive, draft)
    return folder


def _innermost(folder: Path) -> Path:
    """Step past the single folder in which many archives wrap their files."""
    entries = [path for path in folder.iterdir() if not is_stray(path.name)]
    return _innermost(entries[0]) if len(entries) == 1 and entries[0].is_dir() else folder
