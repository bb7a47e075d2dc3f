"""A capture's TCP, UDP and tunnel packets in compact form, each pointing at its flow."""

from collections import Counter
from collections.abc import Collection
from dataclasses import dataclass, field
from ipaddress import IPv6Address, ip_address
from pathlib import Path

import numpy as np
from numba import njit

from forensic_core.errors import UserError, parameter
from traffic_fingerprinting.capture import headers
from traffic_fingerprinting.capture.fragments import Fragments
from traffic_fingerprinting.capture.headers import (
    PROTOCOL,
    SOURCE,
    SOURCE_MAC,
    SOURCE_PORT,
    TARGET,
    TARGET_PORT,
)
from traffic_fingerprinting.capture.records import Records

MOST_PACKETS = 50_000_000

_PROTOCOLS = {1: "ICMP", 2: "IGMP", 58: "ICMPv6", 115: "L2TPv3", 132: "SCTP"}
_NOT_KEPT = {
    headers.NOT_IP: "frames without IP",
    headers.RARE: "frames that are encrypted or without IP",
    headers.MALFORMED: "malformed packets",
    headers.CLIPPED: "frames whose headers are cut off (capture with a snaplen of 128 or more)",
}
#: What is left out by design or on request, and so needs no warning.
NO_PAYLOAD, NOT_CHOSEN = "packets without payload", "packets of other hosts or ports than chosen"


@dataclass(frozen=True)
class Packets:
    """Packets that carry payload or open a connection, in file order. A flow goes one way."""

    times: np.ndarray  # (n,) int64 nanoseconds
    payloads: np.ndarray  # (n,) int32 bytes
    sequences: np.ndarray  # (n,) uint32
    kinds: np.ndarray  # (n,) int8, as in `headers`
    flows: np.ndarray  # (n,) int32 rows of `routes`, numbered by first appearance
    routes: np.ndarray  # (flows, 8) int64, as in `headers`
    left_out: Counter[str] = field(default_factory=Counter)  # frames, by what they were
    flaw: str = ""  # why the file was not read to its end


def read_packets(path: Path, hosts: Collection[str] = (), ports: Collection[int] = ()) -> Packets:
    """The packets to or from any of `hosts` and any of `ports`; none named means all."""
    records, fragments = Records(path), Fragments()
    left_out: Counter[str] = Counter()
    columns, tables, flow_count, packet_count = [], [], 0, 0
    for data, batch in records:
        segments, routes = _decode(data, batch, left_out)
        kinds = segments["kind"]
        is_read = kinds < headers.OTHER
        wanted = is_read & chosen(routes, hosts, ports)
        left_out[NOT_CHOSEN] += int(np.count_nonzero(is_read) - np.count_nonzero(wanted))
        rows = np.flatnonzero(wanted & ((segments["payload"] > 0) | (kinds != headers.DATA)))
        left_out[NO_PAYLOAD] += int(np.count_nonzero(wanted & (segments["payload"] == 0)))
        fragments.add(segments, routes, rows, packet_count)
        if (packet_count := packet_count + len(rows)) > MOST_PACKETS:
            raise UserError(
                f"{path} holds over {MOST_PACKETS:,} packets with payload. Narrow it with "
                f"{parameter('hosts')} or {parameter('ports')}, or split it with editcap."
            )
        flows, table = number_routes(routes.take(rows, axis=0))
        fields = [segments[name][rows] for name in ("time", "payload", "sequence")]
        columns.append([*fields, kinds[rows].astype(np.int8), flows + flow_count])
        tables.append(table)
        flow_count += len(table)
    times, payloads, sequences, kinds, flows = map(np.concatenate, zip(*columns, strict=True))
    left_out["fragments whose first part is missing"] += fragments.complete(payloads)
    numbers, routes = number_routes(np.concatenate(tables))
    return Packets(
        times, payloads, sequences, kinds, numbers[flows], routes, +left_out, records.flaw
    )


def chosen(routes: np.ndarray, hosts: Collection[str], ports: Collection[int]) -> np.ndarray:
    """Which routes go to or from any of `hosts` and any of `ports`; none named means all."""
    wanted = np.ones(len(routes), bool)
    if hosts:
        wanted &= is_among(routes[:, SOURCE], hosts) | is_among(routes[:, TARGET], hosts)
    if ports:
        wanted &= np.isin(routes[:, [SOURCE_PORT, TARGET_PORT]], list(ports)).any(axis=1)
    return wanted


def _decode(
    data: np.ndarray, records: np.ndarray, left_out: Counter[str]
) -> tuple[np.ndarray, np.ndarray]:
    segments, routes = headers.decode(data, records)
    if (unusual := segments["kind"] == headers.RARE).any():
        from traffic_fingerprinting.capture import rare  # most captures need no dpkt

        known = ~unusual | np.isin(records["link"], list(rare.LINKS))
        links = records["link"][~known].tolist()
        left_out.update(f"frames of the unsupported link type {link}" for link in links)
        records, cards = rare.peel(data, records[known], unusual[known])
        segments, routes = headers.decode(data, records)
        routes[:, SOURCE_MAC] |= cards
    counts = np.bincount(segments["kind"], minlength=headers.RARE + 1)
    left_out.update({what: int(counts[kind]) for kind, what in _NOT_KEPT.items()})
    if counts[headers.OTHER]:
        protocols = routes[segments["kind"] == headers.OTHER, PROTOCOL].tolist()
        left_out.update(f"{_PROTOCOLS.get(p, f'IP protocol {p}')} packets" for p in protocols)
    return segments, routes


@njit(cache=True)
def number_routes(routes: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Each route's number by first appearance, and the distinct routes. MACs are not compared."""
    bits = 1
    while 1 << bits < 2 * len(routes):
        bits += 1
    slots = np.full(1 << bits, -1, np.int32)
    numbers, distinct, count = np.empty(len(routes), np.int32), np.empty_like(routes), 0
    for i in range(len(routes)):
        mixed = 0
        for column in range(SOURCE_MAC):
            mixed = (mixed ^ mixed >> 32 ^ routes[i, column]) * 0x2545F4914F6CDD1D
        slot = mixed >> (64 - bits) & (len(slots) - 1)
        while slots[slot] >= 0:
            difference = 0
            for column in range(SOURCE_MAC):
                difference |= distinct[slots[slot], column] ^ routes[i, column]
            if difference == 0:
                break
            slot = (slot + 1) & (len(slots) - 1)
        if slots[slot] < 0:
            for column in range(routes.shape[1]):
                distinct[count, column] = routes[i, column]
            slots[slot] = count
            count += 1
        numbers[i] = slots[slot]
    return numbers, distinct[:count].copy()


def is_among(addresses: np.ndarray, names: Collection[str]) -> np.ndarray:
    """Which of (n, 2) addresses are among these written ones."""
    found = np.zeros(len(addresses), bool)
    for high, low in map(parse_address, names):
        found |= (addresses[:, 0] == high) & (addresses[:, 1] == low)
    return found


def parse_address(name: str) -> np.ndarray:
    try:
        packed = ip_address(name).packed
    except ValueError:
        raise UserError(f"{name!r} is not an IP address, such as 192.0.2.1 or ::1.") from None
    return np.frombuffer((bytes(10) + b"\xff\xff" + packed)[-16:], ">i8")


def address_name(words: np.ndarray) -> str:
    address = IPv6Address(words.astype(">i8").tobytes())
    return str(address.ipv4_mapped or address)
