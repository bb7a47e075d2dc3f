"""WFlib's and AWF's npz: a row of signed numbers for each trace, padded with zeros, and labels."""

from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from forensic_core import progress
from forensic_core.errors import UserError
from forensic_core.predictions import UNMONITORED
from traffic_fingerprinting.formats.arrays import is_overpacked, open_npz
from traffic_fingerprinting.formats.clock import may_not_be_seconds
from traffic_fingerprinting.formats.destinations import new_file
from traffic_fingerprinting.formats.naming import number_sites
from traffic_fingerprinting.formats.packets import LARGEST_SIZE, ZEROS_AND_ONES, make_trace
from traffic_fingerprinting.traces import Trace, TraceSet

_ROWS, _LABELS = ("X", "x", "data"), ("y", "Y", "labels", "label")
_OURS = ("about", "sites", "groups", "splits")  # what `export` adds
_FIRST_TIME = 1e-6  # a packet at 0 would lose its sign, and read as padding
_SAMPLE = 100  # rows that show what the numbers are
_MOST_BACKWARD = 0.1  # of the steps from one number to the next, if they are times


def read_npz(path: Path) -> TraceSet:
    """Each row's packets, in the file's order. The file does not mark an unmonitored class."""
    with open_npz(path) as file:
        found = [
            next((name for name in names if name in file.names), "") for names in (_ROWS, _LABELS)
        ]
        if not file.names:
            raise UserError(
                f"{path} is a zip archive without arrays. Unpack it or, if it is a workbook, save "
                "it as CSV."
            )
        if not found[0]:
            raise UserError(
                f"{path} is not an npz file with arrays X and y, or data and labels. "
                f"It holds: {', '.join(file.names[:10])}."
            )
        traces = _traces(file.read(found[0]), path)
        ours = {
            name: file.read(name)
            for name in _OURS[1:]
            if name in file.names and "about" in file.names
        }
        if found[1]:
            traces = _labelled(traces, file.read(found[1]), ours.pop("sites", None), path)
        if unread := sorted(set(file.names) - {*found, *_OURS * ("about" in file.names)}):
            progress.note(f"Of its arrays, {', '.join(unread[:10])} went unread.")
    columns: dict[str, Any] = {
        name: values.astype(str)
        for name, values in ours.items()
        if name != "sites" and values.shape == traces.shape
    }
    return replace(traces, **columns)


def _traces(rows: np.ndarray, path: Path) -> TraceSet:
    if rows.ndim == 3 and 1 in rows.shape[1:]:  # with a channel, for a network
        rows = rows.reshape(len(rows), -1)
    if (
        rows.dtype.kind not in "if"
        or rows.ndim != 2
        or not all(np.isfinite(row).all() for row in rows)
    ):
        raise UserError(f"{path} must hold a row of finite signed numbers for each trace.")
    if ((rows[:_SAMPLE, :-1] == 0) & (rows[:_SAMPLE, 1:] == 1)).any() and rows.min() == 0:
        raise UserError(f"{path}: {ZEROS_AND_ONES}")
    sample = [np.abs(row[row != 0].astype(float)) for row in rows[:: len(rows) // _SAMPLE + 1]]
    values = np.concatenate([np.ones(0), *sample])
    steps = np.concatenate([np.ones(0), *map(np.diff, sample)])
    down, up = np.sum(steps < 0), np.sum(steps > 0)
    if (values % 1 == 0).all() and down >= _MOST_BACKWARD * (down + up):  # directions, or sizes
        if not all(((np.abs(row) <= LARGEST_SIZE) & (row % 1 == 0)).all() for row in rows):
            raise UserError(f"{path}: sizes must be whole numbers up to {LARGEST_SIZE:,}.")
        return TraceSet.from_traces(Trace(row[row != 0]) for row in rows)
    if down > max(up / 2, 1):
        raise UserError(
            f"{path} holds numbers that are not whole, as sizes are, and that do not rise along a "
            "row, as times do. If they are gaps, save their running sums, with the same signs."
        )
    if values.size and (values % 1 == 0).all() and any(map(may_not_be_seconds, sample)):
        raise UserError(
            f"{path} holds whole numbers that rise to {values.max():,.0f} along a row. If they are "
            "times, save them as seconds."
        )
    if down:
        progress.note(
            "Some times are out of order. The packets keep the file's order, and take the time "
            "of the one before."
        )
    return TraceSet.from_traces(
        (make_trace(np.sign(row), np.abs(row)) for row in rows), unit="cell"
    )


def _labelled(traces: TraceSet, y: np.ndarray, sites: np.ndarray | None, path: Path) -> TraceSet:
    """`y` has a label for each trace, or a row with a 1 for each of its sites."""
    y = y[:, 0] if y.ndim == 2 and y.shape[1] == 1 else y
    if y.shape[:1] != traces.shape or y.ndim > 2 or (y.ndim == 2 and not np.isin(y, (0, 1)).all()):
        raise UserError(f"{path} must hold, for each trace, a label or a row of zeros and ones.")
    if y.dtype.kind == "f" and (y % 1 == 0).all():
        y = y.astype(int)
    names = dict(enumerate(() if sites is None else sites.astype(str).ravel().tolist()))

    def name(label: Any) -> str:
        text = (
            label.decode(errors="replace")
            if isinstance(label, bytes)
            else str(names.get(label, label))
        )
        return UNMONITORED if text.lower() == UNMONITORED else text

    if y.ndim == 1:
        return traces.labelled([name(label) for label in y.tolist()])
    sets = [[name(label) for label in np.flatnonzero(row).tolist()] for row in y]
    width = max(map(len, sets), default=0)
    tabs = [[*tabs, *[""] * width][:width] if len(tabs) > 1 else [""] * width for tabs in sets]
    labels = [tabs[0] if len(tabs) == 1 else "" if tabs else UNMONITORED for tabs in sets]
    return replace(traces.labelled(labels), tabs=np.array(tabs, str).reshape(len(y), width))


def write_wflib(
    traces: TraceSet, path: Path | str, length: int | None = None, **extras: Any
) -> list[str]:
    """Write a new npz with `length` packets a trace (default: all). The format drops sizes.

    It also numbers its sites, so this returns their names in that order. `extras` are stored too.
    """
    numbers, sets = number_sites(traces), traces.label_sets
    if all(len(sites) == 1 for sites in sets):
        y = np.array([numbers[site] for (site,) in sets], np.int64)
    else:
        y = np.array([[site in sites for site in numbers] for sites in sets], np.int64)
    values = np.sign(traces.sizes) * (1.0 if traces.times is None else traces.times + _FIRST_TIME)
    rows = traces.head(values, length or int(traces.lengths.max(initial=0)))
    with new_file(Path(path)) as file:
        np.savez_compressed(file, X=rows, y=y, **extras)
        if is_overpacked(rows.size, len(rows), file.tell()):  # or `read_npz` would refuse it
            file.seek(0)
            np.savez(file, X=rows, y=y, **extras)
    return list(numbers)
