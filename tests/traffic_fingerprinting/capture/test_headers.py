import shutil
import struct
import subprocess

import dpkt
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from pcaps import CLIENT, SERVER, ethernet, ip, pcap, tcp, udp

from traffic_fingerprinting.capture import headers
from traffic_fingerprinting.capture.packets import address_name, read_packets
from traffic_fingerprinting.capture.records import RECORD

V6 = ("2001:db8::1", 50000), ("2001:db8::2", 443)
PACKET = tcp(CLIENT, SERVER, 100)
SNAP = b"\xaa\xaa\x03\0\0\0\x08\0"
WIFI = b"\x08\x01" + bytes(22) + SNAP
PPPOE = struct.pack(">BBHHH", 0x11, 0, 1, len(PACKET) + 2, 0x21)


@pytest.mark.parametrize(
    ("link", "frame"),
    {
        "padded": (1, ethernet(PACKET) + bytes(8)),
        "qinq": (1, ethernet(PACKET, kind=b"\x88\xa8\0\1\x81\0\0\2\x08\0")),
        "sll": (113, bytes(14) + b"\x08\0" + PACKET),
        "sll2": (276, b"\x08\0" + bytes(18) + PACKET),
        "loopback": (0, b"\x1e\0\0\0" + tcp(*V6, 100)),
        "udp": (101, udp(CLIENT, SERVER, 100)),
        "offload": (101, PACKET[:2] + bytes(2) + PACKET[4:]),
        "hop by hop": (229, ip(V6[0][0], V6[1][0], 0, b"\6" + bytes(7) + PACKET[20:])),
        "mpls": (1, ethernet(PACKET, kind=b"\x88\x47\0\1\1\x40")),
        "pppoe": (1, ethernet(PACKET, kind=b"\x88\x64" + PPPOE)),
        "llc": (1, ethernet(PACKET, kind=struct.pack(">H", len(PACKET) + 8) + SNAP)),
        "ppp": (9, b"\xff\x03\0\x21" + PACKET),
        "wifi": (105, WIFI + PACKET),
        "radiotap": (127, b"\0\0\x08\0\0\0\0\0" + WIFI + PACKET),
    }.values(),
    ids=lambda value: str(value) if isinstance(value, int) else "",
)
@pytest.mark.parametrize("snaplen", [80, 2**16])
def test_each_encapsulation_gives_the_payload(sizes, link, frame, snaplen):
    assert sizes(pcap([frame], link=link, snaplen=snaplen)) == [100]


def test_a_fragmented_datagram_counts_once(sizes):
    body = udp(CLIENT, SERVER, 2000)[20:]
    first, second = (ip(CLIENT[0], SERVER[0], 17, part) for part in (body[:1480], body[1480:]))
    frames = [first[:6] + b"\x20\0" + first[8:], second[:6] + b"\0\xb9" + second[8:]]
    assert sizes(pcap(frames)) == [2000]


def decode(frame, link, beyond=b""):
    records = np.array([(0, len(frame), len(frame), link, 0)], RECORD)
    segments, routes, _ = headers.decode(
        np.frombuffer(bytearray(frame + beyond), np.uint8), records
    )
    return segments[0], routes[0]


@given(st.data(), st.sampled_from([4, 6]), st.sampled_from([tcp, udp]), st.integers(0, 1500))
def test_agrees_with_dpkt(data, version, transport, size):
    end = st.tuples(st.ip_addresses(v=version), st.integers(0, 65535))
    frame = ethernet(transport(data.draw(end), data.draw(end), size))
    segment, route = decode(frame, 1)
    peer = dpkt.ethernet.Ethernet(frame).data
    assert route[headers.SOURCE].astype(">i8").tobytes().endswith(peer.src)
    assert route[headers.TARGET].astype(">i8").tobytes().endswith(peer.dst)
    assert route[4:7].tolist() == [peer.data.sport, peer.data.dport, peer.p]
    assert segment["payload"] == len(peer.data.data)


@pytest.mark.parametrize("packet", [PACKET, tcp(*V6, 9), udp(CLIENT, SERVER, 1200)], ids=len)
def test_nothing_beyond_a_frame_is_read(packet):
    frame = ethernet(packet)
    for end in range(80):
        one, other = (decode(frame[:end], 1, fill * 99) for fill in (b"\0", b"\xff"))
        assert one[0] == other[0] and (one[1] == other[1]).all()


@pytest.mark.skipif(not shutil.which("tshark"), reason="needs tshark")
def test_agrees_with_tshark_on_real_captures(real_data):
    fields = "frame.time_epoch ip.src ipv6.src ip.dst ipv6.dst tcp.srcport udp.srcport"
    fields += " tcp.dstport udp.dstport tcp.len udp.length"
    files = sorted((real_data / "captures").rglob("*.pcap*"))
    assert len(files) > 30
    for file in files:
        command = ["tshark", "-nr", file, "-Y", "tcp.len > 0 || udp.length > 8", "-Tfields"]
        command += [f"-e{field}" for field in fields.split()]
        lines = subprocess.run(command, capture_output=True, text=True).stdout.splitlines()
        found = read_packets(file)
        assert not found.damage, file
        for i, line in zip(np.flatnonzero(found.payloads), lines, strict=True):
            time, *rest = line.split("\t")
            route = found.routes[found.flows[i]]
            size = found.payloads[i] + 8 * (route[headers.PROTOCOL] == headers.UDP)
            ours = [address_name(route[:2]), address_name(route[2:4]), *route[4:6], size]
            assert list(map(str, ours)) == list(filter(None, rest)), file
            if time:  # a simple packet block has none; times after the year 2262 wrap round
                assert (int(found.times[i]) - int(time.replace(".", ""))) % 2**64 == 0, file
