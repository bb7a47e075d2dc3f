"""A table's column: what its cells look like, and which of several columns gets a role."""

import re
from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass, replace
from functools import cached_property
from ipaddress import ip_address

import numpy as np

from forensic_core.errors import UserError
from traffic_fingerprinting.formats import values
from traffic_fingerprinting.formats.roles import DIRECTIONS, TIMES, Role, how_to_state

MAYBENOT_WORDS = {"s": 1, "sn": 1, "sp": 1, "r": -1, "rn": -1, "rp": -1}
_OUT = "+ out outgoing outbound up upload uplink ul egress sent send tx c2s fwd forward"
_IN = "- in incoming inbound down download downlink dl ingress received receive recv rx s2c bwd"
DIRECTION_WORDS = (
    dict.fromkeys(_OUT.split(), 1) | dict.fromkeys([*_IN.split(), "backward"], -1) | MAYBENOT_WORDS
)
#: Who gave a column its role. A later one wins over an earlier.
BY_NAME, BY_LAYOUT, BY_USER = range(3)
SAMPLE = 50  # rows that show what a column holds

_TIME_LIKE = re.compile(r"[-+.]?\d|.*\d:\d")
_TSHARK_FIELD = re.compile(r"(frame|ip|ipv6|tcp|udp|_ws\.col)\.", re.IGNORECASE)


@dataclass(frozen=True, eq=False)
class Column:
    """One column of a table."""

    title: str  # its name in the header, or else its place from 1
    role: Role
    cells: np.ndarray  # (n,) strings
    lines: np.ndarray  # (n,) the line of each cell
    rank: int = BY_NAME

    def take(self, rows: np.ndarray) -> "Column":
        return replace(self, cells=self.cells[rows], lines=self.lines[rows])

    @cached_property
    def sample(self) -> list[str]:
        """The filled cells of the first rows."""
        return list(filter(None, self.cells[:SAMPLE]))

    @cached_property
    def numbers(self) -> np.ndarray:
        """The filled cells as floats, with NaN for text."""
        cells = self.cells[self.cells != ""]
        return values.numbers(cells, values.decimal_mark([cells]))

    @property
    def is_signed(self) -> bool:
        return bool((self.numbers < 0).any())

    @property
    def is_whole(self) -> bool:
        return bool(np.isfinite(self.numbers).all() and (self.numbers % 1 == 0).all())

    @property
    def is_row_number(self) -> bool:
        return len(self.numbers) > 1 and self.is_whole and bool((np.diff(self.numbers) == 1).all())

    @cached_property
    def possible_roles(self) -> frozenset[str]:
        """The roles of a packet's field that these cells could fill."""
        if any(map(is_address, self.sample)):
            return frozenset({"source", "destination"})
        sample, distinct = np.array(self.sample, object), set(np.unique(self.numbers)[:3])
        sizes = values.numbers(sample, values.decimal_mark([sample]), whole=True)
        words = sum(cell.lower() in DIRECTION_WORDS for cell in sample)
        may_be_time = not self.is_whole or (np.diff(self.numbers) >= 0).all()
        fits = {
            "time": may_be_time and any(map(_TIME_LIKE.match, sample)),
            "direction": 2 * words > len(sample) or distinct in ({1}, {-1}, {-1, 1}, {0, 1}),
            "size": 2 * np.sum(sizes == sizes.round()) >= len(sample) > 0 and distinct != {0, 1},
        }
        return frozenset(kind for kind, does in fits.items() if does)


def is_address(cell: str) -> bool:
    if ":" not in cell and cell.count(".") != 3:  # far quicker than the exception
        return False
    try:
        ip_address(cell)
    except ValueError:
        return False
    return True


def listed(columns: list[Column]) -> str:
    """The columns' titles, for a message."""
    return ", ".join(repr(column.title) for column in columns[:20])


def choose(columns: Iterable[Column]) -> dict[str, Column]:
    """One column for each role, and only one of direction's three roles and of time's two."""
    claims = defaultdict(list)
    for column in columns:
        claims[column.role.kind].append(column)
    claims.pop("", None)
    for rivals in (DIRECTIONS, TIMES):
        present = [kind for kind in rivals if kind in claims]
        for kind in sorted(present, key=lambda k: -max(each.rank for each in claims[k]))[1:]:
            del claims[kind]
    return {kind: _best(kind, rivals) for kind, rivals in claims.items()}


def _best(kind: str, rivals: list[Column]) -> Column:
    """The column of the highest rank. tshark fills one of its protocols' fields in each row."""
    rank = max(each.rank for each in rivals)
    first, *rest = (each for each in rivals if each.rank == rank)
    for other in rest:
        are_fields = _TSHARK_FIELD.match(first.title) and _TSHARK_FIELD.match(other.title)
        if not are_fields or (kind == "size" and rank == BY_NAME):
            raise UserError(
                f"both {first.title!r} and {other.title!r} could be the {kind}. Name the right "
                f"one, as with {how_to_state('NAME', kind)}."
            )
        first = replace(first, cells=np.where(first.cells == "", other.cells, first.cells))
    return first
