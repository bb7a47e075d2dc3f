"""Putting one image's perturbation on another, which costs no gradient."""

import functools
from collections import Counter
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
from numpy.random import Generator

from attack_attribution.classes import AttackClass
from attack_attribution.recipe import bank, climbing, harmless
from attack_attribution.recipe.bank import Perturbation

FAMILY_WEIGHTS = {"fgsm": 5, "pgd": 11, "momentum": 5, "l2": 4, "smoothed": 1, "sparse": 0.5}
#: A victim that is only ever called unknown weighs this much beside a named one.
STRANGER_WEIGHT = 0.2
#: Beyond the usual range, the paper's grid reaches 48.
_EPSILONS = np.array([*climbing.EPSILONS, 24, 32, 48])
#: Further than this, a perturbation would no longer look like an attack of its new size.
MOST_GAIN = 2.0


@dataclass(frozen=True)
class Donors:
    """Perturbations to draw from, evenly over victims however many each has."""

    files: tuple[Path, ...]
    named_victims: tuple[str, ...]

    def draw(self, rng: Generator) -> Perturbation:
        """A perturbation, rescaled to a usual strength."""
        items, shares = _load(self)
        item = items[rng.choice(len(items), p=shares)]
        return rescaled(item, _gain(rng, item))


def rescaled(item: Perturbation, gain: float) -> Perturbation:
    return Perturbation(
        scaled_meaning(item.meaning, gain), item.change.astype(np.float32) * gain, item.clean
    )


def scaled_meaning(meaning: AttackClass, gain: float) -> AttackClass:
    epsilon, step_size = (size and size * gain for size in (meaning.epsilon, meaning.step_size))
    return replace(meaning, epsilon=epsilon, step_size=step_size)


def apply(rng: Generator, host: np.ndarray, change: np.ndarray) -> np.ndarray:
    """`host` under a perturbation, which is repeated to cover it, then rounded or truncated."""
    cover = [(0, max(0, need - have)) for need, have in zip(host.shape, change.shape, strict=True)]
    values = host.round() + np.pad(change, cover, mode="wrap")[: host.shape[0], : host.shape[1]]
    if rng.random() < 0.4:
        # In floating point a whole step often lands just short, and so loses a level.
        values = np.floor(values + 1e-3 - 2e-3 * (rng.random(values.shape) < rng.uniform(0, 0.6)))
    return values.round().clip(0, 255)


def _gain(rng: Generator, item: Perturbation) -> float:
    epsilon = item.meaning.epsilon
    if epsilon is None:
        weakest = 0.6 / max(0.01, item.change.std(dtype=float))
        return max(weakest, harmless.log_uniform(rng, 1 / MOST_GAIN, MOST_GAIN))
    if item.meaning.family == "fgsm":  # a single step is the same at any size
        return float(rng.choice(climbing.EPSILONS)) / epsilon
    if epsilon >= 1 and rng.random() < 0.4:
        return 1.0
    gains = _EPSILONS / epsilon
    near = gains[
        (gains >= 1 / MOST_GAIN) & (gains <= MOST_GAIN) | (gains == gains[0]) & (gains > 1)
    ]
    return float(rng.choice(near))


@functools.lru_cache(maxsize=1)
def _load(donors: Donors) -> tuple[list[Perturbation], np.ndarray]:
    items = [item for file in donors.files for item in bank.read(file)]
    kinds = [(item.meaning.family, item.meaning.victim) for item in items]
    counts = Counter(kinds)
    weights = np.array(
        [
            FAMILY_WEIGHTS[family]
            * (1 if victim in donors.named_victims else STRANGER_WEIGHT)
            / counts[family, victim]
            for family, victim in kinds
        ]
    )
    return items, weights / weights.sum()
