"""Rarer encapsulations, which dpkt peels: MPLS, PPPoE, LLC, PPP and unencrypted Wi-Fi."""

import dpkt
import numpy as np

from traffic_fingerprinting.capture.headers import ETHERNET, RAW_IP


def _ppp(frame: bytes) -> object:
    return dpkt.ppp.PPP(b"\xff\x03" + frame.removeprefix(b"\xff\x03"))  # the prefix is optional


def _wifi(frame: bytes) -> object:
    header = dpkt.ieee80211.IEEE80211(frame)
    if header.type != dpkt.ieee80211.DATA_TYPE or header.wep:
        return None
    return dpkt.llc.LLC(frame[frame.index(b"\xaa\xaa\x03", 24) :])


def _radiotap(frame: bytes) -> object:
    return _wifi(frame[int.from_bytes(frame[2:4], "little") :])


PARSERS = {ETHERNET: dpkt.ethernet.Ethernet, 9: _ppp, 50: _ppp, 105: _wifi, 127: _radiotap}


def peel(data: np.ndarray, records: np.ndarray) -> np.ndarray:
    """The same records, narrowed to their IP packet wherever dpkt finds one."""
    records = records.copy()
    for i, (start, end, length, link, time) in enumerate(records.tolist()):
        if (offset := _ip_offset(data[start:end].tobytes(), link)) >= 0:
            records[i] = start + offset, end, length - offset, RAW_IP, time
    return records


def _ip_offset(frame: bytes, link: int) -> int:
    try:
        layer = PARSERS[link](frame)
    except Exception:  # dpkt raises many kinds on a malformed frame
        return -1
    while isinstance(layer, dpkt.Packet):
        if isinstance(layer, dpkt.ip.IP | dpkt.ip6.IP6):
            return frame.find(layer.pack_hdr())
        layer = layer.data
    return -1
