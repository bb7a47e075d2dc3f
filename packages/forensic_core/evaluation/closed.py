"""Closed-world metrics, for classes, meta-classes and several labels at once.

Every input belongs to a class, and an abstention is an error.
"""

from collections.abc import Collection, Sequence
from typing import Literal

import numpy as np

from forensic_core.evaluation.intervals import Metrics, bootstrap, perfect_low, rate
from forensic_core.predictions import ClassTable, Predictions


def closed_world(
    predictions: Predictions, truth: np.ndarray, groups: np.ndarray | None = None, top_k: int = 5
) -> Metrics:
    """Accuracy, balanced accuracy, macro F1, top-k accuracy and mean average precision.

    Args:
        predictions: For n inputs.
        truth: (n,) their true labels.
        groups: (n,) rows with equal values are resampled together.
        top_k: The k of top-k accuracy.
    """
    truth = np.asarray(truth)
    _, codes = np.unique(np.concatenate([truth, predictions.labels]), return_inverse=True)
    actual, answered = np.split(codes, 2)
    right = actual == answered
    classes = codes.max() + 1
    # An abstention lowers its true class's recall, but is no class to average over.
    answered_weight = ~predictions.abstained

    def per_class_means(weights: np.ndarray) -> Metrics:
        hits = np.bincount(actual, weights * right, classes)
        support = np.bincount(actual, weights, classes)
        either = support + np.bincount(answered, weights * answered_weight, classes)
        return {
            "balanced_accuracy": (hits[support > 0] / support[support > 0]).mean(),
            "macro_f1": (2 * hits[either > 0] / either[either > 0]).mean(),
        }

    metrics = (
        rate("accuracy", right, groups)
        | bootstrap(per_class_means, groups, len(truth))
        | rate(f"top{top_k}_accuracy", _ranks(predictions, truth) < top_k, groups)
    )
    if right.all():  # every resample is perfect too, which is no proof of perfection
        metrics["balanced_accuracy_low"] = metrics["macro_f1_low"] = metrics["accuracy_low"]
    precisions = [
        average_precision(truth == name, predictions.scores[:, column])
        for column, name in enumerate(predictions.classes.names)
        if name in truth
    ]
    mean_precision = float(np.mean(precisions)) if precisions else 0.0
    return metrics | {"mean_average_precision": mean_precision, "n": len(truth)}


def confusion_matrix(predictions: Predictions, truth: np.ndarray) -> np.ndarray:
    """(classes, classes) counts, true class by answer, without abstentions or foreign labels."""
    actual = predictions.classes.positions(truth)
    counted = (actual >= 0) & ~predictions.abstained
    counts = np.zeros((len(predictions.classes),) * 2, dtype=np.int64)
    np.add.at(counts, (actual[counted], predictions.scores.argmax(axis=1)[counted]), 1)
    return counts


def average_precision(relevant: np.ndarray, scores: np.ndarray) -> float:
    """The mean, over relevant rows, of the precision among rows scoring at least as high."""
    thresholds = np.sort(scores[relevant])
    found = len(thresholds) - np.searchsorted(thresholds, thresholds)
    flagged = len(scores) - np.searchsorted(np.sort(scores), thresholds)
    return float(np.mean(found / flagged))


def _ranks(predictions: Predictions, truth: np.ndarray) -> np.ndarray:
    """The true class's place in each row, from 0; infinite where it got no score at all."""
    actual = predictions.classes.positions(truth)[:, None]
    scores = predictions.scores
    own = np.take_along_axis(scores, actual, axis=1)
    # Ties go to the earlier class, as they do in the arg-max.
    ahead = (scores > own) | ((scores == own) & (np.arange(scores.shape[1]) < actual))
    unranked = predictions.abstained | ((actual < 0) | (own == 0))[:, 0]
    return np.where(unranked, np.inf, ahead.sum(axis=1))


def merge(
    predictions: Predictions, column: str, how: Literal["sum", "argmax"] = "sum"
) -> Predictions:
    """Predictions over the distinct values of a column of the class table.

    `sum` adds up each group's outputs. `argmax` answers with the group of the single best class.
    `predictions.classes.lookup(column, truth)` gives the matching true labels.
    """
    values = np.array([str(value) for value in predictions.classes.columns[column]])
    names = list(dict.fromkeys(values))
    combine: np.ufunc = {"sum": np.add, "argmax": np.maximum}[how]
    scores = np.stack(
        [combine.reduce(predictions.scores[:, values == name], axis=1) for name in names], axis=1
    )
    return Predictions(ClassTable.of(names), scores, predictions.abstained, predictions.estimates)


def multi_label(
    answers: Sequence[Collection[str]],
    truth: Sequence[Collection[str]],
    groups: np.ndarray | None = None,
) -> Metrics:
    """`precision`, `recall` and `f1` over all labels of all rows, and the rows that are `exact`.

    A row's labels are a set, and may be none.
    """
    pairs = [(set(given), set(true)) for given, true in zip(answers, truth, strict=True)]
    counts = np.array([(len(a & b), len(a), len(b)) for a, b in pairs], float).reshape(-1, 3)

    def shares(weights: np.ndarray) -> Metrics:
        right, given, true = weights @ counts
        return {
            "precision": right / given,
            "recall": right / true,
            "f1": 2 * right / (given + true),
        }

    metrics = bootstrap(shares, groups, len(pairs))
    exact = rate("exact", np.array([a == b for a, b in pairs]), groups)
    for name in ("precision", "recall", "f1"):
        if metrics[name] == 1:
            metrics[f"{name}_low"] = perfect_low(np.ones(len(pairs), bool), groups)
    return metrics | exact | {"n": len(pairs)}
