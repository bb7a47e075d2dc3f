"""What every image detector is."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, TypeAlias

import numpy as np

from attack_attribution.classes import ADVERSARIAL, CLEAN, UNKNOWN, AttackClass
from attack_attribution.estimates import SCALES, shared_between
from forensic_core.estimator import Classifier

#: Each is (height, width, 3) uint8, and they may differ in size.
Images: TypeAlias = Sequence[np.ndarray]
#: Each question's answers: names or, for a quantity, the points of its scale.
Answers: TypeAlias = Mapping[str, Any]
#: For each question, (rows, columns, answers) logits over places that cover an image evenly.
Reading: TypeAlias = dict[str, np.ndarray]
#: The key under which a reading may also hold what its detector's `overall` needs.
HIDDEN = "hidden"


@dataclass(kw_only=True)
class Detector(Classifier[Images]):
    """Names the attack in an image. `attack_attribution.classes` says what its labels mean.

    `fit` and `predict_proba` are all that a new one needs: with a calibration, it is a scanner.
    """

    @property
    def transplants(self) -> bool:
        """Whether it moves perturbations between photos.

        Only then can it learn from photos that were never attacked, without taking their content
        for a sign of being clean.
        """
        return False

    @property
    def smallest(self) -> int:
        """The shortest side, in pixels, of an image that it can judge."""
        return 32

    @property
    def answers(self) -> Answers:
        """What `read` chooses between."""
        return answers_for(meanings_of(self.classes_))

    def read(self, images: Images) -> list[Reading]:
        """What a scanner asks of each image; by default, from the class scores of all of it."""
        scores, meanings = self.predict_proba(images), meanings_of(self.classes_)
        logits = {
            question: np.log(scores @ shares + 1e-300)
            for question, shares in targets(meanings, self.answers).items()
        }
        return [{q: x[row, None, None] for q, x in logits.items()} for row in range(len(images))]

    def overall(self, reading: Reading) -> Reading | None:
        """One vector of logits for each question, if it can do better than the places' mean."""
        return None

    def embed(self, inputs: Images) -> np.ndarray:
        """(n, features) how the detector sees each image; by default, its log scores."""
        return np.log(self.predict_proba(inputs) + 1e-12)


def meanings_of(labels: np.ndarray) -> list[AttackClass]:
    return [AttackClass.parse(str(label)) for label in labels]


def answers_for(meanings: Sequence[AttackClass], victims: Sequence[str] | None = None) -> Answers:
    """The families and victims among these meanings, or only some of those victims."""
    attacks = [meaning for meaning in meanings if meaning.family != CLEAN]
    named = {meaning.victim for meaning in attacks} if victims is None else set(victims)
    return {
        "attacked": [CLEAN, ADVERSARIAL],
        "family": [*sorted({meaning.family for meaning in attacks} - {UNKNOWN}), UNKNOWN],
        "victim": [*sorted(named - {UNKNOWN}), UNKNOWN],
        **SCALES,
        # The families that have an epsilon, and a step.
        "bounded": sorted({meaning.family for meaning in attacks if meaning.epsilon}),
        "stepped": sorted({meaning.family for meaning in attacks if meaning.steps}),
    }


def targets(meanings: Sequence[AttackClass], answers: Answers) -> dict[str, np.ndarray]:
    """(n, answers) for each question about an attack, with zeros where there is no answer."""
    attacked = np.array([meaning.family != CLEAN for meaning in meanings])
    wanted = {"attacked": np.eye(2, dtype=np.float32)[attacked.astype(int)]}
    for question in ("family", "victim"):
        names = list(answers[question])
        said = (getattr(meaning, question) for meaning in meanings)
        places = [names.index(name if name in names else UNKNOWN) for name in said]
        wanted[question] = np.eye(len(names), dtype=np.float32)[places] * attacked[:, None]
    for question in SCALES:
        # FGSM's step is its epsilon, and needs no question of its own.
        values = [
            None if m.steps == 1 and question != "epsilon" else getattr(m, question)
            for m in meanings
        ]
        logs = np.log2(np.array(values, dtype=float))
        wanted[question] = shared_between(answers[question], logs).astype(np.float32)
    return wanted
