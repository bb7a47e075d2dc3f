"""Wang et al.'s kNN with learned feature weights (USENIX Security 2014)."""

from dataclasses import dataclass
from typing import ClassVar

import numpy as np
from numba import njit, prange
from numpy.typing import ArrayLike

from forensic_core import progress
from traffic_fingerprinting.attack import Attack
from traffic_fingerprinting.attacks import _neighbours
from traffic_fingerprinting.symbols import LARGEST
from traffic_fingerprinting.traces import Trace, TraceSet

_WANTED_UPDATES = 3000
_MAX_PASSES = 10
_POSITIONS = 300
_BLOCK, _BLOCKS = 30, 100
_COMPARED = 5  # nearest points of the same class, and of others
_STEP = 0.01


@dataclass(kw_only=True)
class WangKNN(Attack):
    """Nearest neighbours under a weighted L1 distance between hand-made features.

    In the open world, it names a site only when all the neighbours agree on it.

    Args:
        neighbours: By default 1 in the closed world, and 2 in the open.
        passes: Of weight learning over the monitored traces. By default 1; up to 10 on small sets.
    """

    uses_times: ClassVar[bool] = True

    neighbours: int | None = None
    passes: int | None = None

    def _fit(self, traces: TraceSet, targets: np.ndarray) -> None:
        order = np.argsort(targets, kind="stable")
        self.sizes_ = distinct_sizes(traces)
        self.known_, self.targets_ = wang_features(traces, self.sizes_)[order], targets[order]
        rng = np.random.default_rng(self.seed)
        self.weights_ = rng.uniform(0.5, 1.5, self.known_.shape[1:]).astype(np.float32)
        monitored = np.flatnonzero(self.targets_ != _neighbours.unmonitored_class(self.classes_))
        self.passes_ = self.passes or np.clip(_WANTED_UPDATES // len(monitored), 1, _MAX_PASSES)
        points = np.tile(rng.permutation(monitored), self.passes_)
        for point in progress.track(points, "Learning weights"):
            update_weights(self.weights_, self.known_, self.targets_ == self.targets_[point], point)

    def _scores(self, traces: TraceSet) -> np.ndarray:
        queries = wang_features(traces, self.sizes_)
        fallback = _neighbours.unmonitored_class(self.classes_)

        def similarity(rows: slice) -> np.ndarray:
            return 1 / (
                distances(queries[rows], self.known_, self.weights_) + _neighbours.MIN_DISTANCE
            )

        return _neighbours.vote(similarity, len(traces), self.targets_, self.neighbours_, fallback)

    @property
    def neighbours_(self) -> int:
        closed = _neighbours.unmonitored_class(self.classes_) is None
        return self.neighbours or (
            1 if closed else _neighbours.at_most_class_size(2, self.targets_)
        )


def wang_features(traces: TraceSet, sizes_seen: np.ndarray) -> np.ndarray:
    """(n, 734) float32, with one more for the duration if known and for each of `sizes_seen`.

    NaN marks a feature that a trace is too short to have.
    """
    rows = (_features(trace, sizes_seen) for trace in progress.track(traces, "kNN features"))
    return np.array(list(rows))


def distinct_sizes(traces: TraceSet) -> np.ndarray:
    """The sizes that occur. Of Wang's 3,001 size indicators, only theirs tell traces apart."""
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


# Not all of fastmath: it would assume that there is no NaN.
@njit(cache=True, parallel=True, fastmath={"reassoc", "contract", "nsz"})
def distances(queries: np.ndarray, known: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """(queries, known) weighted L1 distances over the features that both points have."""
    result = np.empty((len(queries), len(known)), np.float32)
    for j in prange(len(known)):
        for i in range(len(queries)):
            query, point, total = queries[i], known[j], np.float32(0)
            for f in range(len(weights)):
                gap = abs(query[f] - point[f])
                total += weights[f] * (gap if gap > 0 else np.float32(0))
            result[i, j] = total
    return result


def update_weights(weights: np.ndarray, known: np.ndarray, same: np.ndarray, point: int) -> None:
    """Move weight, in place, to the features that part `point`'s class (`same`) from others."""
    distance = distances(known[point : point + 1], known, weights)[0]
    same_class = np.flatnonzero(same)
    good = _nearest(same_class[same_class != point], distance)
    bad = _nearest(np.flatnonzero(~same), distance)
    if not len(good):
        return
    good_gaps, bad_gaps = (np.fmax(np.abs(known[rows] - known[point]), 0) for rows in (good, bad))
    confused = (bad_gaps <= good_gaps.max(axis=0)).sum(axis=0)
    difficulty = 0.2 + np.mean(distance[bad] <= distance[good].max())
    spread = bad_gaps.sum(axis=0)
    gainers = confused == 0
    if gainers.any():
        loss = _STEP * difficulty * weights * confused / len(bad)
        # The gain keeps the total distance to the bad points as it was.
        weights += gainers * (loss @ spread) / spread[gainers].sum() - loss
        weights[weights < 1e-20] = 0  # denormals are very slow


def _nearest(rows: np.ndarray, distance: np.ndarray) -> np.ndarray:
    if len(rows) <= _COMPARED:
        return rows
    return rows[np.argpartition(distance[rows], _COMPARED)[:_COMPARED]]
