"""The features of Wang et al.'s kNN. NaN marks one that a trace is too short to have."""

import numpy as np
from numpy.typing import ArrayLike

from forensic_core import progress
from traffic_fingerprinting.symbols import LARGEST
from traffic_fingerprinting.traces import Trace, TraceSet

_POSITIONS = 300
_BLOCK, _BLOCKS = 30, 100


def wang_features(traces: TraceSet, sizes_seen: np.ndarray) -> np.ndarray:
    """(n, 734) float32, with one more for the duration if known and for each of `sizes_seen`."""
    rows = (_features(trace, sizes_seen) for trace in progress.track(traces, "kNN features"))
    return np.array(list(rows))


def distinct_sizes(traces: TraceSet) -> np.ndarray:
    """Of Wang's 3,001 size indicators, only these can tell the traces apart."""
    return (
        np.unique(np.clip(traces.sizes, -LARGEST, LARGEST))
        if traces.has_sizes
        else np.empty(0, int)
    )


def bursts(sizes: np.ndarray) -> np.ndarray:
    """Outgoing packets in each burst. Every second incoming packet in a row closes one."""
    outgoing = sizes > 0
    places = np.arange(len(sizes))
    run = places - np.maximum.accumulate(np.where(outgoing, places, -1))
    return np.diff(np.cumsum(outgoing)[~outgoing & (run % 2 == 0)], prepend=0)


def _features(trace: Trace, sizes_seen: np.ndarray) -> np.ndarray:
    sizes, times = trace
    outgoing = np.flatnonzero(sizes > 0)
    positions = outgoing[:_POSITIONS]
    burst = bursts(sizes)
    occurs = np.zeros(2 * LARGEST + 1, bool)
    occurs[sizes.clip(-LARGEST, LARGEST) + LARGEST] = True
    parts: list[ArrayLike] = [
        [len(sizes), len(outgoing), len(sizes) - len(outgoing)],
        [] if times is None else [times[-1] - times[0]],
        _padded(positions, _POSITIONS),
        _padded(np.diff(positions, prepend=0), _POSITIONS),
        np.bincount(outgoing // _BLOCK, minlength=_BLOCKS)[:_BLOCKS],
        [burst.max(initial=0), burst.sum() / max(len(burst), 1), len(burst)],
        [np.count_nonzero(burst > least) for least in (5, 10, 15)],
        _padded(burst, 5),
        _padded(sizes, 20),
        occurs[sizes_seen + LARGEST],
    ]
    return np.concatenate(parts, dtype=np.float32)


def _padded(values: np.ndarray, length: int) -> np.ndarray:
    padded = np.full(length, np.nan)
    padded[: len(values)] = values[:length]
    return padded
