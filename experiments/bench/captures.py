"""Benchmarks of reading captures, and of identifying the page loads in them."""

import json
import shutil
import struct
import subprocess
import sys
from pathlib import Path

import dpkt
import numpy as np
import pandas as pd

from experiments.bench import TELLTRACE, Measurement, Measurements, cpu_seconds, measure_command
from experiments.bench.traffic import closed_split
from forensic_core import model_file
from traffic_fingerprinting.attacks import ATTACKS
from traffic_fingerprinting.capture.reading import CaptureReader
from traffic_fingerprinting.identification import Identifier, mixing
from traffic_fingerprinting.lab import embedded

PACKETS, LONG_SECONDS = 1_000_000, 3600
_READ = (
    "import sys; from traffic_fingerprinting.capture.reading import CaptureReader;"
    "CaptureReader(ports=list(map(int, sys.argv[2:]))).read(sys.argv[1])"
)
_START_UP = "import numba, scipy.sparse, typer; numba.njit(lambda: 0)()"
_HEADER_BYTES = 54  # Ethernet, IPv4 and TCP


def captures(folder: Path) -> Measurements:
    """Reading a capture, against a dpkt loop and tshark, and the memory that a large one takes."""
    path, job = folder / "bench.pcap", "a million packets to a trace"
    write_capture(path, *_downloads(PACKETS))
    ours = cpu_seconds(lambda: CaptureReader().read(path), repeats=5)
    loop, note = cpu_seconds(lambda: _dpkt_loop(path)), "snaplen 96, 1,000 connections"
    yield Measurement(job, "a dpkt loop", ours, loop, target=200, note=note)
    if shutil.which("tshark"):
        fields = "-Tfields", "-eframe.time_relative", "-eip.src", "-etcp.len"
        tshark, _ = measure_command(
            "tshark", "-r", path, "-n", "-otcp.desegment_tcp_streams:false", *fields
        )
        process, _ = measure_command(sys.executable, "-c", _READ, path)
        yield Measurement(job, "tshark", process, tshark, target=10, note="with start-up")

    write_capture(path, *_downloads(2 * PACKETS), snaplen=1514)
    size = path.stat().st_size / 1e6
    for share, ports in ("all", []), ("1 %", [22]):
        _, peak = measure_command(sys.executable, "-c", _READ, path, *ports)
        job = f"peak memory, keeping {share} of a 2 GB capture"
        yield Measurement(job, "the file's size", peak, size, "MB", note="with Python and numba")


def identify(folder: Path) -> Measurements:
    """`traffic identify` on one capture, against only starting the libraries that it needs."""
    traces, model, capture = embedded.load("shadowsocks"), folder / "model", folder / "visit.pcap"
    model_file.save(model, Identifier(attack=ATTACKS.create("ngram"), folds=3).fit(traces))
    sizes = traces[traces.lengths.argmax()].sizes
    write_capture(capture, sizes, np.arange(len(sizes)) / 100)
    command = *TELLTRACE, "traffic", "identify", model, capture
    ours = min(measure_command(*command)[0] for _ in range(3))
    floor = min(measure_command(sys.executable, "-c", _START_UP)[0] for _ in range(3))
    peer = "starting Python, SciPy, Typer and numba's compiler"
    note = f"ngram on {len(traces)} lab visits; with start-up"
    yield Measurement("identify one capture", peer, ours, floor, note=note)


def long_capture(folder: Path) -> Measurements:
    """`traffic identify` on an hour of a million packets, against a tenth of that."""
    name, split = closed_split("alexa23")
    model, capture = folder / "model", folder / "loads.pcap"
    model_file.save(model, Identifier(attack=ATTACKS.create("ngram")).fit(split.train))
    command = *TELLTRACE, "traffic", "identify", model, capture, "--format", "json"
    costs = []
    for share in 0.1, 1:
        rng = np.random.default_rng(0)
        loads = round(share * PACKETS / split.test.lengths.mean())
        members = mixing.draw(split.test, np.array([loads]), rng)
        starts = rng.uniform(0, share * LONG_SECONDS, members.shape)
        merged = mixing.merge(split.test, members, starts).traces
        write_capture(capture, merged.sizes, mixing.clock(merged))
        rows = subprocess.check_output(command).splitlines()  # this also compiles the kernels
        costs.append(measure_command(*command))
    (tenth_seconds, tenth_peak), (seconds, peak) = costs
    named = sum(json.loads(row)["verdict"] == "named" for row in rows)
    note = f"{loads:,} visits of {name} at random moments, {named:,} named; with start-up"
    job = "identify an hour of a million packets"
    yield Measurement(job, "ten runs on a tenth", seconds, 10 * tenth_seconds, note=note)
    yield Measurement(f"{job}, memory", "a tenth", peak, tenth_peak, "MB")


def write_capture(
    path: Path, sizes: np.ndarray, times: np.ndarray, flows: np.ndarray | int = 1, snaplen: int = 96
) -> None:
    """Write a pcap file of TCP over Ethernet between two hosts.

    Args:
        sizes: (n,) payloads in bytes. Positive is outgoing.
        times: (n,) seconds.
        flows: (n,) the number of each packet's connection. Every hundredth one is to port 22.
    """
    outgoing, payloads, flows = sizes > 0, np.abs(sizes), np.broadcast_to(flows, len(sizes))
    client, server = 40000 + flows, np.where(flows % 100, 8388, 22)
    seconds, microseconds = np.divmod(np.rint(times * 1e6), 1e6)
    kept = np.minimum(_HEADER_BYTES + payloads, snaplen)
    sent = pd.Series(payloads, dtype=int).groupby([flows, outgoing]).cumsum() - payloads
    fields = [  # the offset in the record, a format, and the values that follow one another there
        (0, "<u4", [seconds, microseconds, kept, _HEADER_BYTES + payloads]),
        (28, ">u2", [0x0800, 0x4500, 40 + payloads, 0, 0, 6]),  # IPv4, its length, TCP
        (42, ">u4", [0xC0000201 + ~outgoing, 0xC0000201 + outgoing]),
        (50, ">u2", [np.where(outgoing, client, server), np.where(outgoing, server, client)]),
        (54, ">u4", [sent, 0, 0x50100000]),  # the sequence number, and the ACK flag
    ]
    headers = np.zeros((len(sizes), 16 + _HEADER_BYTES), np.uint8)
    for offset, format, values in fields:
        encoded = np.column_stack(np.broadcast_arrays(*values)).astype(format).view(np.uint8)
        headers[:, offset : offset + encoded.shape[1]] = encoded
    with path.open("wb") as file:
        file.write(struct.pack("<IHH8xII", 0xA1B2C3D4, 2, 4, snaplen, 1))
        for rows in np.array_split(np.arange(len(sizes)), 100):
            records = np.pad(headers[rows], [(0, 0), (0, snaplen - _HEADER_BYTES)])
            file.write(records[np.arange(16 + snaplen) < 16 + kept[rows, None]].data)


def _downloads(packets: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The sizes, times and flows of downloads of 1,000 packets, which run ten at a time."""
    number = np.arange(packets)
    second, within = np.divmod(number, 10_000)
    return np.where(within // 10 % 3, -1460, 66), number / 10_000, 10 * second + within % 10


def _dpkt_loop(path: Path) -> list[tuple[float, bytes, int]]:
    """The usual script. Unlike our reader, it infers no client and keeps retransmissions."""
    rows = []
    with path.open("rb") as file:
        for time, frame in dpkt.pcap.Reader(file):
            packet = dpkt.ethernet.Ethernet(frame).data
            rows.append((time, packet.src, packet.len - 4 * packet.hl - 4 * packet.data.off))
    return rows


BENCHMARKS = [captures, identify, long_capture]
