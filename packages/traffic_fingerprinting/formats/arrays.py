"""The arrays of an npz file, which is trusted neither with memory nor to run code."""

import math
import pickletools
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO

import numpy as np
from numpy.lib import format as npy

from forensic_core.errors import UserError

LARGEST_UNPACKED = 16 * 2**30  # bytes in one array; WFlib's own largest set has 8.5 GB
MOST_ROWS = 5_000_000  # AWF's largest set has 2.3 million
#: Larger arrays need a byte of file for every so many values. Real ones have one for every 20.
SMALL_ARRAY, MOST_VALUES_A_BYTE = 2**24, 100

_ROW_COST = 20  # a row takes as much memory as this many values
_PICKLED_LABELS = (
    "Only labels may be objects, and only strings: pickles can run code, so none is loaded."
)


def is_overpacked(values: int, rows: int, file_size: int) -> bool:
    """Whether an array would take memory out of all proportion to its file."""
    return values + _ROW_COST * rows > max(SMALL_ARRAY, MOST_VALUES_A_BYTE * file_size)


class Archive:
    def __init__(self, path: Path, members: zipfile.ZipFile) -> None:
        self.path, self._members = path, members
        self.names = [name[:-4] for name in members.namelist() if name.endswith(".npy")]

    def read(self, name: str) -> np.ndarray:
        entry = self._members.getinfo(f"{name}.npy")
        with self._members.open(entry) as file:
            version = npy.read_magic(file)
            read_header = (
                npy.read_array_header_1_0 if version < (2, 0) else npy.read_array_header_2_0
            )
            shape, _, dtype = read_header(file)
            self._check_size(name, shape, max(entry.file_size, math.prod(shape) * dtype.itemsize))
            if dtype.hasobject:
                return self._strings(file, shape)
            file.seek(0)
            return npy.read_array(file, allow_pickle=False)

    def _check_size(self, name: str, shape: tuple[int, ...], size: int) -> None:
        rows = shape[0] if shape else 1
        if size > LARGEST_UNPACKED or rows > MOST_ROWS:
            raise UserError(
                f"{self.path}: {name} is past the limit of {MOST_ROWS:,} rows or "
                f"{LARGEST_UNPACKED >> 30} GiB unpacked. Split it."
            )
        packed = self.path.stat().st_size
        if is_overpacked(max(math.prod(shape), size // 8), rows, packed):
            raise UserError(
                f"{self.path} has {packed:,} bytes, yet {name} would unpack to {size:,}. That is "
                f"past the limit of {MOST_VALUES_A_BYTE} values for each byte of a file. If it is "
                "sound, save it again without compression."
            )

    def _strings(self, file: IO[bytes], shape: tuple[int, ...]) -> np.ndarray:
        """AWF's labels are a pickled list of strings. They are picked out of its instructions."""
        strings: list[str] = []
        memo: dict[object, str | None] = {}
        listing, last = False, None
        for code, argument, _ in pickletools.genops(file):
            if code.name in ("BINPUT", "LONG_BINPUT", "MEMOIZE"):
                memo[len(memo) if argument is None else argument] = last
                continue
            is_text = code.name.endswith(("UNICODE", "STRING"))
            last = argument if is_text else memo.get(argument) if "GET" in code.name else None
            listing |= code.name == "EMPTY_LIST"
            if listing and last is not None:
                strings.append(last)
        if shape != (len(strings),):
            raise UserError(f"{self.path} holds an array of objects. {_PICKLED_LABELS}")
        return np.array(strings, str)


@contextmanager
def open_npz(path: Path) -> Iterator[Archive]:
    try:
        with zipfile.ZipFile(path) as members:
            yield Archive(path, members)
    except MemoryError:
        raise UserError(f"{path} does not fit in this machine's memory. Split it.") from None
    except (
        ValueError,
        EOFError,
        RuntimeError,
        SyntaxError,
        zipfile.BadZipFile,
        zlib.error,
    ) as error:
        raise UserError(f"{path} is not an npz file, or is damaged ({error}).") from None
