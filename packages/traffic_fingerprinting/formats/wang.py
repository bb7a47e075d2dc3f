"""Wang and k-FP text: one trace a file, one packet a line, as seconds and a signed size."""

import io
from collections import Counter
from pathlib import Path

import numpy as np

from forensic_core import progress
from forensic_core.errors import UserError
from forensic_core.predictions import UNMONITORED
from traffic_fingerprinting.formats.clock import may_not_be_seconds
from traffic_fingerprinting.formats.destinations import new_folder
from traffic_fingerprinting.formats.naming import number_sites
from traffic_fingerprinting.formats.packets import LARGEST_SIZE, make_trace
from traffic_fingerprinting.traces import Trace, TraceSet

_LATEST = 1e11  # a later time is a date in a smaller unit than seconds


def read_plain(text: str) -> TraceSet | None:
    """The trace in two clean columns of numbers, at C speed; None for text that needs thought."""
    try:
        times, sizes = np.loadtxt(io.StringIO(text), comments=None, ndmin=2, unpack=True)
    except ValueError:
        return None
    valid = (np.abs(times) < _LATEST) & (np.abs(sizes) <= LARGEST_SIZE) & (sizes == sizes.round())
    if not (valid.all() and sizes.all() and (np.diff(times) >= 0).all()):
        return None
    if may_not_be_seconds(times):
        return None
    return TraceSet.from_traces([make_trace(sizes, times)], names=[""])


def wang_text(trace: Trace) -> str:
    """One trace as Wang text. Without times, every packet is at 0."""
    times = np.zeros(len(trace.sizes)) if trace.times is None else trace.times
    return "".join(map("{:.6f}\t{}\n".format, times.tolist(), trace.sizes.tolist()))


def write_wang(traces: TraceSet, folder: Path | str) -> list[str]:
    """Write a new folder of `<site>-<visit>` and unmonitored `<index>` files.

    The format numbers its sites, so this returns their names in that order.
    """
    numbers = number_sites(traces)
    if (traces.labels == "").any():
        raise UserError("Wang text has one site for each trace, and some of these have several.")
    visits: Counter[str] = Counter()
    with new_folder(Path(folder)) as draft:
        for trace, site in zip(progress.track(traces, "Writing"), traces.labels, strict=True):
            prefix = "" if site == UNMONITORED else f"{numbers[site]}-"
            (draft / f"{prefix}{visits[site]}").write_bytes(wang_text(trace).encode())
            visits[site] += 1
    return list(numbers)
