"""k-fingerprinting (Hayes and Danezis, USENIX Security 2016)."""

from dataclasses import dataclass
from typing import ClassVar

import numpy as np
from numba import njit, prange

from traffic_fingerprinting.attack import Attack
from traffic_fingerprinting.attacks import _neighbours
from traffic_fingerprinting.attacks._forest import Forest
from traffic_fingerprinting.attacks._kfp_features import kfp_features
from traffic_fingerprinting.attacks._settings import require_positive
from traffic_fingerprinting.traces import TraceSet


@dataclass(kw_only=True)
class KFP(Attack):
    """A forest's vote or, in the open world, a unanimous kNN over the leaves that traces reach."""

    version: ClassVar[int] = 1
    uses_times: ClassVar[bool] = True

    trees: int = 1000
    neighbours: int = 3  # in the open world

    def __post_init__(self) -> None:
        require_positive(self, "trees", "neighbours")

    def _fit(self, traces: TraceSet, targets: np.ndarray) -> None:
        features = kfp_features(traces)
        self.forest_ = Forest(trees=self.trees, seed=self.seed).fit(features, targets)
        if _neighbours.unmonitored_class(self.classes_) is not None:
            order = np.argsort(targets, kind="stable")
            self.leaves_, self.targets_ = self.forest_.leaves(features[order]), targets[order]

    def _scores(self, traces: TraceSet) -> np.ndarray:
        features = kfp_features(traces)
        dissent = _neighbours.unmonitored_class(self.classes_)
        if dissent is None:
            return self.forest_.votes(features)
        leaves = self.forest_.leaves(features)
        return _neighbours.vote(
            lambda rows: shared_leaves(leaves[rows], self.leaves_),
            len(traces),
            self.targets_,
            _neighbours.attainable(self.neighbours, self.targets_),
            dissent,
        )


@njit(cache=True, parallel=True)
def shared_leaves(queries: np.ndarray, known: np.ndarray) -> np.ndarray:
    """(queries, known): in how many trees the two traces reach the same leaf."""
    shared = np.empty((len(queries), len(known)), np.float32)
    for j in prange(len(known)):
        for i in range(len(queries)):
            count = np.int32(0)
            for tree in range(min(queries.shape[1], known.shape[1])):
                count = np.int32(count + (queries[i, tree] == known[j, tree]))
            shared[i, j] = count
    return shared
