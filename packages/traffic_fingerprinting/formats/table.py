"""Packets as rows of a table: CSV with a header, or Wang text as people really save it."""

import csv
import math
import re
import unicodedata
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field
from datetime import UTC, datetime
from itertools import islice

from forensic_core.errors import UserError
from forensic_core.predictions import UNMONITORED
from traffic_fingerprinting.formats.packets import LARGEST_SIZE, make_trace
from traffic_fingerprinting.traces import TraceSet

# A column has the first role for which its name holds one of these words.
_ROLES = {
    "size": {"size", "sizes", "length", "len", "bytes"},
    "direction": {"direction", "dir"},
    "time": {"time", "times", "timestamp", "ts", "t", "seconds"},
    "trace": {"trace", "visit", "instance"},
    "site": {"site", "label", "website", "class", "page", "url"},
}
_TIME_UNITS = {"ms": 1e-3, "milliseconds": 1e-3, "us": 1e-6, "microseconds": 1e-6, "ns": 1e-9}
_DIRECTIONS = {
    **dict.fromkeys(["1", "+1", "1.0", "+", "out", "outgoing", "up", "sent"], 1),
    **dict.fromkeys(["-1", "-1.0", "-", "in", "incoming", "down", "received"], -1),
}
_TITLE_ROWS = 20  # how far down a header may be
_NUMBER = re.compile(r"[-+]?[.,]?\d[\d.,]*(e[-+]?\d+)?", re.IGNORECASE)

Row = tuple[int, list[str]]


@dataclass
class _Layout:
    columns: dict[str, int] = field(default_factory=lambda: {"time": 0, "size": 1})
    header: list[str] = field(default_factory=list)
    line: int = 0  # the last of the titles and header
    time_scale: float = 1.0


def read_table(text: str, source: str) -> TraceSet:
    """One trace, or one for each value of the `site` and `trace` columns where they exist."""
    lines = text.replace("\N{MINUS SIGN}", "-").split("\n")
    layout, rows = _find_layout(lines, source)
    packets: dict[tuple[str, str], list[tuple[int, float]]] = defaultdict(list)
    spellings: dict[str, str] = {}
    for line, cells in rows:
        if line <= layout.line or cells == layout.header or _is_comment(cells, layout):
            continue
        try:
            row = _by_role(cells, layout)
            packet = _size(row), _seconds(row.get("time", "0"), layout.time_scale)
        except ValueError as error:
            raise UserError(f"{source}, line {line}: {error}.") from None
        site = row.get("site", "")
        site = UNMONITORED if site.lower() == UNMONITORED else site
        if spellings.setdefault(_folded(site), site) != site:
            raise UserError(
                f"{source}, line {line}: {site!r} and {spellings[_folded(site)]!r} look like one "
                "site. Spell them alike, or further apart."
            )
        trace = packets[site, row.get("trace", "")]
        if layout.header and trace and packet[1] == trace[0][1] < trace[-1][1]:
            raise UserError(
                f"{source}, line {line}: time starts again, as if for another visit. "
                "Give each visit its own value in a `trace` column."
            )
        trace.append(packet)
    if len(packets) > 1 and "trace" not in layout.columns:
        raise UserError(f"{source} holds several sites. Add a `trace` column to tell visits apart.")
    keys = list(packets) or [("", "")]
    return TraceSet.from_traces(
        (make_trace([p[0] for p in packets[key]], [p[1] for p in packets[key]]) for key in keys),
        labels=[site for site, _ in keys],
        names=["-".join(filter(None, key)) if len(keys) > 1 else "" for key in keys],
    )


def _rows(lines: list[str], separator: str, source: str) -> Iterator[Row]:
    """Line numbers and cells, without blank rows."""
    stripped = (line.strip() for line in lines) if separator == " " else lines
    reader = csv.reader(stripped, delimiter=separator, skipinitialspace=True)
    try:
        for cells in reader:
            if any(cells := [cell.strip() for cell in cells]):
                yield reader.line_num, cells
    except csv.Error as error:
        raise UserError(f"{source}, line {reader.line_num}: {error}.") from None


def _find_layout(lines: list[str], source: str) -> tuple[_Layout, Iterator[Row]]:
    """The header is the last row that names a size or direction above the first row of numbers."""
    top = [line.strip() for line in islice(filter(str.strip, lines), 2 * _TITLE_ROWS)]
    top = [line for line in top if not line.startswith("#")]
    # Commas come late, because they may be decimal marks; a tie goes to the earlier separator.
    separator = max("\t;|,", key=lambda mark: sum(mark in line for line in top))
    if 2 * sum(separator in line for line in top) < max(len(top), 1):
        separator = " "
    layout, title, only_words = _Layout(), 0, True
    for line, cells in islice(_rows(lines, separator, source), _TITLE_ROWS):
        numeric = any(map(_NUMBER.fullmatch, cells))
        if numeric and (layout.header or _all_numbers(cells)):
            layout.line = layout.line or title
            break
        layout = _header(cells, line, source) or layout
        only_words &= not numeric or _is_comment(cells, layout)
        title = line if only_words else title
    return layout, _rows(lines, separator, source)


def _is_comment(cells: list[str], layout: _Layout) -> bool:
    """A whole row that starts with #, such as a spreadsheet's #N/A, is data gone wrong."""
    whole = len(cells) == (len(layout.header) or 2) and any(map(_NUMBER.fullmatch, cells))
    return cells[0].startswith("#") and (cells[0].split()[0] == "#" or not whole)


def _folded(site: str) -> str:
    return unicodedata.normalize("NFKC", site).casefold().rstrip(".")


def _all_numbers(cells: list[str]) -> bool:
    return all(_NUMBER.fullmatch(cell) for cell in cells if cell)


def _header(cells: list[str], line: int, source: str) -> _Layout | None:
    layout = _Layout({}, cells, line)
    for position, cell in enumerate(cells):
        words = set(re.findall("[a-z]+", re.sub("(?<=[a-z])(?=[A-Z])", " ", cell).lower()))
        role = next((role for role, names in _ROLES.items() if words & names), None)
        if role in layout.columns and not cells[0].startswith("#"):
            raise UserError(
                f"{source}, line {line}: both {cells[layout.columns[role]]!r} and {cell!r} "
                f"could be the {role}. Rename or remove one."
            )
        if role:
            layout.columns[role] = position
        if role == "time":
            layout.time_scale = next((_TIME_UNITS[w] for w in words if w in _TIME_UNITS), 1.0)
    is_comment = cells[0].startswith("#") and (cells[0] == "#" or len(layout.columns) < 2)
    return layout if layout.columns.keys() & {"size", "direction"} and not is_comment else None


def _by_role(cells: list[str], layout: _Layout) -> dict[str, str]:
    if not layout.header:
        cells = [cell for cell in cells if cell]
        if len(cells) != 2:
            raise ValueError(
                f"expected a time and a signed size, but found {' '.join(cells)[:40]!r}. "
                "Other layouts need a header row, such as time,size,direction"
            )
    elif any(cells[len(layout.header) :]):
        raise ValueError(f"there are more values than the {len(layout.header)} in the header")
    for role, position in layout.columns.items():
        if position >= len(cells) or not cells[position]:
            raise ValueError(f"the {role} is missing")
    return {role: cells[position] for role, position in layout.columns.items()}


def _size(row: dict[str, str]) -> int:
    text = row.get("size", "1")
    # "1,000" may be one or a thousand, so commas pass only before one or two zeros.
    number = _number(re.sub(",00?$", "", text))
    if not (number.is_integer() and abs(number) <= LARGEST_SIZE):
        raise ValueError(f"the size {text[:40]!r} is not a plain whole number up to {LARGEST_SIZE}")
    if "direction" not in row:
        return int(number)
    direction = _DIRECTIONS.get(row["direction"].lower())
    if direction is None:
        raise ValueError(f"the direction {row['direction'][:40]!r} is not out, in, 1 or -1")
    if number < 0 < direction:
        raise ValueError(f"the size {text} is negative, but the direction is outgoing")
    return direction * abs(int(number))


def _seconds(text: str, scale: float) -> float:
    number = _number(text.replace(",", "."))
    if math.isfinite(number):
        return number * scale
    try:
        moment = datetime.fromisoformat(text)
    except ValueError:
        raise ValueError(f"the time {text[:40]!r} is neither a number nor an ISO date") from None
    return moment.replace(tzinfo=moment.tzinfo or UTC).timestamp()


def _number(text: str) -> float:
    try:
        return float(text)
    except ValueError:
        return math.nan
