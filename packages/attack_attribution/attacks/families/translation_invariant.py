"""The translation-invariant attack (Dong et al., 2019): diverse and blurred gradients."""

from dataclasses import dataclass, replace
from typing import ClassVar, Self

import numpy as np
from numpy.random import Generator
from scipy.ndimage import gaussian_filter

from attack_attribution.attacks.families.diverse import Diverse
from attack_attribution.attacks.family import Position
from attack_attribution.chance import pick
from attack_attribution.classes import AttackClass


@dataclass(kw_only=True)
class TranslationInvariant(Diverse):
    """Settings:
    blur: The deviation of the Gaussian, in pixels. A kernel of 15 has 2.3, and one of 5 has 0.7.
    """

    called: ClassVar[str] = "translation_invariant"
    weight: ClassVar[float] = 3

    blur: float = 2.3

    @classmethod
    def sample(cls, rng: Generator, steps: int) -> Self:
        return replace(super().sample(rng, steps), blur=pick(rng, [0.8, 1, 1.5, 2.3, 2.3, 2.3]))

    def step(self, rng: Generator, at: Position) -> np.ndarray:
        blurred = gaussian_filter(at.gradient, (self.blur, self.blur, 0), truncate=3)
        return super().step(rng, replace(at, gradient=blurred))

    def meaning(self, victim: str, steps: int) -> AttackClass:
        return replace(super().meaning(victim, steps), family=self.called)
