"""Ways to divide traces. A visit, and an unmonitored site, is always wholly on one side."""

from dataclasses import dataclass, replace
from pathlib import PurePosixPath
from typing import Self

import numpy as np

from forensic_core.errors import UserError
from forensic_core.predictions import UNMONITORED
from traffic_fingerprinting.formats import naming
from traffic_fingerprinting.traces import TraceSet


@dataclass(frozen=True, eq=False)
class Split:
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

    def with_visits(self, visits: int) -> Self:
        """Train on only the first few visits to each monitored site."""
        kept = (visit_numbers(self.train) < visits) | (self.train.labels == UNMONITORED)
        return replace(self, train=self.train.take(kept))

    def with_unmonitored_share(self, share: float, seed: int) -> Self:
        """Deal the unmonitored sites again, with this share of them for training."""
        traces = TraceSet.concatenate([self.train, self.test])
        tested = np.arange(len(traces)) >= len(self.train)
        others = traces.labels == UNMONITORED
        tested[others] = held_out(traces.take(others), 1 - share, seed)
        return self.of(traces, tested)


def visit_numbers(traces: TraceSet) -> np.ndarray:
    """For each trace, how many of the same label come before it."""
    return _ranks(traces.labels, np.arange(len(traces)))


def groups(traces: TraceSet) -> np.ndarray:
    """A number for each trace, shared by visits to one unmonitored site.

    That site is the folder under `unmonitored/`, or the `<site>` of a `<site>-<visit>` name.
    A prefix that all of them have, as in `capture-1` and `capture-2`, names no site.
    """
    rows = np.flatnonzero(traces.labels == UNMONITORED).tolist()
    prefixes = {row: _site_in_file_name(traces.names[row]) for row in rows}
    telling = len(set(prefixes.values())) > 1
    keys = [f"/{row}" for row in range(len(traces))]
    for row in rows:
        keys[row] = _site_folder(traces.names[row]) or (telling and prefixes[row]) or keys[row]
    numbers: dict[str, int] = {}
    return np.array([numbers.setdefault(key, len(numbers)) for key in keys], dtype=np.intp)


def as_unmonitored(traces: TraceSet) -> TraceSet:
    """Relabel sites as unmonitored, with names that keep their visits together."""
    names = f"{UNMONITORED}/" + traces.labels + "/" + traces.names
    return replace(traces, labels=np.full(len(traces), UNMONITORED), names=names)


def shuffled_ranks(traces: TraceSet, seed: int) -> tuple[np.ndarray, np.ndarray]:
    """Each trace's group's place in a shuffle of its label's groups, and how many those are."""
    _, first, group = np.unique(groups(traces), return_index=True, return_inverse=True)
    labels = traces.labels[first]
    ranks = _ranks(labels, np.random.default_rng(seed).permutation(len(first)))
    _, label, counts = np.unique(labels, return_inverse=True, return_counts=True)
    return ranks[group], counts[label][group]


def held_out(traces: TraceSet, share: float, seed: int) -> np.ndarray:
    """A mask over a random share of each label: at least one group, but never the only one."""
    ranks, counts = shuffled_ranks(traces, seed)
    return ranks < np.minimum(np.maximum(np.round(share * counts), 1), counts - 1)


def fold_numbers(traces: TraceSet, count: int, seed: int) -> np.ndarray:
    """Each trace's fold, 0 to count - 1, with every label spread evenly."""
    ranks, _ = shuffled_ranks(traces, seed)
    # Labels start in different folds, or small ones would all miss the last.
    return (ranks + np.unique(traces.labels, return_inverse=True)[1]) % count


def folds(traces: TraceSet, count: int, seed: int) -> list[Split]:
    numbers = fold_numbers(traces, count, seed)
    return [Split.of(traces, numbers == fold) for fold in np.unique(numbers)]


def published_test(traces: TraceSet) -> np.ndarray | None:
    """The test mask that names give (`train` and `test`, or `.sto` and `.query`), if they do."""
    marks = [_marks(name) for name in traces.names]
    trained = np.array([bool(mark & {".sto", *naming.TRAIN_FOLDERS}) for mark in marks], bool)
    tested = np.array([bool(mark & {".query", *naming.TEST_FOLDERS}) for mark in marks], bool)
    tested &= ~trained
    return tested if trained.any() and tested.any() else None


def _marks(name: str) -> set[str]:
    path = PurePosixPath(name.lower().partition("#")[0])
    return {*path.parts[:-1], path.stem, path.suffix}


def _site_folder(name: str) -> str:
    return next((part for part in naming.site_folders(name) if part.lower() != UNMONITORED), "")


def _site_in_file_name(name: str) -> str:
    file, _, inner = PurePosixPath(name).name.lower().partition("#")
    stem, _, suffix = file.rpartition(".")
    if suffix in ("sto", "query"):  # Zhuo has a file for each site, and Siby one for each round
        return stem
    if suffix == "json":
        return inner
    site = naming.site_of(inner or file)
    return "" if site == UNMONITORED else site


def _ranks(labels: np.ndarray, keys: np.ndarray) -> np.ndarray:
    """Each item's place, by key, among those with its label."""
    order = np.lexsort([keys, labels])
    ranks = np.empty(len(labels), np.intp)
    ranks[order] = np.arange(len(labels)) - np.searchsorted(labels[order], labels[order])
    return ranks
