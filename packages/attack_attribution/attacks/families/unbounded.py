"""Gradient ascent with no bound, from the photo, from grey or from noise (Nguyen et al., 2015)."""

from dataclasses import dataclass
from typing import ClassVar, Self

import numpy as np
from numpy.random import Generator

from attack_attribution.attacks.family import Family, Position, rms
from attack_attribution.chance import log_uniform, pick


@dataclass(kw_only=True)
class Unbounded(Family):
    called: ClassVar[str] = "unbounded"
    weight: ClassVar[float] = 1

    @classmethod
    def sample(cls, rng: Generator, steps: int) -> Self:
        return cls(steps=steps, step_size=log_uniform(rng, 40, 200) / steps)

    def start(self, rng: Generator, clean: np.ndarray) -> np.ndarray:
        noise = 127.5 + pick(rng, [5, 25, 70]) * rng.normal(size=clean.shape)
        return pick(rng, [clean, noise, noise]) - clean

    def step(self, rng: Generator, at: Position) -> np.ndarray:
        return at.change + self.step_size * np.tanh(3 * at.gradient / rms(at.gradient))
