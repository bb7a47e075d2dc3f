"""What every attack family is: a name, a sampler of settings, and a step."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import ClassVar, Self

import numpy as np
from numpy.random import Generator
from torch import Tensor

from attack_attribution.chance import pick
from attack_attribution.classes import AttackClass
from forensic_core.estimator import Method

#: In grey levels. The values that people favour are there twice.
EPSILONS = (1, 2, 2, 3, 4, 4, 5, 6, 8, 8, 8, 10, 12, 16, 16)
FEWEST_STEPS = 3


@dataclass(frozen=True)
class Position:
    """Where one image's attack stands. Arrays are (height, width, 3), in grey levels."""

    clean: np.ndarray
    change: np.ndarray
    #: Of the attack's objective, which it wants to raise.
    gradient: np.ndarray
    #: The lead of the class that the attack wants over the one that it must beat.
    lead: float
    #: The number of this step, from 1.
    step: int


@dataclass(kw_only=True)
class Family(Method, ABC):
    """One image's attack. Unlike Foolbox's, each image of a batch may have its own settings.

    Settings:
        steps: How many steps to take.
        epsilon: The most that any value may change, in grey levels; None for no such bound.
        step_size: One step, in grey levels.
        random_start: Whether to start anywhere within `epsilon`.
    """

    #: What a scanner calls it. Families that pixels cannot tell apart share a name.
    called: ClassVar[str]
    #: How much of a detector's training it should be, beside the other families.
    weight: ClassVar[float] = 1
    #: Its objective is `Position.lead`, and not the cross-entropy.
    uses_lead: ClassVar[bool] = False
    #: Whether it asks a network at all.
    needs_victim: ClassVar[bool] = True
    #: Whether each step is taken on another photo.
    roams: ClassVar[bool] = False
    #: Whether it may be made on a larger image, through the victim's resize.
    resizable: ClassVar[bool] = False

    steps: int
    epsilon: float | None = None
    step_size: float = 1
    random_start: bool = False

    @classmethod
    def sample(cls, rng: Generator, steps: int) -> Self:
        """Settings as people choose them, for a run of at most `steps` steps."""
        epsilon = float(pick(rng, EPSILONS))
        sizes = [epsilon / steps] * 2 + [2.5 * epsilon / steps, epsilon / 4, epsilon / 4]
        sizes += [min(size, epsilon / 2) for size in (1.0, 2.0)]
        return cls(steps=steps, epsilon=epsilon, step_size=max(pick(rng, sizes), epsilon / steps))

    def start(self, rng: Generator, clean: np.ndarray) -> np.ndarray:
        """The change before the first step."""
        reach = self.epsilon if self.random_start and self.epsilon else 0
        return rng.uniform(-reach, reach, clean.shape)

    def present(self, rng: Generator, image: Tensor) -> Tensor:
        """What the victim is shown of a (1, 3, height, width) image."""
        return image

    @abstractmethod
    def step(self, rng: Generator, at: Position) -> np.ndarray:
        """The change after one more step. The caller keeps it within `epsilon` and the pixels."""

    def keeps(self, at: Position) -> bool:
        """Whether the change after this step is an attack of its own, to learn from."""
        quarters = (self.steps * quarter // 4 for quarter in range(1, 5))
        still_noise = self.random_start and at.step * self.step_size < 0.75 * (self.epsilon or 0)
        return at.step == self.steps or (
            at.step in quarters and at.step >= FEWEST_STEPS and not still_noise
        )

    def meaning(self, victim: str, steps: int) -> AttackClass:
        """What the attack is after so many steps."""
        if self.epsilon is None:
            return AttackClass(victim, self.called)
        reach = self.epsilon if self.random_start else min(self.epsilon, steps * self.step_size)
        return AttackClass(victim, self.called, reach, self.step_size, steps)


def rms(values: np.ndarray) -> float:
    """The root mean square; 1 for all zeros, so that one may divide by it."""
    return float(np.sqrt(np.mean(np.square(values, dtype=float)))) or 1.0
