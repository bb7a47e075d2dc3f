"""Traces that are equal in every size and time, and so can be tested on what was learned."""

from hashlib import blake2b

import numpy as np

from traffic_fingerprinting.datasets.splitting import published_test
from traffic_fingerprinting.traces import TraceSet


def copy_numbers(traces: TraceSet) -> np.ndarray:
    """(n,) a number shared by equal traces."""
    digests = [
        blake2b(sizes.tobytes() + (b"" if times is None else times.round(6).tobytes())).hexdigest()
        for sizes, times in traces
    ]
    return np.unique(digests, return_inverse=True)[1]


def repeats(traces: TraceSet) -> np.ndarray:
    """(n,) whether a trace equals an earlier one of its label. Training traces count as earlier."""
    tested = published_test(traces)
    order = np.arange(len(traces)) if tested is None else np.argsort(tested, kind="stable")
    pairs = copy_numbers(traces) * len(traces) + np.unique(traces.labels, return_inverse=True)[1]
    repeated = np.ones(len(traces), bool)
    repeated[order[np.unique(pairs[order], return_index=True)[1]]] = False
    return repeated


def without_copies(traces: TraceSet) -> TraceSet:
    """Each recording once. Two visits may agree in every size, but never in every time too."""
    if not traces.has_times:
        return traces
    copies = repeats(traces)
    return traces.take(~copies) if copies.any() else traces
