"""A table's times: their notation, their unit and their order."""

import math
import re
from datetime import UTC, datetime

import numpy as np

from forensic_core import progress
from traffic_fingerprinting.formats.columns import Column
from traffic_fingerprinting.formats.grid import Grid, number
from traffic_fingerprinting.formats.roles import how_to_state, role_of, seconds_in

_TIME_OF_DAY = re.compile(r"(\d\d?):(\d\d):(\d\d([.,]\d+)?)")
_TSHARK_DATE = re.compile(r"([A-Z][a-z]{2} +\d\d?, \d{4} \d\d:\d\d:\d\d)(\.\d+)?( \D.*)?")
_EPOCH = 1e9, 4e9  # seconds since 1970, for the years 2001 to 2096
_LONGEST_WHOLE = 300  # seconds that a visit may last if its packets are whole seconds apart
_MOST_BACKWARD = 0.25  # of the steps in time; gaps go down half the time


def read_times(grid: Grid, column: Column) -> np.ndarray:
    """The column's values, in its own unit."""
    values = np.array([_value(cell) for cell in column.cells])
    if (wrong := np.flatnonzero(~(np.abs(values) < 2**64))).size:
        text = column.cells[wrong[0]][:40]
        problem = f"{text!r} is neither a number nor an ISO date" if text else "is missing"
        raise grid.fault(wrong[0], f"the time {problem}")
    return values


def in_seconds(grid: Grid, column: Column, rows: np.ndarray, values: np.ndarray) -> np.ndarray:
    """The times of one trace's rows, in seconds from the first."""
    role, unit = role_of(column.name), seconds_in(column.name)
    if unit is None and role == "time":  # a date's size shows its unit
        unit = next(
            (u for u in (1, 1e-3, 1e-6, 1e-9) if _EPOCH[0] < values[0] * u < _EPOCH[1]), None
        )
    times = np.cumsum(values) if role == "gap" else values
    span = np.ptp(times)
    if (
        unit is None
        and not column.stated
        and span > max(_LONGEST_WHOLE, len(times))
        and column.is_whole
    ):
        raise grid.fault(
            rows[-1],
            f"in seconds, the whole numbers of column {column.title!r} would make a visit of "
            f"{span / 60:,.0f} minutes. State their unit (s, ms, us or ns), as with "
            f"{how_to_state(column.title, f'{role}_ms')}",
        )
    times = times - times[0]
    return times if (unit or 1) == 1 and role == "time" else (times * (unit or 1)).round(9)


def packet_order(
    grid: Grid, column: Column, rows: np.ndarray, sizes: np.ndarray, times: np.ndarray
) -> np.ndarray:
    """The file's own order, unless that is plainly not the order of time."""
    as_written, steps = np.arange(len(times)), np.diff(times)
    if not (back := np.flatnonzero(steps < 0) + 1).size:
        return as_written
    if (steps <= 0).all():
        progress.note("The packets are listed from last to first, and were turned round.")
        return as_written[::-1]
    lag = (np.maximum.accumulate(times) - times).max()
    is_rare = len(back) <= max(1, _MOST_BACKWARD * len(steps))
    if is_rare and lag <= np.ptp(times) / 2:
        progress.note(
            f"{len(back):,} times are out of order, by up to {lag:.3g} s. The packets keep the "
            "file's order, and take the time of the one before."
        )
        return as_written
    if column.stated or np.flatnonzero(np.diff(np.sign(sizes))).tolist() == (back - 1).tolist() == [
        back[0] - 1
    ]:
        progress.note("The packets are not in time order, and were sorted by time.")
        return np.argsort(times, kind="stable")
    sort = f"To sort the packets by time, pass {how_to_state(column.title, column.name)}"
    if is_rare:
        raise grid.fault(
            rows[back[np.argmin(steps[back - 1])]],
            "time starts again, as if for another visit. Give each visit its own file, or its own "
            f"value in a `trace` column. {sort}",
        )
    raise grid.fault(
        rows[back[0]],
        f"column {column.title!r} goes down {len(back):,} times, so it may hold the gaps between "
        f"packets. If so, pass {how_to_state(column.title, 'gap')}. {sort}",
    )


def _value(text: str) -> float:
    if not math.isnan(value := number(text)):
        return value
    if clock := _TIME_OF_DAY.fullmatch(text):
        return 3600 * int(clock[1]) + 60 * int(clock[2]) + number(clock[3])
    try:
        if date := _TSHARK_DATE.fullmatch(text):
            moment = datetime.strptime(date[1], "%b %d, %Y %H:%M:%S").replace(tzinfo=UTC)
            return moment.timestamp() + float(date[2] or 0)
        moment = datetime.fromisoformat(text)
    except ValueError:
        return math.nan
    return moment.replace(tzinfo=moment.tzinfo or UTC).timestamp()
