"""Reading a capture's TCP, UDP and tunnel packets into arrays, with a number for each flow."""

from collections import Counter
from collections.abc import Collection
from dataclasses import dataclass, field
from ipaddress import IPv6Address, ip_address
from pathlib import Path

import numpy as np
from numba import njit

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
from traffic_fingerprinting.capture.records import Records

MAX_PACKETS = 50_000_000

_SMALLEST_RECORD = 44  # bytes: a record's header, IP and UDP
_MULTIPLIERS = np.random.default_rng(0).integers(2**63, size=8) | 1  # of the routes' hash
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
    damage: str = ""  # why the file was not read to its end


def read_packets(path: Path, hosts: Collection[str] = (), ports: Collection[int] = ()) -> Packets:
    """The packets to or from any of `hosts` and any of `ports`; none named means all."""
    records, fragments = Records(path), _Fragments()
    left_out: Counter[str] = Counter()
    kind_counts = np.zeros(headers.RARE + 1, np.int64)
    # Memory that is never written costs nothing, so a generous guess saves copying.
    capacity = min(path.stat().st_size // _SMALLEST_RECORD, MAX_PACKETS)
    columns = [
        np.empty(capacity, dtype) for dtype in (np.int64, np.int32, np.uint32, np.int8, np.int32)
    ]
    flows, count = _FlowTable(), 0
    for data, batch in records:
        batch, segments, routes = _decode(data, batch, left_out)
        if count + len(segments) > len(columns[0]):
            columns = [_grown(column[:count], 2 * count + len(segments)) for column in columns]
        times, payloads, sequences, kinds, numbers = (column[count:] for column in columns)
        wanted = chosen(routes, hosts, ports)
        rows, unwanted, empty, parts = _keep(
            batch, segments, wanted, kind_counts, times, payloads, sequences, kinds
        )
        flows.number(routes, rows, numbers)
        left_out[NOT_CHOSEN] += unwanted
        left_out[NO_PAYLOAD] += empty
        if parts:
            fragments.add(segments, routes, rows, count)
        if (count := count + len(rows)) > MAX_PACKETS:
            raise UserError(
                f"{path} holds over {MAX_PACKETS:,} packets with payload. Narrow it with "
                f"{parameter('hosts')} or {parameter('ports')}, or split it with editcap."
            )
    times, payloads, sequences, kinds, numbers = (column[:count] for column in columns)
    left_out.update({what: int(kind_counts[kind]) for kind, what in _NOT_KEPT.items()})
    left_out["fragments whose first part is missing"] += fragments.complete(payloads)
    return Packets(
        times, payloads, sequences, kinds, numbers, flows.routes, +left_out, records.damage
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
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The records with rare links unwrapped, and `headers.decode` of them."""
    segments, routes, highest = headers.decode(data, records)
    if highest < headers.OTHER:
        return records, segments, routes
    if (unusual := segments["kind"] == headers.RARE).any():
        from traffic_fingerprinting.capture import rare_links  # most captures need no dpkt

        known = ~unusual | np.isin(records["link"], list(rare_links.LINKS))
        links = records["link"][~known].tolist()
        left_out.update(f"frames of the unsupported link type {link}" for link in links)
        records, macs = rare_links.unwrap(data, records[known], unusual[known])
        segments, routes, _ = headers.decode(data, records)
        routes[:, SOURCE_MAC] |= macs
    protocols = routes[segments["kind"] == headers.OTHER, PROTOCOL].tolist()
    left_out.update(f"{_PROTOCOLS.get(p, f'IP protocol {p}')} packets" for p in protocols)
    return records, segments, routes


@njit(cache=True)
def _keep(
    records: np.ndarray,
    segments: np.ndarray,
    wanted: np.ndarray,
    kind_counts: np.ndarray,
    times: np.ndarray,
    payloads: np.ndarray,
    sequences: np.ndarray,
    kinds: np.ndarray,
) -> tuple[np.ndarray, int, int, int]:
    """Copy the packets that carry payload or open a connection into the last four arrays.

    Returns their rows, and how many frames were not `wanted`, had no payload, or were fragments.
    Frames that are no packets are added to `kind_counts`.
    """
    rows = np.empty(len(segments), np.uint32)
    count = unwanted = empty = fragments = 0
    for row in range(len(segments)):
        segment, at = segments[row], np.uint64(count)
        fragments += segment.extent != 0
        if segment.kind >= headers.OTHER:
            kind_counts[segment.kind] += 1
        elif not wanted[row]:
            unwanted += 1
        else:
            empty += segment.payload == 0
            rows[at], times[at], payloads[at] = row, records[row].time, segment.payload
            sequences[at], kinds[at] = segment.sequence, segment.kind
            count += segment.payload > 0 or segment.kind != headers.DATA
    return rows[:count], unwanted, empty, fragments


def _grown(array: np.ndarray, length: int) -> np.ndarray:
    """A longer array that starts with this one."""
    grown = np.empty((length, *array.shape[1:]), array.dtype)
    grown[: len(array)] = array
    return grown


def number_routes(routes: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Each route's number by first appearance, and the distinct routes."""
    flows, numbers = _FlowTable(), np.empty(len(routes), np.int32)
    flows.number(routes, np.arange(len(routes), dtype=np.uint32), numbers)
    return numbers, flows.routes


class _FlowTable:
    """A hash table that numbers routes as they appear. MAC addresses are not compared."""

    def __init__(self) -> None:
        self.routes = self._capacity = np.empty((0, 8), np.int64)
        self._slots = np.empty(0, np.int32)

    def number(self, routes: np.ndarray, rows: np.ndarray, numbers: np.ndarray) -> None:
        """Write the numbers of `routes[rows]` at the start of `numbers`."""
        known = self.routes
        if len(known) + len(rows) > len(self._capacity):
            self._capacity = np.empty((1 << (len(known) + len(rows)).bit_length(), 8), np.int64)
            self._slots, self.routes = np.full(2 * len(self._capacity), -1, np.int32), known[:0]
            self.number(
                known, np.arange(len(known), dtype=np.uint32), np.empty(len(known), np.int32)
            )
        self.routes = self._capacity[
            : _insert(routes, rows, numbers, self._slots, self._capacity, len(known))
        ]


@njit(cache=True)
def _insert(
    routes: np.ndarray,
    rows: np.ndarray,
    numbers: np.ndarray,
    slots: np.ndarray,
    known: np.ndarray,
    count: int,
) -> int:
    """Look up routes among the first `count` that are `known`, add new ones, and give the count."""
    mask = np.uint64(len(slots) - 1)
    for place in range(len(rows)):
        row, mixed = rows[place], 0
        for column in range(SOURCE_MAC):
            mixed += routes[row, column] * _MULTIPLIERS[column]
        slot = np.uint64((mixed ^ mixed >> 32) * _MULTIPLIERS[SOURCE_MAC] >> 32) & mask
        while slots[slot] >= 0:
            difference = 0
            for column in range(SOURCE_MAC):
                difference |= known[np.uint32(slots[slot]), column] ^ routes[row, column]
            if difference == 0:
                break
            slot = (slot + np.uint64(1)) & mask
        if slots[slot] < 0:
            for column in range(routes.shape[1]):
                known[count, column] = routes[row, column]
            slots[slot], count = count, count + 1
        numbers[place] = slots[slot]
    return count


@njit(cache=True)
def count_late(sizes: np.ndarray, times: np.ndarray) -> int:
    """How many packets of a size other than 0 are earlier than the one before."""
    late, before = 0, np.iinfo(np.int64).min
    for row in range(len(sizes)):
        if sizes[row]:
            late, before = late + (times[row] < before), times[row]
    return late


@njit(cache=True)
def to_trace(
    sizes: np.ndarray, times: np.ndarray, flows: np.ndarray, connections: np.ndarray
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The sizes, seconds and connections of the packets whose size is not 0. Inputs are reused.

    Times count from the first, to the microsecond, exactly as a trace file would hold them.
    """
    seconds, count, start = times.view(np.float64), 0, 0
    for row in range(len(sizes)):
        if sizes[row]:
            start = start if count else times[row]
            seconds[count] = np.rint((times[row] - start) / 1e3) / 1e6
            sizes[count], flows[count] = sizes[row], connections[flows[row]]
            count += 1
    return sizes[:count], seconds[:count], flows[:count]


def is_among(addresses: np.ndarray, names: Collection[str]) -> np.ndarray:
    """Which of (n, 2) addresses are among these written ones."""
    found = np.zeros(len(addresses), bool)
    for high, low in map(parse_address, names):
        found |= (addresses[:, 0] == high) & (addresses[:, 1] == low)
    return found


def parse_address(name: str) -> np.ndarray:
    """An IP address as the two words of a route."""
    try:
        packed = ip_address(name).packed
    except ValueError:
        raise UserError(f"{name!r} is not an IP address, such as 192.0.2.1 or ::1.") from None
    return np.frombuffer((bytes(10) + b"\xff\xff" + packed)[-16:], ">i8")


def address_name(words: np.ndarray) -> str:
    """A route's two words as an IP address."""
    address = IPv6Address(words.astype(">i8").tobytes())
    return str(address.ipv4_mapped or address)


class _Fragments:
    """Pairs each first fragment, which has the ports, with the last, which shows the size."""

    def __init__(self) -> None:
        self._firsts: dict[tuple[int, ...], tuple[int, int]] = {}  # its packet and extent
        self._lasts: dict[tuple[int, ...], int] = {}
        self._missing: dict[int, int] = {}  # bytes, by packet

    def add(self, segments: np.ndarray, routes: np.ndarray, kept: np.ndarray, before: int) -> None:
        """Add a batch of frames, whose `kept` rows follow `before` earlier packets."""
        rows = np.flatnonzero(segments["extent"])
        # UDP's header gives the whole size by itself.
        rows = rows[
            (segments["kind"][rows] <= headers.FRAGMENT) & (routes[rows, PROTOCOL] != headers.UDP)
        ]
        packets = np.where(np.isin(rows, kept), before + np.searchsorted(kept, rows), -1)
        found = segments[["kind", "datagram", "extent"]][rows].tolist()
        for (kind, datagram, extent), ends, packet in zip(
            found, routes[rows, :4].tolist(), packets.tolist(), strict=True
        ):
            key = *ends, datagram
            if kind <= headers.OTHER:
                self._firsts[key] = packet, extent
            else:
                self._lasts[key] = extent
            if key in self._firsts and key in self._lasts:
                (packet, seen), whole = self._firsts.pop(key), self._lasts.pop(key)
                self._missing[packet] = max(whole - seen, 0)

    def complete(self, payloads: np.ndarray) -> int:
        """Add the later fragments' bytes to `payloads`, and count those that found no first."""
        self._missing.pop(-1, None)
        payloads[list(self._missing)] += np.fromiter(self._missing.values(), payloads.dtype)
        return len(self._lasts)
