"""Each packet counts once, at its whole size, and whatever is left out is counted."""

import struct

import numpy as np
import pytest
from pcaps import CLIENT, SERVER, ethernet, exchange, ip, pcap, tcp, udp

from forensic_core.errors import UserError
from traffic_fingerprinting import Trace, TraceSet
from traffic_fingerprinting.capture import records
from traffic_fingerprinting.capture.preparation import wire_sized

SIZES = [148, -92, 400, -1420, -1420, -1420, 96]
DATAGRAMS = [udp(*(CLIENT, SERVER)[:: np.sign(size)], abs(size)) for size in SIZES]


def test_every_frame_is_kept_or_counted(read):
    others = [ip(CLIENT[0], SERVER[0], 1, bytes(8)), tcp(CLIENT, SERVER), *exchange([1])]
    others += [udp(("192.0.2.9", 5353), ("224.0.0.251", 5353), 40)]
    frames = [ethernet(frame) for frame in exchange([1, -2]) + others]
    capture = read(pcap([*frames, ethernet(bytes(28), kind=b"\x08\x06")], link=1))
    assert capture.trace.sizes.tolist() == [1, -2]
    assert list(capture.left_out.values()) == [1] * 5
    (warning,) = capture.warnings
    assert all(f"1 {what}" in warning for what in ("ICMP", "frames without IP", "packets between"))


@pytest.mark.parametrize("sightings", [1, 2, 3])
@pytest.mark.parametrize("gap", [1e-5, 1e-3])
def test_a_datagram_seen_on_several_interfaces_counts_once(sizes, sightings, gap):
    frames = [frame for frame in DATAGRAMS for _ in range(sightings)]
    times = np.repeat(np.arange(7) * gap, sightings) + np.tile(np.arange(sightings) * 1e-6, 7)
    assert sizes(pcap(frames, times)) == SIZES


@pytest.mark.parametrize("order", [1, -1])
@pytest.mark.parametrize("ends", [(CLIENT, SERVER), (("2001:db8::1", 50000), ("2001:db8::2", 443))])
def test_a_fragmented_segment_has_its_whole_size(sizes, monkeypatch, ends, order):
    monkeypatch.setattr(records, "CHUNK", 1500)
    (source, _), (target, _) = ends
    body, frames = tcp(*ends, 3000)[-3020:], []
    for offset, more in (0, 1), (1200, 1), (2400, 0):
        part = body[offset : offset + 1200]
        if ":" in source:
            frames.append(ip(source, target, 44, struct.pack(">BxHI", 6, offset | more, 7) + part))
        else:
            frame = ip(source, target, 6, part)
            frames.append(frame[:4] + struct.pack(">HH", 7, more << 13 | offset // 8) + frame[8:])
    assert sizes(pcap(frames[::order])) == [3000]


def test_each_subframe_of_an_aggregate_counts_and_a_retry_does_not(read):
    frame = b""
    for packet in DATAGRAMS[:3]:
        frame += bytes(-len(frame) % 4 + 12) + struct.pack(">H", len(packet) + 8)
        frame += b"\xaa\xaa\x03\0\0\0\x08\0" + packet
    first, retry, secret = (
        b"\x88" + flags + bytes(22) + b"\x80\0" + frame for flags in (b"\2", b"\x0a", b"\x42")
    )
    capture = read(pcap([first, retry, secret], link=105))
    assert capture.trace.sizes.tolist() == SIZES[:3] and "encrypted" in capture.warnings[0]


def test_each_connection_is_cut_to_its_own_segment_size(read):
    whole, offloaded = [9, -1460, -1460, -1452], [9, -1368, -2736]
    frames = exchange(whole) + exchange(offloaded, server=("192.0.2.3", 443))
    assert read(pcap(frames)).wire_sized().sizes.tolist() == [*whole, 9, -1368, -1368, -1368]


def test_a_trace_file_keeps_full_packets_of_another_size_whole():
    traces = TraceSet.from_traces([Trace(np.array([-1460, -1460, -1448, -1448, -2896]))])
    assert wire_sized(traces).sizes.tolist() == [-1460, -1460, -1448, -1448, -1448, -1448]


def test_sizes_that_are_no_packets_are_refused_before_cutting():
    with pytest.raises(UserError, match="average 16,000,000 bytes"):
        wire_sized(TraceSet.from_traces([Trace(np.full(10, 16_000_000))] * 1000))


def test_one_connection_may_be_seen_twice_and_another_once(sizes):
    other = [udp(*((CLIENT[0], 50001), SERVER)[:: np.sign(size)], abs(size)) for size in SIZES]
    times = np.r_[np.repeat(np.arange(7), 2), np.arange(7, 14)]
    assert sizes(pcap([frame for frame in DATAGRAMS for _ in "12"] + other, times)) == SIZES * 2


@pytest.mark.parametrize(("segment", "whole"), [(1460, 0), (1472, 2), (1252, 2)])
def test_a_frame_is_cut_to_the_segment_that_it_is_a_multiple_of(read, segment, whole):
    capture = read(pcap(exchange([100, -3 * segment, *[-segment] * whole])))
    assert capture.wire_sized().sizes.tolist() == [100, *[-segment] * (3 + whole)]


def test_packets_are_sorted_by_time_with_a_warning(read):
    capture = read(pcap(exchange([1, -2, 3]), [0, 2, 1]))
    assert capture.trace.sizes.tolist() == [1, 3, -2] and "sorted" in capture.warnings[0]
