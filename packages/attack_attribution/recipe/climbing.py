"""Gradient attacks with settings drawn at random, a different one for each image of a batch.

Foolbox runs one setting a batch and returns only the last step. Here every stop on the way is
kept too, unrounded, which gives three or four perturbations for the gradients of one.
"""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from typing import Self, TypeVar

import numpy as np
from scipy.ndimage import gaussian_filter

from attack_attribution.classes import AttackClass

#: `smoothed` and `sparse` are never named: they stand for attacks that the scanner does not know.
FAMILY_SHARES = {"pgd": 0.5, "momentum": 0.25, "l2": 0.18, "smoothed": 0.04, "sparse": 0.03}
#: A victim's batches take these in turn, so that even a few batches cover the range.
STEPS = (10, 16, 5, 20, 10, 8, 40, 10, 7, 16, 20, 10)
#: In grey levels. The values that people favour are there twice.
EPSILONS = (1, 2, 2, 3, 4, 4, 5, 6, 8, 8, 10, 12, 16, 16)
FEWEST_STEPS = 3
#: Of short PGD attacks, the share with a whole step and room for all of them, as in the paper.
UNBOUNDED_SHARE, MOST_UNBOUNDED_STEPS = 0.25, 16

T = TypeVar("T")


def draw(rng: np.random.Generator, shares: Mapping[T, float]) -> T:
    return list(shares)[rng.choice(len(shares), p=list(shares.values()))]


@dataclass
class Climb:
    """One image's attack. Sizes are in grey levels; for `l2`, root mean squares over the image."""

    family: str
    epsilon: float
    step_size: float
    random_start: bool
    #: Foolbox's momentum adds up the signs of gradients; that of Dong et al., the gradients.
    adds_signs: bool
    clean: np.ndarray
    change: np.ndarray
    velocity: np.ndarray | float = field(default=0.0, init=False)

    @classmethod
    def sample(cls, rng: np.random.Generator, clean: np.ndarray, steps: int) -> Self:
        family = draw(rng, FAMILY_SHARES)
        epsilon = float(rng.choice(EPSILONS)) / (2 if family == "l2" else 1)
        usual = [epsilon / steps] * 2 + [2.5 * epsilon / steps, epsilon / 4]
        if family != "l2":
            usual += [min(size, epsilon / 2) for size in (1.0, 2.0)]
        step_size = max(float(rng.choice(usual)), epsilon / steps)
        if family == "pgd" and steps <= MOST_UNBOUNDED_STEPS and rng.random() < UNBOUNDED_SHARE:
            step_size = float(rng.integers(1, 4))
            epsilon = steps * step_size
        random_start = family in ("pgd", "l2") and rng.random() < 0.5
        start = rng.normal(size=clean.shape) if family == "l2" else rng.uniform(-1, 1, clean.shape)
        change = (start * epsilon * random_start).astype(np.float32)
        return cls(family, epsilon, step_size, random_start, rng.random() < 0.5, clean, change)

    @property
    def image(self) -> np.ndarray:
        return (self.clean + self.change).clip(0, 255)

    def advance(self, gradient: np.ndarray) -> None:
        change = self.image - self.clean + np.float32(self.step_size) * self._direction(gradient)
        if self.family == "l2":
            self.change = change * min(1, self.epsilon / _rms(change))
        else:
            self.change = change.clip(-self.epsilon, self.epsilon)

    def stops(self, victim: str, done: int, steps: int) -> Iterator[tuple[AttackClass, np.ndarray]]:
        """What to keep after `done` of `steps` steps: nothing, or the attack that ends here."""
        reach = done * self.step_size
        still_noise = self.random_start and reach < 0.75 * self.epsilon
        quarters = (steps * quarter // 4 for quarter in range(1, 5))
        if done in quarters and done >= FEWEST_STEPS and not still_noise:
            if self.family == "l2":
                yield AttackClass(victim, "l2", steps=done), self.change
            else:
                epsilon = self.epsilon if self.random_start else min(self.epsilon, reach)
                yield AttackClass(victim, self.family, epsilon, self.step_size, done), self.change

    def _direction(self, gradient: np.ndarray) -> np.ndarray:
        match self.family:
            case "l2":
                return gradient / _rms(gradient)
            case "momentum":
                push = np.sign(gradient) if self.adds_signs else gradient / _rms(gradient)
                self.velocity = self.velocity + push
                return np.sign(self.velocity)
            case "smoothed":
                return np.sign(gaussian_filter(gradient, (1.5, 1.5, 0)))
            case "sparse":
                return np.sign(gradient) * (np.abs(gradient) > np.quantile(np.abs(gradient), 0.95))
        return np.sign(gradient)


def _rms(values: np.ndarray) -> float:
    return float(np.sqrt(np.mean(np.square(values, dtype=float)))) or 1.0
