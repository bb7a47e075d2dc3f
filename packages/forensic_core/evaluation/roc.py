"""ROC curves and the area under them, with bootstrap intervals."""

import math
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from forensic_core.evaluation.intervals import Metrics, bootstrap, perfect_low, with_interval

_CURVE_RATES = np.r_[0, np.geomspace(0.001, 0.1, 21)[:-1], np.linspace(0.1, 1, 19)]


@dataclass(frozen=True, eq=False)
class RocCurve:
    """The best true-positive rate within each false-positive rate, with its 95 % interval."""

    fpr: np.ndarray
    tpr: np.ndarray
    low: np.ndarray
    high: np.ndarray


def auroc(positive: np.ndarray, scores: np.ndarray, groups: np.ndarray | None = None) -> Metrics:
    """`auroc`: the chance that a positive row outscores a negative one. A tie counts half.

    All three arrays are (n,). It is NaN unless both kinds of row are there.
    `positives` and `negatives` count them.
    """
    positive = np.asarray(positive, dtype=bool)
    points = _roc_points(positive, scores)

    def area(weights: np.ndarray) -> Metrics:
        fpr, tpr = points(weights)
        return {"auroc": float(np.diff(fpr) @ (tpr[1:] + tpr[:-1]) / 2)}

    metrics = bootstrap(area, groups, len(positive))
    if metrics["auroc"] > 1 - 1e-12:  # every resample is perfect too, which proves little
        rarer = positive if positive.mean() < 0.5 else ~positive
        metrics["auroc_low"] = perfect_low(rarer, groups)
    return metrics | {"positives": int(positive.sum()), "negatives": int((~positive).sum())}


def separation(
    positive: np.ndarray, scores: np.ndarray, groups: np.ndarray | None = None
) -> Metrics:
    """`auroc`, and `tpr_at_1_fpr`: the best true-positive rate within 1 % false positives.

    That threshold is chosen on these very rows, so it describes the score and not a verdict.
    """
    curve = roc_curve(positive, scores, groups, np.array([0.01]))
    found = with_interval("tpr_at_1_fpr", curve.tpr[0], curve.low[0], curve.high[0])
    return auroc(positive, scores, groups) | found


def roc_curve(
    positive: np.ndarray,
    scores: np.ndarray,
    groups: np.ndarray | None = None,
    fprs: np.ndarray = _CURVE_RATES,
) -> RocCurve:
    """The curve at `fprs`, which by default lie closest together below 10 %."""
    positive = np.asarray(positive, dtype=bool)
    points = _roc_points(positive, scores)

    def heights(weights: np.ndarray) -> Metrics:
        fpr, tpr = points(weights)
        within = np.searchsorted(fpr, fprs + 1e-12, side="right") - 1
        found = tpr[within] if np.isfinite(fpr[-1]) else np.full(len(fprs), math.nan)
        return {str(place): value for place, value in enumerate(found.tolist())}

    metrics = bootstrap(heights, groups, len(positive))
    tpr, low, high = (
        np.array([metrics[f"{place}{end}"] for place in range(len(fprs))])
        for end in ("", "_low", "_high")
    )
    # Resampling would call none of 20, or all of them, certain.
    limit = perfect_low(positive, groups)
    return RocCurve(fprs, tpr, np.minimum(low, limit), np.maximum(high, 1 - limit))


def _roc_points(
    positive: np.ndarray, scores: np.ndarray
) -> Callable[[np.ndarray], tuple[np.ndarray, np.ndarray]]:
    """A function from row weights to the FPR and TPR at each threshold. NaN ranks lowest."""
    scores = np.asarray(scores, dtype=float)
    _, level = np.unique(np.where(np.isnan(scores), np.inf, -scores), return_inverse=True)

    def share_above(weights: np.ndarray) -> np.ndarray:
        totals = np.cumsum(np.bincount(level + 1, weights, minlength=2))
        return totals / totals[-1]

    return lambda weights: (share_above(weights * ~positive), share_above(weights * positive))
