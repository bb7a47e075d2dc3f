"""CUMUL (Panchenko et al., NDSS 2016): an RBF support vector machine on the cumulative curve."""

from dataclasses import dataclass
from itertools import product

import numpy as np

from forensic_core import progress
from forensic_core.errors import NotApplicable, UserError
from traffic_fingerprinting.attack import Attack
from traffic_fingerprinting.attacks._svm import SVM
from traffic_fingerprinting.datasets.splitting import fold_numbers
from traffic_fingerprinting.traces import Trace, TraceSet

COSTS = (2.0**11, 2.0**13, 2.0**15, 2.0**17)
GAMMAS = (2.0**-3, 2.0**-1, 2.0, 8.0)
MAX_SITES = 1000  # one machine for each pair of them
_SEARCH_TRACES = 2000
_SEARCH_FOLDS = 3


@dataclass(kw_only=True)
class Cumul(Attack):
    """An SVM on a trace's totals and on samples of its cumulative sum of sizes.

    Args:
        points: The number of samples.
        cost: The SVM's C. By default it is cross-validated over `COSTS`.
        gamma: The RBF kernel's width. By default it is cross-validated over `GAMMAS`.
    """

    points: int = 100
    cost: float | None = None
    gamma: float | None = None

    def __post_init__(self) -> None:
        super().__post_init__()
        if any(value is not None and not value > 0 for value in (self.cost, self.gamma)):
            raise UserError("cumul's cost and gamma must be positive.")

    def _fit(self, traces: TraceSet, targets: np.ndarray) -> None:
        if len(self.classes_) > MAX_SITES:
            raise NotApplicable(f"compares every pair of sites, and takes at most {MAX_SITES}")
        features = self._features(traces)
        self.middle_ = (features.max(axis=0) + features.min(axis=0)) / 2
        self.reach_ = np.maximum(np.ptp(features, axis=0) / 2, 1e-9)
        scaled = (features - self.middle_) / self.reach_
        folds = fold_numbers(traces.labelled(self.classes_[targets]), _SEARCH_FOLDS, self.seed)
        self.machine_ = self._choose(scaled, targets, folds).fit(scaled, targets)
        self.cost_, self.gamma_ = self.machine_.cost, self.machine_.gamma

    def _scores(self, traces: TraceSet) -> np.ndarray:
        return self.machine_.votes((self._features(traces) - self.middle_) / self.reach_)

    def _features(self, traces: TraceSet) -> np.ndarray:
        return np.array([cumul_features(trace, self.points) for trace in traces])

    def _choose(self, points: np.ndarray, targets: np.ndarray, folds: np.ndarray) -> SVM:
        """The best of the grid, by cross-validation on a sample of the training traces."""
        grid = product([self.cost] if self.cost else COSTS, [self.gamma] if self.gamma else GAMMAS)
        machines = [SVM(cost=cost, gamma=gamma) for cost, gamma in grid]
        sample = np.random.default_rng(self.seed).permutation(len(points)) < _SEARCH_TRACES
        parts = [(sample & (folds != fold), sample & (folds == fold)) for fold in np.unique(folds)]
        parts = [(a, b) for a, b in parts if b.any() and len(np.unique(targets[a])) > 1]
        if len(machines) == 1:
            return machines[0]

        def hits(machine: SVM) -> int:
            return sum(
                np.sum(machine.trained(points[a], targets[a]).predict(points[b]) == targets[b])
                for a, b in parts
            )

        return max(progress.track(machines, "Choosing the SVM's settings"), key=hits)


def cumul_features(trace: Trace, points: int) -> np.ndarray:
    """Packets and bytes each way, then the running balance at `points` shares of all bytes."""
    sizes = trace.sizes.astype(float)
    volume, balance = np.append(0, np.abs(sizes).cumsum()), np.append(0, -sizes.cumsum())
    curve = np.interp(np.linspace(0, volume[-1], points + 1)[1:], volume, balance)
    sent, received = sizes[sizes > 0], -sizes[sizes < 0]
    return np.append([len(sent), len(received), sent.sum(), received.sum()], curve)
