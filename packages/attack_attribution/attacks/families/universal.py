"""A universal perturbation (Shafahi et al., 2020): one change, improved on photo after photo."""

from dataclasses import dataclass
from typing import ClassVar, Self

import numpy as np
from numpy.random import Generator

from attack_attribution.attacks.family import Family, Position
from attack_attribution.chance import pick
from attack_attribution.classes import AttackClass


@dataclass(kw_only=True)
class Universal(Family):
    called: ClassVar[str] = "pgd"
    weight: ClassVar[float] = 1
    roams: ClassVar[bool] = True

    @classmethod
    def sample(cls, rng: Generator, steps: int) -> Self:
        epsilon = float(pick(rng, [8, 10, 10, 12, 16]))
        return cls(steps=steps, epsilon=epsilon, step_size=epsilon * max(0.15, 4 / steps))

    def step(self, rng: Generator, at: Position) -> np.ndarray:
        return at.change + self.step_size * np.sign(at.gradient)

    def meaning(self, victim: str, steps: int) -> AttackClass:
        return AttackClass(victim, self.called, self.epsilon)
