"""A one-against-one RBF support vector machine, kept as plain arrays."""

import warnings
from dataclasses import dataclass
from typing import TYPE_CHECKING, Self

import numpy as np

from forensic_core.estimator import Method

if TYPE_CHECKING:
    from sklearn.svm import SVC

# Classes that a defense has made alike would otherwise take minutes a pair at CUMUL's costs.
_MAX_ITERATIONS = 20_000
_DECISIONS_PER_BATCH = 5_000_000


@dataclass(kw_only=True)
class SVM(Method):
    """scikit-learn's `SVC`, with a fit that can be stored and used without scikit-learn."""

    cost: float
    gamma: float

    def trained(self, points: np.ndarray, targets: np.ndarray) -> "SVC":
        """A fitted `SVC` with these settings."""
        from sklearn.svm import SVC

        # scikit-learn warns of that cap, and of classes with few members.
        with warnings.catch_warnings(action="ignore", category=UserWarning):
            return SVC(C=self.cost, gamma=self.gamma, max_iter=_MAX_ITERATIONS).fit(points, targets)

    def fit(self, points: np.ndarray, targets: np.ndarray) -> Self:
        """Learn from (n, features) points, and (n,) classes numbered from 0."""
        machine = self.trained(points, targets)
        sign = -1 if len(machine.classes_) == 2 else 1  # scikit-learn flips the two-class case
        self.vectors_ = machine.support_vectors_
        self.starts_ = np.append(0, np.cumsum(machine.n_support_))
        self.dual_, self.intercepts_ = sign * machine.dual_coef_, sign * machine.intercept_
        return self

    def votes(self, points: np.ndarray) -> np.ndarray:
        """(n, classes): contests won, plus a fraction that breaks ties by the margins."""
        step = max(1, _DECISIONS_PER_BATCH // (len(self.starts_) ** 2 + len(self.vectors_)))
        return np.vstack([self._votes(points[i : i + step]) for i in range(0, len(points), step)])

    def _votes(self, points: np.ndarray) -> np.ndarray:
        squares = (points**2).sum(axis=1)[:, None] + (self.vectors_**2).sum(axis=1)
        kernel = np.exp(-self.gamma * (squares - 2 * points @ self.vectors_.T))
        spans = map(slice, self.starts_[:-1], self.starts_[1:])
        # Class i's part in its contest with class j is at [i, j - 1] if i < j, else at [i, j].
        parts = np.stack([kernel[:, span] @ self.dual_[:, span].T for span in spans], axis=1)
        count = parts.shape[1]
        i, j = np.triu_indices(count, 1)
        margins = np.zeros((len(points), count, count))
        margins[:, i, j] = parts[:, i, j - 1] + parts[:, j, i] + self.intercepts_
        margins[:, j, i] = -margins[:, i, j]
        total = margins.sum(axis=2)
        return (margins > 0).sum(axis=2) + (1 + total / (1 + np.abs(total))) / 3
