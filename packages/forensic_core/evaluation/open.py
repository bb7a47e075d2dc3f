"""Open world: most inputs are unmonitored, and a true positive names the right site."""

import numpy as np
from numpy.typing import ArrayLike

from forensic_core.conformal import NullDistribution
from forensic_core.evaluation.intervals import Metrics, bootstrap, rate
from forensic_core.predictions import NO_ANSWER, UNMONITORED, Predictions


def monitored_confidence(predictions: Predictions) -> tuple[np.ndarray, np.ndarray]:
    """Each row's best monitored site and that site's score, which is -inf for an abstention."""
    names = np.array(predictions.classes.names)
    scores = np.where(names == UNMONITORED, -np.inf, predictions.scores)
    return names[scores.argmax(axis=1)], np.where(
        predictions.abstained, -np.inf, scores.max(axis=1)
    )


def threshold_at(unmonitored_scores: np.ndarray, fpr: float) -> float:
    """The score to exceed so that a new unmonitored input is flagged with chance at most `fpr`.

    This is the split-conformal bound. With too few scores to promise `fpr`, it is their maximum.
    """
    return min(NullDistribution(unmonitored_scores).threshold(fpr), float(max(unmonitored_scores)))


def bayesian_detection_rate(tpr: float, fpr: float, base_rate: float) -> float:
    """The chance that an alarm is right, when `base_rate` of all visits are monitored."""
    return float(_precision(tpr, 0.0, fpr, base_rate))


def open_world(
    predictions: Predictions,
    truth: np.ndarray,
    groups: np.ndarray | None = None,
    *,
    base_rate: float | None = None,
    threshold: float | None = None,
) -> Metrics:
    """The `open_world_rates` of a classifier's predictions.

    A row is flagged when its answer is a monitored site or, given a `threshold`, when its best
    monitored site scores above that.
    """
    site, confidence = monitored_confidence(predictions)
    flagged = predictions.labels == site if threshold is None else confidence > threshold
    return open_world_rates(np.where(flagged, site, NO_ANSWER), truth, groups, base_rate=base_rate)


def open_world_rates(
    answers: np.ndarray,
    truth: np.ndarray,
    groups: np.ndarray | None = None,
    *,
    base_rate: float | None = None,
) -> Metrics:
    """`tpr` (which is recall), `fpr`, `bdr` and `precision`, each with its interval.

    Precision counts a monitored visit that is given another site's name as a wrong alarm. The
    Bayesian detection rate leaves such visits out.

    Args:
        answers: (n,) the site named, or else `NO_ANSWER` or `UNMONITORED`.
        truth: (n,) the true site, or `UNMONITORED`.
        groups: (n,) rows with equal values are resampled together.
        base_rate: The share of all visits that are monitored, from 0 to 1, at which `bdr` and
            `precision` are given. By default it is the monitored share of `truth`.
    """
    answers, truth = np.asarray(answers), np.asarray(truth)
    groups = np.arange(len(truth)) if groups is None else groups
    flagged = ~np.isin(answers, [NO_ANSWER, UNMONITORED])
    monitored = truth != UNMONITORED
    found = flagged & (answers == truth)
    misnamed, false_alarms = flagged & monitored & ~found, flagged & ~monitored
    prior = float(monitored.mean()) if base_rate is None else base_rate
    metrics = rate("tpr", found[monitored], groups[monitored])
    metrics |= rate("fpr", flagged[~monitored], groups[~monitored])

    def at_base_rate(weights: np.ndarray, least_fpr: float = 0.0) -> Metrics:
        tpr, wrong = (weights @ rows / (weights @ monitored) for rows in (found, misnamed))
        fpr = max(weights @ false_alarms / (weights @ ~monitored), least_fpr)
        return {
            "bdr": bayesian_detection_rate(tpr, fpr, prior),
            "precision": float(_precision(tpr, wrong, fpr, prior)),
        }

    metrics |= bootstrap(at_base_rate, groups)
    if metrics["fpr"] == 0 and found.any():  # no resample has a false alarm, but a new visit may
        for name, low in at_base_rate(np.ones(len(truth)), metrics["fpr_high"]).items():
            metrics[f"{name}_low"] = min(low, metrics[f"{name}_low"])
    return metrics | {"base_rate": prior, "n": len(truth)}


def precision_recall(
    predictions: Predictions, truth: np.ndarray, base_rate: float | None = None
) -> dict[str, np.ndarray]:
    """`precision`, `recall` and `fpr` when flagging scores at or above each falling `threshold`.

    Precision and `base_rate` are as in `open_world_rates`.
    """
    truth = np.asarray(truth)
    site, confidence = monitored_confidence(predictions)
    order = np.argsort(-confidence)[: np.count_nonzero(confidence > 0)]
    ranked = confidence[order]
    last_of_tie = np.flatnonzero(np.diff(ranked, append=-np.inf))
    monitored = truth != UNMONITORED

    def share(rows: np.ndarray, among: np.ndarray) -> np.ndarray:
        return np.cumsum((rows & among)[order])[last_of_tie] / max(np.count_nonzero(among), 1)

    recall, wrong = share(site == truth, monitored), share(site != truth, monitored)
    fpr = share(~monitored, ~monitored)
    prior = float(monitored.mean()) if base_rate is None else base_rate
    precision = _precision(recall, wrong, fpr, prior)
    return {"threshold": ranked[last_of_tie], "precision": precision, "recall": recall, "fpr": fpr}


def _precision(tpr: ArrayLike, misnamed: ArrayLike, fpr: ArrayLike, base_rate: float) -> np.ndarray:
    """The share of alarms that are right; NaN with no alarm. The first two rates share a base."""
    alarms = np.add(tpr, misnamed) * base_rate + np.multiply(fpr, 1 - base_rate)
    with np.errstate(invalid="ignore"):
        return np.multiply(tpr, base_rate) / alarms
