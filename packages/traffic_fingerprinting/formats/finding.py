"""Which files hold traces, and in what format. Everything else is counted."""

import gzip
import os
import re
import zlib
from collections.abc import Iterable
from pathlib import Path
from typing import IO, cast

from forensic_core import progress
from forensic_core.errors import UserError
from forensic_core.files import AnyPath, Entry, Skipped, as_paths, walk

ABOUT = "telltrace.json"  # says how an exported folder was made
CAPTURE_SUFFIX = re.compile(r"\.(pcapng|pcap|cap|dmp)(\d*)(\.gz)?$", re.IGNORECASE)
GZIP_ERRORS = (EOFError, gzip.BadGzipFile, zlib.error)

_GZIP = b"\x1f\x8b"
_CAPTURE = re.compile(
    rb"\xa1\xb2(\xc3\xd4|\x3c\x4d)|(\xd4\xc3|\x4d\x3c)\xb2\xa1|\n\r\r\n....(\x1a\x2b|\x4d\x3c)",
    re.DOTALL,
)
_OTHER_NAMES = re.compile(
    rf"(readme|licen[cs]e|copying|notes)(\.\w+)?|{re.escape(ABOUT)}"
    r"|.*\.(md|log|png|jpe?g|pdf|html|py|sh|model|safetensors)",
    re.IGNORECASE,
)
_BACKUP_NAMES = re.compile(r".*~|~\$.*|.*\.bak", re.IGNORECASE)
# A line of numbers and directions, as opposed to a program's messages.
_PACKET_LINE = re.compile(rb"[\d.]+([ \t,;]+([-+]?[\d.]+|[sr][np]?|in|out)){1,5}", re.I)
_START = 512  # bytes that show a file's format


def open_unpacked(path: Path) -> IO[bytes]:
    """The file, or what it holds if it is gzipped."""
    with path.open("rb") as file:
        is_packed = file.read(2) == _GZIP
    return cast(IO[bytes], gzip.open(path)) if is_packed else path.open("rb")


def start_of(path: Path) -> bytes:
    """Of a damaged gzip file, only its mark."""
    try:
        with open_unpacked(path) as file:
            return file.read(_START)
    except GZIP_ERRORS:
        return _GZIP


def is_capture(path: Path, start: bytes) -> bool:
    """The reader of captures saves what it can of a damaged gzip file, so it gets those too."""
    return bool(_CAPTURE.match(start) or CAPTURE_SUFFIX.search(path.name)) or start == _GZIP


def is_named_as_other(name: str) -> bool:
    return bool(_OTHER_NAMES.fullmatch(name) or _BACKUP_NAMES.fullmatch(name))


def refuse_lfs_pointer(path: Path, start: bytes) -> None:
    if start.startswith(b"version https://git-lfs."):
        raise UserError(
            f"{path} is a Git LFS pointer, which stands in for the real file. "
            "Fetch that with `git lfs pull`."
        )


def find_traces(paths: AnyPath | Iterable[AnyPath]) -> list[Entry]:
    """The captures and trace files among `paths` and under them; a note counts the rest.

    What cannot be reached, and a named folder without traces, is an entry with an `error`.
    """
    skipped, entries = Skipped(), list[Entry]()
    for top in as_paths(paths):
        before = len(entries)
        for entry in walk(top, skipped):
            if not (entry.error or os.access(entry.path, os.R_OK)):
                entries.append(Entry(entry.path, "It cannot be read: Permission denied."))
            elif entry.error or entry.path == top or _may_hold_traces(entry.path):
                entries.append(entry)
            else:
                skipped.add(entry.path, "named as a note, log, picture, script, model or backup")
        if len(entries) == before:
            entries.append(
                Entry(
                    top,
                    "There are no trace files here. If one was skipped, end its name with .txt.",
                )
            )
    skipped.note()
    return entries


def trace_files(folder: Path) -> list[Path]:
    """The captures and trace files under a folder. What cannot be reached is noted."""
    entries = find_traces(folder)
    if not (files := [path for path, error in entries if not error]):
        raise UserError(f"{entries[0].path}: {entries[0].error}")
    for path, error in entries:
        if error:
            progress.note(f"Skipped {path}. {error}")
    return files


def _may_hold_traces(path: Path) -> bool:
    """A file with the name of something else must show packets."""
    if _BACKUP_NAMES.fullmatch(path.name):
        return False
    if not _OTHER_NAMES.fullmatch(path.name):
        return True
    try:
        start = start_of(path)
    except OSError:
        return False
    lines = [line for line in start.splitlines() if line.strip()]
    packets = [line for line in lines if _PACKET_LINE.fullmatch(line.strip())]
    return bool(_CAPTURE.match(start)) or 2 * len(packets) > len(lines)
