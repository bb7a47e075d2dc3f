"""The catalogue's entries, read from `catalogue.toml`."""

import tomllib
from dataclasses import dataclass
from pathlib import Path

from forensic_core.errors import unknown


@dataclass(frozen=True)
class DataSet:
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
    if name not in CATALOGUE:
        raise unknown("data set", name, CATALOGUE)
    return CATALOGUE[name]
