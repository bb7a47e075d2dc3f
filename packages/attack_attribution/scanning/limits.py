"""The weakest attack that a scanner would catch in an image like this one."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import ClassVar, Self

import numpy as np
from scipy.optimize import minimize
from scipy.special import expit, logit

from attack_attribution.estimates import shared_between
from attack_attribution.scanning.alarm import LOSSES, SIZES
from attack_attribution.scanning.conditions import Conditions
from forensic_core.estimator import Method, State

#: The limits that are given, in grey levels, and how often an attack of that size must be caught.
EPSILONS, CAUGHT = np.array([1, 2, 3, 4, 5, 6, 8, 10, 12, 16, 24, 32]), 0.9
_RATES = (0.001, 0.01, 0.1)
_RIDGE = 0.3
#: Up to these textures, in brightness and in colour, a picture hides nothing.
_CALM = (1.7, 0.8)
#: Without compression, an attack grows no plainer past this epsilon: what is still missed is PGD
#: that is mostly its random start.
_PLAIN = 8
#: The loss from which an image counts as wholly compressed.
_COMPRESSED = 3
#: The finest JPEGs hide less than their place between `LOSSES` suggests. These losses bound them.
_FINE = (0, 1.3, 1.8)


@dataclass(kw_only=True)
class Limits(Method):
    """A logistic model of being caught, in the attack's epsilon and the image's conditions."""

    version: ClassVar[int] = 2

    @classmethod
    def migrate(cls, version: int, settings: State, learned: State) -> tuple[State, State]:
        """Version 1 had no term for fine JPEGs."""
        weights = learned["weights_"]
        return settings, {"weights_": np.append(weights, 0) if version == 1 else weights}

    def fit(
        self, conditions: Sequence[Conditions], epsilons: np.ndarray, surprises: np.ndarray
    ) -> Self:
        """From attacked images, each with the conditions of its twin that was left alone."""
        terms = np.concatenate(
            [
                _terms(each, epsilon, fpr)
                for fpr in _RATES
                for each, epsilon in zip(conditions, epsilons, strict=True)
            ]
        )
        caught = np.concatenate([surprises >= -np.log(fpr) for fpr in _RATES])

        def loss(weights: np.ndarray) -> tuple[float, np.ndarray]:
            odds = terms @ weights
            value = (
                np.logaddexp(0, np.where(caught, -odds, odds)).sum() + _RIDGE * weights @ weights
            )
            return value, terms.T @ (expit(odds) - caught) + 2 * _RIDGE * weights

        self.weights_ = minimize(loss, np.zeros(terms.shape[1]), jac=True, method="L-BFGS-B").x
        return self

    def limit(self, conditions: Conditions, fpr: float) -> float | None:
        """The least epsilon from which all are caught often enough; None if none is."""
        enough = _terms(conditions, EPSILONS, fpr) @ self.weights_ >= logit(CAUGHT)
        reliable = EPSILONS[np.logical_and.accumulate(enough[::-1])[::-1]]
        return float(reliable[0]) if len(reliable) else None


def _terms(image: Conditions, epsilons: np.ndarray | float, fpr: float) -> np.ndarray:
    """(epsilons, terms). Compression has a say in what each of the other things does."""
    epsilons, compressed = np.atleast_1d(epsilons)[:, None], min(1, image.loss / _COMPRESSED)
    loss, size = shared_between(LOSSES, image.loss), shared_between(SIZES, image.size)
    busy = np.maximum(0, np.subtract([image.texture, image.colour_texture], _CALM))
    others = np.array([*busy, image.grey, min(0, size @ SIZES - 8), np.log(100 * fpr)])
    fine = np.interp(image.loss, _FINE, (0, 1, 0))
    fixed = np.concatenate([[1], loss, size, others, others * compressed, [fine]])
    lossless = np.log(np.minimum(epsilons, _PLAIN) / 4) * (1 - compressed)
    varying = [lossless, np.log(epsilons / 4) * compressed]
    return np.hstack([*varying, np.broadcast_to(fixed, (len(epsilons), len(fixed)))])
