"""The lab-recorded traces that come with Telltrace, so that experiments need no download.

`python -m traffic_fingerprinting.lab.embedded RECORDING` packs a recording in their place.
"""

import sys
from dataclasses import replace
from pathlib import Path

import numpy as np

from forensic_core.errors import require_version, unknown
from forensic_core.files import atomic
from traffic_fingerprinting.capture.reading import CaptureReader
from traffic_fingerprinting.lab import plan
from traffic_fingerprinting.lab.record import TUNNELS
from traffic_fingerprinting.traces import Trace, TraceSet

VERSION = 1
TWO_TABS = ("shadowsocks", "tls")  # the tunnels through which two tabs were recorded


def path(tunnel: str, kind: str = "") -> Path:
    """Return the file of a tunnel's single visits or, if `kind` is `-two-tabs`, of its pairs."""
    if tunnel not in TUNNELS:
        raise unknown("tunnel", tunnel, TUNNELS)
    return Path(__file__).parent / "traces" / f"{tunnel}{kind}.npz"


def load(tunnel: str) -> TraceSet:
    """Return a tunnel's visits as payload sizes and times, each page's in recorded order."""
    return unpack(path(tunnel))


def load_two_tabs(tunnel: str) -> TraceSet:
    """Real loads of two pages at once, with both pages as `tabs`."""
    traces = unpack(path(tunnel, f"-{plan.TWO_TABS}"))
    tabs = np.array([label.split("+") for label in traces.labels.tolist()])
    return replace(traces.labelled([""] * len(traces)), tabs=tabs)


def unpack(source: Path) -> TraceSet:
    """Read a file that `pack` wrote."""
    with np.load(source, allow_pickle=False) as file:
        require_version(str(source), file["version"].item(), VERSION)
        sizes, gaps = (np.split(file[name], file["offsets"][1:-1]) for name in ("sizes", "gaps"))
        traces = map(Trace, sizes, (np.cumsum(part) / 1e6 for part in gaps))
        return TraceSet.from_traces(traces, labels=file["labels"], names=file["names"])


def pack(traces: TraceSet, target: Path) -> None:
    """Write traces as npz, with times as microseconds since the last packet, to compress well."""
    gaps = [np.diff(times, prepend=0) for _, times in traces if times is not None]
    with atomic(target) as draft:
        np.savez_compressed(
            draft,
            version=VERSION,
            sizes=traces.sizes,
            gaps=np.rint(np.concatenate(gaps) * 1e6).astype(np.uint32),
            offsets=traces.offsets,
            labels=traces.labels,
            names=traces.names,
        )


if __name__ == "__main__":
    for name in TUNNELS:
        pack(CaptureReader().load(Path(sys.argv[1]) / name), path(name))
    for name in TWO_TABS:
        tabs = CaptureReader().load(Path(sys.argv[1]) / plan.TWO_TABS / name)
        pack(tabs, path(name, f"-{plan.TWO_TABS}"))
