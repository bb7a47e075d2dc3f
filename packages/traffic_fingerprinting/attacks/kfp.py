"""k-fingerprinting (Hayes and Danezis, USENIX Security 2016)."""

from dataclasses import dataclass
from typing import ClassVar

import numpy as np
from numba import njit, prange

from forensic_core import progress
from traffic_fingerprinting.attack import Attack
from traffic_fingerprinting.attacks import _neighbours
from traffic_fingerprinting.attacks._forest import Forest
from traffic_fingerprinting.traces import TraceSet

_LONGEST_SECONDS = 86_400  # later packets count as in the last second
_QUARTILES = np.array([0.25, 0.5, 0.75, 1.0])


@dataclass(kw_only=True)
class KFP(Attack):
    """A forest's vote or, in the open world, a unanimous kNN over the leaves that traces reach.

    Args:
        trees: The size of the forest.
        neighbours: How many must agree, in the open world.
    """

    uses_times: ClassVar[bool] = True

    trees: int = 1000
    neighbours: int = 3

    def _fit(self, traces: TraceSet, targets: np.ndarray) -> None:
        features = kfp_features(traces)
        self.forest_ = Forest(trees=self.trees, seed=self.seed).fit(features, targets)
        if _neighbours.unmonitored_class(self.classes_) is not None:
            order = np.argsort(targets, kind="stable")
            self.leaves_, self.targets_ = self.forest_.leaves(features[order]), targets[order]

    def _scores(self, traces: TraceSet) -> np.ndarray:
        features = kfp_features(traces)
        fallback = _neighbours.unmonitored_class(self.classes_)
        if fallback is None:
            return self.forest_.votes(features)
        leaves = self.forest_.leaves(features)
        return _neighbours.vote(
            lambda rows: shared_leaves(leaves[rows], self.leaves_),
            len(traces),
            self.targets_,
            _neighbours.at_most_class_size(self.neighbours, self.targets_),
            fallback,
        )


@njit(cache=True, parallel=True)
def shared_leaves(queries: np.ndarray, known: np.ndarray) -> np.ndarray:
    """(queries, known): in how many trees the two traces reach the same leaf."""
    shared = np.empty((len(queries), len(known)), np.float32)
    for j in prange(len(known)):
        for i in range(len(queries)):
            count = np.int32(0)
            for tree in range(min(queries.shape[1], known.shape[1])):
                count = np.int32(count + (queries[i, tree] == known[j, tree]))
            shared[i, j] = count
    return shared


def kfp_features(traces: TraceSet) -> np.ndarray:
    """(n, features) float32 for traces that are not empty: 120 of order, 53 of time, 15 of size."""
    rows = []
    for sizes, times in progress.track(traces, "k-FP features"):
        outgoing = sizes > 0
        sides = (~outgoing, outgoing, slice(None))
        features = _order_features(outgoing)
        if times is not None:
            features += _time_features([times[side] for side in sides])
        if traces.has_sizes:
            features += _size_features([np.abs(sizes[side]) for side in sides])
        rows.append(np.array(features, np.float32))
    return np.array(rows)


def _order_features(outgoing: np.ndarray) -> list[float]:
    count, sent = len(outgoing), np.flatnonzero(outgoing)
    concentration = np.bincount(sent // 20, minlength=-(-count // 20))
    features: list[float] = [count - len(sent), len(sent), count]
    for end in outgoing[:30], outgoing[-30:]:
        features += [len(end) - end.sum(), end.sum()]
    features += [*_moments(concentration), *_quartiles(np.sort(concentration))[1::2]]
    features += [*_moments(np.flatnonzero(~outgoing)), *_moments(sent)]
    features += [1 - len(sent) / count, len(sent) / count]
    first = concentration[:32].tolist()
    return features + _binned_sums(concentration, 71) + first + [0] * (32 - len(first))


def _time_features(sides: list[np.ndarray]) -> list[float]:
    """`sides` holds the times of incoming, outgoing and all packets."""
    gaps: list[float] = []
    arrivals: list[float] = []
    for times in sides:
        between = np.sort(times[1:] - times[:-1])
        gaps += [*_moments(between), *_quartiles(between)[2:]]
        arrivals += _quartiles(times)
    per_second = np.bincount(sides[-1].clip(0, _LONGEST_SECONDS).astype(int))
    rates = [*_moments(per_second), *_quartiles(np.sort(per_second))[1::2], per_second.min()]
    return [
        *gaps,
        *arrivals,
        *rates,
        *_binned_sums(per_second, 21),
        sum(gaps),
        sum(arrivals),
        len(per_second),
    ]


def _size_features(sides: list[np.ndarray]) -> list[float]:
    features = []
    for sizes in sides:
        mean, deviation = _moments(sizes)
        features += [sizes.sum(), mean, deviation**2, deviation, sizes.max(initial=0)]
    return features


def _moments(values: np.ndarray) -> tuple[float, float]:
    """Mean and standard deviation, or zeros; several times quicker than numpy's on short rows."""
    count = max(len(values), 1)
    mean = values.sum() / count
    centred = values - mean
    return mean, (centred @ centred / count) ** 0.5


def _quartiles(ordered: np.ndarray) -> list[float]:
    """The 25th, 50th, 75th and 100th percentiles of sorted values, or zeros."""
    if not len(ordered):
        return [0.0] * 4
    return np.interp(_QUARTILES * (len(ordered) - 1), np.arange(len(ordered)), ordered).tolist()


def _binned_sums(values: np.ndarray, count: int) -> list[float]:
    """The sums of `count` consecutive parts of nearly equal length."""
    return np.bincount(np.arange(len(values)) * count // len(values), values, count).tolist()
