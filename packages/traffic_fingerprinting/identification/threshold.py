"""When an answer is sure enough to name a site, at a chosen false-positive rate."""

from collections import Counter
from dataclasses import dataclass
from typing import Self

import numpy as np

from forensic_core.errors import UserError
from forensic_core.estimator import Method
from forensic_core.evaluation import threshold_at
from forensic_core.predictions import UNMONITORED
from traffic_fingerprinting.attack import Attack

_CAUTION = 0.75
_FEWEST_MIX_UPS = 4
_SHARPNESS = 20.0
_TINY = np.finfo(float).tiny


def best_sites(attack: Attack, probabilities: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Each row's likeliest monitored site and its log-odds, which keep apart what is near 1."""
    # An attack that fits its softmax's `sharpness_` finds another in each fold. One threshold
    # must serve them all, so that is undone.
    probabilities = probabilities ** (_SHARPNESS / getattr(attack, "sharpness_", _SHARPNESS))
    classes = attack.classes_
    best = np.where(classes == UNMONITORED, -1, probabilities).argmax(axis=1)
    is_best = np.arange(len(classes)) == best[:, None]
    rest = probabilities.sum(axis=1, where=~is_best)
    # An abstention ranks below every answer.
    rest[~probabilities.any(axis=1)] = 1
    return classes[best], np.log(probabilities[is_best] + _TINY) - np.log(rest + _TINY)


def look_alikes(truth: np.ndarray, answers: np.ndarray) -> list[list[str]]:
    """Pairs of sites that are taken for each other in a quarter of their visits or more."""
    visits = Counter(truth.tolist())
    pairs = zip(truth.tolist(), answers.tolist(), strict=True)
    mix_ups = Counter(tuple(sorted(pair)) for pair in pairs if pair[0] != pair[1])
    return [
        [one, other]
        for (one, other), count in sorted(mix_ups.items())
        if count >= max(_FEWEST_MIX_UPS, (visits[one] + visits[other]) / 4)
    ]


@dataclass(kw_only=True)
class Calibration(Method):
    def fit(self, unknown: np.ndarray, unknown_sites: np.ndarray, known: np.ndarray) -> Self:
        """Keep the held-out log-odds of visits to unknown sites, and of those named rightly."""
        self.unknown_, self.known_ = unknown, known
        self.sites_ = len(np.unique(unknown_sites))
        return self

    def threshold(self, fpr: float) -> float:
        """The log-odds that an answer must exceed."""
        if not 0 < fpr <= 1:
            raise UserError(f"--fpr is a share above 0 and up to 1, such as 0.01, not {fpr:g}.")
        if fpr == 1:
            return np.log(_TINY)
        if not self.sites_:
            raise UserError(
                "This model cannot recognise an unknown site. Train it on three sites or more that "
                "it can tell apart, or with an `unmonitored` folder; or add --fpr 1 to get the "
                "best known site anyway."
            )
        bound = threshold_at(self.unknown_, fpr)
        # A site's visits score alike, so one new site in n + 1 outscores all n calibration sites.
        # The further the wanted rate lies below that, the closer we move to the known visits.
        shortfall = max(0.0, 1 - fpr * (self.sites_ + 1))
        above = self.known_[self.known_ > bound]
        gap = float(np.median(above)) - bound if len(above) else 0.0
        return bound + _CAUTION * shortfall * gap
