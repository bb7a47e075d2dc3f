"""The common link, IP and transport headers. Every read is checked against the frame's end."""

import numpy as np
from numba import njit

ETHERNET, RAW_IP = 1, 101
TCP, UDP = 6, 17

# What a frame turned out to be.
DATA, OPENING, ACCEPTING, QUIC_INITIAL = range(4)  # TCP or UDP; the middle two are SYN, SYN-ACK
OTHER, CLIPPED, RARE = range(4, 7)  # not TCP or UDP; headers not all captured; left to dpkt

SEGMENT = np.dtype([("time", "i8"), ("payload", "i4"), ("sequence", "u4"), ("kind", "i8")])

# Columns of a route. An address is two words, with IPv4 mapped into IPv6.
SOURCE, TARGET = slice(0, 2), slice(2, 4)
SOURCE_PORT, TARGET_PORT, PROTOCOL, SOURCE_MAC = range(4, 8)

_IP_TYPES = (0x0800, 0x86DD)
_VLAN_TYPES = (0x8100, 0x88A8, 0x9100)
_RARE_TYPES = (0x8847, 0x8848, 0x8864)  # MPLS and PPPoE
_FRAGMENT, _AUTHENTICATION = 44, 51
_EXTENSIONS = (0, 43, _FRAGMENT, _AUTHENTICATION, 60)
_QUIC_INITIALS = (0xC_00000001, 0xD_6B3343CF)  # packet type and version, for QUIC 1 and 2


def decode(data: np.ndarray, records: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Each record's SEGMENT (n,) and route (n, 8), which mean nothing from kind OTHER up."""
    segments, routes = np.zeros(len(records), SEGMENT), np.zeros((len(records), 8), np.int64)
    _decode(data, records, segments, routes)
    return segments, routes


# Without reference counting, passing arrays to a helper costs nothing.
_kernel = njit(cache=True, _nrt=False)  # type: ignore[call-overload]


@_kernel
def _decode(
    data: np.ndarray, records: np.ndarray, segments: np.ndarray, routes: np.ndarray
) -> None:
    for i in range(len(records)):
        record, segment = records[i], segments[i]
        frame = data[record.start : record.end]
        kind, at = _link(frame, record.link)
        if kind == DATA:
            kind, at, end = _ip(frame, at, record.length, routes[i])
            if kind == DATA:
                kind = _transport(frame, at, end, routes[i], segment)
            if record.link == ETHERNET:
                routes[i, SOURCE_MAC] = _number(frame, 6, 6)
        segment.kind, segment.time = kind, record.time


@_kernel
def _number(frame: np.ndarray, at: int, size: int) -> int:
    value = 0
    for i in range(size):
        value = value << 8 | frame[np.uint64(at + i)]
    return value


@_kernel
def _link(frame: np.ndarray, link: int) -> tuple[int, int]:
    """The frame's kind so far, and where its IP header starts."""
    if link in (RAW_IP, 12, 14, 228, 229):
        return DATA, 0
    if link in (0, 108):  # loopback
        return DATA, 4
    if link == ETHERNET:
        type_at, at = 12, 14
    elif link == 113:  # SLL
        type_at, at = 14, 16
    elif link == 276:  # SLL2
        type_at, at = 0, 20
    else:
        return RARE, 0
    while at <= len(frame):
        ether_type = _number(frame, type_at, 2)
        if ether_type in _IP_TYPES:
            return DATA, at
        if ether_type not in _VLAN_TYPES:
            is_rare = link == ETHERNET and (ether_type in _RARE_TYPES or ether_type <= 1500)
            return RARE if is_rare else OTHER, 0
        type_at, at = at + 2, at + 4
    return CLIPPED, 0


@_kernel
def _ip(frame: np.ndarray, at: int, wire_length: int, route: np.ndarray) -> tuple[int, int, int]:
    """The kind so far, and where the transport header starts and its payload ends."""
    if at + 20 > len(frame):
        return CLIPPED, 0, 0
    version = frame[at] >> 4
    if version == 4:
        header, length = 4 * _number(frame, at, 1) & 60, _number(frame, at + 2, 2)
        if header < 20 or _number(frame, at + 6, 2) & 0x1FFF:  # a later fragment has no ports
            return OTHER, 0, 0
        route[1] = 0xFFFF << 32 | _number(frame, at + 12, 4)
        route[3] = 0xFFFF << 32 | _number(frame, at + 16, 4)
        protocol, end = _number(frame, at + 9, 1), at + length
    elif version == 6:
        if at + 40 > len(frame):
            return CLIPPED, 0, 0
        header, length = 40, _number(frame, at + 4, 2)
        for word in range(4):
            route[word] = _number(frame, at + 8 + 8 * word, 8)
        protocol, end = _number(frame, at + 6, 1), at + 40 + length
    else:
        return OTHER, 0, 0
    at += header
    while protocol in _EXTENSIONS:
        if at + 4 > len(frame):
            return CLIPPED, 0, 0
        size = _number(frame, at + 1, 1)
        if protocol == _FRAGMENT and _number(frame, at + 2, 2) >> 3:
            return OTHER, 0, 0
        size = 4 * size + 8 if protocol == _AUTHENTICATION else 8 * size + 8
        protocol, at = _number(frame, at, 1), at + size
    route[PROTOCOL] = protocol
    # Segmentation offload leaves the length at 0.
    return DATA, at, end if length else min(wire_length, 2**30)


@_kernel
def _transport(
    frame: np.ndarray, at: int, end: int, route: np.ndarray, segment: np.recarray
) -> int:
    if route[PROTOCOL] not in (TCP, UDP):
        return OTHER
    if at + (14 if route[PROTOCOL] == TCP else 6) > len(frame):
        return CLIPPED
    route[SOURCE_PORT], route[TARGET_PORT] = _number(frame, at, 2), _number(frame, at + 2, 2)
    kind = DATA
    if route[PROTOCOL] == TCP:
        header, flags = 4 * (_number(frame, at + 12, 1) >> 4), frame[at + 13]
        if header < 20:
            return OTHER
        if flags & 0x02:
            kind = ACCEPTING if flags & 0x10 else OPENING
        payload = end - at - header
        segment.sequence = _number(frame, at + 4, 4)
    else:
        # UDP's own length covers all the fragments of a datagram.
        payload = (_number(frame, at + 4, 2) or end - at) - 8
        if payload >= 1200 and at + 13 <= len(frame):
            type_and_version = _number(frame, at + 8, 1) >> 4 << 32 | _number(frame, at + 9, 4)
            kind = QUIC_INITIAL if type_and_version in _QUIC_INITIALS else DATA
    segment.payload = payload
    return kind if payload >= 0 else OTHER
