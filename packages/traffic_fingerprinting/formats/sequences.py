"""Tables with one row for each visit, rewritten with one row for each packet."""

import re
from collections import defaultdict
from collections.abc import Iterable
from dataclasses import replace

import numpy as np

from forensic_core import progress
from forensic_core.errors import UserError
from forensic_core.predictions import UNMONITORED
from traffic_fingerprinting.formats.grid import NUMBER, ColumnGrid, Grid, number, numbers
from traffic_fingerprinting.formats.naming import natural_key
from traffic_fingerprinting.formats.packets import ZEROS_AND_ONES
from traffic_fingerprinting.formats.roles import IGNORE, how_to_state, role_of

_FEWEST_COLUMNS = 4  # of packets, in a row that is a visit
_MOST_FIELDS = 20  # in a row that is a packet
_FEWEST_LISTED = 3  # two numbers in a cell may be one, with a decimal comma
_SAMPLE = 50  # rows
_ITEM = re.compile(r"[^\s,;|\[\]()]+")
_WHOLE_FLOAT = re.compile(r"\d+\.0+|\d\.\d+e\+\d\d")
_PADDING = {"", "nan", "na", "null", "none"}
_DIRECTED = ("size", "direction", "outgoing", "incoming")
_TIMED = ("time", "gap")

Visit = list[list[str]]  # its packets' values, a list for each new column


def by_packet(grid: Grid, names: list[str]) -> Grid | None:
    """The packets of a table whose rows are visits, or None if its rows are packets already.

    `names` are the columns' own or stated names, with "" for none.
    """
    visits: Iterable[Visit]
    if lists := _list_columns(grid, names):
        used, series = lists, [names[i] for i in lists]
        visits = ([_ITEM.findall("".join(row[i : i + 1])) for i in lists] for row in grid.rows)
    else:
        if grid.header:
            runs = _numbered_columns(names)
        elif _rows_are_visits(grid, names):
            names = _with_site_column(grid, names)
            runs = {"": [i for i, name in enumerate(names) if not name]}
        else:
            runs = {}
        if not runs:
            return None
        _refuse_zeros_and_ones(grid, runs)
        used, series = [i for run in runs.values() for i in run], list(runs)
        visits = (_unpadded(row, runs) for row in grid.rows)
    taken = set(used)
    if not grid.header and lists and len(others := set(range(len(names))) - taken) == 1:
        names = [name or "site" if i in others else name for i, name in enumerate(names)]
    kept = [
        i for i, name in enumerate(names) if i not in taken and role_of(name) in ("site", "split")
    ]
    header = ["trace", *(names[i] for i in kept), *series]
    packets = ColumnGrid(grid.source, header, [], [], [[] for _ in header])
    for place, (row, visit) in enumerate(zip(grid.rows, visits, strict=True)):
        if len(set(map(len, visit))) > 1:
            raise grid.fault(place, "its lists differ in length")
        about = [str(place), *(_label("".join(row[i : i + 1])) for i in kept)]
        count = len(visit[0])
        cells = [*([cell] * count for cell in about), *visit]
        for column, more in zip(packets.columns, cells, strict=True):
            column.extend(more)
        packets.lines.extend([grid.lines[place]] * count)
    if empty := len(grid) - len(set(packets.lines)):
        progress.note(f"Left out: {empty:,} rows without packets.")
    _check_unread(grid, names, taken.union(kept), series)
    return _with_named_series(packets, len(series))


def _label(cell: str) -> str:
    """A matrix that was saved as floats spells its labels so too."""
    return f"{number(cell):.0f}" if _WHOLE_FLOAT.fullmatch(cell) else cell


def _list_columns(grid: Grid, names: list[str]) -> list[int]:
    """Columns whose cells each hold a list of numbers, signed unless the name says what it is."""

    def holds_list(cell: str, name: str) -> bool:
        is_signed = any(item[0] == "-" for item in _ITEM.findall(cell))
        return _is_list(cell) and (is_signed or role_of(name) in _DIRECTED + _TIMED)

    rows = grid.rows[:_SAMPLE]
    return sorted(
        {
            i
            for row in rows
            for i, (cell, name) in enumerate(zip(row, names, strict=False))
            if name != IGNORE and not NUMBER.fullmatch(cell) and holds_list(cell, name)
        }
    )


def _is_list(cell: str) -> bool:
    items = _ITEM.findall(cell)
    several = len(items) >= _FEWEST_LISTED and not NUMBER.fullmatch(cell)
    return several and all(map(NUMBER.fullmatch, items))


def _numbered_columns(names: list[str]) -> dict[str, list[int]]:
    """Runs such as `size_0`, `size_1`, ... by their stem."""
    runs = defaultdict(list)
    for i, name in sorted(enumerate(names), key=lambda column: natural_key(column[1])):
        if (stem := re.sub(r"\d+", "", name)) != name:
            runs[stem].append(i)
    return {stem: run for stem, run in runs.items() if len(run) >= _FEWEST_COLUMNS}


def _rows_are_visits(grid: Grid, names: list[str]) -> bool:
    """In a row that is a packet there would be few numbers, and few of those would be signed."""
    rows = grid.rows[:_SAMPLE]
    signed = {i for row in rows for i, cell in enumerate(row) if number(cell) < 0}
    is_wide = any(sum(map(str.isdecimal, row)) > _MOST_FIELDS for row in rows)
    return names.count("") >= _FEWEST_COLUMNS and (len(signed) > 1 or is_wide)


def _with_site_column(grid: Grid, names: list[str]) -> list[str]:
    """Name the column at either end that holds no packets `site`. Two such are put to the user."""
    free = [i for i, name in enumerate(names) if not name]
    if len(free) <= _FEWEST_COLUMNS:
        return names
    inner = {abs(number(cell)) for row in grid.rows[:_SAMPLE] for cell in row[2:-1] if cell}
    ends = [i for i in (*free[:2], free[-1]) if _holds_labels(grid.column(i), inner, i == free[-1])]
    if free[1] in ends and free[0] not in ends:
        ends.insert(0, free[0])
    has_site = any(role_of(name) == "site" for name in names)
    if len(ends) + has_site > 1:
        titles = [str(i + 1) for i in ends]
        raise UserError(
            f"{grid.source}: there seem to be no packets in column {' or '.join(titles)}. Say what "
            f"each holds, as with {how_to_state(titles[0], 'site')} or "
            f"{how_to_state(titles[-1], IGNORE)}."
        )
    if not (ends or has_site) and len(grid) > 1:
        progress.note(
            "Every number in a row is read as a packet. If a column holds the site, name it as "
            f"with {how_to_state('1', 'site')}."
        )
    return ["site" if i in ends else name for i, name in enumerate(names)]


def _holds_labels(cells: list[str], inner: set[float], is_last: bool) -> bool:
    """Whether these are words, or numbers that count, beside packets of the `inner` sizes."""
    distinct = set(cells)
    if _PADDING.intersection(map(str.lower, distinct)):
        return False
    if sum(not NUMBER.fullmatch(cell) for cell in cells) > len(cells) // 2:
        return True
    values = sorted(set(map(number, distinct)))
    if not all(value >= 0 and value % 1 == 0 for value in values):
        return UNMONITORED in map(str.lower, distinct)
    if inner <= {0, 1}:  # directions, which only padding ends with 0
        return values[-1] > 1 or (values[0] == 0 and not is_last)
    return values[0] <= 1 and values[-1] - values[0] == len(values) - 1 > 0


def _refuse_zeros_and_ones(grid: Grid, runs: dict[str, list[int]]) -> None:
    if len(runs) > 1:
        return
    (run,) = runs.values()
    cells = {row[i] for row in grid.rows[:_SAMPLE] for i in run if i < len(row)}
    if {number(cell) for cell in cells if cell.lower() not in _PADDING} == {0, 1}:
        raise UserError(f"{grid.source}: {ZEROS_AND_ONES}")


def _check_unread(grid: Grid, names: list[str], used: set[int], series: list[str]) -> None:
    """A column of lists that is not read may hold the sizes or the times."""
    for i, name in enumerate(names):
        if i not in used and name != IGNORE and _is_list(grid.column(i)[0]):
            title = grid.header[i] if grid.header else str(i + 1)
            role = "time" if any(role_of(each) == "size" for each in series) else "size"
            raise UserError(
                f"{grid.source}: column {title!r} holds lists of numbers. Say what they are, as "
                f"with {how_to_state(title, role)}, or pass {how_to_state(title, IGNORE)}."
            )


def _unpadded(row: list[str], runs: dict[str, list[int]]) -> Visit:
    visit = [[row[i] for i in run if i < len(row)] for run in runs.values()]
    sizes = max(zip(runs, visit, strict=True), key=lambda pair: role_of(pair[0]) == "size")[1]
    end = len(sizes)
    while end and sizes[end - 1].lower() in _PADDING:
        end -= 1
    real = np.flatnonzero(numbers(sizes[:end]) != 0).tolist()
    return [[cells[i] for i in real if i < len(cells)] for cells in visit]


def _with_named_series(packets: ColumnGrid, count: int) -> Grid:
    """A lone series of signed numbers is sizes, or else direction times time, as in WFlib."""
    (*about, name), (*others, cells) = packets.header, packets.columns
    if count > 1 or role_of(name) in _DIRECTED:
        return packets
    if role_of(name) not in _TIMED and not any(number(cell) % 1 > 0 for cell in set(cells)):
        return replace(packets, header=[*about, "size"])
    times = [cell.lstrip("-") for cell in cells]
    ways = ["-" if cell.startswith("-") else "+" for cell in cells]
    time = name if role_of(name) in _TIMED else "time"
    return replace(packets, header=[*about, time, "direction"], columns=[*others, times, ways])
