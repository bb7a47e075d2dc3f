"""Single numbers that do an attack's job, which may come of how the data was collected."""

import warnings
from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np
from sklearn.tree import DecisionTreeClassifier

from forensic_core import evaluation
from forensic_core.evaluation import Metrics
from forensic_core.predictions import UNMONITORED
from traffic_fingerprinting.audit.plan import FOLDS, Plan
from traffic_fingerprinting.datasets.splitting import fold_numbers, groups
from traffic_fingerprinting.traces import TraceSet

_OPEN_WORLD_LEAVES = 4  # a shortcut between two collections is a range or two
_FEWEST_UNMONITORED = 10


@dataclass(frozen=True)
class Shortcut:
    name: str
    score: Metrics  # `rate`, with its interval
    chance: float
    evidence: str = ""

    @property
    def flagged(self) -> bool:
        """Whether it surely closes half the gap between guessing and never being wrong."""
        return self.score["rate_low"] > (1 + self.chance) / 2


def single_numbers(traces: TraceSet) -> dict[str, np.ndarray]:
    """Each (n,), for traces that hold packets."""
    first, last = traces.offsets[:-1], traces.offsets[1:] - 1
    unit = "bytes" if traces.has_sizes else "cells"
    numbers = {
        f"total {unit}": traces.sums(np.abs(traces.sizes)),
        f"outgoing {unit}": traces.sums(np.maximum(traces.sizes, 0)),
        "first packet": traces.sizes[first],
        "last packet": traces.sizes[last],
    }
    if traces.has_sizes:
        numbers["packet count"] = traces.lengths
    if traces.times is not None:
        numbers["duration"] = traces.times[last]
    return numbers


def site_shortcuts(plan: Plan) -> list[Shortcut]:
    """How often each number alone names the site, by its nearest training value."""
    labels = plan.traces.labels
    chance = commonest_share(labels[plan.tested])
    found = []
    for name, values in single_numbers(plan.traces).items():
        right = _cross_validate(DecisionTreeClassifier(), values, labels, plan.masks())
        found.append(Shortcut(name, evaluation.rate("rate", right[plan.tested]), chance))
    return _best_first(found)


def collection_shortcuts(traces: TraceSet, seed: int) -> list[Shortcut]:
    """How well each number alone tells monitored from unmonitored, as a balanced accuracy."""
    monitored = traces.labels != UNMONITORED
    # Whole sites are held out, since knowing a site's size is no fault of the collection.
    sites = np.where(monitored, "site " + traces.labels, groups(traces).astype(str))
    _, first, site = np.unique(sites, return_index=True, return_inverse=True)
    if (~monitored[first]).sum() < _FEWEST_UNMONITORED:
        return []
    folds = fold_numbers(traces.take(first).labelled(monitored[first]), FOLDS, seed)[site]
    tree = DecisionTreeClassifier(max_leaf_nodes=_OPEN_WORLD_LEAVES, class_weight="balanced")
    found = []
    for name, values in single_numbers(traces).items():
        right = _cross_validate(tree, values, monitored, (folds == f for f in np.unique(folds)))
        sides = [
            evaluation.rate("rate", right[side], site[side]) for side in (monitored, ~monitored)
        ]
        score = {key: (sides[0][key] + sides[1][key]) / 2 for key in sides[0]}
        found.append(Shortcut(name, score, 0.5, _contrast(values, monitored)))
    return _best_first(found)


def commonest_share(labels: np.ndarray) -> float:
    """The accuracy of always guessing the commonest label."""
    return float(np.unique(labels, return_counts=True)[1].max() / len(labels))


def _cross_validate(
    tree: DecisionTreeClassifier,
    values: np.ndarray,
    labels: np.ndarray,
    masks: Iterable[np.ndarray],
) -> np.ndarray:
    """(n,) whether each trace was labelled rightly when its mask held it out."""
    right = np.zeros(len(labels), bool)
    for mask in masks:
        # scikit-learn warns when most labels are distinct, as with two visits to each site.
        with warnings.catch_warnings(action="ignore", category=UserWarning):
            tree.fit(values[~mask, None], labels[~mask])
        right[mask] = tree.predict(values[mask, None]) == labels[mask]
    return right


def _contrast(values: np.ndarray, monitored: np.ndarray) -> str:
    low, high = np.quantile(values[monitored], [0.025, 0.975], method="nearest")
    inside = (low <= values) & (values <= high)
    return (
        f"{inside[monitored].mean():.0%} of monitored traces lie from {low:,.10g} to {high:,.10g}, "
        f"against {inside[~monitored].mean():.0%} of unmonitored ones"
    )


def _best_first(shortcuts: list[Shortcut]) -> list[Shortcut]:
    return sorted(shortcuts, key=lambda shortcut: -shortcut.score["rate"])
