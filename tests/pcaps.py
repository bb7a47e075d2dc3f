"""Frames and capture files, built byte by byte."""

import random
import struct
from ipaddress import ip_address

CLIENT, SERVER = ("192.0.2.1", 50000), ("192.0.2.2", 443)
SYN, ACK = 0x02, 0x10


def ip(source, target, protocol, body):
    source, target = ip_address(source).packed, ip_address(target).packed
    if len(source) == 4:
        fields = 0x45, 20 + len(body), 64, protocol, source, target
        return struct.pack(">BxH4xBB2x4s4s", *fields) + body
    return struct.pack(">B3xHBB16s16s", 0x60, len(body), protocol, 64, source, target) + body


def tcp(source, target, size=0, sequence=0, flags=ACK):
    header = struct.pack(">HHI4xBB6x", source[1], target[1], sequence % 2**32, 0x50, flags)
    return ip(source[0], target[0], 6, header + bytes(size))


def udp(source, target, size, start=b""):
    header = struct.pack(">HHH2x", source[1], target[1], 8 + size)
    return ip(source[0], target[0], 17, header + start.ljust(size, b"\0"))


def ethernet(packet, mac=b"\2" * 6, kind=None):
    kind = kind or (b"\x08\x00" if packet[0] >> 4 == 4 else b"\x86\xdd")
    return bytes(6) + mac + kind + packet


def exchange(sizes, client=CLIENT, server=SERVER, sequence=0):
    """TCP packets of these signed sizes, with no handshake."""
    sent, packets = {True: sequence, False: sequence}, []
    for size in map(int, sizes):
        ends = (client, server) if size > 0 else (server, client)
        packets.append(tcp(*ends, abs(size), sent[size > 0]))
        sent[size > 0] += abs(size)
    return packets


def visit(site, number):
    """Signed sizes of a made-up site's twelve requests, of which each visit skips one."""
    rng = random.Random(site)
    requests = [[rng.randrange(60, 600), -1448, -rng.randrange(1, 1448)] for _ in range(12)]
    del requests[number % 12]
    return [size for request in requests for size in request]


def pcap(frames, times=None, link=101, order="<", ticks=10**6, snaplen=2**18):
    magic = 0xA1B2C3D4 if ticks == 10**6 else 0xA1B23C4D
    parts = [struct.pack(f"{order}IHH8xII", magic, 2, 4, snaplen, link)]
    times = [i / 100 for i in range(len(frames))] if times is None else times
    for time, frame in zip(times, frames, strict=True):
        kept = frame[:snaplen]
        stamp = divmod(round(time * ticks), ticks)
        parts += [struct.pack(f"{order}4I", *stamp, len(kept), len(frame)), kept]
    return b"".join(parts)


def write_visits(folder, site, numbers, label=None):
    """Captures of these visits to a made-up site, in the folder `label` or else its number."""
    (folder := folder / str(label or site)).mkdir(parents=True, exist_ok=True)
    for number in numbers:
        (folder / f"{number}.pcap").write_bytes(visit_capture(site, number))


def visit_capture(site, number):
    return pcap(exchange(visit(site, number)))


def block(kind, body, order="<"):
    body += bytes(-len(body) % 4)
    size = struct.pack(f"{order}I", len(body) + 12)
    return struct.pack(f"{order}I", kind) + size + body + size


def section(order="<"):
    return block(0x0A0D0D0A, struct.pack(f"{order}IHHq", 0x1A2B3C4D, 1, 0, -1), order)


def interface(link=101, resolution=6, offset=0, order="<"):
    body = struct.pack(f"{order}H2xIHHB3xHHq4x", link, 0, 9, 1, resolution, 14, 8, offset)
    return block(1, body, order)


def packet_block(frame, ticks, number=0, order="<"):
    fields = number, ticks >> 32, ticks % 2**32, len(frame), len(frame)
    return block(6, struct.pack(f"{order}5I", *fields) + frame, order)
