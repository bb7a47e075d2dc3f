"""A random forest kept as flat arrays, with scikit-learn's defaults."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Self

import numpy as np
from joblib import Parallel, delayed

from forensic_core import progress
from forensic_core.estimator import Method
from traffic_fingerprinting.attacks import _trees

MOST_NODES = 50_000_000  # 10 bytes each


@dataclass(kw_only=True)
class Forest(Method):
    """Bootstrapped full-depth Gini trees. Growth stops early at `MOST_NODES`, with a note."""

    trees: int = 1000
    seed: int = 0

    def fit(self, points: np.ndarray, targets: np.ndarray) -> Self:
        """Learn from finite (n, features) points, and (n,) classes numbered from 0."""
        values = np.ascontiguousarray(points.T, np.float32)
        ranks = np.array([np.unique(row, return_inverse=True)[1] for row in values], np.int32)
        targets = np.ascontiguousarray(targets, np.int64)

        def grow(tree: int) -> tuple[np.ndarray, ...]:
            rng = np.random.default_rng([self.seed, tree])
            draws = np.bincount(rng.integers(len(points), size=len(points)), minlength=len(points))
            return _trees.grow(values, ranks, targets, draws, int(rng.integers(2**32)))

        first = grow(0)
        count = min(self.trees, max(MOST_NODES // len(first[0]), 1))
        if count < self.trees:
            progress.note(f"Growing {count} of {self.trees} trees, to bound the forest's memory.")
        threads = Parallel(n_jobs=-1, require="sharedmem", return_as="generator")
        rest = threads(delayed(grow)(tree) for tree in range(1, count))
        grown = [first, *progress.track(rest, "Growing trees", count - 1)]
        self.starts_ = np.cumsum([0] + [len(tree[0]) for tree in grown])
        self.feature_, self.threshold_, self.link_ = map(np.concatenate, zip(*grown, strict=True))
        self.class_count_ = int(targets.max()) + 1
        return self

    def leaves(self, points: np.ndarray) -> np.ndarray:
        """(n, trees) int32: the leaf that each point reaches in each tree."""
        return np.column_stack([leaves for _, leaves in self._walks(points)])

    def votes(self, points: np.ndarray) -> np.ndarray:
        """(n, classes): the share of trees that name each class."""
        votes = np.zeros((len(points), self.class_count_))
        for link, leaves in self._walks(points):
            votes[np.arange(len(points)), link[leaves]] += 1
        return votes / (len(self.starts_) - 1)

    def _walks(self, points: np.ndarray) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        points = np.ascontiguousarray(points, np.float32)
        for tree in map(slice, self.starts_[:-1], self.starts_[1:]):
            link = self.link_[tree]
            yield link, _trees.walk(self.feature_[tree], self.threshold_[tree], link, points)
