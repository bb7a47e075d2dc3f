"""From text as people really save it to rows of cells, under a header if there is one."""

import csv
import math
import re
from collections.abc import Callable, Collection, Iterator, Sequence
from dataclasses import dataclass
from itertools import islice

import numpy as np

from forensic_core.errors import UserError
from traffic_fingerprinting.formats.roles import role_of

NUMBER = re.compile(r"[-+]?[.,]?\d[\d.,]*(e[-+]?\d+)?", re.IGNORECASE)

_TITLE_ROWS = 20  # how far down a header may be
_LONGEST_CELL = 2**26  # characters; a cell may list a whole visit
_FEWEST_NUMBERED = 4  # columns headed 0, 1, 2, 3
_PACKET_ROLES = {"size", "direction", "outgoing", "incoming"}

Row = tuple[int, list[str]]


@dataclass(frozen=True)
class Grid:
    source: str
    header: list[str]  # empty where the file has none
    rows: list[list[str]]  # as long as the header, if there is one
    lines: list[int]  # of each row

    def __len__(self) -> int:
        return len(self.lines)

    def fault(self, row: int, text: str) -> UserError:
        return UserError(f"{self.source}, line {self.lines[row]}: {text}.")

    def column(self, position: int) -> list[str]:
        return [row[position] if position < len(row) else "" for row in self.rows]


@dataclass(frozen=True)
class ColumnGrid(Grid):
    """A grid that is kept by column, in a tenth of the memory. It has a header, and no `rows`."""

    columns: list[list[str]]

    def column(self, position: int) -> list[str]:
        return self.columns[position]


def read_grid(text: str, source: str, stated: Collection[str] = ()) -> Grid:
    """The rows below any titles, less comments and blank rows. A `stated` name marks the header."""
    lines = text.replace("\N{MINUS SIGN}", "-").split("\n")
    separator = _separator(lines)
    top = list(islice(_rows(lines, separator, source), _TITLE_ROWS))
    start, header = _find_header(top, separator, {name.casefold() for name in stated})
    grid, width = Grid(source, header, [], []), len(header)
    for line, cells in _rows(lines, separator, source):
        if line <= start or cells == header or ("#" in cells[0] and _is_comment(cells, width)):
            continue
        grid.lines.append(line)
        if header and len(cells) != width:
            if any(cells[width:]):
                raise grid.fault(-1, f"there are more values than the {width} in the header")
            cells = cells[:width] + [""] * (width - len(cells))
        grid.rows.append(cells)
    return grid


def number(text: str) -> float:
    """NaN for what is no number. A comma is a decimal mark."""
    try:
        return float(text.replace(",", "."))
    except ValueError:
        return math.nan


def numbers(cells: Sequence[str], parse: Callable[[str], float] = number) -> np.ndarray:
    """`parse` of each cell. It is spared where all are plain numbers."""
    try:
        return np.fromiter(map(float, cells), float, len(cells))
    except ValueError:
        return parsed(cells, parse)


def parsed(cells: Sequence[str], parse: Callable[[str], float]) -> np.ndarray:
    """`parse` of each cell, which is called once for each distinct text."""
    known = {cell: parse(cell) for cell in set(cells)}
    return np.fromiter(map(known.__getitem__, cells), float, len(cells))


def _separator(lines: list[str]) -> str:
    top = [line.strip() for line in islice(filter(str.strip, lines), 2 * _TITLE_ROWS)]
    top = [re.sub('"[^"]*"', "x", line) for line in top if not line.startswith("#")]
    # Commas come late, because they may be decimal marks; a tie goes to the earlier separator.
    separator = max("\t;|,", key=lambda mark: sum(mark in line for line in top))
    return separator if 2 * sum(separator in line for line in top) >= max(len(top), 1) else " "


def _rows(lines: list[str], separator: str, source: str) -> Iterator[Row]:
    """Line numbers and cells, without blank rows."""
    csv.field_size_limit(max(csv.field_size_limit(), _LONGEST_CELL))
    stripped = (line.strip() for line in lines) if separator == " " else lines
    reader = csv.reader(stripped, delimiter=separator, skipinitialspace=True)
    try:
        for cells in reader:
            if any(cells := list(map(str.strip, cells))):
                yield reader.line_num, cells
    except csv.Error as error:
        raise UserError(f"{source}, line {reader.line_num}: {error}.") from None


def _find_header(top: list[Row], separator: str, stated: set[str]) -> Row:
    """The last line above the data, and the names of the columns if a row gives them."""
    found: Row = 0, []
    title, only_words = 0, True
    for (line, cells), (_, below) in zip(top, [*top[1:], (0, [])], strict=False):
        if _numbers_columns(cells):
            return line, cells
        values = [cell for cell in cells if _is_value(cell)]
        if values and (found[1] or len(values) == sum(map(bool, cells))):
            break
        if not values and _names_columns(cells, len(below), separator, stated):
            found = line, cells
        only_words &= not values or _is_comment(cells, 0)
        title = line if only_words else title
    if found[1]:
        return found
    return (title if top and title < top[-1][0] else 0), []


def _is_value(cell: str) -> bool:
    """A number, or a list of them."""
    return all(map(NUMBER.fullmatch, re.split(r"[\s;|]+", cell.strip("[]() "), maxsplit=2)[:2]))


def _numbers_columns(cells: list[str]) -> bool:
    """Whether this is a header such as `label,0,1,2,3`."""
    found = [cell for cell in cells if NUMBER.fullmatch(cell)]
    counted = (list(map(str, range(first, first + len(found)))) for first in (0, 1))
    return len(found) >= _FEWEST_NUMBERED and found in counted


def _names_columns(cells: list[str], width: int, separator: str, stated: set[str]) -> bool:
    roles = list(map(role_of, cells))
    if cells[0].startswith("#") and (cells[0] == "#" or sum(map(bool, roles)) < 2):
        return False
    if _PACKET_ROLES.intersection(roles) or stated.intersection(map(str.casefold, cells)):
        return True
    # Otherwise it could as well be a title, unless it fits the row below.
    filled = sum(map(bool, cells))
    several = separator != " " and filled > 2 and (any(roles) or filled > _FEWEST_NUMBERED)
    return several or (filled == width > 1 and roles[0] in ("time", "gap", "site"))


def _is_comment(cells: list[str], width: int) -> bool:
    """A whole row that starts with #, such as a spreadsheet's #N/A, is data gone wrong."""
    if not cells[0].startswith("#"):
        return False
    whole = len(cells) in ([width] if width else [2, 3]) and any(map(NUMBER.fullmatch, cells))
    return cells[0].split()[0] == "#" or not whole
