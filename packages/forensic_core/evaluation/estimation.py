"""Estimating an attack's parameters from class scores, and the error of such estimates."""

import numpy as np

from forensic_core.evaluation.closed import merge
from forensic_core.evaluation.intervals import Metrics, bootstrap
from forensic_core.predictions import Predictions


def estimate(
    predictions: Predictions, parameter: str, within: str, members: np.ndarray | None = None
) -> np.ndarray:
    """Equation 3 of Goebel et al.: the score-weighted mean of a parameter over a meta-class.

    `parameter` and `within` are columns of the class table, and `members` (n,) is each row's
    meta-class, by default the predicted one. NaN where that meta-class lacks the parameter.
    """
    columns = predictions.classes.columns
    values = np.array(columns[parameter], dtype=float)
    members = merge(predictions, within).labels if members is None else np.asarray(members)
    inside = np.array(columns[within], dtype=str) == members.astype(str)[:, None]
    # The floor turns a meta-class whose scores all underflowed into a plain mean.
    weights = (predictions.scores.astype(float) + 1e-300) * (inside & ~np.isnan(values))
    with np.errstate(invalid="ignore"):
        return weights @ np.nan_to_num(values) / weights.sum(axis=1)


def estimation_error(
    estimates: np.ndarray,
    truth: np.ndarray,
    groups: np.ndarray | None = None,
    settings: np.ndarray | None = None,
) -> Metrics:
    """`rmse`, beside `constant_rmse`: that of always answering the mean of the truth.

    With `settings` (n,), squared errors are averaged within each setting first. Rows with no
    estimate are left out, and counted in `missing`.
    """
    truth = np.asarray(truth, dtype=float)
    given = ~np.isnan(estimates)
    _, setting = np.unique(
        np.zeros(len(truth)) if settings is None else settings, return_inverse=True
    )

    def mean(values: np.ndarray, weights: np.ndarray) -> float:
        counts = np.bincount(setting, weights)
        sums = np.bincount(setting, weights * np.nan_to_num(values))
        return float(np.sum(sums[counts > 0] / counts[counts > 0]) / np.count_nonzero(counts))

    everything = np.ones(len(truth))
    constant = mean((truth - mean(truth, everything)) ** 2, everything) ** 0.5
    errors, count = (estimates - truth) ** 2, int(given.sum())
    metrics = bootstrap(lambda x: {"rmse": mean(errors, x * given) ** 0.5}, groups, len(truth))
    return metrics | {"constant_rmse": constant, "n": count, "missing": len(truth) - count}
