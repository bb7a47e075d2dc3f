"""Wang and k-FP text: one trace a file, one packet a line, as seconds and a signed size."""

import io
from collections import Counter
from pathlib import Path

import numpy as np

from forensic_core import progress
from forensic_core.errors import UserError
from forensic_core.files import atomic
from forensic_core.predictions import UNMONITORED
from traffic_fingerprinting.formats.naming import number_sites
from traffic_fingerprinting.formats.packets import LARGEST_SIZE, make_trace
from traffic_fingerprinting.traces import Trace, TraceSet


def read_plain(text: str) -> TraceSet | None:
    """The trace in two clean columns of numbers, at C speed; None for any other text."""
    try:
        times, sizes = np.loadtxt(io.StringIO(text), comments=None, ndmin=2, unpack=True)
    except ValueError:
        return None
    valid = np.isfinite(times) & (np.abs(sizes) <= LARGEST_SIZE) & (sizes == sizes.round())
    return TraceSet.from_traces([make_trace(sizes, times)], names=[""]) if valid.all() else None


def wang_text(trace: Trace) -> str:
    """One trace as Wang text. Without times, every packet is at 0."""
    times = np.zeros(len(trace.sizes)) if trace.times is None else trace.times
    return "".join(map("{:.6f}\t{}\n".format, times.tolist(), trace.sizes.tolist()))


def write_wang(traces: TraceSet, folder: Path | str) -> list[str]:
    """Write a new folder of `<site>-<visit>` and unmonitored `<index>` files.

    The format numbers its sites, so this returns their names in that order.
    """
    folder = Path(folder)
    if folder.exists() and (folder.is_file() or any(folder.iterdir())):
        raise UserError(f"{folder} already exists. Name a new or empty folder.")
    sites, numbers = number_sites(traces)
    visits: Counter[int] = Counter()
    with atomic(folder) as draft:
        draft.mkdir()
        for trace, number in zip(progress.track(traces, "Writing"), numbers, strict=True):
            prefix = "" if sites[number] == UNMONITORED else f"{number}-"
            (draft / f"{prefix}{visits[number]}").write_bytes(wang_text(trace).encode())
            visits[number] += 1
    return sites
