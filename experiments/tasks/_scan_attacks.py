"""Attacks to test a scanner on: Foolbox's, on whole photos, with nothing transplanted."""

import math
from collections.abc import Sequence
from itertools import cycle

import numpy as np

from attack_attribution.attacks import Attack
from attack_attribution.corpus import Job
from attack_attribution.images.photos import Photo, View
from attack_attribution.recipe.climbing import EPSILONS
from forensic_core import cache

METHODS = {
    "pgd": "LinfPGD",
    "fgsm": "LinfPGD",
    "momentum": "LinfMomentumIterativeFastGradientMethod",
    "l2": "L2PGD",
}
STEPS = (5, 5, 10, 10, 10, 20)
PHOTOS_A_SETTING = 2


def jobs(photos: Sequence[Photo], victim: str, size: int, count: int) -> list[Job]:
    """`count` photos squashed to `size` px, under each family in turn. More extend fewer."""
    rng = np.random.default_rng(int(cache.key(victim, size), 16))
    views = (View(photos[i], size, resize=size) for i in cycle(rng.permutation(len(photos))))
    families = zip(range(0, count, PHOTOS_A_SETTING), cycle(METHODS))
    attacks = [_sample(rng, family, size) for _, family in families]
    return [Job(next(views), victim, attack) for attack in attacks for _ in range(PHOTOS_A_SETTING)]


def _sample(rng: np.random.Generator, family: str, size: int) -> Attack:
    epsilon = float(rng.choice(EPSILONS))
    if family == "l2":  # from half a grey level to eight, as a root mean square
        epsilon = round(epsilon / 2 * math.sqrt(3) * size)
    steps = 1 if family == "fgsm" else int(rng.choice(STEPS))
    usual = [epsilon / steps, 2.5 * epsilon / steps, epsilon / 4]
    return Attack(
        family=family,
        method=METHODS[family],
        epsilon=epsilon,
        step_size=epsilon if steps == 1 else float(rng.choice(usual)),
        steps=steps,
        random_start=bool(family in ("pgd", "l2") and rng.random() < 0.5),
        goal="targeted" if rng.random() < 0.5 else "untargeted",
        truncate=bool(rng.random() < 0.3),
    )
