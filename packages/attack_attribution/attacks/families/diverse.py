"""Input diversity (Xie et al., 2019): gradients of randomly shrunk and padded copies."""

from dataclasses import dataclass, field, replace
from typing import ClassVar, Self

import numpy as np
from numpy.random import Generator
from torch import Tensor
from torch.nn import functional

from attack_attribution.attacks.families.momentum import Momentum
from attack_attribution.attacks.family import Family, Position, rms
from attack_attribution.chance import pick
from attack_attribution.classes import AttackClass

SMALLEST_SCALE, CHANCE = 0.88, 0.6


@dataclass(kw_only=True)
class Diverse(Family):
    """Settings:
    decay: How much of its velocity a step keeps. With any, the attack is called `momentum`.
    """

    called: ClassVar[str] = "pgd"
    weight: ClassVar[float] = 2.5

    decay: float = 0
    velocity: np.ndarray | float = field(default=0.0, init=False)

    @classmethod
    def sample(cls, rng: Generator, steps: int) -> Self:
        decay = pick(rng, [0, 1])
        start = not decay and rng.random() < 0.2
        return replace(super().sample(rng, steps), decay=decay, random_start=start)

    def present(self, rng: Generator, image: Tensor) -> Tensor:
        if rng.random() > CHANCE:
            return image
        side = image.shape[-1]
        spare = int(rng.integers(1, int(side * (1 - SMALLEST_SCALE)) + 1))
        top, left = rng.integers(spare + 1, size=2).tolist()
        shrunk = functional.interpolate(image, side - spare, mode="bilinear")
        return functional.pad(shrunk, (left, spare - left, top, spare - top))

    def step(self, rng: Generator, at: Position) -> np.ndarray:
        self.velocity = self.decay * self.velocity + at.gradient / rms(at.gradient)
        return at.change + self.step_size * np.sign(self.velocity)

    def meaning(self, victim: str, steps: int) -> AttackClass:
        family = Momentum.called if self.decay else self.called
        return replace(super().meaning(victim, steps), family=family)
