"""Tables with one row for each visit, rewritten with one row for each packet."""

import re
from collections import defaultdict
from collections.abc import Iterable

from traffic_fingerprinting.formats.grid import NUMBER, Grid, number
from traffic_fingerprinting.formats.naming import natural_key
from traffic_fingerprinting.formats.roles import IGNORE, role_of

_FEWEST_COLUMNS = 4  # of packets, in a row that is a visit
_FEWEST_LISTED = 3  # two numbers in a cell may be one, with a decimal comma
_SAMPLE = 50  # rows
_ITEM = re.compile(r"[^\s,;|\[\]()]+")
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
        if not grid.header:
            names = _with_site_column(grid, names)
        runs = _numbered_columns(names) if grid.header else _unnamed_run(grid, names)
        if not runs:
            return None
        used, series = [i for run in runs.values() for i in run], list(runs)
        visits = (_unpadded(row, runs) for row in grid.rows)
    taken = set(used)
    if not grid.header and lists and len(others := set(range(len(names))) - taken) == 1:
        names = [name or "site" if i in others else name for i, name in enumerate(names)]
    kept = [
        i for i, name in enumerate(names) if i not in taken and role_of(name) in ("site", "split")
    ]
    packets = Grid(grid.source, ["trace", *(names[i] for i in kept), *series], [], [])
    for place, (row, visit) in enumerate(zip(grid.rows, visits, strict=True)):
        if len(set(map(len, visit))) > 1:
            raise grid.fault(place, "its lists differ in length")
        about = [str(place), *("".join(row[i : i + 1]) for i in kept)]
        packets.rows.extend([*about, *packet] for packet in zip(*visit, strict=True))
        packets.lines.extend([grid.lines[place]] * len(visit[0]))
    return _with_named_series(packets, len(series))


def _list_columns(grid: Grid, names: list[str]) -> list[int]:
    """Columns whose cells each hold a list of numbers, signed unless the name says what it is."""

    def holds_list(cell: str, name: str) -> bool:
        items = _ITEM.findall(cell)
        telling = role_of(name) in _DIRECTED + _TIMED or any(item[0] == "-" for item in items)
        several = len(items) >= _FEWEST_LISTED and not NUMBER.fullmatch(cell)
        return several and telling and all(map(NUMBER.fullmatch, items))

    rows = grid.rows[:_SAMPLE]
    return sorted(
        {
            i
            for row in rows
            for i, (cell, name) in enumerate(zip(row, names, strict=False))
            if name != IGNORE and not NUMBER.fullmatch(cell) and holds_list(cell, name)
        }
    )


def _numbered_columns(names: list[str]) -> dict[str, list[int]]:
    """Runs such as `size_0`, `size_1`, ... by their stem."""
    runs = defaultdict(list)
    for i, name in sorted(enumerate(names), key=lambda column: natural_key(column[1])):
        if (stem := re.sub(r"\d+", "", name)) != name:
            runs[stem].append(i)
    return {stem: run for stem, run in runs.items() if len(run) >= _FEWEST_COLUMNS}


def _unnamed_run(grid: Grid, names: list[str]) -> dict[str, list[int]]:
    """The columns without a name, if they are packets. In a row a packet, few would be signed."""
    run = [i for i, name in enumerate(names) if not name]
    signed = {i for row in grid.rows[:_SAMPLE] for i, cell in enumerate(row) if number(cell) < 0}
    return {"": run} if len(run) >= _FEWEST_COLUMNS and len(signed) > 1 else {}


def _with_site_column(grid: Grid, names: list[str]) -> list[str]:
    """Name the first or last column `site`, if it holds words or numbers that count sites."""
    if len(names) <= _FEWEST_COLUMNS or any(role_of(name) == "site" for name in names):
        return names
    inner = {abs(number(cell)) for row in grid.rows[:_SAMPLE] for cell in row[1:-1] if cell}
    for i in (0, len(names) - 1):
        cells = set(grid.column(i))
        if names[i] or _PADDING.intersection(map(str.lower, cells)):
            continue
        is_site = not all(map(NUMBER.fullmatch, cells))
        if all(map(str.isdecimal, cells)):
            values = sorted(map(number, cells))
            counting = values[0] <= 1 and values[-1] - values[0] == len(values) - 1 > 0
            is_site = values[-1] > 1 or values[0] == i == 0 if inner <= {0, 1} else counting
        if is_site:
            return [*names[:i], "site", *names[i + 1 :]]
    return names


def _unpadded(row: list[str], runs: dict[str, list[int]]) -> Visit:
    visit = [[row[i] for i in run if i < len(row)] for run in runs.values()]
    sizes = max(zip(runs, visit, strict=True), key=lambda pair: role_of(pair[0]) == "size")[1]
    end = max((i + 1 for i, cell in enumerate(sizes) if cell.lower() not in _PADDING), default=0)
    real = [i for i in range(end) if number(sizes[i]) != 0]
    return [[cells[i] for i in real if i < len(cells)] for cells in visit]


def _with_named_series(packets: Grid, count: int) -> Grid:
    """A lone series of signed numbers is sizes, or else direction times time, as in WFlib."""
    *about, name = packets.header
    if count > 1 or role_of(name) in _DIRECTED:
        return packets
    if role_of(name) not in _TIMED and not any(number(row[-1]) % 1 > 0 for row in packets.rows):
        return Grid(packets.source, [*about, "size"], packets.rows, packets.lines)
    rows = [
        [*row[:-1], row[-1].lstrip("-"), "-" if "-" in row[-1][:1] else "+"] for row in packets.rows
    ]
    time = name if role_of(name) in _TIMED else "time"
    return Grid(packets.source, [*about, time, "direction"], rows, packets.lines)
