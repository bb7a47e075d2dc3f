"""Faults in a data set that make its scores mislead, such as copies and shortcuts."""

import warnings
from collections.abc import Iterable, Iterator
from dataclasses import dataclass

import numpy as np
from sklearn.tree import DecisionTreeClassifier

from forensic_core import evaluation
from forensic_core.errors import parameter
from forensic_core.evaluation import Metrics
from forensic_core.predictions import UNMONITORED
from traffic_fingerprinting.audit.partition import FOLDS, Partition
from traffic_fingerprinting.datasets.copies import copy_numbers, repeats
from traffic_fingerprinting.datasets.splitting import fold_numbers, groups
from traffic_fingerprinting.traces import TraceSet

_MIN_LENGTH = 0.05  # of the median length of its site's visits
_CUT_SHARE = 0.2  # of traces, from most sites, that stop at the greatest length
_MIN_CUT_TRACES = 5  # fewer may tie by chance
_LONG_LOAD = 10  # times the median duration,
_LONG_SECONDS = 30, 180  # held within these
_EXAMPLES = 3

_OPEN_WORLD_LEAVES = 4  # a shortcut between two collections is a range or two
_MIN_UNMONITORED = 10


@dataclass(frozen=True)
class Flaw:
    """A kind of fault, and a few sentences on where it was found and what it does."""

    kind: str
    text: str


@dataclass(frozen=True)
class Shortcut:
    """The accuracy of one feature alone. `score` holds `rate` and its interval."""

    name: str
    score: Metrics
    chance: float
    evidence: str = ""

    @property
    def flagged(self) -> bool:
        """Whether its whole interval is past halfway from guessing to 100 %."""
        return self.score["rate_low"] > (1 + self.chance) / 2

    @property
    def label(self) -> str:
        """The name to show, which for the total must not read like the `total_bytes` attack."""
        return self.name.replace("total ", "size of the load in ")


def seen_in_training(partition: Partition) -> np.ndarray:
    """Return (n,) whether a trace is tested while a copy of it is trained on."""
    copies = copy_numbers(partition.traces)
    seen = np.zeros(len(copies), bool)
    for mask in partition.masks():
        seen[mask] = np.isin(copies[mask], copies[~mask])
    return seen


def trace_flaws(everything: TraceSet, partition: Partition) -> Iterator[Flaw]:
    """Yield the flaws of a whole set, whose monitored visits are in `partition`."""
    if (empty := everything.lengths == 0).any():
        yield Flaw(
            "empty traces",
            f"{_examples(everything.names[empty])} hold no packets, and were left out. Scores that "
            "count them can learn which sites fail to load.",
        )
    yield from _copies(everything.without_empty(), partition)
    yield from _abnormal_loads(partition.traces)
    labels = partition.traces.labels
    if len(untested := np.setdiff1d(labels, labels[partition.tested])):
        yield Flaw(
            "untested sites",
            f"{_examples(untested, 'sites')} lack a training or a test visit, and have no score.",
        )
    known = np.append(labels, ["", UNMONITORED])
    if len(unknown := np.setdiff1d(everything.without_empty().labels, known)):
        yield Flaw(
            "unknown sites",
            f"{_examples(unknown, 'sites')} are only in the test part, and were left out.",
        )


def recording_flaws(name: str, partition: Partition) -> Iterator[Flaw]:
    """Yield the flaws of a defended recording, where equal lengths may be the defense's doing."""
    for flaw in _abnormal_loads(partition.traces):
        if flaw.kind != "cut traces":
            yield Flaw(flaw.kind, f"In {name}, {flaw.text}")


def _copies(traces: TraceSet, partition: Partition) -> Iterator[Flaw]:
    if (repeated := repeats(traces)).any():
        effect = (
            "They stay, and can inflate every score here. Unless the page or its defense really "
            "repeats itself exactly, remove them."
            if repeats(partition.traces).any()
            else "They were left out. Scores that count them test on what was learned."
        )
        yield Flaw(
            "duplicates",
            f"{_examples(traces.names[repeated])} are exact copies of others. {effect}",
        )
    copies = copy_numbers(traces)
    if (clashing := np.bincount(copies[~repeated])[copies] > 1).any():
        yield Flaw(
            "conflicting labels",
            f"{_examples(traces.names[clashing])} have an exact copy under another label.",
        )


def _abnormal_loads(traces: TraceSet) -> Iterator[Flaw]:
    sites, site = np.unique(traces.labels, return_inverse=True)
    lengths = traces.lengths
    medians = np.array([np.median(lengths[site == each]) for each in range(len(sites))])
    if (short := lengths < _MIN_LENGTH * medians[site]).any():
        yield Flaw(
            "failed loads",
            f"{_examples(traces.names[short])} have under {_MIN_LENGTH:.0%} of their site's usual "
            "packets. They stay in the scores.",
        )
    longest = lengths == lengths.max()
    common = longest.mean() > _CUT_SHARE and longest.sum() >= _MIN_CUT_TRACES
    if common and len(np.unique(site[longest])) > len(sites) / 2:
        yield Flaw(
            "cut traces",
            f"{longest.mean():.0%} of traces stop at exactly {lengths.max():,} packets. If they "
            "were cut, whole loads may leak more, and defenses may cost otherwise.",
        )
    if traces.times is not None:
        seconds = traces.durations
        limit = np.clip(_LONG_LOAD * np.median(seconds), *_LONG_SECONDS)
        if (long := seconds > limit).any():
            yield Flaw(
                "long loads",
                f"{_examples(traces.names[long])} last over {limit:.0f} s, and the longest "
                f"{seconds.max():,.0f} s. Defenses that fill silences then cost more. Check that "
                f"times are in seconds, or cut stray packets off with {parameter('split')}.",
            )


def shortcut_flaws(by_site: list[Shortcut], by_collection: list[Shortcut]) -> Iterator[Flaw]:
    """Yield a flaw for each kind of shortcut that is flagged."""
    if flagged := [each for each in by_collection if each.flagged]:
        yield Flaw(
            "shortcut",
            f"One number alone tells monitored from unmonitored traces: {_scored(flagged)}. "
            f"By {flagged[0].label}, {flagged[0].evidence}. If the two were collected apart, "
            "open-world scores on them are inflated, so this audit holds sites out instead.",
        )
    if flagged := [each for each in by_site if each.flagged]:
        yield Flaw(
            "shortcut",
            f"One number alone names the site: {_scored(flagged)}. The visits may be more alike "
            "than real ones: vary the cache, the network and the time of day.",
        )


def _scored(shortcuts: list[Shortcut]) -> str:
    return ", ".join(f"{each.label} ({each.score['rate']:.1%})" for each in shortcuts)


def _examples(names: np.ndarray, things: str = "traces") -> str:
    more = ", ..." if len(names) > _EXAMPLES else ""
    return f"{len(names):,} of the {things} ({', '.join(names[:_EXAMPLES])}{more})"


def single_numbers(traces: TraceSet) -> dict[str, np.ndarray]:
    """Return each feature by name, (n,), for traces that are not empty."""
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


def site_shortcuts(partition: Partition) -> list[Shortcut]:
    """Return how often each feature alone names the site, the best first."""
    labels = partition.traces.labels
    chance = commonest_share(labels[partition.tested])
    found = []
    for name, values in single_numbers(partition.traces).items():
        right = _cross_validate(DecisionTreeClassifier(), values, labels, partition.masks())
        found.append(Shortcut(name, evaluation.rate("rate", right[partition.tested]), chance))
    return _best_first(found)


def collection_shortcuts(traces: TraceSet, seed: int) -> list[Shortcut]:
    """Return each feature's balanced accuracy at telling monitored from unmonitored traces."""
    monitored = traces.labels != UNMONITORED
    # Whole sites are held out, since knowing a site's size is no fault of the collection.
    sites = np.where(monitored, "site " + traces.labels, groups(traces).astype(str))
    _, first, site = np.unique(sites, return_index=True, return_inverse=True)
    if (~monitored[first]).sum() < _MIN_UNMONITORED:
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
    """Return the accuracy of always guessing the commonest label."""
    return float(np.unique(labels, return_counts=True)[1].max() / len(labels))


def _cross_validate(
    tree: DecisionTreeClassifier,
    values: np.ndarray,
    labels: np.ndarray,
    masks: Iterable[np.ndarray],
) -> np.ndarray:
    """Return (n,) whether each trace was classified correctly when its mask held it out."""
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
