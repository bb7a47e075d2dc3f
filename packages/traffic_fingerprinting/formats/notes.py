"""Collecting the notes about single files, so that a folder of them gives each note once."""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from forensic_core import progress


class _Recorder(progress.Listener):
    def __init__(self) -> None:
        self.notes: list[str] = []

    def note(self, text: str) -> None:
        self.notes.append(text)


@contextmanager
def collect_notes() -> Iterator[list[str]]:
    """Keep the notes that are made inside, instead of showing them."""
    recorder = _Recorder()
    with progress.listening(recorder):
        yield recorder.notes


class FileNotes:
    """Notes by file. Those that differ only in their numbers are reported as one."""

    def __init__(self) -> None:
        self._first: dict[str, str] = {}
        self._files: dict[str, set[Path]] = {}

    @contextmanager
    def about(self, path: Path) -> Iterator[None]:
        """Collect the notes that are made inside, as notes about this file."""
        with collect_notes() as notes:
            yield
        for text in notes:
            self.add(path, text)

    def add(self, path: Path, text: str) -> None:
        kind = re.sub(r"\d[\d.,:a-f-]*", "0", text)
        self._first.setdefault(kind, f"{path}: {text}")
        self._files.setdefault(kind, set()).add(path)

    def note(self) -> None:
        """Report each kind of note once, with its first file and a count of the others."""
        for kind, text in self._first.items():
            more = len(self._files[kind]) - 1
            progress.note(
                f"{text} The same holds for {more:,} more of the files." if more else text
            )
