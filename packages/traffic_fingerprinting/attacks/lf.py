"""Length Fingerprinting, the PF paper's control: the same kNN on raw signed packet lengths."""

from dataclasses import dataclass

import numpy as np

from traffic_fingerprinting.attack import Attack, fitted_length
from traffic_fingerprinting.attacks import _neighbours
from traffic_fingerprinting.traces import TraceSet


@dataclass(kw_only=True)
class LF(Attack):
    """Nearest neighbours by the Euclidean distance between traces, packet by packet.

    Args:
        neighbours: How many training traces vote.
        length: The packets compared. By default, enough for nine training traces in ten.
    """

    neighbours: int = 1
    length: int | None = None

    def _fit(self, traces: TraceSet, targets: np.ndarray) -> None:
        order = np.argsort(targets, kind="stable")
        self.length_ = self.length or fitted_length(traces)
        self.known_ = traces.head(traces.sizes, self.length_)[order]
        self.targets_ = targets[order]

    def _scores(self, traces: TraceSet) -> np.ndarray:
        known = self.known_.astype(np.float64)
        queries = traces.head(traces.sizes, known.shape[1])
        return _neighbours.vote(
            lambda rows: 1 / _neighbours.euclidean(queries[rows].astype(np.float64), known),
            len(traces),
            self.targets_,
            self.neighbours,
        )
