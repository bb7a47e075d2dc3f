"""Inferring which end of a capture is the client, and so which way each flow goes."""

from collections.abc import Collection
from ipaddress import ip_address

import numpy as np
from numba import njit

from forensic_core import progress
from forensic_core.errors import UserError, parameter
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

_WELL_KNOWN, _EPHEMERAL, _OPENVPN_PORT = 1024, 32768, 1194
# Where tunnels and proxies listen by default.
_TUNNEL_PORTS = [1080, 1194, 1701, 1723, 3128, 4433, 4500, 8080, 8388, 8443, 9001, 9050, 51820]
# How much each clue to the client weighs. The balance of bytes weighs 1.
_PORT_WEIGHTS = np.array([4, 2, 1, 1])  # by the lower port: well known, a tunnel's, or any other
_OPENING_TUNNEL, _OPENING_QUIC = 4, 2  # a handshake that comes later weighs 1
_CERTAIN = 10
_IMBALANCE = 2  # times as many bytes one way as the other
_NEVER = 2**62
_MAX_LISTED = 8


def directions(packets: Packets, clients: Collection[str], ports: Collection[int]) -> np.ndarray:
    """For each flow, 1 if the client sends it, -1 if it receives it, and 0 if it has no part.

    Without `clients` they are inferred. `ports` are those known to be the servers'.
    """
    routes = packets.routes
    volumes, firsts = _summarise(packets.flows, packets.payloads, packets.kinds, len(routes))
    reverse = reverse_flows(routes)
    evidence = _evidence(routes, firsts, volumes, reverse, ports)
    roles = np.sign(evidence)
    if not clients:
        if not roles[volumes > 0].any():
            roles = _portless_roles(routes, volumes, reverse)
        clients = _infer_clients(routes, volumes, reverse, roles)
        _note_if_weak(evidence, volumes, reverse, clients)
    sends, receives = is_among(routes[:, SOURCE], clients), is_among(routes[:, TARGET], clients)
    if not volumes[sends | receives].any():
        found = _list(np.vstack([routes[:, SOURCE], routes[:, TARGET]]), np.tile(volumes, 2))
        raise UserError(f"No payload goes to or from {', '.join(clients)}. It holds: {found}.")
    local = sends & receives
    if (unclear := routes[local & (roles == 0) & (volumes > 0)]).size:
        raise UserError(
            f"Ports {unclear[0, SOURCE_PORT]} and {unclear[0, TARGET_PORT]} are both on the "
            "client's machine, and no handshake shows which is the server's. "
            f"Name it with {parameter('ports')}."
        )
    return np.where(local, roles, sends.astype(int) - receives).astype(np.int8)


def count_servers(routes: np.ndarray, signs: np.ndarray) -> int:
    """How many addresses send to the client."""
    return len(_distinct(routes[signs < 0, SOURCE]))


def reverse_flows(routes: np.ndarray) -> np.ndarray:
    """The number of each flow's opposite, or `len(routes)` where the capture has none."""
    mirrored = routes[:, [2, 3, 0, 1, TARGET_PORT, SOURCE_PORT, PROTOCOL, SOURCE_MAC]]
    numbers, _ = number_routes(np.ascontiguousarray(np.vstack([routes, mirrored])))
    return np.minimum(numbers[len(routes) :], len(routes))


def _evidence(
    routes: np.ndarray,
    firsts: np.ndarray,
    volumes: np.ndarray,
    reverse: np.ndarray,
    ports: Collection[int],
) -> np.ndarray:
    """Above 0 for a flow from its connection's client, below for one to it, and 0 if in doubt.

    TCP's handshake settles it, and so do a stated port and OpenVPN's handshake. Lesser clues are
    weighed. The balance of bytes, which an upload reverses, counts only beside another clue.
    """
    ends = routes[:, [SOURCE_PORT, TARGET_PORT]]
    opens = (firsts[headers.OPENING] < _NEVER).astype(int) - (firsts[headers.ACCEPTING] < _NEVER)
    ranks = np.select(
        [ends < _WELL_KNOWN, np.isin(ends, _TUNNEL_PORTS), ends < _EPHEMERAL], [0, 1, 2], 3
    )
    by_port = np.sign(ranks @ [1, -1]) * _PORT_WEIGHTS[ranks.min(axis=1)]
    by_handshake = _handshake_weights(firsts, reverse)
    by_balance = _by_balance(volumes, reverse)
    weighed = (by_port + by_handshake + by_balance) * ((by_port != 0) | (by_handshake != 0))
    clues = [
        _CERTAIN * (opens[:-1] - opens[reverse]),
        _CERTAIN * np.isin(ends, list(ports)) @ [-1, 1],
        _CERTAIN * _openvpn_roles(firsts, reverse, ends),
        weighed * (weighed != -by_balance),
    ]
    return np.select([clue != 0 for clue in clues], clues)


def _note_if_weak(
    evidence: np.ndarray, volumes: np.ndarray, reverse: np.ndarray, clients: Collection[str]
) -> None:
    """Warn if the best clue to the client is slight, or only just outweighs the bytes' balance."""
    is_opposed = evidence * _by_balance(volumes, reverse) < 0
    if evidence.any() and (np.abs(evidence) <= 1 + is_opposed).all():
        progress.note(
            f"The client is taken to be {' and '.join(clients)}, but the ports, handshakes and "
            f"balance of bytes do not make that sure. If not, name it with {parameter('clients')}."
        )


@njit(cache=True)
def _summarise(
    flows: np.ndarray, payloads: np.ndarray, kinds: np.ndarray, count: int
) -> tuple[np.ndarray, np.ndarray]:
    """Each flow's bytes, (flows,), and first packet of each kind or _NEVER, (kinds, flows + 1).

    The row of DATA has each flow's very first packet. The last column is for a missing flow.
    """
    volumes, firsts = np.zeros(count, np.int64), np.full((headers.OTHER, count + 1), _NEVER)
    for row in range(len(flows) - 1, -1, -1):
        flow = np.uint32(flows[row])
        volumes[flow] += payloads[row]
        firsts[headers.DATA, flow] = firsts[kinds[row], flow] = row
    return volumes, firsts


def _handshake_weights(firsts: np.ndarray, reverse: np.ndarray) -> np.ndarray:
    """How strongly a handshake over UDP marks each flow as the client's (or, below 0, not).

    A capture may start after the client's first QUIC Initial, and either end of a tunnel may
    renew its keys. So one weighs more where it opens the connection's packets.
    """
    forward, backward = firsts[:, :-1], firsts[:, reverse]
    start = np.minimum(forward[headers.DATA], backward[headers.DATA])
    initiates = np.minimum(forward[headers.INITIATION], backward[headers.RESPONSE])
    responds = np.minimum(backward[headers.INITIATION], forward[headers.RESPONSE])
    opens = np.minimum(initiates, responds) == start
    tunnel = np.sign(responds - initiates) * np.where(opens, _OPENING_TUNNEL, 1)
    asks, asked = forward[headers.QUIC_INITIAL], backward[headers.QUIC_INITIAL]
    is_whole = (np.minimum(asks, asked) == start) & (np.maximum(asks, asked) < _NEVER)
    quic = np.sign(asked - asks) * np.where(is_whole, _OPENING_QUIC, 1)
    return np.where(tunnel != 0, tunnel, quic)


def _openvpn_roles(firsts: np.ndarray, reverse: np.ndarray, ends: np.ndarray) -> np.ndarray:
    """1 for the client's flow in a connection that opens with OpenVPN's handshake, -1 or 0 if not.

    One byte is a weak mark, so off OpenVPN's own port it takes both ends' first packets.
    """
    resets, answers = firsts[[headers.CLIENT_RESET, headers.SERVER_RESET]] == firsts[headers.DATA]
    resets[-1] = answers[-1] = False  # a missing flow
    marks = resets[:-1].astype(int) + answers[reverse] - answers[:-1] - resets[reverse]
    return np.sign(marks) * (np.abs(marks) + (ends == _OPENVPN_PORT).any(axis=1) > 1)


def _by_balance(volumes: np.ndarray, reverse: np.ndarray) -> np.ndarray:
    """1 for a flow that is answered with far more bytes, as a request is, and -1 for the answer."""
    answers = np.append(volumes, 0)[reverse]
    imbalance = (answers > _IMBALANCE * volumes).astype(int) - (volumes > _IMBALANCE * answers)
    return imbalance * ((volumes > 0) & (answers > 0))


def _portless_roles(routes: np.ndarray, volumes: np.ndarray, reverse: np.ndarray) -> np.ndarray:
    """Roles without ports: the busiest pair's client receives most, and is private or starts."""
    roles = np.zeros(len(routes), int)
    answer = volumes.argmax()
    if (
        routes[answer, [SOURCE_PORT, TARGET_PORT]].any()
        or _by_balance(volumes, reverse)[answer] >= 0
    ):
        return roles
    request = reverse[answer]
    near, far = (ip_address(address_name(routes[request, end])) for end in (SOURCE, TARGET))
    by_address = near.is_global != far.is_global
    if far.is_global if by_address else request < answer:
        reason = "has the private address" if by_address else "sends first"
        progress.note(
            f"No port or handshake shows the client. It is taken to be {near}, which {reason} "
            f"and receives the most. If not, name it with {parameter('clients')}."
        )
        roles[[request, answer]] = 1, -1
    return roles


def _infer_clients(
    routes: np.ndarray, volumes: np.ndarray, reverse: np.ndarray, roles: np.ndarray
) -> list[str]:
    """The one machine that is the client of every connection. Several are an error."""
    # Broadcasts and other unanswered packets are a network's background, unless they are all.
    voting = (volumes > 0) & ((reverse < len(routes)) | (routes[:, PROTOCOL] == headers.TCP))
    voting = voting if voting.any() else volumes > 0
    sources, targets = routes[:, SOURCE], routes[:, TARGET]
    near = np.where(roles[:, None] < 0, targets, sources)
    names = [address_name(row) for row in _distinct(near[voting & (roles != 0)])[:3]]
    unclear = voting & (roles == 0) & ~is_among(sources, names) & ~is_among(targets, names)
    if not unclear.any() and (len(names) == 1 or _is_dual_stack(routes, names)):
        return names
    listed = voting & (roles != 0) | unclear
    candidates = np.vstack([near[listed], targets[unclear]])
    if (candidates == candidates[0]).all():  # a machine talking to itself
        return [address_name(candidates[0])]
    found = _list(candidates, np.concatenate([volumes[listed], volumes[unclear]]))
    raise UserError(
        f"The client is ambiguous. Name it with {parameter('clients')}; the candidates: {found}."
    )


def _is_dual_stack(routes: np.ndarray, names: list[str]) -> bool:
    """Whether these are the IPv4 and the IPv6 address of one network card."""
    macs = [set(routes[is_among(routes[:, SOURCE], [name]), SOURCE_MAC]) for name in names]
    return sorted(":" in name for name in names) == [False, True] and any(macs[0] & macs[1])


def _distinct(addresses: np.ndarray) -> np.ndarray:
    """The distinct rows of (n, 2) addresses, in order."""
    return np.array(sorted(set(zip(*addresses.T.tolist(), strict=True))))


def _list(addresses: np.ndarray, volumes: np.ndarray) -> str:
    """The busiest addresses and their bytes, for a message."""
    distinct, index = np.unique(addresses, axis=0, return_inverse=True)
    totals = np.bincount(index.ravel(), volumes)
    busiest = np.argsort(-totals, kind="stable")[:_MAX_LISTED]
    names = [f"{address_name(distinct[i])} ({totals[i]:,.0f} bytes)" for i in busiest]
    return ", ".join(
        names + [f"and {len(distinct) - _MAX_LISTED} more"] * (len(distinct) > _MAX_LISTED)
    )
