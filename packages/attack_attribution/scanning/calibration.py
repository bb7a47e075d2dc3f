"""From an image's score to its p-value, its probability and its limit."""

import math
from bisect import bisect
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import TYPE_CHECKING, Self

import numpy as np
from scipy.special import expit

from attack_attribution.detector import Answers, Detector
from attack_attribution.scanning.naming import Naming
from attack_attribution.scanning.power import PowerModel
from attack_attribution.scanning.scores import Conditions, Scored, score_images
from forensic_core.conformal import NullDistribution, sources_needed
from forensic_core.estimator import Method

if TYPE_CHECKING:
    from attack_attribution.scanning.trials import Trial

#: The default share of false alarms.
FPR = 0.01


@dataclass(kw_only=True)
class BinnedScores(Method):
    """Held-out scores, for conformal p-values among images of like size and compression.

    This is Mondrian conformal prediction. A bin with too few photos to certify `FPR` takes in its
    neighbours. Each photo has a total weight of one in a bin.

    Settings:
        sizes, compressions: The edges between bins, in the units of `Conditions`.
    """

    sizes: tuple[float, ...] = (6.6, 8.35)
    compressions: tuple[float, ...] = (0.9, 2.4, 3.6, 4.7)

    def fit(
        self,
        scores: Sequence[float],
        conditions: Sequence[Conditions],
        photos: Sequence[str],
        priorities: Sequence[float] | None = None,
    ) -> Self:
        """Keep the scores. A photo's weight is shared among its images by their `priorities`."""
        self.scores_ = np.array(scores, np.float32)
        self.bins_ = np.array([self._bin(each) for each in conditions], np.int8).reshape(-1, 2)
        self.photos_ = np.unique(photos, return_inverse=True)[1].astype(np.int32)
        self.priorities_ = np.array(priorities or np.ones(len(scores)), np.float32)
        return self

    def like(self, conditions: Conditions) -> NullDistribution:
        """Return the distribution of the scores of images like this one."""
        if (place := self._bin(conditions)) not in self._distributions:
            self._distributions[place] = self._gather(place)
        return self._distributions[place]

    @cached_property
    def _distributions(self) -> dict[tuple[int, int], NullDistribution]:
        return {}

    def _bin(self, image: Conditions) -> tuple[int, int]:
        return bisect(self.sizes, image.size), bisect(self.compressions, image.compression)

    def _gather(self, place: tuple[int, int]) -> NullDistribution:
        distances = np.abs(self.bins_ - place).sum(axis=1)
        for reach in np.unique(distances):
            photos = self.photos_[near := distances <= reach]
            if len(np.unique(photos)) >= sources_needed(FPR):
                break
        priorities = self.priorities_[near].astype(float)
        weights = priorities / np.bincount(photos, priorities)[photos]
        return NullDistribution(self.scores_[near], weights)


@dataclass(kw_only=True)
class Calibration(Method):
    """All that turns a detector's output into a verdict.

    Settings:
        naming: Names a caught attack.
        clean_epsilon, miss_rate: At most this share of the attacks of this epsilon or more are
            called clean.
    """

    naming: Naming = field(default_factory=Naming)
    clean_epsilon: float = 4
    miss_rate: float = 0.05

    def fit(self, trials: Sequence["Trial"], answers: Answers | None = None) -> Self:
        """Fit to photos and attacks that the detector never saw.

        Names are fitted too if the detector's `answers` are given, and are otherwise kept.
        """
        # A user's own file stands for its photo in its bin. Edited copies fill the other bins.
        priorities = [1 if trial.attacked else 1e4 for trial in trials]
        self.benign_ = _binned([(x.photo, x.benign) for x in trials], 1, priorities)
        attacks = [(trial, trial.attacked) for trial in trials if trial.attacked]
        strong = [(x.photo, seen) for x, seen in attacks if x.strength >= self.clean_epsilon]
        self.attacked_ = _binned(strong or [(x.photo, seen) for x, seen in attacks], -1)
        log_p = np.array([self.log_p_value(seen) for _, seen in attacks])
        self.power_ = PowerModel().fit(trials, log_p)
        benign = np.array([self.log_p_value(trial.benign) for trial in trials])
        self.line_ = _logistic_line(-benign, -log_p)
        if answers:
            caught = [attacks[row] for row in np.flatnonzero(log_p <= math.log(FPR))]
            truths, logits = [x.meaning for x, _ in caught], [seen.logits for _, seen in caught]
            self.naming = Naming().fit(logits, truths, answers)
        return self

    def score(self, detector: Detector, images: Sequence[np.ndarray]) -> list[Scored]:
        """Return the scores that it was fitted to."""
        return score_images(detector, images)

    def log_p_value(self, image: Scored) -> float:
        """Return the logarithm of the share of like benign images that score at least as high."""
        return float(self.benign_.like(image.conditions).log_p_values(image.score))

    def probability(self, log_p_value: float) -> float:
        """Return the probability of an attack, if attacks were as common as benign images."""
        return float(expit(np.polyval(self.line_, -log_p_value)))

    def limit(self, conditions: Conditions, fpr: float) -> float | None:
        """Return the least epsilon that is reliably caught in such an image."""
        return self.power_.limit(conditions, fpr)

    def rules_out_attack(self, image: Scored, fpr: float) -> bool:
        """Return whether the score is too low for an attack of `clean_epsilon` or more.

        That holds up to the score below which `miss_rate` of those attacks lie. Where fewer than
        half of the benign images lie below it too, the share of attacks must be less in proportion
        (the CLs method: Read, 2002). So nothing is ruled out where the two score alike, nor where
        an attack is the likelier.
        """
        benign, attacked = (each.like(image.conditions) for each in (self.benign_, self.attacked_))
        higher = np.append(benign.scores[benign.scores > image.score], image.score)
        allowed = self.miss_rate * np.minimum(1, 2 * (1 - benign.p_values(higher)))
        ruled_out = attacked.p_values(-higher) <= allowed
        return bool(ruled_out.any()) and self.probability(self.log_p_value(image)) < 0.5


def _binned(
    images: Sequence[tuple[str, Scored]], sign: int, priorities: Sequence[float] | None = None
) -> BinnedScores:
    photos, scored = zip(*images, strict=True)
    scores, conditions = [sign * x.score for x in scored], [x.conditions for x in scored]
    return BinnedScores().fit(scores, conditions, photos, priorities)


def _logistic_line(benign: np.ndarray, attacked: np.ndarray) -> list[float]:
    """The slope and intercept of a rising logistic fit in which both kinds weigh the same."""
    from sklearn.linear_model import LogisticRegression

    truth = np.repeat([False, True], [len(benign), len(attacked)])
    fitted = LogisticRegression(class_weight="balanced").fit(
        np.r_[benign, attacked][:, None], truth
    )
    return [max(float(fitted.coef_[0, 0]), 1e-3), float(fitted.intercept_[0])]
