"""Projected gradient descent (Madry et al., 2018), which is BIM without its random start."""

from dataclasses import dataclass, replace
from typing import ClassVar, Self

import numpy as np
from numpy.random import Generator

from attack_attribution.attacks.family import Family, Position
from attack_attribution.chance import pick

#: Of short attacks, the share with a whole step and room for all of them, as in Goebel et al.
ROOMY_SHARE, ROOMY_STEPS = 0.5, range(8, 17)


@dataclass(kw_only=True)
class Pgd(Family):
    called: ClassVar[str] = "pgd"
    weight: ClassVar[float] = 12
    resizable: ClassVar[bool] = True

    @classmethod
    def sample(cls, rng: Generator, steps: int) -> Self:
        if steps in ROOMY_STEPS and rng.random() < ROOMY_SHARE:
            size, steps = float(rng.integers(1, 4)), pick(rng, range(8, steps + 1, 4))
            start = rng.random() < 0.7
            return cls(steps=steps, epsilon=steps * size, step_size=size, random_start=start)
        return replace(super().sample(rng, steps), random_start=rng.random() < 0.55)

    def step(self, rng: Generator, at: Position) -> np.ndarray:
        return at.change + self.step_size * np.sign(at.gradient)
