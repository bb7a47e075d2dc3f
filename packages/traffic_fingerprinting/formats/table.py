"""Packets as rows of a table: CSV, exports of Wireshark and tshark, logs, and untidy Wang text."""

import re
import unicodedata
from collections import defaultdict
from dataclasses import replace
from functools import partial
from itertools import groupby

import numpy as np

from forensic_core import progress
from forensic_core.errors import UserError
from forensic_core.predictions import UNMONITORED
from traffic_fingerprinting.formats import clock, naming, sequences
from traffic_fingerprinting.formats.columns import (
    DIRECTION_ROLES,
    DIRECTION_WORDS,
    Column,
    as_direction,
    column_names,
    find_columns,
    is_address,
)
from traffic_fingerprinting.formats.grid import Grid, number, numbers, parsed, read_grid
from traffic_fingerprinting.formats.hints import Hints
from traffic_fingerprinting.formats.packets import LARGEST_SIZE, make_trace
from traffic_fingerprinting.formats.roles import (
    IGNORE,
    bytes_in,
    how_to_state,
    outgoing_value,
    words,
)
from traffic_fingerprinting.traces import Trace, TraceSet, Unit

_TOTALS = {"total", "totals", "sum", "grand total"}
_MOSTLY = 3  # times as many bytes one way as the other, which only a download has
_FLAGS = {"true": 1.0, "yes": 1.0, "false": 0.0, "no": 0.0}


def read_table(text: str, source: str, hints: Hints) -> TraceSet:
    """One trace, or one for each value of the `site` and `trace` columns where they exist."""
    stated = hints.columns
    grid = read_grid(text, source, stated)
    if (packets := sequences.by_packet(grid, column_names(grid, stated))) is not None:
        grid, stated = packets, {}
    elif not grid.header:
        grid = _closed_up(grid)
    if not len(grid):
        return TraceSet.from_traces([make_trace([], [])], names=[""])
    columns = find_columns(grid, stated)
    sizes = _sizes(grid, columns)
    time = columns.get("time") or columns.get("gap")
    values = clock.read_times(grid, time) if time else np.zeros(len(sizes))

    def trace(rows: np.ndarray) -> Trace:
        signed = sizes[rows] * (
            _signs(grid, columns, rows, sizes, hints) if "source" in columns else 1
        )
        if not time:
            return make_trace(signed, values[rows])
        times, real = clock.in_seconds(grid, time, rows, values[rows]), signed != 0
        rows, signed, times = rows[real], signed[real], times[real]
        if hints.sort:
            order = np.argsort(times, kind="stable")
        else:
            order = clock.packet_order(grid, time, rows, signed, times)
        return make_trace(signed[order], times[order])

    visits = _visits(grid, columns)
    traces = TraceSet.from_traces(
        (trace(np.concatenate(runs)) for runs in visits.values()),
        unit=_unit(columns, grid.header),
        labels=[site for site, _, _ in visits],
        names=["-".join(filter(None, key)) if len(visits) > 1 else "" for key in visits],
    )
    return replace(traces, splits=np.array([naming.split_of(side) for _, side, _ in visits]))


def _closed_up(grid: Grid) -> Grid:
    """Without a header, empty cells are only spacing, unless tshark left them for a field."""
    if any(is_address(cell) for row in grid.rows[:20] for cell in row):
        return grid
    rows = [list(filter(None, row)) if "" in row else row for row in grid.rows]
    usual = np.bincount([len(row) for row in rows[:20]], minlength=1)[::-1]
    width = len(usual) - 1 - usual.argmax()
    for place, row in enumerate(rows):
        if len(row) != width:
            expected = "a time and a signed size" if width == 2 else f"{width} values"
            raise grid.fault(place, f"expected {expected}, but found {' '.join(row)[:40]!r}")
    return replace(grid, rows=rows)


def _unit(columns: dict[str, Column], header: list[str]) -> Unit:
    """Wireshark's `Length` and tshark's `frame.len` count headers as well as payload."""
    if (size := columns.get("size")) is None:
        return "payload"
    if size.stated and (said := words(size.name) & {"frame", "payload"}):
        return "frame" if "frame" in said else "payload"
    if "source" not in columns:
        return "payload"
    titles = {title.lower() for title in header}
    is_wireshark = size.title.lower() == "length" and (
        {"protocol", "info", "no."} & titles or {"Source", "Destination"} <= set(header)
    )
    return "frame" if is_wireshark or words(size.title) & {"frame", "ip", "ws"} else "payload"


def _checked(
    grid: Grid, column: Column, values: np.ndarray, role: str, expected: str
) -> np.ndarray:
    """The column's `values`, in which NaN stands for a wrong cell."""
    if (wrong := np.flatnonzero(np.isnan(values))).size:
        text = column.cells[wrong[0]][:40]
        raise grid.fault(
            wrong[0], f"the {role} {f'{text!r} is not {expected}' if text else 'is missing'}"
        )
    return values


def _sizes(grid: Grid, columns: dict[str, Column]) -> np.ndarray:
    """Signed, unless the directions have yet to come from addresses."""
    sizes = np.ones(len(grid))
    if column := columns.get("size"):
        scale = bytes_in(column.name) or bytes_in(column.title) or 1
        scale *= -1 if column.stated and "negated" in words(column.name) else 1

        def parse(text: str) -> float:
            if not text and "source" in columns:  # a frame of another protocol
                return 0
            # "1,000" may be one or a thousand, so commas pass only before one or two zeros.
            text = re.sub(",00?$", "", text)
            return np.nan if "," in text else number(text)

        sizes = (np.clip(numbers(column.cells, parse), -(2**40), 2**40) * scale).round(6)
        sizes[(np.abs(sizes) > LARGEST_SIZE) | (sizes % 1 != 0)] = np.nan
        _checked(grid, column, sizes, "size", f"a plain whole number up to {LARGEST_SIZE:,}")
        if blank := column.cells.count(""):
            progress.note(f"Left out: {blank:,} rows with no size in column {column.title!r}.")
    if role := next((role for role in DIRECTION_ROLES if role in columns), None):
        signs = _directions(grid, columns[role], role, np.abs(sizes))
        if (wrong := np.flatnonzero((sizes < 0) & (signs > 0))).size:
            size = sizes[wrong[0]]
            raise grid.fault(
                wrong[0], f"the size {size:.0f} is negative, but the direction is outgoing"
            )
        sizes = np.abs(sizes) * signs
    return sizes.astype(np.int32)


def _directions(grid: Grid, column: Column, role: str, sizes: np.ndarray) -> np.ndarray:
    if mark := outgoing_value(column.name):
        signs = _checked(
            grid, column, parsed(column.cells, partial(_marked, mark)), "direction", ""
        )
        if signs.max() < 0:
            raise UserError(f"{grid.source}: no row has {mark!r} in column {column.title!r}.")
        return signs

    def parse(text: str) -> float:
        if text.lower() in DIRECTION_WORDS:
            return DIRECTION_WORDS[text.lower()]
        value = _FLAGS.get(text.lower(), number(text))
        return (-value if role == "incoming" else value) if value in (-1, 0, 1) else np.nan

    expected = "out, in, 1, -1 or 0"
    if len(set(column.cells)) == 2 and (stated := as_direction(column)) != "direction":
        expected += f". Name the outgoing value, as with {how_to_state(column.title, stated)}"
    signs = _checked(grid, column, parsed(column.cells, parse), "direction", expected)
    if signs.all():
        return signs
    if signs.min() < 0 < signs.max():  # so 0 is neither
        raise grid.fault(int(np.argmin(signs != 0)), "the direction is 0, beside 1 and -1")
    signs = np.where(signs == 0, 1 if role == "incoming" else -1, signs)
    if role == "direction":
        sent, received = sizes[signs > 0].sum(), sizes[signs < 0].sum()
        if received < sent * (1 if signs[0] > 0 else _MOSTLY) or not sent:
            raise UserError(
                f"{grid.source}: column {column.title!r} holds 0 and 1, and the traffic does not "
                f"show which is outgoing. Pass {how_to_state(column.title, 'outgoing')} if 1 is, "
                f"or {how_to_state(column.title, 'incoming')} if 0 is."
            )
        progress.note(
            f"In column {column.title!r}, 1 is read as outgoing and 0 as incoming, as a client "
            "receives the most."
        )
    return signs


def _marked(mark: str, text: str) -> float:
    return np.nan if not text else 1 if text.lower() == mark else -1


def _signs(
    grid: Grid, columns: dict[str, Column], rows: np.ndarray, sizes: np.ndarray, hints: Hints
) -> np.ndarray:
    from traffic_fingerprinting.formats.endpoints import signs_by_address  # it imports numba

    try:
        return signs_by_address(columns, rows, sizes[rows], hints)
    except UserError as error:
        raise UserError(f"{grid.source}: {error}") from None


def _visits(grid: Grid, columns: dict[str, Column]) -> dict[tuple[str, str, str], list[np.ndarray]]:
    """The runs of rows of each site, split and trace."""
    blank = [""] * len(grid)
    sites, splits, visits = (
        columns[r].cells if r in columns else blank for r in ("site", "split", "trace")
    )
    for role in columns.keys() & {"site", "trace"}:
        if "" in columns[role].cells:
            raise grid.fault(columns[role].cells.index(""), f"the {role} is missing")
    if (
        len(set(sites)) > 1
        and sites[-1].lower() in _TOTALS
        and grid.lines[sites.index(sites[-1])] == grid.lines[-1]
    ):
        raise grid.fault(
            -1, f"{sites[-1]!r} looks like a row of totals. Remove it, or rename the site"
        )
    labels, spellings = {}, dict[str, str]()
    for site in dict.fromkeys(sites):
        label = unicodedata.normalize("NFC", site.rstrip("\0"))
        label = labels[site] = UNMONITORED if label.lower() == UNMONITORED else label
        folded = unicodedata.normalize("NFKC", label).casefold().rstrip(".")
        if spellings.setdefault(folded, label) != label:
            raise grid.fault(
                sites.index(site),
                f"{site!r} and {spellings[folded]!r} look like one site. "
                "Spell them alike, or further apart",
            )
    rows, end = defaultdict(list), 0
    for (site, split, visit), run in groupby(zip(sites, splits, visits, strict=True)):
        start, end = end, end + len(list(run))
        rows[labels[site], split.lower(), visit].append(np.arange(start, end))
    if len(rows) > 1 and "trace" not in columns:
        title = columns["site" if len(labels) > 1 else "split"].title
        raise UserError(
            f"{grid.source} holds several visits, going by column {title!r}. Add a `trace` column "
            f"to tell them apart, or pass {how_to_state(title, IGNORE)}."
        )
    return rows
