"""The scanner that comes with Telltrace, as a detector that experiments can compare with."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from attack_attribution.classes import CLEAN, AttackClass
from attack_attribution.detector import Detector, Images, meanings_of
from attack_attribution.estimates import SCALES
from attack_attribution.scanning import Verdict, scan
from attack_attribution.scanning.calibration import FPR
from attack_attribution.scanning.scanner import SHIPPED
from forensic_core import cache, progress
from forensic_core.estimator import as_labels

#: Every class keeps about this share, so that a parameter can be estimated within any family.
_FLOOR = 1e-9


@dataclass(kw_only=True)
class ShippedScanner(Detector):
    """It learns nothing: `fit` only notes the classes among which it must answer.

    An image that `scan` flags gets the class nearest to the verdict. Scores rank as p-values do.
    """

    @classmethod
    def revision(cls) -> list[int | str]:
        return [cls.version, cache.sha256(SHIPPED)]

    def fit(self, inputs: Images, labels: np.ndarray) -> Self:
        self.classes_ = np.unique(as_labels(labels))
        return self

    def predict_proba(self, inputs: Images) -> np.ndarray:
        meanings = meanings_of(self.classes_)
        attacks = np.flatnonzero(self.classes_.astype(str) != CLEAN)
        scores = np.ones((len(inputs), len(meanings)))
        for row, image in enumerate(progress.track(inputs, "Scanning")):
            verdict = scan(image)
            _, nearest = min((distance(verdict, meanings[column]), column) for column in attacks)
            scores[row, attacks] = odds(verdict) * (_FLOOR + (attacks == nearest))
        return scores / scores.sum(axis=1, keepdims=True)


def odds(verdict: Verdict) -> float:
    """Return a score that falls as the verdict's p-value grows, and passes 1 where it flags."""
    return FPR / max(1 if verdict.p_value is None else verdict.p_value, 1e-200)


def distance(verdict: Verdict, meaning: AttackClass) -> tuple[bool, bool, float]:
    """Return a key that sorts classes by how far they lie from the attack that a verdict names."""
    pairs = ((getattr(verdict, name), getattr(meaning, name)) for name in SCALES)
    sizes = sum(np.log(said / true) ** 2 for said, true in pairs if said and true)
    return verdict.attack != meaning.family, verdict.victim != meaning.victim, sizes
