"""How surprising evidence would be in an honest image of the same compression and size."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import product
from typing import Self

import numpy as np
from scipy.optimize import minimize
from scipy.special import expit

from attack_attribution.estimates import shared_between
from attack_attribution.scanning.conditions import Conditions
from attack_attribution.scanning.sighting import NONE, WHOLE, Sighting
from forensic_core.estimator import Method

#: The compressions and sizes at which thresholds are set. Others lie between them.
LOSSES, SIZES = np.array([0, 1.8, 3, 4.1, 5.5]), np.array([5.0, 6, 7, 8, 9])
#: The share of honest images beyond a level. Past it, they thin out exponentially.
TAIL = 0.06
#: How the false alarms are shared among `sighting.MEASURES`.
SHARES = np.array([0.67, 0.04, 0.02, 0.2, 0.07])
#: How much of its share a whole lossless image gets at each size. A large one keeps all the grain
#: of a source that the calibration never met, and an attack on it is plain enough to spare that.
LOSSLESS_SHARES = np.array([1, 1, 1, 0.45, 0.15])
_GRID = np.array([*product(LOSSES, SIZES)])
#: How far off in compression and in size an image still informs a threshold, as deviations.
_REACH = np.array([0.8, 0.5])
#: All images together count as so many at every compression and size, for where there are none.
_EVERYWHERE = 2


@dataclass(kw_only=True)
class Alarm(Method):
    """Surprise is minus the logarithm of the false-alarm rate at which an image is just flagged."""

    def fit(self, honest: Sequence[Sighting], attacked: Sequence[Sighting]) -> Self:
        """Thresholds from the honest images alone, and then probabilities from both."""
        evidence = np.array([each.evidence for each in honest])
        says = np.array([_say(each.conditions) for each in honest]) + _EVERYWHERE / len(honest)
        tails = np.array([[_tail(values, weights) for values in evidence.T] for weights in says.T])
        levels, self.spreads_ = tails[..., 0], tails[..., 1]
        shares = np.tile(SHARES, (len(levels), 1))
        shares[_GRID[:, 0] == 0, WHOLE] *= LOSSLESS_SHARES
        #: (places in the grid, measures) the evidence whose surprise is zero.
        self.origins_ = levels + self.spreads_ * np.log(TAIL / shares)
        surprises = [
            np.array([self.surprises(x).max() for x in side]) for side in (honest, attacked)
        ]
        self.line_ = _logistic_line(*surprises)
        return self

    def surprises(self, sighting: Sighting) -> np.ndarray:
        """One for each measure. The greatest is the image's."""
        nearness = _nearness(sighting.conditions)
        return (sighting.evidence - nearness @ self.origins_) / (nearness @ self.spreads_)

    def thresholds(self, conditions: Conditions, fpr: float) -> np.ndarray:
        """The evidence from which each measure flags such an image."""
        return _nearness(conditions) @ (self.origins_ - self.spreads_ * np.log(fpr))

    def probability(self, surprise: float) -> float:
        """That the image is adversarial, were attacked and honest ones equally common."""
        return float(expit(np.polyval(self.line_, surprise)))


def _nearness(conditions: Conditions) -> np.ndarray:
    """Weights over the grid, which sum to one."""
    return np.outer(
        shared_between(LOSSES, conditions.loss), shared_between(SIZES, conditions.size)
    ).ravel()


def _say(conditions: Conditions) -> np.ndarray:
    """How much an honest image counts at each place in the grid. Few lie at the largest size."""
    apart = _GRID - [conditions.loss, conditions.size]
    return np.exp(-np.square(apart / _REACH).sum(axis=1) / 2)


def _tail(values: np.ndarray, weights: np.ndarray) -> tuple[float, float]:
    """The level that `TAIL` of the values pass, and by how much they do on average."""
    values, weights = values[values > NONE], weights[values > NONE]
    if not len(values):
        return -NONE, 1.0
    level = np.quantile(values, 1 - TAIL, weights=weights, method="inverted_cdf")
    beyond = values > level
    # One imagined image, as far past the level as the values vary, steadies a thin tail.
    excess = weights[beyond] @ (values[beyond] - level) + values.std() + 0.1
    return float(level), float(excess / (weights[beyond].sum() + 1))


def _logistic_line(honest: np.ndarray, attacked: np.ndarray) -> list[float]:
    """The slope and offset of a logistic fit in which both kinds weigh the same."""

    def loss(line: np.ndarray) -> float:
        alarms, misses = np.polyval(line, honest), -np.polyval(line, attacked)
        return np.logaddexp(0, alarms).mean() + np.logaddexp(0, misses).mean()

    return minimize(loss, [1, 0], bounds=[(0.1, 3), (None, None)]).x.tolist()
