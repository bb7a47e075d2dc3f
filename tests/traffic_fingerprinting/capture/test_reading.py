import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from pcaps import ACK, CLIENT, SERVER, SYN, ethernet, exchange, pcap, tcp, udp

from forensic_core.errors import UserError
from traffic_fingerprinting.capture.preparation import wire_sized
from traffic_fingerprinting.capture.reading import CaptureReader
from traffic_fingerprinting.traces import Trace, TraceSet

LOW, HIGH = ("192.0.2.1", 80), ("192.0.2.2", 50000)
PEERS = ("192.0.2.1", 51820), ("192.0.2.2", 51820)
OTHER = ("192.0.2.9", 50001)
INITIAL = b"\xc3\0\0\0\1"


@pytest.mark.parametrize(
    "frames",
    [
        [tcp(LOW, HIGH, sequence=-1, flags=SYN), *exchange([1200, -1300], LOW, HIGH)],
        [tcp(HIGH, LOW, sequence=-1, flags=SYN | ACK), *exchange([1200, -1300], LOW, HIGH)],
        [udp(*PEERS, 1200, INITIAL), udp(*PEERS[::-1], 1300, INITIAL)],
        exchange([1200, -1300], server=("192.0.2.2", 8388)),
        exchange([1200, -1300], ("127.0.0.1", 50000), ("127.0.0.1", 1080)),
        [udp(OTHER, ("239.255.255.250", 1900), 99), *exchange([1200, -1300])],
    ],
    ids=["syn", "syn-ack", "quic", "ports", "loopback", "broadcast noise"],
)
def test_the_client_is_inferred(sizes, frames):
    assert sizes(pcap(frames)) == [1200, -1300]


@pytest.mark.parametrize(
    ("frames", "other", "expected"),
    [
        (exchange([1, -2]) + exchange([3, -4], OTHER), "192.0.2.9", [3, -4]),
        ([udp(*PEERS, 1), udp(*PEERS[::-1], 2)], "192.0.2.2", [-1, 2]),
    ],
    ids=["two clients", "equal ports"],
)
def test_an_ambiguous_client_is_asked_for(sizes, frames, other, expected):
    with pytest.raises(UserError, match="`clients`") as error:
        sizes(pcap(frames))
    assert "192.0.2.1 " in str(error.value) and other in str(error.value)
    assert sizes(pcap(frames), clients=[other]) == expected


def test_two_address_families_are_one_client_only_on_one_card(sizes):
    old = [ethernet(frame) for frame in exchange([1, -2])]
    new = exchange([3, -4], ("2001:db8::1", 50000), ("2001:db8::2", 443))
    assert sizes(pcap(old + [ethernet(frame) for frame in new], link=1)) == [1, -2, 3, -4]
    with pytest.raises(UserError, match="2001:db8::1"):
        sizes(pcap(old + [ethernet(frame, b"\4" * 6) for frame in new], link=1))


def test_a_port_settles_a_connection_within_one_machine(sizes):
    content = pcap(exchange([1, -2], ("::1", 50000), ("::1", 40000)))
    with pytest.raises(UserError, match="`ports`"):
        sizes(content)
    assert sizes(content, ports=[40000]) == [1, -2]


def test_filters_and_wrong_addresses(sizes):
    content = pcap(exchange([1, -2]) + exchange([3, -4], server=("192.0.2.7", 22)))
    assert sizes(content, ports=[22]) == sizes(content, hosts=["192.0.2.7"]) == [3, -4]
    with pytest.raises(UserError, match=r"It holds: 192\.0\.2\.1"):
        sizes(content, clients=["192.0.2.99"])
    with pytest.raises(UserError, match="not an IP address"):
        sizes(content, clients=["laptop"])


@given(
    st.lists(st.tuples(st.integers(0, 60), st.integers(1, 20)), min_size=1, max_size=30),
    st.sampled_from([0, 2**31 - 30, 2**32 - 30]),
)
def test_each_byte_counts_once(sizes, segments, base):
    seen, expected = set(), []
    for start, size in segments:
        expected.append(len(set(range(start, start + size)) - seen))
        seen.update(range(start, start + size))
    content = pcap([tcp(CLIENT, SERVER, size, base + start) for start, size in segments])
    assert sizes(content) == [size for size in expected if size]
    assert sizes(content, retransmissions=True) == [size for _, size in segments]


def test_a_new_connection_on_the_same_ports_is_no_retransmission(sizes):
    def connection(initial):
        return [tcp(CLIENT, SERVER, 0, initial, SYN), tcp(CLIENT, SERVER, 50, initial + 1)]

    assert sizes(pcap(connection(10) + connection(10) + connection(9))) == [50, 50]


def test_visits_are_split_at_silences(tmp_path):
    times = [0, 1, 2, 3, 20, 40, 41, 42, 43]
    (tmp_path / "day.pcap").write_bytes(pcap(exchange([1, -2, 3, -4, 5, 6, -7, 8, -9]), times))
    visits = CaptureReader(split=5).load(tmp_path / "day.pcap")
    assert [visit.sizes.tolist() for visit in visits] == [[1, -2, 3, -4], [6, -7, 8, -9]]
    assert visits.names.tolist() == ["day.pcap@0.000", "day.pcap@40.000"]
    assert visits[1].times.tolist() == [0, 1, 2, 3]


@pytest.mark.parametrize("segment", [1448, 1460, 1368])
def test_offloaded_frames_become_the_packets_on_the_wire(tmp_path, segment):
    (tmp_path / "a.pcap").write_bytes(pcap(exchange([90, -2 * segment, -segment, -segment - 9])))
    (trace,) = CaptureReader().load(tmp_path / "a.pcap")
    assert trace.sizes.tolist() == [90, *[-segment] * 4, -9]
    assert trace.times.tolist() == [0, 0.01, 0.01, 0.02, 0.03, 0.03]


def test_only_payloads_that_show_offload_are_cut():
    wire, large = Trace(np.array([1472, -1514])), Trace(np.array([-3000]))
    cut = wire_sized(TraceSet.from_traces([wire, large]))
    assert [trace.sizes.tolist() for trace in cut] == [[1472, -1514], [-1448, -1448, -104]]
    assert wire_sized(TraceSet.from_traces([large], unit="record")).sizes.tolist() == [-3000]
