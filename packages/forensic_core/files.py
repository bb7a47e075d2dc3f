"""Finding a user's files, and writing ours so that none is ever seen half-written."""

import os
import shutil
import stat
import tempfile
from collections import Counter
from collections.abc import Callable, Collection, Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple

from forensic_core import progress
from forensic_core.text import for_terminal

AnyPath = str | os.PathLike[str]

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


class Entry(NamedTuple):
    """A regular file or, with an `error`, a path that should have been read and cannot be."""

    path: Path
    error: str | None = None


class Skipped:
    """A count of what was passed over, by reason, with an example of each."""

    def __init__(self) -> None:
        self.counts: Counter[str] = Counter()
        self.examples: dict[str, str] = {}

    def add(self, path: AnyPath, reason: str) -> None:
        """`reason` follows a count, of one or many: "not an image"."""
        self.counts[reason] += 1
        self.examples.setdefault(reason, for_terminal(os.fspath(path)))

    def __str__(self) -> str:
        parts = (
            f"{count:,} {reason} ({'such as ' * (count > 1)}{self.examples[reason]})"
            for reason, count in self.counts.most_common()
        )
        return f"Skipped {self.counts.total():,}: {'; '.join(parts)}." if self.counts else ""

    def note(self) -> None:
        """Tell the user, if there is anything to tell."""
        if self.counts:
            progress.note(str(self))


def as_paths(paths: AnyPath | Iterable[AnyPath]) -> list[Path]:
    """One path or several, as a list. A string is one path, and not a path for each letter."""
    return [Path(paths)] if isinstance(paths, str | os.PathLike) else list(map(Path, paths))


def walk(
    paths: AnyPath | Iterable[AnyPath], skipped: Skipped, ignore: Callable[[str], bool] = is_stray
) -> Iterator[Entry]:
    """The regular files among `paths` and under them, lazily and in sorted order.

    Everything else is accounted for. What cannot be reached, and a named path that gives no file,
    is an entry with an `error`. Names to `ignore`, pipes, devices, empty folders and loops of links
    that lie inside a folder are counted in `skipped`.
    """
    for top in as_paths(paths):
        entries = _walk(top, skipped, ignore)
        yield next(entries, Entry(top, "The folder holds no files to read."))
        yield from entries


def _walk(top: Path, skipped: Skipped, ignore: Callable[[str], bool]) -> Iterator[Entry]:
    # For each open folder: what identifies it, and its paths that are still to come.
    stack: list[tuple[object, Iterator[Path]]] = [(None, iter([top]))]
    while stack:
        if (path := next(stack[-1][1], None)) is None:
            stack.pop()
        elif path is not top and ignore(path.name):
            skipped.add(path, "hidden or left by the system")
        else:
            try:
                status = path.stat()
                names = sorted(os.listdir(path)) if stat.S_ISDIR(status.st_mode) else None  # noqa: PTH208
            except OSError as error:
                yield Entry(path, unreachable(path, error))
                continue
            identity = status.st_dev, status.st_ino
            if stat.S_ISREG(status.st_mode):
                yield Entry(path)
            elif names is None and path is top:
                yield Entry(path, "This is a pipe or a device. Save what it holds as a file.")
            elif names is None:
                skipped.add(path, "not a regular file")
            elif any(identity == above for above, _ in stack):
                skipped.add(path, "linked back to a folder above")
            elif names:
                stack.append((identity, map(path.joinpath, names)))
            elif path is not top:
                skipped.add(path, "with no files inside")


def unreachable(path: Path, error: OSError) -> str:
    """Why `path` could not be opened, in a sentence."""
    if not isinstance(error, FileNotFoundError):
        return f"It cannot be read: {error.strerror or error}."
    return "The link leads nowhere." if path.is_symlink() else "There is no such file or folder."


def find_files(paths: Iterable[AnyPath], suffixes: Collection[str] | None = None) -> list[Path]:
    """The files under each folder that end in one of the lower-case suffixes, in sorted order.

    Only what cannot be read is noted, so use `walk` where a user must hear of every file.
    A path that is no folder is kept as given, so that its reader can say what is wrong with it.
    """
    endings = ("",) if suffixes is None else tuple(suffixes)
    found: list[Path] = []
    for top in as_paths(paths):
        if not top.is_dir():
            found.append(top)
            continue
        for path, error in _walk(top, Skipped(), is_stray):
            if error:
                progress.note(f"Skipped {path}. {error}")
            elif path.name.lower().endswith(endings):
                found.append(path)
    return found
