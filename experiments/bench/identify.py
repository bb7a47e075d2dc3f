"""`telltrace traffic identify` on one capture, from the start of the process to its answer."""

import sys
from pathlib import Path
from tempfile import TemporaryDirectory

import dpkt
import numpy as np

from experiments.bench import Comparison, measure_command
from forensic_core import model_file
from traffic_fingerprinting.attacks import ATTACKS
from traffic_fingerprinting.identification import Identifier
from traffic_fingerprinting.lab import embedded

LIMIT = 2.0  # seconds


def run() -> list[Comparison]:
    traces = embedded.load("shadowsocks")
    with TemporaryDirectory() as folder:
        model, capture = Path(folder) / "model", Path(folder) / "visit.pcap"
        model_file.save(model, Identifier(attack=ATTACKS.create("ngram"), folds=3).fit(traces))
        _write_capture(capture, traces[int(traces.lengths.argmax())].sizes)
        command = [sys.executable, "-c", "from telltrace.app import main; main()"]
        command += ["traffic", "identify", str(model), str(capture)]
        seconds = min(measure_command(command)[0] for _ in range(3))
    note = f"ngram on {len(traces)} lab visits; with start-up"
    return [Comparison("identify one capture", "the limit", seconds, LIMIT, target=1, note=note)]


def _write_capture(path: Path, sizes: np.ndarray) -> None:
    client, server = (bytes([192, 0, 2, 1]), 50000), (bytes([192, 0, 2, 2]), 443)
    with path.open("wb") as file:
        writer = dpkt.pcap.Writer(file)
        for number, size in enumerate(sizes.tolist()):
            (source, sport), (target, dport) = (client, server) if size > 0 else (server, client)
            udp = dpkt.udp.UDP(sport=sport, dport=dport, ulen=8 + abs(size), data=bytes(abs(size)))
            packet = dpkt.ip.IP(src=source, dst=target, p=dpkt.ip.IP_PROTO_UDP, data=udp)
            writer.writepkt(dpkt.ethernet.Ethernet(data=packet), number / 100)
