"""Reading WFlib's and AWF's npz: labels, and a zero-padded row of signed numbers for each trace."""

import math
import pickletools
import zipfile
import zlib
from dataclasses import replace
from pathlib import Path
from typing import IO, Any

import numpy as np
from numpy.lib import format as npy

from forensic_core import progress
from forensic_core.errors import UserError
from forensic_core.predictions import UNMONITORED
from traffic_fingerprinting.formats import plausibility
from traffic_fingerprinting.formats.naming import site_name
from traffic_fingerprinting.formats.plausibility import LARGEST_SIZE, ZEROS_AND_ONES, NotTraces
from traffic_fingerprinting.formats.roles import Hints, Role, how_to_state
from traffic_fingerprinting.traces import Trace, TraceSet, make_trace

LARGEST_UNPACKED = 16 * 2**30  # bytes in one array; WFlib's own largest set has 8.5 GB
MAX_ROWS = 5_000_000  # AWF's largest set has 2.3 million
#: Larger arrays need a byte of file for every so many values. Real ones have one for every 20.
SMALL_ARRAY, MAX_VALUES_PER_BYTE = 2**24, 100

_ROW_COST = 20  # a row takes as much memory as this many values
_ROWS, _LABELS = ("X", "x", "data"), ("y", "Y", "labels", "label")
_EXTRAS = ("sites", "groups", "splits")  # what `export` adds, beside `about`
_SAMPLE = 100  # rows that show what the numbers are
_MAX_BACKWARD = 0.1  # of the steps from one number to the next, if they are times
_MIN_UNMONITORED = 10
_DAMAGE = (ValueError, EOFError, RuntimeError, SyntaxError, zipfile.BadZipFile, zlib.error)


def read_npz(path: Path, hints: Hints) -> TraceSet:
    """Each row's packets, in the file's order. `hints` may give roles to the arrays X and y."""
    try:
        with zipfile.ZipFile(path) as archive:
            names = [name[:-4] for name in archive.namelist() if name.endswith(".npy")]
            x, y = (next((n for n in known if n in names), "") for known in (_ROWS, _LABELS))
            if not x:
                raise NotTraces(
                    "it is not an npz file with arrays X and y, or data and labels. It holds: "
                    f"{', '.join(names[:10]) or 'no arrays. Unpack it, or save a workbook as CSV'}."
                )
            wanted = {x, y, *(_EXTRAS if "about" in names else ())} & {*names}
            arrays = {name: _read_array(archive, name, path.stat().st_size) for name in wanted}
    except MemoryError:
        raise UserError("it does not fit in this machine's memory. Split it.") from None
    except _DAMAGE as error:
        raise UserError(f"it is not an npz file, or is damaged ({error}).") from None
    if unread := sorted({*names} - wanted - {"about"}):
        progress.note(f"Of its arrays, {', '.join(unread[:10])} went unread.")
    traces = _traces(arrays[x], x, hints.roles.get(x.lower(), Role()))
    if y:
        traces = _labelled(traces, arrays[y], arrays.get("sites"), y, hints.roles.get(y.lower()))
    columns: dict[str, Any] = {name: arrays[name].astype(str) for name in wanted & {*_EXTRAS[1:]}}
    return replace(traces, **{k: v for k, v in columns.items() if v.shape == traces.shape})


def is_overpacked(values: int, rows: int, file_size: int) -> bool:
    """Whether an array would take memory out of all proportion to its file."""
    return values + _ROW_COST * rows > max(SMALL_ARRAY, MAX_VALUES_PER_BYTE * file_size)


def _read_array(archive: zipfile.ZipFile, name: str, file_size: int) -> np.ndarray:
    """One array, after a check of its size. Nothing is unpickled."""
    entry = archive.getinfo(f"{name}.npy")
    with archive.open(entry) as file:
        is_old = npy.read_magic(file) < (2, 0)
        shape, _, dtype = (npy.read_array_header_1_0 if is_old else npy.read_array_header_2_0)(file)
        values, rows = math.prod(shape), shape[0] if shape else 1
        size = max(entry.file_size, values * dtype.itemsize)
        if size > LARGEST_UNPACKED or rows > MAX_ROWS:
            raise UserError(
                f"{name} is past the limit of {MAX_ROWS:,} rows or {LARGEST_UNPACKED >> 30} GiB "
                "unpacked. Split it."
            )
        if is_overpacked(max(values, size // 8), rows, file_size):
            raise UserError(
                f"it has {file_size:,} bytes, yet {name} would unpack to {size:,}. That is past "
                f"the limit of {MAX_VALUES_PER_BYTE} values for each byte of a file. If it is "
                "sound, save it again without compression."
            )
        if dtype.hasobject:
            return _pickled_strings(file, shape)
        file.seek(0)
        return npy.read_array(file, allow_pickle=False)


def _pickled_strings(file: IO[bytes], shape: tuple[int, ...]) -> np.ndarray:
    """AWF's labels, picked out of a pickle's instructions without running them."""
    strings: list[str] = []
    memo: dict[object, str | None] = {}
    is_in_list, last = False, None
    for code, argument, _ in pickletools.genops(file):
        if code.name in ("BINPUT", "LONG_BINPUT", "MEMOIZE"):
            memo[len(memo) if argument is None else argument] = last
            continue
        is_text = code.name.endswith(("UNICODE", "STRING"))
        last = argument if is_text else memo.get(argument) if "GET" in code.name else None
        is_in_list |= code.name == "EMPTY_LIST"
        if is_in_list and last is not None:
            strings.append(last)
    if shape != (len(strings),):
        raise UserError(
            "it holds an array of objects. Only labels may be objects, and only strings: pickles "
            "can run code, so none is loaded."
        )
    return np.array(strings, str)


def _traces(rows: np.ndarray, title: str, role: Role) -> TraceSet:
    """Rows of directions, of signed sizes, or of direction times time."""
    if rows.ndim == 3 and 1 in rows.shape[1:]:  # with a channel, for a network
        rows = rows.reshape(len(rows), -1)
    is_matrix = rows.dtype.kind in "if" and rows.ndim == 2
    if not (is_matrix and all(np.isfinite(row).all() for row in rows)):
        raise NotTraces(f"{title} must hold a row of finite signed numbers for each trace.")
    if ((rows[:_SAMPLE, :-1] == 0) & (rows[:_SAMPLE, 1:] == 1)).any() and rows.min() == 0:
        raise UserError(ZEROS_AND_ONES)
    sample = [np.abs(row[row != 0].astype(float)) for row in rows[:: len(rows) // _SAMPLE + 1]]
    steps = np.concatenate([np.ones(0), *map(np.diff, sample)])
    down, up = np.sum(steps < 0), np.sum(steps > 0)
    if all((row % 1 == 0).all() for row in sample) and down >= _MAX_BACKWARD * (down + up):
        if not all(((np.abs(row) <= LARGEST_SIZE) & (row % 1 == 0)).all() for row in rows):
            raise UserError(f"sizes must be whole numbers up to {LARGEST_SIZE:,}.")
        traces = TraceSet.from_traces(Trace(row[row != 0]) for row in rows)
    elif down > max(up / 2, 1):
        raise NotTraces(
            f"{title} holds numbers that are not whole, as sizes are, and that do not rise along a "
            "row, as times do. If they are gaps, save their running sums, with the same signs."
        )
    else:
        if down:
            progress.note(
                "Some times are out of order. The packets keep the file's order, and take the "
                "time of the one before."
            )
        cells = (
            make_trace(np.sign(row), np.abs(row) * np.float64(role.scale or 1)) for row in rows
        )
        traces = TraceSet.from_traces(cells, unit="cell")
    plausibility.check(traces, None if role.scale else (title, "time"))
    return traces


def _labelled(
    traces: TraceSet, y: np.ndarray, sites: np.ndarray | None, title: str, role: Role | None
) -> TraceSet:
    """The traces with their sites. `y` has a label for each, or a row with a 1 for each site."""
    y = y[:, 0] if y.ndim == 2 and y.shape[1] == 1 else y
    if y.shape[:1] != traces.shape or y.ndim > 2 or (y.ndim == 2 and not np.isin(y, (0, 1)).all()):
        raise UserError(f"{title} must hold, for each trace, a label or a row of zeros and ones.")
    if y.dtype.kind == "f" and (y % 1 == 0).all():
        y = y.astype(int)
    names = dict(enumerate(() if sites is None else sites.astype(str).ravel().tolist()))
    unmonitored = role.value if role else "" if names else _open_world_class(y, title)

    def name(label: Any) -> str:
        text = label.decode(errors="replace") if isinstance(label, bytes) else str(label)
        text = names.get(label, text)
        return UNMONITORED if text and text == unmonitored else site_name(text)

    if y.ndim == 1:
        return traces.labelled([name(label) for label in y.tolist()])
    sets = [[name(label) for label in np.flatnonzero(row).tolist()] for row in y]
    width = max(map(len, sets), default=0)
    tabs = [[*tabs, *[""] * width][:width] if len(tabs) > 1 else [""] * width for tabs in sets]
    labels = [tabs[0] if len(tabs) == 1 else "" if tabs else UNMONITORED for tabs in sets]
    return replace(traces.labelled(labels), tabs=np.array(tabs, str).reshape(len(y), width))


def _open_world_class(y: np.ndarray, title: str) -> str:
    """The last class if it is twice as large as any other, and else "".

    WFlib puts all unmonitored visits in the last class, and its files do not say when it has.
    """
    if y.dtype.kind not in "iub":
        return ""
    labels, counts = np.unique(np.nonzero(y)[1] if y.ndim == 2 else y, return_counts=True)
    if (
        len(labels) < 3
        or labels[0] < 0
        or counts[-1] < max(2 * counts[:-1].max(), _MIN_UNMONITORED)
    ):
        return ""
    progress.note(
        f"The last class, {labels[-1]}, is far larger than the others, so it is read as "
        f"unmonitored. If it is a site, pass {how_to_state(title, 'site')}."
    )
    return str(labels[-1])
