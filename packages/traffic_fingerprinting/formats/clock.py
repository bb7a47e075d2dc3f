"""A table's times: their notation, their unit and their order."""

import math
import re
from datetime import UTC, datetime

import numpy as np

from forensic_core import progress
from traffic_fingerprinting.formats.columns import Column
from traffic_fingerprinting.formats.grid import Grid, number, numbers
from traffic_fingerprinting.formats.roles import how_to_state, role_of, seconds_in

_TIME_OF_DAY = re.compile(r"(\d\d?):(\d\d):(\d\d([.,]\d+)?)")
_TSHARK_DATE = re.compile(r"([A-Z][a-z]{2} +\d\d?, \d{4} \d\d:\d\d:\d\d)(\.\d+)?( \D.*)?")
_EPOCH = 1e9, 4e9  # seconds since 1970, for the years 2001 to 2096
_LONG_VISIT = 300  # seconds, past which the times may be in a smaller unit
_MOST_BACKWARD = 0.25  # of the steps in time; gaps go down half the time


def read_times(grid: Grid, column: Column) -> np.ndarray:
    """The column's values, in its own unit."""
    values = numbers(column.cells, _value)
    if (wrong := np.flatnonzero(~(np.abs(values) < 2**64))).size:
        text = column.cells[wrong[0]][:40]
        problem = f"{text!r} is neither a number nor an ISO date" if text else "is missing"
        raise grid.fault(wrong[0], f"the time {problem}")
    return values


def may_not_be_seconds(times: np.ndarray) -> bool:
    """Whether a trace is long, and either has under a packet a second or only whole times."""
    span = np.ptp(times) if len(times) else 0
    return bool(span > _LONG_VISIT and (span > len(times) or (times % 1 == 0).all()))


def in_seconds(grid: Grid, column: Column, rows: np.ndarray, values: np.ndarray) -> np.ndarray:
    """The times of one trace's rows, in seconds from the first."""
    role, unit = role_of(column.name), seconds_in(column.name) or seconds_in(column.title)
    if unit is None and role == "time":  # a date's size shows its unit
        unit = next(
            (u for u in (1, 1e-3, 1e-6, 1e-9) if _EPOCH[0] < values[0] * u < _EPOCH[1]), None
        )
    times = np.cumsum(values) if role == "gap" else values
    if unit is None and not column.stated and may_not_be_seconds(times):
        span = np.ptp(times)
        likely = "ms" if span < _LONG_VISIT * 1e3 else "us" if span < _LONG_VISIT * 1e6 else "ns"
        doubt = (
            f"seconds, column {column.title!r} makes a visit of {span / 60:,.0f} minutes. State "
            f"its unit (s, ms, us or ns), as with {how_to_state(column.title, f'{role}_{likely}')}"
        )
        if column.is_whole:
            raise grid.fault(rows[-1], f"if its whole numbers are {doubt}")
        progress.note(f"Read as {doubt}, if that is wrong.")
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
    turns = np.flatnonzero(np.diff(np.sign(sizes))) + 1
    is_listed_by_direction = len(back) == 1 and np.array_equal(turns, back)
    if column.stated or is_listed_by_direction:
        progress.note("The packets are not in time order, and were sorted by time.")
        return np.argsort(times, kind="stable")
    sort = f"To sort the packets by time, pass {how_to_state(column.title, _as_stated(column))}"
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


def _as_stated(column: Column) -> str:
    """A named column keeps its unit when its role is stated."""
    return "time" if column.name == column.title else column.name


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
