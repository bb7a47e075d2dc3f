"""Directions from a table's source and destination, found as they are for a capture."""

import re

import numpy as np

from forensic_core import progress
from forensic_core.errors import UserError, parameter
from traffic_fingerprinting.capture import client, headers
from traffic_fingerprinting.capture.packets import Packets, chosen, number_routes, parse_address
from traffic_fingerprinting.formats.columns import Column, is_address
from traffic_fingerprinting.formats.grid import parsed
from traffic_fingerprinting.formats.hints import Hints
from traffic_fingerprinting.formats.roles import how_to_state

# What Wireshark's Info column says of a packet that only one end of a connection sends.
_FROM_CLIENT = re.compile(r"\[SYN(?!, ACK)|Client Hello")
_FROM_SERVER = re.compile(r"\[SYN, ACK|Server Hello")
_HOST_NAME = re.compile(r"([\w-]+\.)+[a-z]{2,}")


def signs_by_address(
    columns: dict[str, Column], rows: np.ndarray, sizes: np.ndarray, hints: Hints
) -> np.ndarray:
    """For these rows: 1 from the client, -1 to it, and 0 for those that are left out."""
    wanted = rows.tolist()
    cells = {role: [column.cells[row] for row in wanted] for role, column in columns.items()}
    ends = [[cell.partition(",")[0] for cell in cells[role]] for role in ("source", "destination")]
    if "client" in (names := {name.lower() for end in ends for name in set(end)}):
        sent, received = (np.char.lower(end) == "client" for end in ends)
        return sent.astype(int) - received
    routes, kept = np.zeros((len(rows), 8), np.int64), np.ones(len(rows), bool)
    for side, end in zip((headers.SOURCE, headers.TARGET), ends, strict=True):
        places = {name: place for place, name in enumerate(set(end))}
        index = np.fromiter(map(places.__getitem__, end), int)
        routes[:, side] = np.array([parse_address(n) if is_address(n) else (0, 0) for n in places])[
            index
        ]
        kept &= np.array(list(map(is_address, places)))[index]
    if resolved := sorted(filter(_HOST_NAME.fullmatch, names)):
        raise UserError(
            f"{resolved[0]!r} is no IP address. Export again without name resolution, or name the "
            f"client as with {how_to_state(columns['source'].title, 'outgoing:' + ends[0][0])}."
        )
    if not kept.any():
        raise UserError(
            "No row has IP addresses. Name the client as with "
            f"{how_to_state(columns['source'].title, 'outgoing:' + ends[0][0])}."
        )
    if missing := np.count_nonzero(~kept):
        progress.note(f"Left out: {missing:,} rows without two IP addresses.")
    ports = hints.ports
    if {"source_port", "destination_port"} <= cells.keys():
        for field, role in (
            (headers.SOURCE_PORT, "source_port"),
            (headers.TARGET_PORT, "destination_port"),
        ):
            routes[:, field] = [
                int(port) if port.isdecimal() and len(port) < 6 else 0 for port in cells[role]
            ]
    elif ports:
        progress.note(f"The table has no ports, so {parameter('ports')} does not narrow it.")
        ports = ()
    kept &= chosen(routes, hints.hosts, ports)
    signs = np.zeros(len(rows), int)
    if sizes[kept].any():
        kinds = parsed(cells.get("info", [""] * len(rows)), _kind).astype(int)
        flows, table = number_routes(routes[kept])
        unknown = np.zeros(len(flows), np.int64)
        packets = Packets(unknown, sizes[kept], unknown, kinds[kept], flows, table)
        signs[kept] = client.directions(packets, hints.clients, ports)[flows]
    if others := np.count_nonzero(kept & (signs == 0) & (sizes > 0)):
        progress.note(f"Left out: {others:,} rows between other hosts.")
    return signs


def _kind(info: str) -> int:
    if _FROM_CLIENT.search(info):
        return headers.OPENING
    return headers.ACCEPTING if _FROM_SERVER.search(info) else headers.DATA
