"""Which column of a table plays which role: as stated, by its name, or by what it holds."""

import re
from collections import defaultdict
from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from ipaddress import ip_address

import numpy as np

from forensic_core import progress
from forensic_core.errors import UserError
from traffic_fingerprinting.formats.grid import NUMBER, Grid, number, numbers
from traffic_fingerprinting.formats.roles import IGNORE, how_to_state, role_of

MAYBENOT_DIRECTIONS = {
    way + kind: sign for way, sign in (("s", 1), ("r", -1)) for kind in ("", "n", "p")
}
DIRECTION_WORDS = {
    **dict.fromkeys(["+", "out", "outgoing", "outbound", "up", "upload", "uplink", "egress"], 1),
    **dict.fromkeys(
        ["-", "in", "incoming", "inbound", "down", "download", "downlink", "ingress"], -1
    ),
    **dict.fromkeys(["sent", "send", "tx", "c2s"], 1),
    **dict.fromkeys(["received", "receive", "recv", "rx", "s2c"], -1),
    **dict.fromkeys(["fwd", "forward", "ul"], 1),
    **dict.fromkeys(["bwd", "backward", "dl"], -1),
    **MAYBENOT_DIRECTIONS,
}
DIRECTION_ROLES = ("direction", "outgoing", "incoming")

_ENDS = ("source", "destination", "source_port", "destination_port", "info")
_TSHARK_FIELD = re.compile(r"(frame|ip|ipv6|tcp|udp|_ws\.col)\.", re.IGNORECASE)
_SAMPLE = 20  # cells
_LISTED = 5  # columns, in a message


@dataclass(eq=False)
class Column:
    title: str  # as the file has it, or its place from 1
    name: str  # what gives its role and unit
    stated: bool
    cells: list[str]

    @cached_property
    def numbers(self) -> np.ndarray:
        """Of the cells that are filled, with NaN for text."""
        return numbers(list(filter(None, self.cells)))

    @cached_property
    def is_whole(self) -> bool:
        return bool(np.isfinite(self.numbers).all() and (self.numbers % 1 == 0).all())

    @property
    def is_rising(self) -> bool:
        return bool(np.isfinite(self.numbers).all() and (np.diff(self.numbers) >= 0).all())

    @property
    def counts_rows(self) -> bool:
        return self.is_whole and len(self.numbers) > 1 and bool((np.diff(self.numbers) == 1).all())


def column_names(grid: Grid, stated: Mapping[str, str]) -> list[str]:
    """For each column: its stated role, or else its own name, or else ""."""
    names = list(grid.header) or [""] * max(map(len, grid.rows), default=0)
    titles = [name.casefold() for name in names]
    for title, role in stated.items():
        role = IGNORE if role.lower() == IGNORE else role
        if title.isdecimal() and 0 < int(title) <= len(names):
            names[int(title) - 1] = role
        elif title.casefold() in titles:
            names[titles.index(title.casefold())] = role
        elif grid.header or (title.isdecimal() and len(grid)):
            found = ", ".join(grid.header[:_SAMPLE]) or f"1 to {len(names)}"
            raise UserError(f"{grid.source} has no column {title!r}. It has: {found}.")
    return names


def find_columns(grid: Grid, stated: Mapping[str, str]) -> dict[str, Column]:
    """The column of each role that the table has."""
    titles, names = grid.header, column_names(grid, stated)
    said = {title.casefold() for title in stated}
    columns = [
        Column(title, name, bool({title.casefold(), str(i + 1)} & said), grid.column(i))
        for i, name in enumerate(names)
        for title in [(titles and titles[i]) or str(i + 1)]
    ]
    columns = [each for each in columns if each.name != IGNORE and (each.name or any(each.cells))]
    if not titles:
        _name_by_content(columns)
    elif len(columns) == 2 and role_of(columns[0].name) in ("time", "gap"):
        columns[1].name = columns[1].name if role_of(columns[1].name) else "size"

    claims = defaultdict(list)
    for column in columns:
        claims[role_of(column.name)].append(column)
    spare = [""]
    signed = any((each.numbers < 0).any() for each in claims.get("size", []))
    if signed or claims.keys() & DIRECTION_ROLES or not {"source", "destination"} <= claims.keys():
        spare += _ENDS
    for rivals in (DIRECTION_ROLES, ("time", "gap")):
        present = [role for role in rivals if role in claims]
        spare += sorted(present, key=lambda r: not any(c.stated for c in claims[r]))[1:]
    unread = [column for role in spare for column in claims.pop(role, [])]
    found = {role: _chosen(role, rivals, grid.source) for role, rivals in claims.items()}
    _check_unread(unread, found, grid.source)
    return found


def as_direction(column: Column) -> str:
    """For a message: the role with which this column would give directions."""
    known = {"1", "0", "-1", "true", "false", *DIRECTION_WORDS}
    is_known = all(cell.lower() in known for cell in set(column.cells))
    return "direction" if is_known else f"outgoing:{column.cells[0][:40]}"


def is_address(cell: str) -> bool:
    try:
        ip_address(cell)
    except ValueError:
        return False
    return True


def _name_by_content(columns: list[Column]) -> None:
    """Name the columns of a file without a header, as far as they leave no choice."""

    def unnamed() -> list[Column]:
        return [column for column in columns if not column.name]

    def lacks(*roles: str) -> bool:
        return not any(role_of(column.name) in roles for column in columns)

    ends = [each for each in unnamed() if any(map(is_address, each.cells[:_SAMPLE]))]
    if len(ends) == 2:
        ends[0].name, ends[1].name = "source", "destination"
    elif lacks("source", *DIRECTION_ROLES) and unnamed():
        likeliest = max(unnamed(), key=lambda each: _direction_score(each, columns))
        likeliest.name = "direction" if _direction_score(likeliest, columns) else ""
    if len(unnamed()) > 2 and unnamed()[0].counts_rows:
        columns.remove(unnamed()[0])
    if lacks("time", "gap") and (candidates := unnamed()) and len(columns) > 1:
        fractions = [each for each in candidates if not each.is_whole and _holds_numbers(each)]
        if len(columns) == 2:
            candidates = [each for each in candidates if each is columns[0]]
        else:
            candidates = fractions or [each for each in candidates if each.is_rising]
        if candidates and len(fractions) < 2 + (len(columns) == 2):
            directions = (set(each.cells) for each in columns if each.name == "direction")
            ways = {cell.lower() for cells in directions for cell in cells}
            is_maybenot = ways and ways <= MAYBENOT_DIRECTIONS.keys() and candidates[0].is_whole
            candidates[0].name = "time_ns" if is_maybenot else "time"
    numeric = [each for each in unnamed() if _holds_numbers(each)]
    if lacks("size") and len(sizes := numeric or unnamed()) == 1:
        sizes[0].name = "size"


def _direction_score(column: Column, columns: list[Column]) -> int:
    """How surely this column holds directions; 0 if it does not."""
    if column.cells[0].lower() in DIRECTION_WORDS:
        return 3
    values = set(np.unique(column.numbers)[:3].tolist())
    if values == {1, -1} or (values == {0, 1} and column is not columns[0]):
        return 2
    return int(values in ({1}, {-1}) and column is not columns[0] and len(columns) > 2)


def _holds_numbers(column: Column) -> bool:
    """Numbers, dates or times of day."""
    cells = [cell for cell in column.cells[:_SAMPLE] if cell]
    return any(NUMBER.match(cell) and not is_address(cell) for cell in cells)


def _chosen(role: str, rivals: list[Column], source: str) -> Column:
    """One column for the role. tshark has a field for each protocol, and fills one in each row."""
    rivals = [each for each in rivals if each.stated] or rivals
    payloads = [each for each in rivals if each.title.lower() in ("tcp.len", "udp.length")]
    if payloads and (others := [each.title for each in rivals if each not in payloads]):
        titles = " and ".join(each.title for each in payloads)
        progress.note(f"Sizes are read from {titles}, not from {' or '.join(others)}.")
    rivals = [_without_udp_header(each) for each in payloads] or rivals
    first, *rest = rivals
    if not rest:
        return first
    are_fields = all(_TSHARK_FIELD.match(each.title) for each in rivals)
    if not (payloads or (are_fields and role != "size")):
        raise UserError(
            f"{source}: both {first.title!r} and {rest[0].title!r} could be the {role}. "
            f"Choose one, as with {how_to_state(first.title, role)}."
        )
    rows = zip(*(each.cells for each in rivals), strict=True)
    return replace(first, cells=[next(filter(None, row), "") for row in rows])


def _without_udp_header(column: Column) -> Column:
    if column.title.lower() != "udp.length":
        return column
    cells = [
        f"{max(number(cell) - 8, 0):.0f}" if cell.isdecimal() else cell for cell in column.cells
    ]
    return replace(column, cells=cells)


def _check_unread(unread: list[Column], found: dict[str, Column], source: str) -> None:
    """Refuse to go without times, sizes or directions while a column may hold them."""
    numeric = [each for each in unread if _holds_numbers(each) and not each.counts_rows]
    suspects = {}
    if not found.keys() & {"time", "gap"}:
        suspects["time"] = [
            each
            for each in numeric
            if not each.is_whole or (each.is_rising and np.ptp(each.numbers))
        ]
    if "size" not in found:
        # A table of directions may have gaps beside its times, and ports beside its addresses.
        suspects["size"] = [
            each
            for each in numeric[::-1]
            if (np.abs(each.numbers) > 1).any()
            and (each.is_whole or not role_of(each.name))
            and not role_of(each.name).endswith("port")
        ]
    elif not (found.keys() & {"source", *DIRECTION_ROLES} or (found["size"].numbers < 0).any()):
        suspects["direction"] = [
            each
            for each in unread
            if len(set(each.cells)) == 2 or role_of(each.name) in ("source", "destination")
        ]
    for role, columns in suspects.items():
        if columns:
            titles = " or ".join(sorted(repr(each.title) for each in columns[:_LISTED]))
            stated = as_direction(columns[0]) if role == "direction" else role
            raise UserError(
                f"{source}: no column is known to hold the {role}, but column {titles} may. Say "
                f"which does, as with {how_to_state(columns[0].title, stated)}, or that one "
                f"does not, with {how_to_state(columns[0].title, IGNORE)}."
            )
    if not found.keys() & {"size", "source", *DIRECTION_ROLES}:
        raise UserError(
            f"{source}, line 1: no column holds sizes or directions. Expected a time and a signed "
            "size on each line, or a header such as time,size,direction."
        )
