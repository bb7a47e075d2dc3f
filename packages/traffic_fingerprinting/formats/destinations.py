"""New files and folders for exports, which appear whole and never replace anything."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO

from forensic_core.errors import UserError
from forensic_core.files import atomic


def check_new_folder(folder: Path) -> None:
    if os.path.lexists(folder) and (not folder.is_dir() or any(folder.iterdir())):
        raise UserError(f"{folder} already exists. Name a new or empty folder.")


def check_new_file(path: Path) -> None:
    if os.path.lexists(path):
        raise UserError(f"{path} already exists. Name a new file.")


@contextmanager
def new_folder(folder: Path) -> Iterator[Path]:
    check_new_folder(folder)
    with atomic(folder.resolve()) as draft:
        draft.mkdir()
        yield draft


@contextmanager
def new_file(path: Path) -> Iterator[BinaryIO]:
    check_new_file(path)
    with atomic(path) as draft, draft.open("wb") as file:
        yield file
