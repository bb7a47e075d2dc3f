"""What a user may state about trace files, where their content leaves it open."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

from forensic_core.errors import UserError
from traffic_fingerprinting.formats.roles import IGNORE, STATABLE, role_of


@dataclass(frozen=True, kw_only=True)
class Hints:
    """Statements that win over anything inferred.

    Settings:
        columns: A role for each column, by its name or its place from 1: `{"pkt": "size"}`.
            A role may carry a unit, as in `time_ms`.
        clients: The client's addresses, for tables with a source and a destination.
        hosts: Keep only rows of such tables that are to or from these addresses.
        ports: Keep only rows to or from these server ports, where a table has ports.
        sort: Put packets in time order, instead of keeping the file's.
    """

    columns: Mapping[str, str] = field(default_factory=dict)
    clients: Sequence[str] = ()
    hosts: Sequence[str] = ()
    ports: Sequence[int] = ()
    sort: bool = False

    def __post_init__(self) -> None:
        for role in self.columns.values():
            if role.lower() != IGNORE and not role_of(role):
                raise UserError(f"{role!r} is no role of a column. Choose from: {STATABLE}.")
