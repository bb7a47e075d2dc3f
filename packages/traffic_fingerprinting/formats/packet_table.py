"""Traces from a table whose columns' roles are known."""

import re
import unicodedata
from dataclasses import replace

import numpy as np
import pandas as pd

from forensic_core import progress
from forensic_core.errors import UserError
from forensic_core.predictions import UNMONITORED
from traffic_fingerprinting.formats import naming, plausibility, values
from traffic_fingerprinting.formats.columns import BY_USER, DIRECTION_WORDS, Column
from traffic_fingerprinting.formats.layouts import KNOWN_NAMES, find_columns
from traffic_fingerprinting.formats.plausibility import LARGEST_SIZE, NotTraces, line_error
from traffic_fingerprinting.formats.roles import DIRECTIONS, Hints, how_to_state
from traffic_fingerprinting.formats.table import read_table
from traffic_fingerprinting.traces import Trace, TraceSet, make_trace

_FLAGS = {"true": 1, "yes": 1, "false": 0, "no": 0}
_TOTALS = {"total", "totals", "sum", "grand total"}
_WHOLE_FLOAT = re.compile(r"-?\d+\.0+|-?\d\.\d+e\+\d\d")
_TIME_OF_DAY = re.compile(r"\d+:")
_EPOCH = 1e9, 4e9  # seconds since 1970, for the years 2001 to 2096
_DAY = 86_400
_DOWNLOAD_RATIO = 3  # times as many bytes in as out
_MAX_BACKWARD = 0.25  # of the steps in time; gaps go down half the time


def read_packet_table(text: str, hints: Hints) -> TraceSet:
    """One trace, or one for each value of the `site` and `trace` columns where they exist."""
    table, header = read_table(text, {*KNOWN_NAMES, *hints.roles})
    if table.empty:
        return TraceSet.from_traces([make_trace([], [])], names=[""])
    columns = find_columns(table, header, hints.roles)
    size, time = columns.get("size"), columns.get("time") or columns.get("gap")
    mark = values.decimal_mark(column.cells for column in (time, size) if column)
    sizes = _signed_sizes(columns, mark)
    seconds, is_in_seconds = _seconds(time, mark) if time else (np.zeros(len(sizes)), True)

    def trace(rows: np.ndarray) -> Trace:
        signed, times = sizes[rows], seconds[rows]
        if "source" in columns:
            from traffic_fingerprinting.formats.endpoints import signs_by_address  # imports numba

            signed = signed * signs_by_address(columns, rows, signed, hints)
        if time is None:
            return make_trace(signed, times)
        times, real = _from_start(time, times), signed != 0
        signed, times = signed[real], times[real]
        order = _order(time, time.lines[rows[real]], signed, times, hints.sort)
        return make_trace(signed[order], times[order])

    visits = _visits(columns, len(sizes))
    traces = TraceSet.from_traces(
        map(trace, visits.values()),
        unit=(size and size.role.unit) or "payload",
        labels=[site for site, _, _ in visits],
        names=["-".join(filter(None, key)) if len(visits) > 1 else "" for key in visits],
    )
    plausibility.check(traces, (time.title, time.role.kind) if time and not is_in_seconds else None)
    return replace(traces, splits=np.array([naming.split_of(side) for _, side, _ in visits], str))


def _require(column: Column, is_valid: np.ndarray, what: str, expected: str) -> None:
    """Refuse the first cell that is not valid."""
    if (wrong := np.flatnonzero(~is_valid)).size:
        text = column.cells[wrong[0]][:40]
        problem = f"{text!r} is not {expected}" if text else "is missing"
        raise line_error(column.lines[wrong[0]], f"the {what} {problem}")


def _signed_sizes(columns: dict[str, Column], mark: str) -> np.ndarray:
    """Each packet's bytes, or 1 without sizes; signed, unless addresses give the direction."""
    sizes = np.ones(len(next(iter(columns.values())).cells))
    if column := columns.get("size"):
        sizes = np.clip(values.numbers(column.cells, mark, whole=True), -(2**40), 2**40)
        sizes = (sizes * (column.role.scale or 1)).round(6)
        if "source" in columns and (blank := column.cells == "").any():  # another protocol's rows
            progress.note(f"Left out: {blank.sum():,} rows with no size in {column.title!r}.")
            sizes[blank] = 0
        is_valid = (np.abs(sizes) <= LARGEST_SIZE) & (sizes % 1 == 0)
        _require(column, is_valid, "size", f"a whole number up to {LARGEST_SIZE:,}")
    if direction := next((columns[kind] for kind in DIRECTIONS if kind in columns), None):
        real = np.flatnonzero(sizes)  # padding has no direction
        signs = _directions(direction.take(real), np.abs(sizes[real]))
        if (wrong := real[(sizes[real] < 0) & (signs > 0)]).size:
            problem = f"the size {sizes[wrong[0]]:.0f} is negative, but the direction is outgoing"
            raise line_error(direction.lines[wrong[0]], problem)
        sizes[real] = np.abs(sizes[real]) * signs
    return sizes.astype(np.int32)


def _directions(column: Column, sizes: np.ndarray) -> np.ndarray:
    """1 for each outgoing packet, and -1 for each incoming one."""
    kind, outgoing = column.role.kind, column.role.value.lower()

    def parse(text: str) -> float:
        if outgoing and text:
            return 1 if text.lower() == outgoing else -1
        if text.lower() in DIRECTION_WORDS:
            return DIRECTION_WORDS[text.lower()]
        value = _FLAGS.get(text.lower(), values.number(text.replace(",", ".")))
        return (-value if kind == "incoming" else value) if value in (-1, 0, 1) else np.nan

    signs = values.each_distinct(column.cells, parse)
    advice = f"To name the outgoing value, pass {how_to_state(column.title, 'outgoing:VALUE')}"
    _require(column, ~np.isnan(signs), "direction", f"out, in, 1, -1 or 0. {advice}")
    if outgoing and not (signs > 0).any():
        raise UserError(f"no row has {outgoing!r} in column {column.title!r}.")
    if signs.all():
        return signs
    if signs.min() < 0 < signs.max():
        raise line_error(column.lines[signs == 0][0], "the direction is 0, beside 1 and -1")
    signs = np.where(signs == 0, 1 if kind == "incoming" else -1, signs)
    if kind == "direction":
        sent, received = sizes[signs > 0].sum(), sizes[signs < 0].sum()
        if received < sent * (1 if signs[0] > 0 else _DOWNLOAD_RATIO) or not sent:
            raise UserError(
                f"column {column.title!r} holds 0 and 1, and the traffic does not show which is "
                f"outgoing. Pass {how_to_state(column.title, 'outgoing')} if 1 is, or "
                f"{how_to_state(column.title, 'incoming')} if 0 is."
            )
        progress.note(
            f"In column {column.title!r}, 1 is read as outgoing and 0 as incoming, as a client "
            "receives the most."
        )
    return signs


def _seconds(column: Column, mark: str) -> tuple[np.ndarray, bool]:
    """The column in seconds, and whether anything says that its unit was read rightly."""
    is_clock = not values.are_numbers(column.cells)
    times = values.clock_seconds(column.cells) if is_clock else values.numbers(column.cells, mark)
    _require(column, np.abs(times) < 2**64, "time", "a number, a date with seconds or a duration")
    scale = 1 if is_clock else column.role.scale
    if column.role.kind == "time" and len(times):
        dated = (unit for unit in (1, 1e-3, 1e-6, 1e-9) if _EPOCH[0] < times[0] * unit < _EPOCH[1])
        scale = scale or next(dated, None)  # the size of a date since 1970 shows its unit
        times = times if scale in (None, 1) else times - times[0]  # to keep a date's precision
    return times * (scale or 1), scale is not None


def _from_start(column: Column, seconds: np.ndarray) -> np.ndarray:
    """One trace's times or gaps as seconds from its first row."""
    is_gaps, is_clock = column.role.kind == "gap", ":" in column.cells[0]
    if is_gaps:
        seconds = np.cumsum(seconds)
    elif _TIME_OF_DAY.match(column.cells[0]) and np.ptp(seconds) < _DAY:  # midnight resets those
        seconds = np.unwrap(seconds, period=_DAY)
    seconds = seconds - seconds[0]
    return seconds.round(9) if is_gaps or is_clock or column.role.scale else seconds


def _order(
    column: Column, lines: np.ndarray, sizes: np.ndarray, times: np.ndarray, sort: bool
) -> np.ndarray:
    """The order of one trace's packets: the file's, unless that is plainly not that of time."""
    as_written, steps = np.arange(len(times)), np.diff(times)
    back = np.flatnonzero(steps < 0) + 1
    if sort or not back.size:
        return np.argsort(times, kind="stable")
    if column.role.kind == "gap" and back.size > _MAX_BACKWARD * len(steps):
        raise line_error(lines[back[0]], "the gap is negative")
    if (steps <= 0).all():
        progress.note("The packets are listed from last to first, and were turned round.")
        return as_written[::-1]
    lag = (np.maximum.accumulate(times) - times).max()
    is_rare = len(back) <= max(1, _MAX_BACKWARD * len(steps))
    if is_rare and lag <= np.ptp(times) / 2:
        progress.note(
            f"{len(back):,} times are out of order, by up to {lag:.3g} s. The packets keep the "
            "file's order, and take the time of the one before."
        )
        return as_written
    turns = np.flatnonzero(np.diff(np.sign(sizes))) + 1
    if column.rank == BY_USER or (len(back) == 1 and np.array_equal(turns, back)):
        progress.note("The packets are not in time order, and were sorted by time.")
        return np.argsort(times, kind="stable")
    if is_rare:
        line = lines[back[np.argmin(steps[back - 1])]]
        problem = (
            "time starts again, as if for another visit. Give each visit its own file, or its own "
            "value in a `trace` column"
        )
    else:
        line = lines[back[0]]
        problem = (
            f"column {column.title!r} goes down {len(back):,} times. If it holds the gaps between "
            f"packets, pass {how_to_state(column.title, 'gap')}"
        )
    advice = (
        f"If it is one visit out of order, pass {how_to_state(column.title, 'time')} to sort it"
    )
    raise line_error(line, f"{problem}. {advice}")


def _visits(columns: dict[str, Column], count: int) -> dict[tuple[str, str, str], np.ndarray]:
    """The rows of each visit, by its site, split and trace, in order of appearance."""
    present = [kind for kind in ("site", "split", "trace") if kind in columns]
    if not (present and count):
        return {("", "", ""): np.arange(count)} if count else {}
    for kind in {"site", "trace"} & {*present}:
        _require(columns[kind], columns[kind].cells != "", kind, "")
    keys = pd.DataFrame({kind: columns[kind].cells for kind in present}, dtype=object)
    keys = keys.reindex(columns=["site", "split", "trace"], fill_value="")
    if "site" in columns:
        keys["site"] = keys["site"].map(_site_names(columns["site"]))
    groups = keys.groupby(list(keys), sort=False).indices
    if len(groups) > 1 and "trace" not in columns:
        raise NotTraces(
            f"it holds several visits, going by column {columns[present[0]].title!r}. Add a "
            "`trace` column to tell them apart."
        )
    ordered = sorted(groups.items(), key=lambda group: group[1][0])
    return {(site, side.lower(), str(trace)): rows for (site, side, trace), rows in ordered}


def _site_names(column: Column) -> dict[str, str]:
    """The site that each distinct cell names. Totals, and names that look alike, are refused."""
    names, spellings = {}, dict[str, str]()
    for cell in pd.unique(column.cells):
        # A matrix that was saved as floats spells its labels so too.
        name = naming.site_name(f"{float(cell):.0f}" if _WHOLE_FLOAT.fullmatch(cell) else cell)
        name = names[cell] = UNMONITORED if name == column.role.value else name
        folded = unicodedata.normalize("NFKC", name).casefold().rstrip(".")
        if spellings.setdefault(folded, name) != name:
            raise line_error(
                column.lines[column.cells == cell][0],
                f"{cell!r} and {spellings[folded]!r} look like one site. "
                "Spell them alike, or further apart",
            )
    last = column.cells[-1]
    is_alone = column.lines[column.cells == last][0] == column.lines[-1]
    if len(names) > 1 and last.lower() in _TOTALS and is_alone:
        problem = f"{last!r} looks like a row of totals. Remove it, or rename the site"
        raise line_error(column.lines[-1], problem)
    return names
