"""Open world: most inputs are unmonitored, and a true positive names the right site."""

import math

import numpy as np

from forensic_core.evaluation.intervals import Metrics, bootstrap, rate
from forensic_core.predictions import UNMONITORED, Predictions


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
    ordered = np.sort(unmonitored_scores)
    rank = math.ceil((len(ordered) + 1) * (1 - fpr) - 1e-9)
    return float(ordered[np.clip(rank, 1, len(ordered)) - 1])


def bayesian_detection_rate(tpr: float, fpr: float, base_rate: float) -> float:
    """The chance that an alarm is right, when `base_rate` of all visits are monitored."""
    alarms = tpr * base_rate + fpr * (1 - base_rate)
    return tpr * base_rate / alarms if alarms else math.nan


def open_world(
    predictions: Predictions,
    truth: np.ndarray,
    groups: np.ndarray | None = None,
    *,
    base_rate: float | None = None,
    threshold: float | None = None,
) -> Metrics:
    """TPR, FPR and BDR. The base rate defaults to the monitored share of `truth`.

    A row is flagged when its answer is a monitored site or, given a `threshold`, when its best
    monitored site scores above that.
    """
    truth = np.asarray(truth)
    groups = np.arange(len(truth)) if groups is None else groups
    site, confidence = monitored_confidence(predictions)
    flagged = predictions.labels == site if threshold is None else confidence > threshold
    monitored = truth != UNMONITORED
    found = flagged & (site == truth)
    prior = float(monitored.mean()) if base_rate is None else base_rate
    metrics = rate("tpr", found[monitored], groups[monitored])
    metrics |= rate("fpr", flagged[~monitored], groups[~monitored])

    def detection_rate(weights: np.ndarray) -> Metrics:
        tpr = weights @ found / (weights @ monitored)
        fpr = weights @ (flagged & ~monitored) / (weights @ ~monitored)
        return {"bdr": bayesian_detection_rate(tpr, fpr, prior)}

    metrics |= bootstrap(detection_rate, groups)
    if metrics["fpr"] == 0:  # no resample has a false alarm, though the next visit may
        metrics["bdr_low"] = bayesian_detection_rate(metrics["tpr"], metrics["fpr_high"], prior)
    return metrics | {"base_rate": prior, "n": len(truth)}


def precision_recall(predictions: Predictions, truth: np.ndarray) -> dict[str, np.ndarray]:
    """`precision`, `recall` and `fpr` when flagging scores at or above each falling `threshold`.

    Naming the wrong monitored site counts against precision.
    """
    truth = np.asarray(truth)
    site, confidence = monitored_confidence(predictions)
    order = np.argsort(-confidence)[: np.count_nonzero(confidence > 0)]
    ranked = confidence[order]
    last_of_tie = np.flatnonzero(np.diff(ranked, append=-np.inf))
    found = np.cumsum((site == truth)[order])[last_of_tie]
    unmonitored = truth == UNMONITORED
    return {
        "threshold": ranked[last_of_tie],
        "precision": found / (last_of_tie + 1),
        "recall": found / max(np.count_nonzero(~unmonitored), 1),
        "fpr": np.cumsum(unmonitored[order])[last_of_tie] / max(np.count_nonzero(unmonitored), 1),
    }
