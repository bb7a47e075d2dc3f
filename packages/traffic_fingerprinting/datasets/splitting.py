"""Ways to divide traces. A visit, and an unmonitored site, is always wholly on one side."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from forensic_core.errors import UserError
from forensic_core.predictions import UNMONITORED
from traffic_fingerprinting.formats import naming
from traffic_fingerprinting.traces import Trace, TraceSet


@dataclass(frozen=True, eq=False)
class TraceSplit:
    """The traces to train on, and those to test on. Neither is empty."""

    train: TraceSet
    test: TraceSet

    def __post_init__(self) -> None:
        if not (len(self.train) and len(self.test)):
            raise UserError(
                f"This split has {len(self.train)} training and {len(self.test)} test traces. "
                "Give at least two visits with packets to each site."
            )

    @classmethod
    def of(cls, traces: TraceSet, tested: np.ndarray) -> Self:
        """Test on the traces under a mask, and train on the rest."""
        return cls(traces.take(~tested), traces.take(tested))

    @property
    def unknown(self) -> np.ndarray:
        """(test traces,) whether a trace is a visit to a named site that training lacks."""
        return ~np.isin(self.test.labels, [*np.unique(self.train.labels), UNMONITORED])

    def without_unknown_sites(self) -> Self:
        """For a closed world: test only on the sites that training has."""
        if self.unknown.all():
            raise UserError(
                f"No test site, such as {self.test.labels[0]}, is among the training sites, such "
                f"as {self.train.labels[0]}. Give a site the same name in both."
            )
        return replace(self, test=self.test.take(~self.unknown))

    def with_unknown_sites_unmonitored(self) -> Self:
        """For an open world: count the test sites that training lacks as unmonitored."""
        if not self.unknown.any():
            return self
        unknown = as_unmonitored(self.test.take(self.unknown))
        return replace(self, test=TraceSet.concatenate([self.test.take(~self.unknown), unknown]))

    def with_visits(self, visits: int, seed: int | None = None, spared: Sequence[str] = ()) -> Self:
        """Train on only this many visits to each monitored site, other than the `spared` ones.

        They are drawn at random by `seed` or, without one, are each site's first.
        """
        places = visit_numbers(self.train) if seed is None else shuffled_ranks(self.train, seed)[0]
        kept = (places < visits) | np.isin(self.train.labels, [UNMONITORED, *spared])
        return replace(self, train=self.train.take(kept))

    def with_unmonitored_share(self, share: float, seed: int) -> Self:
        """Divide the unmonitored sites anew, with this share of them for training."""
        traces = TraceSet.concatenate([self.train, self.test])
        tested = np.arange(len(traces)) >= len(self.train)
        others = traces.labels == UNMONITORED
        tested[others] = held_out(traces.take(others), 1 - share, seed)
        return self.of(traces, tested)


def visit_numbers(traces: TraceSet) -> np.ndarray:
    """(n,) each trace's position among those of its label, from 0."""
    return ranks(traces.labels, np.arange(len(traces)))


def groups(traces: TraceSet) -> np.ndarray:
    """A number for each trace, shared by visits to one unmonitored site."""
    traces = traces if any(traces.groups) else naming.with_splits_and_groups(traces)
    sites = np.where(traces.labels == UNMONITORED, traces.groups, "").tolist()
    numbers: dict[str | int, int] = {}
    keys = (site or row for row, site in enumerate(sites))
    return np.array([numbers.setdefault(key, len(numbers)) for key in keys], dtype=np.intp)


def as_unmonitored(traces: TraceSet) -> TraceSet:
    """Relabel sites as unmonitored, with each one's visits as a group."""
    names = f"{UNMONITORED}/" + traces.labels + "/" + traces.names
    labels = np.full(len(traces), UNMONITORED)
    return replace(traces, labels=labels, names=names, groups=traces.labels)


def shuffled_ranks(traces: TraceSet, seed: int) -> tuple[np.ndarray, np.ndarray]:
    """Each trace's group's place in a shuffle of its label's groups, and how many those are."""
    _, first, group = np.unique(groups(traces), return_index=True, return_inverse=True)
    labels = traces.labels[first]
    places = ranks(labels, np.random.default_rng(seed).permutation(len(first)))
    _, label, counts = np.unique(labels, return_inverse=True, return_counts=True)
    return places[group], counts[label][group]


def held_out(traces: TraceSet, share: float, seed: int) -> np.ndarray:
    """A mask over a random share of each label: at least one group, but never the only one."""
    places, counts = shuffled_ranks(traces, seed)
    return places < np.minimum(np.maximum(np.round(share * counts), 1), counts - 1)


def fold_numbers(traces: TraceSet, count: int, seed: int) -> np.ndarray:
    """Each trace's fold, 0 to count - 1, with every label spread evenly."""
    places, _ = shuffled_ranks(traces, seed)
    # Labels start in different folds, or small ones would all miss the last.
    return (places + np.unique(traces.labels, return_inverse=True)[1]) % count


def folds(traces: TraceSet, count: int, seed: int) -> list[TraceSplit]:
    """A split for each of `count` stratified folds, which tests on that fold."""
    numbers = fold_numbers(traces, count, seed)
    return [TraceSplit.of(traces, numbers == fold) for fold in np.unique(numbers)]


def early_stage(traces: TraceSet, share: float) -> TraceSet:
    """The start of each load: this share of its duration or, without times, of its packets."""

    def start(trace: Trace) -> Trace:
        sizes, times = trace
        if times is None:
            return Trace(sizes[: math.ceil(share * len(sizes))])
        seen = times <= share * times.max(initial=0)
        return Trace(sizes[seen], times[seen])

    return traces.with_packets(map(start, traces))


def published_test(traces: TraceSet) -> np.ndarray | None:
    """The test mask, if the data came divided into a training and a test part."""
    traces = traces if any(traces.splits) else naming.with_splits_and_groups(traces)
    tested = traces.splits == "test"
    return tested if tested.any() and (traces.splits == "train").any() else None


def ranks(labels: np.ndarray, keys: np.ndarray) -> np.ndarray:
    """(n,) each item's rank by key, from 0, among the items with its label."""
    order = np.lexsort([keys, labels])
    places = np.empty(len(labels), np.intp)
    places[order] = np.arange(len(labels)) - np.searchsorted(labels[order], labels[order])
    return places
