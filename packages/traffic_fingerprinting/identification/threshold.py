"""From leads to one figure of evidence, and the two thresholds that make it a verdict."""

import math
from collections import Counter
from dataclasses import dataclass
from typing import ClassVar, Self

import numpy as np

from forensic_core.errors import UserError, parameter
from forensic_core.estimator import Method, State
from forensic_core.evaluation import monitored_confidence, threshold_at
from forensic_core.predictions import Predictions

NO_EVIDENCE = -9.0  # of an abstention
DEFAULT_FPR = 0.01
FIRM_SITES = 100  # from this many unknown sites on, their quantile alone is the threshold

_SHARES = {"attack": 0.6, "matcher": 0.4}
_LONGEST_LEAD = 3.0  # usual leads
_SITE_POWER, _WEAKEST_SITE = 0.6, 0.5
_FEWEST_MIX_UPS = 4
# An unknown site that scores past the top of this range is a near twin of a monitored one, and
# how far past says nothing about the next unknown site.
_TAIL_RANGE = -0.25, 0.6
_CAUTION, _MARGIN = 3, 1.2  # over the number of unknown sites: a share of the tail, and evidence
_LEAST_THRESHOLD = 0.2  # at the default rate, however unlike the few unknown sites were
_DISMISSED = 0.02  # of held-out visits to monitored sites, which leaves room for later ones
_DRIFT = 0.25  # of its lead over unknown sites is all that a later visit is trusted to keep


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
    version: ClassVar[int] = 2

    @classmethod
    def migrate(cls, version: int, settings: State, learned: State) -> tuple[State, State]:
        if version == 1:  # it kept the attack's bare leads, and only for right answers
            usual = _usual(learned["known_"])
            learned |= {name: learned[name] / usual for name in ("known_", "unknown_")}
            learned |= {"leads_": {"attack": usual}, "usual_": {}}
            learned["right_"] = np.ones(len(learned["known_"]), bool)
        return settings, learned

    def fit_known(self, examined: Predictions, truth: np.ndarray) -> Self:
        """Learn the usual leads, and each site's usual evidence, from held-out visits."""
        right = (monitored_confidence(examined)[0] == truth) & ~examined.abstained
        self.leads_ = {name: _usual(lead[right]) for name, lead in examined.estimates.items()}
        pooled = self.pooled(examined)
        self.usual_ = {
            site: float(np.median(np.append(pooled[right & (truth == site)], 1)))
            for site in np.unique(truth).tolist()
        }
        self.known_, self.right_ = self.evidence(examined), right
        return self

    def fit_unknown(self, pooled: np.ndarray, sites: np.ndarray) -> Self:
        """Keep the evidence of visits to `sites` that the model had not learned."""
        self.unknown_, self.sites_ = pooled, len(np.unique(sites))
        return self

    def pooled(self, examined: Predictions) -> np.ndarray:
        """The weighted mean of the leads, each in units of its usual size."""
        leads = [examined.estimates[name] / usual for name, usual in self.leads_.items()]
        shares = [_SHARES[name] for name in self.leads_]
        mean = np.average(np.clip(leads, -_LONGEST_LEAD, _LONGEST_LEAD), axis=0, weights=shares)
        return np.nan_to_num(mean, nan=NO_EVIDENCE)

    def evidence(self, examined: Predictions) -> np.ndarray:
        """The pooled lead, against what is usual for the best site's own visits."""
        usual = [self.usual_.get(site, 1.0) for site in monitored_confidence(examined)[0].tolist()]
        evidence = self.pooled(examined) / np.maximum(usual, _WEAKEST_SITE) ** _SITE_POWER
        return np.where(examined.abstained, NO_EVIDENCE, evidence)

    def threshold(self, fpr: float) -> float:
        """The evidence that a name must exceed.

        A site's visits score alike, so a few sites cannot show a quantile as far out as 1 %. The
        fewer they are, the more the threshold follows the lower of two cautious estimates: an
        exponential tail from their median, and the quantile with a margin.
        """
        if not 0 < fpr <= 1:
            raise UserError(
                f"{parameter('fpr')} is a share above 0 and up to 1, such as 0.01, not {fpr:g}."
            )
        if fpr == 1:
            return NO_EVIDENCE
        if not self.sites_:
            raise UserError(
                "This model cannot recognise an unknown site. Train it on three sites or more that "
                "it can tell apart, or with an `unmonitored` folder; or give "
                f"{parameter('fpr', 1)} to get the best known site anyway."
            )
        figures = np.clip(self.unknown_, *_TAIL_RANGE)
        median = np.median(figures)
        excess = 2 * np.maximum(figures - median, 0).mean()
        reach = math.log(0.5 / fpr)
        tail = (median + excess * reach) * (1 + _CAUTION / self.sites_)
        quantile = max(threshold_at(self.unknown_, fpr), _TAIL_RANGE[0])
        rarity = reach / math.log(0.5 / DEFAULT_FPR)
        cautious = min(tail, quantile + rarity * _MARGIN / self.sites_)
        firmness = min(1, self.sites_ / FIRM_SITES)
        return float(
            firmness * quantile + (1 - firmness) * max(cautious, rarity * _LEAST_THRESHOLD)
        )

    def dismissal(self) -> float:
        """The evidence under which a visit is `unmonitored`.

        It must be low for a monitored site even after that has changed, and usual for an unknown.
        """
        if not (self.sites_ and len(self.known_)):
            return NO_EVIDENCE
        weakest = -threshold_at(-self.known_, _DISMISSED)
        median, upper = np.quantile(self.unknown_, [0.5, 0.75])
        return float(min(weakest, upper, median + _DRIFT * (weakest - median)))


def _usual(leads: np.ndarray) -> float:
    positive = leads[leads > 0]
    return float(np.median(positive)) if len(positive) else 1.0
