"""Carlini and Wagner's L2 attack (2017): Adam, on the lead less the squared change."""

from dataclasses import dataclass, field
from typing import ClassVar, Self

import numpy as np
from numpy.random import Generator

from attack_attribution.attacks.family import Family, Position
from attack_attribution.chance import log_uniform, pick


@dataclass(kw_only=True)
class CarliniWagner(Family):
    """Adam's steps are `step_size` grey levels at mid grey, and shorter towards black and white.

    Settings:
        tradeoff: The weight of the lead against the squared change, with pixels from 0 to 1.
        confidence: The lead beyond which only the change counts.
    """

    called: ClassVar[str] = "l2"
    weight: ClassVar[float] = 1.5
    uses_lead: ClassVar[bool] = True

    tradeoff: float = 1
    confidence: float = 0
    mean: np.ndarray | float = field(default=0.0, init=False)
    square: np.ndarray | float = field(default=0.0, init=False)

    @classmethod
    def sample(cls, rng: Generator, steps: int) -> Self:
        size, tradeoff = pick(rng, [0.64, 1.275, 1.275]), log_uniform(rng, 0.05, 5)
        confidence = pick(rng, [0, 0, 5, 20])
        return cls(steps=steps, step_size=size, tradeoff=tradeoff, confidence=confidence)

    def step(self, rng: Generator, at: Position) -> np.ndarray:
        slope = 1 - ((at.clean + at.change) / 127.5 - 1) ** 2  # of the tanh that bounds pixels
        pull = self.tradeoff * at.gradient * (at.lead < self.confidence) - 2 * at.change / 255**2
        self.mean = 0.9 * self.mean + 0.1 * pull * slope
        self.square = 0.999 * self.square + 0.001 * (pull * slope) ** 2
        spread = np.sqrt(self.square / (1 - 0.999**at.step)) + 1e-12
        return at.change + self.step_size * slope * self.mean / (1 - 0.9**at.step) / spread
