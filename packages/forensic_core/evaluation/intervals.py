"""95 % confidence intervals that treat rows from one photo or visit as one draw."""

import math
from collections.abc import Callable

import numpy as np

Metrics = dict[str, float]
RESAMPLES = 1000
Z = 1.959964


def prefixed(prefix: str, metrics: Metrics) -> Metrics:
    """The metrics, each renamed to `prefix_name`."""
    return {f"{prefix}_{name}": value for name, value in metrics.items()}


def bootstrap(
    statistic: Callable[[np.ndarray], Metrics], groups: np.ndarray | None, rows: int = 0
) -> Metrics:
    """Percentile intervals for `statistic(weights)`, by resampling whole groups.

    `weights` is (n,): how often each row was drawn. A draw that leaves a value NaN is left out.
    Without `groups`, each of the n `rows` is a group of its own.
    """
    groups = np.arange(rows) if groups is None else groups
    _, member_of = np.unique(groups, return_inverse=True)
    count = member_of.max(initial=-1) + 1
    rng = np.random.default_rng(0)
    with np.errstate(invalid="ignore", divide="ignore"):
        point = statistic(np.ones(len(groups)))
        draws = [
            statistic(np.bincount(rng.integers(count, size=count), minlength=count)[member_of])
            for _ in range(RESAMPLES)
        ]
    metrics: Metrics = {}
    for name, value in point.items():
        values = [draw[name] for draw in draws if not math.isnan(draw[name])] or [math.nan]
        low, high = np.quantile(values, [0.025, 0.975])
        metrics |= with_interval(name, value, low, high)
    return metrics


def rate(name: str, hits: np.ndarray, groups: np.ndarray | None = None) -> Metrics:
    """The share of true `hits`, as `name`, with its interval and its sample size `name_n`.

    Resampling alone would call 0 of 20 certain, so the interval is Wilson's on the rows, widened
    to the resampled one where rows share a group.
    """
    hits = np.asarray(hits, dtype=bool)
    if not len(hits):
        return with_interval(name, math.nan, math.nan, math.nan) | {f"{name}_n": 0}
    share = hits.mean()
    sources = len(hits) if groups is None else len(np.unique(groups))
    # With no miss, or no hit, nothing shows how alike a group's rows are: assume the worst.
    low, high = _wilson(share, sources if share in (0, 1) else len(hits))
    if groups is not None and sources < len(hits):
        resampled = bootstrap(lambda weights: {"x": weights @ hits / weights.sum()}, groups)
        low, high = min(low, resampled["x_low"]), max(high, resampled["x_high"])
    return with_interval(name, share, low, high) | {f"{name}_n": len(hits)}


def perfect_low(rows: np.ndarray, groups: np.ndarray | None) -> float:
    """The lower bound of a rate of 100 % on the (n,) masked `rows`, which resampling puts at 1."""
    return rate("x", rows[rows], None if groups is None else np.asarray(groups)[rows])["x_low"]


def _wilson(share: float, n: int) -> tuple[float, float]:
    centre = share + Z**2 / (2 * n)
    spread = Z * math.sqrt(share * (1 - share) / n + Z**2 / (4 * n**2))
    low, high = ((centre + sign * spread) / (1 + Z**2 / n) for sign in (-1, 1))
    return (0.0 if share == 0 else low), (1.0 if share == 1 else high)


def with_interval(name: str, value: float, low: float, high: float) -> Metrics:
    """The metrics `name`, `name_low` and `name_high`."""
    return {name: float(value), f"{name}_low": float(low), f"{name}_high": float(high)}
