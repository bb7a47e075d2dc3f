"""Which end of a capture is the client, and so which way each flow goes."""

from collections.abc import Collection

import numpy as np

from forensic_core.errors import UserError
from traffic_fingerprinting.capture import headers
from traffic_fingerprinting.capture.headers import (
    PROTOCOL,
    SOURCE,
    SOURCE_MAC,
    SOURCE_PORT,
    TARGET,
    TARGET_PORT,
)
from traffic_fingerprinting.capture.packets import Packets, address_name, is_among, number_routes

_PORT_RANGES = [1024, 32768]  # well-known, registered, ephemeral: the higher one is the client's
_LISTED = 8


def directions(packets: Packets, clients: Collection[str], ports: Collection[int]) -> np.ndarray:
    """For each flow, 1 if the client sends it, -1 if it receives it, and 0 if it has no part.

    Without `clients` they are inferred. `ports` are those known to be the servers'.
    """
    routes = packets.routes
    volumes = np.bincount(packets.flows, packets.payloads, len(routes))
    reverse = _reverse_flows(routes)
    roles = _roles(packets, reverse, ports)
    clients = clients or _infer_clients(routes, volumes, reverse, roles)
    sends, receives = is_among(routes[:, SOURCE], clients), is_among(routes[:, TARGET], clients)
    if not volumes[sends | receives].any():
        found = _list(np.vstack([routes[:, SOURCE], routes[:, TARGET]]), np.tile(volumes, 2))
        raise UserError(f"No payload goes to or from {', '.join(clients)}. It holds: {found}.")
    local = sends & receives
    if (unclear := routes[local & (roles == 0) & (volumes > 0)]).size:
        raise UserError(
            f"Ports {unclear[0, SOURCE_PORT]} and {unclear[0, TARGET_PORT]} are both on the "
            "client's machine, and no handshake shows which is the server's. Name it with --port."
        )
    return np.where(local, roles, sends.astype(int) - receives).astype(np.int8)


def count_servers(routes: np.ndarray, signs: np.ndarray) -> int:
    """How many addresses send to the client."""
    return len(np.unique(routes[signs < 0, SOURCE], axis=0))


def _reverse_flows(routes: np.ndarray) -> np.ndarray:
    """The number of each flow's opposite, or `len(routes)` where the capture has none."""
    mirrored = routes[:, [2, 3, 0, 1, TARGET_PORT, SOURCE_PORT, PROTOCOL, SOURCE_MAC]]
    numbers, _ = number_routes(np.ascontiguousarray(np.vstack([routes, mirrored])))
    return np.minimum(numbers[len(routes) :], len(routes))


def _roles(packets: Packets, reverse: np.ndarray, ports: Collection[int]) -> np.ndarray:
    """1 for a flow from its connection's client, -1 for one to it, 0 where nothing tells."""
    count = len(reverse)
    rows = np.flatnonzero(packets.kinds)
    shows = np.zeros((headers.OTHER, count + 1), int)
    shows[packets.kinds[rows], packets.flows[rows]] = 1
    # Both ends of a QUIC connection send Initial packets, the client first.
    shows[headers.QUIC_INITIAL, :count] &= np.arange(count) < reverse
    opens = shows[headers.OPENING] - shows[headers.ACCEPTING] + shows[headers.QUIC_INITIAL]
    ends = packets.routes[:, [SOURCE_PORT, TARGET_PORT]]
    clues = [
        opens[:count] - opens[reverse],
        np.isin(ends, list(ports)) @ [-1, 1],
        np.digitize(ends, _PORT_RANGES) @ [1, -1],
    ]
    return np.sign(np.select([clue != 0 for clue in clues], clues))


def _infer_clients(
    routes: np.ndarray, volumes: np.ndarray, reverse: np.ndarray, roles: np.ndarray
) -> list[str]:
    # Broadcasts and other unanswered packets are a network's background, unless they are all.
    voting = (volumes > 0) & ((reverse < len(routes)) | (routes[:, PROTOCOL] == headers.TCP))
    voting = voting if voting.any() else volumes > 0
    sources, targets = routes[:, SOURCE], routes[:, TARGET]
    near = np.where(roles[:, None] < 0, targets, sources)
    names = [address_name(row) for row in np.unique(near[voting & (roles != 0)], axis=0)[:3]]
    unclear = voting & (roles == 0) & ~is_among(sources, names) & ~is_among(targets, names)
    if not unclear.any() and (len(names) == 1 or _is_dual_stack(routes, names)):
        return names
    listed = voting & (roles != 0) | unclear
    candidates = np.vstack([near[listed], targets[unclear]])
    if (candidates == candidates[0]).all():  # a machine talking to itself
        return [address_name(candidates[0])]
    found = _list(candidates, np.concatenate([volumes[listed], volumes[unclear]]))
    raise UserError(f"The client is ambiguous. Name it with --client; the candidates: {found}.")


def _is_dual_stack(routes: np.ndarray, names: list[str]) -> bool:
    """Whether these are the IPv4 and the IPv6 address of one network card."""
    macs = [set(routes[is_among(routes[:, SOURCE], [name]), SOURCE_MAC]) for name in names]
    return sorted(":" in name for name in names) == [False, True] and any(macs[0] & macs[1])


def _list(addresses: np.ndarray, volumes: np.ndarray) -> str:
    """The busiest addresses, in words."""
    distinct, index = np.unique(addresses, axis=0, return_inverse=True)
    totals = np.bincount(index.ravel(), volumes)
    busiest = np.argsort(-totals, kind="stable")[:_LISTED]
    names = [f"{address_name(distinct[i])} ({totals[i]:,.0f} bytes)" for i in busiest]
    return ", ".join(names + [f"and {len(distinct) - _LISTED} more"] * (len(distinct) > _LISTED))
