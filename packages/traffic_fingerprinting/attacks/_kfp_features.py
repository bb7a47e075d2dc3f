"""The features of Hayes and Danezis's k-fingerprinting, with sizes and times where they exist."""

import numpy as np

from forensic_core import progress
from traffic_fingerprinting.traces import TraceSet

_LONGEST = 86_400  # seconds; later packets count as in the last one
_QUARTILES = np.array([0.25, 0.5, 0.75, 1.0])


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
    return features + _runs(concentration, 71) + first + [0] * (32 - len(first))


def _time_features(sides: list[np.ndarray]) -> list[float]:
    """`sides` holds the times of incoming, outgoing and all packets."""
    gaps: list[float] = []
    arrivals: list[float] = []
    for times in sides:
        between = np.sort(times[1:] - times[:-1])
        gaps += [*_moments(between), *_quartiles(between)[2:]]
        arrivals += _quartiles(times)
    per_second = np.bincount(sides[-1].clip(0, _LONGEST).astype(int))
    rates = [*_moments(per_second), *_quartiles(np.sort(per_second))[1::2], per_second.min()]
    return [
        *gaps,
        *arrivals,
        *rates,
        *_runs(per_second, 21),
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


def _runs(values: np.ndarray, count: int) -> list[float]:
    """Sums over `count` near-equal runs."""
    return np.bincount(np.arange(len(values)) * count // len(values), values, count).tolist()
