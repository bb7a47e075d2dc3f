"""How a classifier reacts to honest images, and so how unlikely a reaction is."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy.special import stdtr

from attack_attribution.investigation.witness import Reaction

#: Student's t with this many degrees of freedom allows for tails that no small sample shows.
FREEDOM = 15
#: A sample can vary too little: grey images have no alignment at all.
LEAST_DEVIATION = 0.9
#: The share of its lead that a prediction must lose on the copies, for instability to count.
SHAKEN = 0.25


@dataclass(frozen=True)
class Usual:
    """One score on honest images."""

    mean: float
    deviation: float
    freedom: int = FREEDOM

    @classmethod
    def measure(cls, scores: Sequence[float]) -> Self:
        """What to expect of one more image, which is less certain after a small sample."""
        deviation = max(np.std(scores, ddof=1), LEAST_DEVIATION) * np.sqrt(1 + 1 / len(scores))
        return cls(float(np.mean(scores)), float(deviation), min(len(scores) - 1, FREEDOM))

    def chance(self, score: float) -> float:
        """That an honest image scores as high."""
        return float(stdtr(self.freedom, (self.mean - score) / self.deviation))


@dataclass(frozen=True)
class Baseline:
    instability: Usual
    alignment: Usual

    @classmethod
    def cautious(cls, classes: int) -> Self:
        """For any classifier. Fewer logits give a rougher measure of how far copies lie apart."""
        deviation, freedom = 1.1 + 4 / classes ** (2 / 3), min(3 * (classes - 1), FREEDOM)
        return cls(Usual(0.15, deviation, freedom), Usual(0, 1.3))

    @classmethod
    def measure(cls, honest: Sequence[Reaction]) -> Self:
        return cls(
            Usual.measure([reaction.instability for reaction in honest]),
            Usual.measure([reaction.alignment for reaction in honest]),
        )

    def chances(self, reaction: Reaction) -> tuple[float, float]:
        """That an honest image is as unstable, and as aligned.

        JPEG's blocks can fall in step with a network's strides and raise both scores. So neither
        counts while the answer stands firm, and alignment only if the copies overturn it.
        """
        return (
            self.instability.chance(reaction.instability) if reaction.loses(SHAKEN) else 1.0,
            self.alignment.chance(reaction.alignment) if reaction.loses(1) else 1.0,
        )
