"""The layouts of table that are read, and which of a table's columns plays which role in one.

A layout is known by the names in its header, by a word in each name, or, without a header, by
what its columns hold. Roles that the user states come first. Anything else is refused.
"""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from itertools import permutations

import numpy as np
import pandas as pd

from forensic_core import progress
from forensic_core.errors import UserError
from traffic_fingerprinting.formats import values, visit_rows
from traffic_fingerprinting.formats.columns import (
    BY_LAYOUT,
    BY_USER,
    MAYBENOT_WORDS,
    Column,
    choose,
    listed,
)
from traffic_fingerprinting.formats.plausibility import NotTraces, line_error, refuse_flow_log
from traffic_fingerprinting.formats.roles import (
    DIRECTIONS,
    TIMES,
    Role,
    how_to_state,
    role_of,
    scale_of,
)


@dataclass(frozen=True)
class Layout:
    """A tool's table: roles by column name in lower case, spelt as a user would state them."""

    required: Mapping[str, str]  # the columns by which it is known
    optional: Mapping[str, str] = field(default_factory=dict)
    padding: str = ""  # the size that fills up a list of packets


NFSTREAM = Layout(
    {"splt_direction": "incoming", "splt_ps": "size", "splt_piat_ms": "gap_ms"}, padding="-1"
)
CESNET = Layout({"ppi[0]": "gap_ms", "ppi[1]": "direction", "ppi[2]": "size"}, {"app": "site"})
IPFIXPROBE = Layout(
    {"ppi_pkt_times": "time", "ppi_pkt_directions": "direction", "ppi_pkt_lengths": "size"}
)
WIRESHARK = Layout({"source": "source", "destination": "destination", "length": "frame_size"})
TSHARK = Layout({"tcp.len": "payload_size"}, {"udp.length": "payload_size"})
TSHARK_UDP = Layout({"udp.length": "payload_size"})
LAYOUTS = [NFSTREAM, CESNET, IPFIXPROBE, WIRESHARK, TSHARK, TSHARK_UDP]
#: Names that mark a row as a header.
KNOWN_NAMES = {name.partition("[")[0] for layout in LAYOUTS for name in layout.required}
#: Tables of packets without a header. Three columns may come in any order that leaves no choice.
HEADERLESS = [
    ("time", "source", "destination", "size"),
    ("time", "direction", "size"),
    ("time", "source", "destination"),
    ("source", "destination", "size"),
    ("time", "size"),
    ("time", "direction"),
    ("direction", "size"),
    ("size", "time"),
    ("size",),
    ("direction",),
]

_ENDS = ("source", "destination", "source_port", "destination_port", "info")


def find_columns(
    table: pd.DataFrame, header: list[str], stated: Mapping[str, Role]
) -> dict[str, Column]:
    """The column of each role, with one cell for each packet.

    Args:
        table, header: As from `read_table`.
        stated: The user's roles, by column name in lower case or by place from 1.
    """
    cells, lines, columns = table.to_numpy(), table.index.to_numpy(), []
    for place, name in enumerate(header or [""] * table.shape[1]):
        column = Column(name or str(place + 1), role_of(name), cells[:, place], lines)
        columns += visit_rows.nested_lists(column) or [column]
    columns = _with_stated(columns, stated, bool(header))
    layout = _find_layout(columns) if header else Layout({})
    columns = [_declared(column, layout) for column in columns if column.role.kind != "ignore"]
    series, others = visit_rows.find_series(columns, bool(header))
    if header and not _have_directions(series):
        _refuse_flows(columns)
    if header and (longer := (cells[:, len(header) :] != "").any(axis=1)).any():
        raise line_error(lines[longer][0], f"there are more values than the header's {len(header)}")
    if not series:
        return _packet_columns(_with_wang_size(columns) if header else _by_content(columns))
    found = visit_rows.packet_columns(series, others, lines, layout.padding)
    if layout is NFSTREAM and "size" in found:
        found["size"] = _with_nfstream_unit(found["size"])
    return found


def _with_stated(columns: list[Column], stated: Mapping[str, Role], named: bool) -> list[Column]:
    """The columns with the user's roles, less those that are empty and have no role."""
    places = {column.title.casefold(): i for i, column in enumerate(columns)}
    places |= {str(i + 1): i for i in range(len(columns))}
    for title, role in stated.items():
        if title in places:
            column = columns[places[title]]
            scale, unit = role.scale or scale_of(column.title, role.kind), column.role.unit
            role = replace(role, scale=scale, unit=role.unit or unit)
            columns[places[title]] = replace(column, role=role, rank=BY_USER)
        elif named or title.isdecimal():
            raise UserError(f"it has no column {title!r}. It has: {listed(columns)}.")
    return [column for column in columns if column.role.kind or any(column.cells)]


def _key(column: Column) -> str:
    """The name by which a layout knows a column. ipfixprobe writes a type before it."""
    return column.title.casefold().rpartition("* ")[2]


def _find_layout(columns: list[Column]) -> Layout:
    """The layout whose names the columns have, or an empty one."""
    keys, titles = set(map(_key, columns)), {column.title for column in columns}
    if not (keys & {"no.", "protocol", "info"} or "Source" in titles):
        keys.discard("length")  # anyone might choose Wireshark's three names
    return next((layout for layout in LAYOUTS if layout.required.keys() <= keys), Layout({}))


def _declared(column: Column, layout: Layout) -> Column:
    """The column in the role that a layout gives it. A stated role keeps the layout's units."""
    if not (name := {**layout.required, **layout.optional}.get(_key(column))):
        return column
    if _key(column) == "udp.length":
        column = replace(column, cells=values.each_distinct(column.cells, _udp_payload).astype("O"))
    role = role_of(name)
    if column.rank == BY_USER:
        scale = column.role.scale or (role.scale if role.kind == column.role.kind else None)
        role = replace(column.role, scale=scale, unit=column.role.unit or role.unit)
    return replace(column, role=role, rank=max(column.rank, BY_LAYOUT))


def _udp_payload(cell: str) -> str:
    return f"{max(length - 8, 0):g}" if (length := values.number(cell)) >= 0 else cell


def _with_nfstream_unit(size: Column) -> Column:
    """nfstream's sizes as frames, its default, unless they can only be payloads."""
    if size.role.unit or not len(size.numbers):
        return size
    # No frame is under 42 bytes, and a full segment's payload is 1448 or 1460.
    is_payload = size.numbers.min() < 42 or size.numbers.max() in (1448, 1460)
    unit, other = ("payload", "frame") if is_payload else ("frame", "payload")
    progress.note(
        f"The sizes look like {unit}s, and are read so. If nfstream's accounting_mode made them "
        f"{other}s, pass {how_to_state(size.title, f'{other}_size')}."
    )
    return replace(size, role=replace(size.role, unit=role_of(f"{unit}_size").unit))


def _have_directions(columns: list[Column]) -> bool:
    return any(
        c.role.kind in DIRECTIONS or (c.role.kind == "size" and c.is_signed) for c in columns
    )


def _refuse_flows(columns: list[Column]) -> None:
    """Refuse a flow log. Packets may have a lone signed size, or columns about their visit."""

    def describes_visit(column: Column) -> bool:
        if not values.are_numbers(column.cells) or len(column.numbers) < 3:
            return False
        distinct, counts = np.unique(column.numbers, return_counts=True)
        if not column.is_whole:  # its duration
            return counts.min() >= 3
        return np.mean(np.diff(column.numbers) == 1) > 0.5 or np.array_equal(distinct, counts)

    sizes = [column for column in columns if column.role.kind == "size"]
    if len(sizes) != 1 or not sizes[0].is_signed:
        refuse_flow_log(c.title for c in columns if c.rank < BY_USER and not describes_visit(c))


def _packet_columns(columns: list[Column]) -> dict[str, Column]:
    """The roles of a table of packets, unless an unknown column may hold a missing one."""
    has_ends = {"source", "destination"} <= {column.role.kind for column in columns}
    is_directed = _have_directions(columns)
    found = choose(c for c in columns if c.role.kind not in _ENDS or (has_ends and not is_directed))
    if not (is_directed or has_ends or "size" in found):
        raise NotTraces(
            "it matches no known layout. Expected a time and a signed size on each line, or a "
            f"header such as time,size,direction. Its columns are {listed(columns)}; if they do "
            f"hold packets, name them, as with {how_to_state('NAME', 'size')}."
        )
    unread = [c for c in columns if c.role.kind not in found and not c.is_row_number]
    unread = [c for c in unread if len(c.cells) == 1 or (c.cells != c.cells[0]).any()]
    times = [c for c in unread if "time" in c.possible_roles]
    suspects = {
        "direction": [] if is_directed or has_ends else unread,
        "size": [] if "size" in found else list(filter(_may_be_size, unread)),
        "time": [] if found.keys() & {*TIMES} else times,
    }
    for kind, unknown in suspects.items():
        if unknown:
            role = "outgoing:VALUE" if kind == "direction" else kind
            raise NotTraces(
                f"no column is known to hold the {kind}. If one of {listed(unknown)} does, say "
                f"so with {how_to_state('NAME', role)}, and else {how_to_state('NAME', 'ignore')}."
            )
    return found


def _may_be_size(column: Column) -> bool:
    is_other = column.role.kind.endswith("port") or (column.role.kind and not column.is_whole)
    return bool((np.abs(column.numbers) > 1).any()) and not is_other


def _with_wang_size(columns: list[Column]) -> list[Column]:
    """Beside a lone time, a signed column is the size, whatever it is called."""
    kinds = [column.role.kind for column in columns]
    if len(kinds) == 2 and kinds[0] in TIMES and not kinds[1] and columns[1].is_signed:
        return [columns[0], replace(columns[1], role=Role("size"))]
    return columns


def _by_content(columns: list[Column]) -> list[Column]:
    """The columns of a table without a header, in the roles of the first layout that they fit."""
    if not columns:
        return columns
    filled = np.array([column.cells != "" for column in columns])
    stray = filled[filled.mean(axis=1) < 0.5].any(axis=0)
    if stray.any() and not any("source" in column.possible_roles for column in columns):
        raise line_error(columns[0].lines[stray][0], "there are more values than on other lines")
    families = dict.fromkeys(DIRECTIONS, "direction") | dict.fromkeys(TIMES, "time")
    stated = {families.get(c.role.kind, c.role.kind) for c in columns if c.role.kind}
    # Columns of words fit no role, and a count of the rows may come first.
    free = [column for column in columns if column.possible_roles and not column.role.kind]
    is_numbered = len(free) > 2 and free[0].is_row_number
    if is_numbered and (len(free) > 3 or "time" in free[1].possible_roles):
        free = free[1:]
    # Once the user states a role, further columns may follow those of the layout.
    for count in range(len(free), 0, -1) if stated else [len(free)]:
        for layout in HEADERLESS:
            kinds = [kind for kind in layout if kind not in stated]
            if len(kinds) == count and (order := _fitting_order(free[:count], kinds)):
                named = {c: replace(c, role=Role(k)) for c, k in zip(free, order, strict=False)}
                return _with_maybenot_time([named.get(column, column) for column in columns])
    return columns


def _fitting_order(columns: list[Column], kinds: list[str]) -> tuple[str, ...] | None:
    """The layout's own order if the columns fit it, or else the only order that they fit."""
    fits = [set(column.possible_roles) for column in columns]
    if kinds == ["time", "size"] and "direction" not in fits[0] and "size" in fits[1]:
        fits[0].add("time")  # Wang text, even out of order
    orders = [order for order in permutations(kinds) if all(map(set.__contains__, fits, order))]
    is_clear = orders[:1] == [tuple(kinds)] or (len(orders) == 1 and len(kinds) > 2)
    return orders[0] if is_clear else None


def _with_maybenot_time(columns: list[Column]) -> list[Column]:
    """Maybenot's logs are known by their directions, and count in nanoseconds."""
    ways = {cell.lower() for c in columns if c.role.kind == "direction" for cell in c.sample}
    if not ways or ways - MAYBENOT_WORDS.keys():
        return columns
    ticks = role_of("time_ns")
    return [replace(c, role=ticks) if c.role == Role("time") and c.is_whole else c for c in columns]
