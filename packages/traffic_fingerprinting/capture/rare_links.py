"""Finding the IP packets in rarer links: MPLS, PPPoE, LLC and PPP by dpkt, and plain Wi-Fi."""

import dpkt
import numpy as np

from traffic_fingerprinting.capture.headers import ETHERNET, RAW_IP

_WIFI, _RADIOTAP = 105, 127
_RETRY, _PROTECTED, _AGGREGATE = 0x08, 0x40, 0x80
_SNAP, _IP_TYPES = b"\xaa\xaa\x03", (b"\x08\x00", b"\x86\xdd")


def _ppp(frame: bytes) -> object:
    return dpkt.ppp.PPP(b"\xff\x03" + frame.removeprefix(b"\xff\x03"))  # the prefix is optional


PARSERS = {ETHERNET: dpkt.ethernet.Ethernet, 9: _ppp, 50: _ppp}
LINKS = {*PARSERS, _WIFI, _RADIOTAP}


def unwrap(
    data: np.ndarray, records: np.ndarray, rare: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """The records, with each `rare` one replaced by its IP packets, and any sender's MAC address.

    An aggregated Wi-Fi frame gives several. One in which no IP is found stays as it is.
    """
    unwrapped: list[tuple[int, ...]] = []
    macs: list[int] = []
    latest: dict[bytes, bytes] = {}
    for record, is_rare in zip(records.tolist(), rare, strict=True):
        start, end, length, link, time = record
        offsets, mac = None, b""
        if is_rare and link in (_WIFI, _RADIOTAP):
            offsets, mac = _wifi(data[start:end].tobytes(), length, link, latest)
        elif is_rare and link in PARSERS:
            frame = data[start:end].tobytes()
            offsets, mac = _ip_offsets(frame, link), frame[6:12] * (link == ETHERNET)
        inner = [(min(start + at, end), end, length - at, RAW_IP, time) for at in offsets or ()]
        unwrapped += [record] if offsets is None else inner
        macs += [int.from_bytes(mac)] * (len(unwrapped) - len(macs))
    return np.array(unwrapped, records.dtype), np.array(macs, np.int64)


def _ip_offsets(frame: bytes, link: int) -> list[int] | None:
    try:
        layer = PARSERS[link](frame)
    except Exception:  # dpkt raises many kinds on a malformed frame
        return None
    while isinstance(layer, dpkt.Packet):
        if isinstance(layer, dpkt.ip.IP | dpkt.ip6.IP6):
            return [at] if (at := frame.find(layer.pack_hdr())) >= 0 else None
        layer = layer.data
    return None


def _wifi(
    frame: bytes, length: int, link: int, latest: dict[bytes, bytes]
) -> tuple[list[int] | None, bytes]:
    """Where an unencrypted data frame's IP packets start, and its transmitter.

    A retry of its transmitter's `latest` frame gives no packet.
    """
    top = int.from_bytes(frame[2:4], "little") if link == _RADIOTAP else 0
    header, snap = frame[top : top + 32], frame.find(_SNAP, top + 24)
    if snap < 0 or header[0] & 0x0C != 0x08 or header[1] & _PROTECTED:
        return None, b""
    mac, sequence = header[10:16], header[22:24]
    is_repeat, latest[mac] = header[1] & _RETRY and latest.get(mac) == sequence, sequence
    if is_repeat:
        return [], mac
    quality = header[30:31] if header[1] & 3 == 3 else header[24:25]
    if not (header[0] & 0x80 and int.from_bytes(quality) & _AGGREGATE):
        return ([snap + 8] if frame[snap + 6 : snap + 8] in _IP_TYPES else None), mac
    offsets: list[int] = []
    while snap + 8 <= length:  # each subframe has two addresses and a length, and is padded
        if snap + 8 > len(frame):  # the snaplen cut it off
            return [*offsets, snap], mac
        if frame[snap + 6 : snap + 8] in _IP_TYPES:
            offsets.append(snap + 8)
        size = 14 + int.from_bytes(frame[snap - 2 : snap])
        snap += size + -size % 4
    return offsets or None, mac
