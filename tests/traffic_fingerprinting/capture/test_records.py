import contextlib
import gzip
import struct

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from pcaps import block, ethernet, exchange, interface, packet_block, pcap, section

from forensic_core.errors import UserError
from traffic_fingerprinting.capture import packets, records

SIZES = [100, -1400, -7, 30, -900]
FRAMES = exchange(SIZES)
PCAPNG = section() + interface() + b"".join(map(packet_block, FRAMES, range(5)))


@pytest.mark.parametrize("order", "<>")
@pytest.mark.parametrize("ticks", [10**6, 10**9])
@pytest.mark.parametrize("pack", [bytes, gzip.compress])
def test_every_flavour_of_pcap_gives_one_trace(read, order, ticks, pack):
    times = [1.7e9 + i / 4 for i in range(5)]
    capture = read(pack(pcap(FRAMES, times, order=order, ticks=ticks, snaplen=40)))
    assert capture.trace.sizes.tolist() == SIZES
    assert capture.trace.times.tolist() == [0, 0.25, 0.5, 0.75, 1]
    assert not capture.warnings


def test_each_interface_and_section_has_its_own_link_and_clock(read):
    size = len(FRAMES[4])
    content = [
        section() + interface(resolution=3) + interface(link=1, resolution=9),
        packet_block(FRAMES[0], 1000) + packet_block(ethernet(FRAMES[1]), 5 * 10**9, number=1),
        section(">") + interface(resolution=0x8A, offset=2, order=">") + block(99, b"x", ">"),
        packet_block(FRAMES[2], 512, order=">"),
        block(3, struct.pack(">I", len(FRAMES[3])) + FRAMES[3], ">"),
        block(2, struct.pack(">HH4I", 0, 7, 0, 8192, size, size) + FRAMES[4], ">"),
    ]
    trace = read(b"".join(content)).trace
    assert trace.sizes.tolist() == [100, -7, 30, -1400, -900]
    assert trace.times.tolist() == [0, 1.5, 1.5, 4, 9]


@pytest.mark.parametrize("content", [pcap(FRAMES), PCAPNG], ids=["pcap", "pcapng"])
def test_records_may_span_chunks(sizes, monkeypatch, content):
    monkeypatch.setattr(records, "CHUNK", 37)
    assert sizes(content) == SIZES


@pytest.mark.parametrize(
    "content",
    [pcap(FRAMES)[:-1], pcap(FRAMES)[:-950], PCAPNG[:-3], gzip.compress(pcap(FRAMES), 0)[:-20]],
    ids=["frame", "header", "pcapng", "gzip"],
)
def test_a_cut_file_gives_what_came_before(read, content):
    capture = read(content)
    assert capture.trace.sizes.tolist() == SIZES[:-1]
    assert "cut short" in capture.warnings[0]


@pytest.mark.parametrize(
    "content",
    [pcap(FRAMES) + b"\xff" * 40, PCAPNG + bytes(40), PCAPNG + packet_block(FRAMES[0], 0, 1)],
    ids=["huge record", "empty block", "unknown interface"],
)
def test_damage_ends_the_reading_and_is_reported(read, content):
    capture = read(content)
    assert capture.trace.sizes.tolist() == SIZES
    assert "damaged" in capture.warnings[0]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"", "is empty"),
        (b"version https://git-lfs.github.com/spec/v1\n", "Git LFS pointer"),
        (b"0.0\t100\n", "pcap or pcapng header"),
        (gzip.compress(b"text"), "pcap or pcapng header"),
        (pcap([]), "no TCP or UDP payload"),
        (pcap(FRAMES, link=147), "link type 147"),
        (pcap(FRAMES, snaplen=30), "snaplen"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_an_unusable_file_names_the_cause(read, content, message):
    with pytest.raises(UserError, match=message):
        read(content)


def test_too_many_packets_are_refused(read, monkeypatch):
    monkeypatch.setattr(packets, "MAX_PACKETS", 4)
    with pytest.raises(UserError, match="over 4 packets"):
        read(pcap(FRAMES))


SMALL = exchange([3, -5, 2, -1])
SEEDS = [
    pcap([ethernet(frame) for frame in SMALL], link=1),
    section() + interface() + b"".join(map(packet_block, SMALL, range(4))),
    gzip.compress(pcap(SMALL), mtime=0),
]


@settings(max_examples=300)
@given(st.sampled_from(SEEDS), st.dictionaries(st.integers(0, 400), st.integers(0, 255)))
def test_any_corruption_gives_a_sound_trace_or_a_message(read, seed, changes):
    content = bytes(changes.get(i, byte) for i, byte in enumerate(seed))
    with contextlib.suppress(UserError):
        trace = read(content).trace
        assert trace.sizes.all() and len(trace.sizes) <= len(SMALL) and trace.times[0] == 0


def test_a_capture_may_unpack_to_more_packets_and_flows_than_its_size_suggests(sizes, monkeypatch):
    monkeypatch.setattr(records, "CHUNK", 500)
    flows = [exchange([1, -2], ("192.0.2.1", 40000 + port)) for port in range(300)]
    frames = [frame for turn in zip(*flows, strict=True) for frame in turn]
    assert sizes(gzip.compress(pcap(frames * 2))) == [1] * 300 + [-2] * 300
