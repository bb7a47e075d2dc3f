"""The recipe of the attributor that comes with Telltrace, from the shipped scanner's attacks.

`python -m attack_attribution.attributor_recipe` trains it again, in place.
"""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np
from numpy.random import Generator

from attack_attribution import recipe
from attack_attribution.attacks.family import EPSILONS
from attack_attribution.attacks.parametrization import Parametrization
from attack_attribution.classes import AttackClass
from attack_attribution.consistency.attributor import SHIPPED, Attributor, LabelledChange
from attack_attribution.corpus.store import Corpus
from attack_attribution.draws import draw, log_uniform, pick
from attack_attribution.images import edits
from attack_attribution.images.storage import Storage
from forensic_core import model_file, progress

#: How many further strengths each attack is learned at.
RESCALINGS = 2
#: The shares of attacks that are cut to 8 bits by truncating, and that a benign edit comes with.
TRUNCATED, EDITED = 0.15, 0.4


def examples(corpus: Corpus, seed: int = 0) -> Iterator[LabelledChange]:
    """Yield each of the corpus's perturbations at several strengths, and some benign edits."""
    rng = np.random.default_rng(seed)
    for row, record in enumerate(progress.track(corpus.records, "Describing perturbations")):
        original = corpus.original(row).astype(np.float32)
        shape = Parametrization(**(record.attack or {}).get("parametrization", {}))
        change = corpus[row] - original if shape.tags else corpus.variables(row)
        rescaled = [_rescaled(rng, record.meaning) for _ in range(RESCALINGS)]
        meanings = [(1.0, record.meaning), *rescaled]
        changed = [(_quantised(rng, original + np.float32(by) * change), m) for by, m in meanings]
        if rng.random() < EDITED:
            changed.append((_edited(rng, original, change).round(), AttackClass()))
        for image, meaning in changed:
            if (difference := image.clip(0, 255) - original).any():
                yield original, difference, meaning


def _rescaled(rng: Generator, meaning: AttackClass) -> tuple[float, AttackClass]:
    """Draw a factor for the perturbation, and return it with the attack that results."""
    if meaning.epsilon is None:
        return log_uniform(rng, 0.25 if meaning.family == "l2" else 0.6, 1.5), meaning
    factor = pick(rng, [*EPSILONS, 24, 32]) / meaning.epsilon
    if meaning.step_size and meaning.steps != 1 and rng.random() < 0.3:
        factor = min(pick(rng, [1, 2, 3, 4]) / meaning.step_size, 48 / meaning.epsilon)
    step_size = meaning.step_size and factor * meaning.step_size
    return factor, replace(meaning, epsilon=factor * meaning.epsilon, step_size=step_size)


def _quantised(rng: Generator, values: np.ndarray) -> np.ndarray:
    if rng.random() >= TRUNCATED:
        return values.round()
    # Floating point leaves some whole levels a hair short, and truncating then loses one.
    return np.floor(values + 0.01 - 0.02 * (rng.random(values.shape) < rng.uniform(0, 0.6)))


def _edited(rng: Generator, original: np.ndarray, change: np.ndarray) -> np.ndarray:
    side = len(original)
    match draw(rng, {"noise": 4, "saved": 3, "retouched": 1.5, "resized": 0.7, "other": 0.8}):
        case "noise" if side % 8 == 0:
            return draw(rng, edits.NOISES)(rng, original, log_uniform(rng, 0.5, 20))
        case "retouched":
            return edits.retouch(rng, original)
        case "resized":
            there = edits.resized(rng, original, round(side * log_uniform(rng, 0.4, 2)))
            return edits.resized(rng, there, side)
        case "other":
            moved = np.roll(original, int(log_uniform(rng, 1, side)), int(rng.integers(2)))
            return pick(rng, [moved, np.rot90(moved)])
    saved = Storage(
        draw(rng, {"JPEG": 9, "WEBP": 1}), int(rng.integers(30, 96)), rng.random() < 0.8
    )
    return saved(original + change * (rng.random() < 0.5)).astype(np.float32)


if __name__ == "__main__":
    corpus = recipe.attacks([split.train for split in recipe.photo_sets().values()])
    model_file.save(SHIPPED, Attributor().fit(examples(corpus)))
