"""Wang et al.'s kNN with learned feature weights (USENIX Security 2014)."""

from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from forensic_core import progress
from traffic_fingerprinting.attack import Attack
from traffic_fingerprinting.attacks import _neighbours
from traffic_fingerprinting.attacks._settings import require_positive
from traffic_fingerprinting.attacks._wang_distance import adjust, distances
from traffic_fingerprinting.attacks._wang_features import distinct_sizes, wang_features
from traffic_fingerprinting.traces import TraceSet

_WANTED_UPDATES = 3000
_MOST_PASSES = 10


@dataclass(kw_only=True)
class WangKNN(Attack):
    """In the open world, it names a site only when all the neighbours agree on it."""

    version: ClassVar[int] = 1
    uses_times: ClassVar[bool] = True

    neighbours: int | None = None  # None: 1 in the closed world, 2 in the open
    passes: int | None = None  # over the monitored traces; None: 1, and up to 10 on small sets

    def __post_init__(self) -> None:
        require_positive(self, "neighbours", "passes")

    def _fit(self, traces: TraceSet, targets: np.ndarray) -> None:
        order = np.argsort(targets, kind="stable")
        self.sizes_ = distinct_sizes(traces)
        self.known_, self.targets_ = wang_features(traces, self.sizes_)[order], targets[order]
        rng = np.random.default_rng(self.seed)
        self.weights_ = rng.uniform(0.5, 1.5, self.known_.shape[1:]).astype(np.float32)
        monitored = np.flatnonzero(self.targets_ != _neighbours.unmonitored_class(self.classes_))
        self.passes_ = self.passes or np.clip(_WANTED_UPDATES // len(monitored), 1, _MOST_PASSES)
        points = np.tile(rng.permutation(monitored), self.passes_)
        for point in progress.track(points, "Learning weights"):
            adjust(self.weights_, self.known_, self.targets_ == self.targets_[point], point)

    def _scores(self, traces: TraceSet) -> np.ndarray:
        queries = wang_features(traces, self.sizes_)
        dissent = _neighbours.unmonitored_class(self.classes_)

        def similarity(rows: slice) -> np.ndarray:
            return 1 / (distances(queries[rows], self.known_, self.weights_) + _neighbours.NEAREST)

        return _neighbours.vote(similarity, len(traces), self.targets_, self.neighbours_, dissent)

    @property
    def neighbours_(self) -> int:
        closed = _neighbours.unmonitored_class(self.classes_) is None
        return self.neighbours or (1 if closed else _neighbours.attainable(2, self.targets_))
