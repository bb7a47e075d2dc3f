"""What each of a scanner's heads should answer for each example."""

from collections.abc import Sequence

import numpy as np

from attack_attribution.classes import CLEAN, AttackClass
from attack_attribution.recipe.shards import NO_LABEL, Described
from attack_attribution.scanning import estimates
from attack_attribution.scanning.verdict import UNKNOWN


def targets(examples: Described, names: dict[str, list[str]]) -> dict[str, np.ndarray]:
    """(n, answers) for each head, with zeros where an example has no answer to its question."""
    meanings = [AttackClass.parse(label or CLEAN) for label in examples.labels]
    attacked = np.array([meaning.family != CLEAN for meaning in meanings])
    legible = (attacked & examples.legible)[:, None]
    wanted = {
        "attacked": np.eye(2)[attacked.astype(int)] * (examples.labels != NO_LABEL)[:, None],
        "compressed": np.eye(2)[examples.compressed.astype(int)],
    }
    for head, answers in names.items():
        wanted[head] = _one_hot([getattr(meaning, head) for meaning in meanings], answers) * legible
    for name in estimates.SCALES:
        # FGSM's step is its epsilon, and needs no head of its own.
        values = (
            None if m.steps == 1 and name != "epsilon" else getattr(m, name) for m in meanings
        )
        wanted[name] = np.array([estimates.target(name, value) for value in values]) * legible
    return wanted


def _one_hot(values: Sequence[str], answers: list[str]) -> np.ndarray:
    positions = [answers.index(value if value in answers else UNKNOWN) for value in values]
    return np.eye(len(answers))[positions]
