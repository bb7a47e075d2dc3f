"""The traces that an audit attacks, and their division into folds."""

from bisect import bisect
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from forensic_core.errors import UserError
from forensic_core.predictions import UNMONITORED
from traffic_fingerprinting.datasets import splitting
from traffic_fingerprinting.datasets.copies import without_copies
from traffic_fingerprinting.datasets.loading import single_visits
from traffic_fingerprinting.traces import TraceSet

FOLDS = 3
NEVER_TESTED = -1
_MIN_VISITS = 15  # a sample drops sites rather than go below this
_TOO_FEW = (
    "An audit needs at least two sites, each with a visit to train on and another to test on. "
    "Give a folder with one folder of captures or traces for each site."
)


@dataclass(frozen=True, eq=False)
class Partition:
    """Labelled traces divided into folds.

    Attributes:
        folds: (n,) the fold in which each trace is tested, or `NEVER_TESTED`.
        given: Whether the division came with the data.
    """

    traces: TraceSet
    folds: np.ndarray
    given: bool

    @classmethod
    def of(cls, traces: TraceSet, seed: int) -> Self:
        """Return the data's own split if it has one, and otherwise stratified folds."""
        try:
            return cls._split(without_copies(traces), seed)
        except UserError:  # costs can be measured even on nothing but copies
            return cls._split(traces, seed)

    @classmethod
    def _split(cls, traces: TraceSet, seed: int) -> Self:
        if not len(traces):
            raise UserError(_TOO_FEW)
        if (tested := splitting.published_test(traces)) is None:
            return cls._learnable(traces, splitting.fold_numbers(traces, FOLDS, seed), False)
        # Test sites that training lacks are left out, or they would be learned as rivals.
        kept = np.ones(len(traces), bool)
        kept[tested] = ~splitting.TraceSplit.of(traces, tested).unknown
        return cls._learnable(traces.take(kept), np.where(tested, 0, NEVER_TESTED)[kept], True)

    @classmethod
    def _learnable(cls, traces: TraceSet, folds: np.ndarray, given: bool) -> Self:
        """Return the partition, less the tests of sites to which no other fold has a visit."""
        _, site = np.unique(traces.labels, return_inverse=True)
        cell = site * (FOLDS + 1) + folds + 1
        learnable = np.bincount(site)[site] > np.bincount(cell)[cell]
        folds = np.where(learnable, folds, NEVER_TESTED)
        if len(np.unique(site[folds != NEVER_TESTED])) < 2:
            raise UserError(_TOO_FEW)
        return cls(traces, folds, given)

    @property
    def tested(self) -> np.ndarray:
        """(n,) whether each trace is tested."""
        return self.folds != NEVER_TESTED

    def masks(self) -> Iterator[np.ndarray]:
        """Yield an (n,) mask of each fold's test traces."""
        return (self.folds == fold for fold in np.unique(self.folds[self.tested]))

    def take(self, rows: np.ndarray) -> Self:
        return type(self)(self.traces.take(rows), self.folds[rows], self.given)

    def first_folds(self, count: int = 1) -> Self:
        """Return the same traces, tested on only the first `count` folds."""
        kept = np.isin(self.folds, np.unique(self.folds[self.tested])[: max(count, 1)])
        return replace(self, folds=np.where(kept, self.folds, NEVER_TESTED))

    def with_traces(self, traces: TraceSet) -> Self:
        """Return the same folds over another version of the same visits."""
        return replace(self, traces=traces)

    def matched_to(self, other: "Partition", seed: int) -> Self:
        """Return the sites that `other` has too, with no more visits to each than there."""
        rng = np.random.default_rng(seed)
        visits = sorted(Counter(other.traces.labels.tolist()).items())
        chosen = [self._shuffled(self.traces.labels == site, rng)[:count] for site, count in visits]
        fewer = self.take(np.sort(np.concatenate(chosen)))
        return self._learnable(fewer.traces, fewer.folds, self.given)

    def sample(self, limit: int, seed: int, preferred: Sequence[np.ndarray] = ()) -> Self:
        """Return about `limit` traces: fewer visits to each site and, if need be, fewer sites.

        Sites among the `preferred` arrays of labels are kept first.
        """
        if len(self.traces) <= limit:
            return self
        rng = np.random.default_rng(seed)
        names, site, visits = np.unique(self.traces.labels, return_inverse=True, return_counts=True)
        sites = rng.permutation(np.unique(site[self.tested]))
        for labels in preferred:
            sites = sites[np.argsort(~np.isin(names[sites], labels), kind="stable")]
        fitting = np.minimum(visits[sites], _MIN_VISITS).cumsum() <= limit
        sites = sites[: max(2, fitting.sum())]
        most = bisect(range(1, limit), limit, key=lambda n: np.minimum(visits[sites], n).sum())
        chosen = (self._shuffled(site == each, rng) for each in sites)
        return self.take(np.sort(np.concatenate([rows[: max(most, FOLDS + 1)] for rows in chosen])))

    def _shuffled(self, mask: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        """Shuffle rows so that any prefix holds a few of each fold, and the rest in proportion."""
        rows = rng.permutation(np.flatnonzero(mask))
        places = np.zeros(len(rows))
        for fold in np.unique(self.folds[rows]):
            inside = self.folds[rows] == fold
            ranks = np.arange(inside.sum()) - _MIN_VISITS // FOLDS
            places[inside] = np.where(ranks < 0, ranks, ranks / len(ranks))
        return rows[np.argsort(places, kind="stable")]


def work_per_trace(traces: TraceSet) -> float:
    """Return roughly how long an attack takes on the mean trace, where a short one takes 1."""
    return 1 + float(traces.lengths.mean()) / 1000


def monitored(traces: TraceSet) -> TraceSet:
    """Return the single visits to monitored sites."""
    visits = single_visits(traces)
    return visits.take(visits.labels != UNMONITORED)
