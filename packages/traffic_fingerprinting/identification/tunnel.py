"""The packet sizes that come with a tunnel and a browser, whatever the site."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from forensic_core.estimator import Method
from traffic_fingerprinting.attacks._ngram.tokens import FULL_PACKET
from traffic_fingerprinting.traces import TraceSet

_FEWEST_SITES = 3
_HABITUAL = 0.5  # of the visits hold such a size
_NEARBY = 8  # sizes on each side; a habit must stand out from them
_RARELY, _MARGIN = 0.01, 0.6


@dataclass(kw_only=True)
class Tunnel(Method):
    def fit(self, visits: TraceSet) -> Self:
        self.resolution_ = visits.resolution
        _, site, counts = np.unique(visits.labels, return_inverse=True, return_counts=True)
        rows, sizes = self._distinct(visits)
        shares = np.bincount(sizes, 1 / counts[site[rows]], 2 * FULL_PACKET) / len(counts)
        around = np.convolve(shares, np.full(2 * _NEARBY + 1, 1 / (2 * _NEARBY + 1)), "same")
        habitual = (shares > _HABITUAL) & (len(counts) >= _FEWEST_SITES)
        self.habits_ = habitual * shares * np.maximum(shares - around, 0)
        self.least_ = _MARGIN * float(np.quantile(self._shown(visits), _RARELY))
        return self

    def is_foreign(self, traces: TraceSet) -> np.ndarray:
        """(n,) whether a trace shows far fewer of the habits than any training visit did."""
        return self._shown(traces) < self.least_

    def _shown(self, traces: TraceSet) -> np.ndarray:
        rows, sizes = self._distinct(traces)
        return np.bincount(rows, self.habits_[sizes], len(traces))

    def _distinct(self, traces: TraceSet) -> tuple[np.ndarray, np.ndarray]:
        """Each trace's sizes once, shifted to start at 0. Full packets show only the path."""
        sizes = traces.binned(self.resolution_).sizes
        small = np.abs(sizes) < FULL_PACKET
        rows = np.repeat(np.arange(len(traces)), traces.lengths)[small]
        keys = np.unique(rows * 2 * FULL_PACKET + sizes[small] + FULL_PACKET)
        return np.divmod(keys, 2 * FULL_PACKET)
