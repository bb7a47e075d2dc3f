"""Finding a user's files, and writing ours so that none is ever seen half-written."""

import os
import shutil
import tempfile
from collections.abc import Collection, Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path

SYSTEM_FILES = {"thumbs.db", "desktop.ini", "__macosx"}


@contextmanager
def atomic(path: Path) -> Iterator[Path]:
    """Give a hidden path at which to write a file or folder; it becomes `path` once complete."""
    path.parent.mkdir(parents=True, exist_ok=True)
    scratch = Path(tempfile.mkdtemp(prefix=".partial-", dir=path.parent))
    try:
        draft = scratch / path.name
        yield draft
        if draft.is_file():
            with draft.open("r+b") as file:
                os.fsync(file.fileno())
        draft.replace(path)
    finally:
        shutil.rmtree(scratch, ignore_errors=True)


def write_text(path: Path, text: str) -> None:
    with atomic(path) as draft:
        draft.write_text(text, encoding="utf-8", errors="backslashreplace", newline="")


def is_stray(name: str) -> bool:
    """Whether a file or folder is hidden, or was left by an operating system."""
    return name.startswith(".") or name.lower() in SYSTEM_FILES


def find_files(paths: Iterable[Path | str], suffixes: Collection[str] | None = None) -> list[Path]:
    """The files under each folder that end in one of the lower-case suffixes, in sorted order.

    A path that is no folder is kept as given, so that its reader can say what is wrong with it.
    """
    endings = ("",) if suffixes is None else tuple(suffixes)
    found: list[Path] = []
    for path in map(Path, paths):
        found += _walk(path, endings, frozenset()) if path.is_dir() else [path]
    return found


def _walk(folder: Path, endings: tuple[str, ...], ancestors: frozenset[Path]) -> Iterator[Path]:
    real = folder.resolve()
    if real in ancestors:  # a link back to a folder above
        return
    for entry in sorted(folder.iterdir()):
        if is_stray(entry.name):
            continue
        if entry.is_dir():
            yield from _walk(entry, endings, ancestors | {real})
        elif entry.name.lower().endswith(endings):
            yield entry
