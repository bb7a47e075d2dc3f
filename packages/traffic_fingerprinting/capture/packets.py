"""A capture's TCP and UDP packets in compact form, each pointing at its flow."""

from collections import Counter
from collections.abc import Collection
from dataclasses import dataclass
from ipaddress import IPv6Address, ip_address
from pathlib import Path

import numpy as np
from numba import njit

from forensic_core.errors import UserError
from traffic_fingerprinting.capture import headers
from traffic_fingerprinting.capture.headers import (
    SOURCE,
    SOURCE_MAC,
    SOURCE_PORT,
    TARGET,
    TARGET_PORT,
)
from traffic_fingerprinting.capture.records import Records

MOST_PACKETS = 50_000_000


@dataclass(frozen=True)
class Packets:
    """Packets that carry payload or open a connection, in file order. A flow goes one way."""

    times: np.ndarray  # (n,) int64 nanoseconds
    payloads: np.ndarray  # (n,) int32 bytes
    sequences: np.ndarray  # (n,) uint32
    kinds: np.ndarray  # (n,) int8, as in `headers`
    flows: np.ndarray  # (n,) int32 rows of `routes`, numbered by first appearance
    routes: np.ndarray  # (flows, 8) int64, as in `headers`
    warnings: list[str]


def read_packets(path: Path, hosts: Collection[str] = (), ports: Collection[int] = ()) -> Packets:
    """The packets to or from any of `hosts` and any of `ports`; none named means all."""
    records = Records(path)
    skipped: Counter[str] = Counter()
    columns, tables, flow_count, packet_count = [], [], 0, 0
    for data, batch in records:
        segments, routes = _decode(data, batch, skipped)
        kinds = segments["kind"]
        wanted = (kinds < headers.OTHER) & ((segments["payload"] > 0) | (kinds != headers.DATA))
        if hosts:
            wanted &= is_among(routes[:, SOURCE], hosts) | is_among(routes[:, TARGET], hosts)
        if ports:
            wanted &= np.isin(routes[:, [SOURCE_PORT, TARGET_PORT]], list(ports)).any(axis=1)
        rows = np.flatnonzero(wanted)
        if (packet_count := packet_count + len(rows)) > MOST_PACKETS:
            raise UserError(
                f"{path} holds over {MOST_PACKETS:,} packets with payload. "
                "Narrow it with --host or --port, or split it with editcap."
            )
        flows, table = number_routes(routes.take(rows, axis=0))
        fields = [segments[name][rows] for name in ("time", "payload", "sequence")]
        columns.append([*fields, kinds[rows].astype(np.int8), flows + flow_count])
        tables.append(table)
        flow_count += len(table)
    times, payloads, sequences, kinds, flows = map(np.concatenate, zip(*columns, strict=True))
    numbers, routes = number_routes(np.concatenate(tables))
    warnings = [f"{count:,} frames were skipped: {why}." for why, count in skipped.items() if count]
    if records.flaw:
        warnings.append(f"The file {records.flaw}, so only the part before that was read.")
    return Packets(times, payloads, sequences, kinds, numbers[flows], routes, warnings)


def _decode(
    data: np.ndarray, records: np.ndarray, skipped: Counter[str]
) -> tuple[np.ndarray, np.ndarray]:
    segments, routes = headers.decode(data, records)
    if (unusual := segments["kind"] == headers.RARE).any():
        from traffic_fingerprinting.capture import rare  # most captures need no dpkt

        peeled = rare.peel(data, records[unusual])
        segments[unusual], routes[unusual] = headers.decode(data, peeled)
        unknown = ~np.isin(records["link"][unusual], list(rare.PARSERS))
        links = records["link"][unusual][unknown].tolist()
        skipped.update(f"link type {link} is not supported" for link in links)
    clipped = np.count_nonzero(segments["kind"] == headers.CLIPPED)
    skipped["their headers are cut off; capture with a snaplen of 128 or more"] += int(clipped)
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
