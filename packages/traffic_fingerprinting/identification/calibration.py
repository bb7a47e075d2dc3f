"""Calibration: from a segment's site scores to evidence, and the thresholds that make a verdict.

Everything here is fitted on cross-validated scores, from models that saw neither the visit nor,
for the null distribution, its site.
"""

import math
from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np

from forensic_core.conformal import NullDistribution, group_weights
from forensic_core.errors import UserError, parameter
from forensic_core.estimator import Method
from traffic_fingerprinting.identification.segmentation import MAX_LOADS

DEFAULT_FPR = 0.01
NO_EVIDENCE = -9.0
SMALL_GROUP = 3  # the most sites in a `one_of` verdict

_OVERLAP_GAIN = 1.4  # overlapping loads score lower than single ones by about this factor
_RIVAL_WEIGHT = 0.5  # of the next site's score, which evidence subtracts
_WEIGHT_PENALTY = 0.03  # the penalty on a difference between the two scores' weights
_MIN_SCALE = 0.8  # a site's scale is no lower than this share of the usual one
_UNMONITORED_P_VALUE = 0.02  # against known visits; under it a load may be `unmonitored`
_PRIOR_WEIGHT = 0.3  # in the extrapolated tail
_MAX_EXTRAPOLATION = 0.2  # past the highest null score, at the default rate
_MIN_SAMPLES = 10  # an extrapolated tail is no heavier than for this many
# Look-alikes. Scores here are relative to a usual visit's.
_LEFT_OUT_SIMILARITY = 0.8  # of a site's own score, which a look-alike gets when it is left out
_LEARNED_SIMILARITY = 0.5  # the same, when both are learned
_MIN_OWN_SCORE = 0.3
_VISIT_SPREAD = 0.25  # the standard deviation of one visit's score


class Scores(NamedTuple):
    """The attack's and the matcher's scores for some segments."""

    attack: np.ndarray  # (segments, sites) from `Attack.predict_with_support`
    matcher: np.ndarray  # (segments, sites)
    oversize: np.ndarray  # (segments,) whether each holds more traffic than one visit
    probabilities: np.ndarray  # (segments, classes) of the attack, `unmonitored` included


class HeldOutScores(NamedTuple):
    """Cross-validated scores of captures, each of which is one visit or two merged ones.

    A source is a site. The monitored sites are numbered first, and then the unmonitored ones.
    """

    attack: np.ndarray  # (segments, sites), NaN for a site that the model had not learned
    matcher: np.ndarray  # (segments, sites), likewise
    oversize: np.ndarray  # (segments,)
    segments: np.ndarray  # (captures,) how many each has
    sources: np.ndarray  # (captures, 2) of each load; a single visit has its source twice
    unknown: np.ndarray  # (captures, 2) whether the model had not learned that source
    single: np.ndarray  # (captures,)
    latest: np.ndarray  # (captures,) whether it was recorded after all that the model learned
    ranked_first: np.ndarray  # (captures,) whether the attack ranked the first source first


class Evidence(NamedTuple):
    """Evidence that a segment holds a load, (segments, sites). A usual visit gives about 1."""

    group: np.ndarray  # of the site or any of its look-alikes
    site: np.ndarray  # of the site itself


@dataclass(kw_only=True)
class SiteCalibration(Method):
    """Combines scores into evidence, and holds its distributions for unknown and known sites."""

    def fit(self, held_out: HeldOutScores, sources: int, look_alikes: list[list[int]]) -> Self:
        """Fit to the held-out captures of this many `sources`, keeping earlier `look_alikes`."""
        starts = np.cumsum(held_out.segments) - held_out.segments

        def by_capture(values: np.ndarray) -> np.ndarray:
            return np.maximum.reduceat(values, starts) if len(starts) else values

        known = held_out.single & ~held_out.unknown[:, 0]
        self.known_sites_, self.latest_ = held_out.sources[known, 0], held_out.latest[known]
        own = np.flatnonzero(known), self.known_sites_
        attack, matcher = by_capture(held_out.attack), by_capture(held_out.matcher)
        self._fit_scales(np.nan_to_num(attack), np.nan_to_num(matcher), held_out, own)
        self.groups_ = _group_sites(self._combine(attack, matcher), held_out, sources, look_alikes)
        scores = Scores(
            np.nan_to_num(held_out.attack),
            np.nan_to_num(held_out.matcher),
            held_out.oversize,
            attack,
        )
        group, site = map(by_capture, self.evidence(scores))
        self.known_ = group[known].max(axis=1)
        self.known_group_, self.known_site_ = group[own], site[own]

        # The null score of a capture with an unknown load is the evidence of its best false name.
        groups, sites = self.groups_[held_out.sources], np.arange(site.shape[1])
        present = (groups[:, :, None] == self.groups_[sites]).any(axis=1)
        claims = np.where(self.group_sizes <= SMALL_GROUP, group, site)
        has_unknown = held_out.unknown.any(axis=1)
        self.unknown_ = claims.max(axis=1, where=~present, initial=0)[has_unknown]
        self.unknown_groups_ = np.where(held_out.unknown[:, 0], *groups.T)[has_unknown]
        # Within a group, it is the evidence that one member's visits give for another member.
        wrong = site.max(
            axis=1, where=present & (sites != held_out.sources[:, :1]), initial=-np.inf
        )
        rows = (
            held_out.single & np.isfinite(wrong) & (known | (held_out.sources[:, 0] >= len(sites)))
        )
        self.confusions_ = {
            number: wrong[rows & (groups[:, 0] == number)]
            for number in np.unique(groups[rows, 0]).tolist()
        }
        return self

    def _fit_scales(
        self,
        attack: np.ndarray,
        matcher: np.ndarray,
        held_out: HeldOutScores,
        own: tuple[np.ndarray, ...],
    ) -> None:
        """Weigh the two scores by stacked regression, and scale each site by its usual score."""
        from scipy.optimize import nnls  # prediction should not wait for this import

        sites = np.arange(attack.shape[1])
        # With one visit to each site none can be held_out out, and a new one scores about a half.
        self.weights_, self.scales_ = np.full(2, 0.5), np.full(len(sites), 0.5)
        if not len(own[0]):
            return
        truth = (np.where(held_out.unknown, -1, held_out.sources)[:, :, None] == sites).any(axis=1)
        best = np.arange(len(truth))[:, None], np.argsort(attack + matcher)[:, -MAX_LOADS:]
        columns = np.column_stack([attack[best].ravel(), matcher[best].ravel()])
        # One more row draws the weights together, which matters where either score would do.
        penalty = _WEIGHT_PENALTY * math.sqrt(len(columns))
        weights, _ = nnls(np.vstack([columns, [penalty, -penalty]]), np.append(truth[best], 0.0))
        scores = weights @ [attack[own], matcher[own]]
        if (usual := np.median(scores)) > 0:
            medians = np.array([np.median(np.append(scores[own[1] == x], usual)) for x in sites])
            self.weights_ = weights
            self.scales_ = usual * np.sqrt(np.maximum(medians / usual, _MIN_SCALE))

    def _combine(self, attack: np.ndarray, matcher: np.ndarray) -> np.ndarray:
        return (self.weights_[0] * attack + self.weights_[1] * matcher) / self.scales_

    @property
    def unknown_sites(self) -> int:
        """The number of unknown sites behind the thresholds. Look-alikes count as one."""
        return len(np.unique(self.unknown_groups_))

    @property
    def group_sizes(self) -> np.ndarray:
        """The size of each monitored site's group, (sites,), with its unmonitored members."""
        return np.bincount(self.groups_)[self.groups_[: len(self.scales_)]]

    def look_alikes(self) -> list[list[int]]:
        """Return the sources in each group of two or more."""
        numbers = np.flatnonzero(np.bincount(self.groups_) > 1)
        return [np.flatnonzero(self.groups_ == number).tolist() for number in numbers]

    def evidence(self, scores: Scores) -> Evidence:
        """Return each site's evidence: its score, less half of the next site's."""
        combined = self._combine(scores.attack, scores.matcher)
        _, groups, sizes = np.unique(
            self.groups_[: len(self.scales_)], return_inverse=True, return_counts=True
        )
        totals = np.add.reduceat(combined[:, np.argsort(groups)], np.cumsum(sizes) - sizes, axis=1)
        group = margins(totals, MAX_LOADS, scores.oversize)[:, groups]
        site = group.copy()
        for members in (groups == number for number in np.flatnonzero(sizes > 1)):
            site[:, members] = np.minimum(group[:, members], margins(combined[:, members], 1))
        return Evidence(group, site)

    def threshold(self, fpr: float) -> float:
        """Return the evidence that a share `fpr` of visits to unknown sites exceeds.

        It is at least the conformal quantile, in which every site weighs the same. A site's visits
        score alike, so it takes 1 / `fpr` sites to show that rate. With fewer, the extrapolated
        threshold applies where it is higher. Its part fades out by three times as many.
        """
        if not 0 < fpr <= 1:
            raise UserError(
                f"{parameter('fpr')} is a share above 0 and up to 1, such as 0.01, not {fpr:g}."
            )
        if fpr == 1:
            return NO_EVIDENCE
        if not self.unknown_sites:
            raise UserError(
                "This model cannot recognise an unknown site. Train it on three sites or more that "
                "it can tell apart, or with an `unmonitored` folder; or give "
                f"{parameter('fpr', 1)} to get the best known site anyway."
            )
        return self._threshold(fpr)

    def _threshold(self, fpr: float) -> float:
        sites = self.unknown_sites
        weights = group_weights(self.unknown_groups_) * len(self.unknown_) / sites
        null = NullDistribution(self.unknown_, weights)
        conformal = null.threshold(max(fpr, null.certified))
        share = np.clip((3 - fpr * (sites + 1)) / 2, 0, 1)
        return float(conformal + share * max(self._extrapolated(fpr) - conformal, 0))

    def _extrapolated(self, fpr: float) -> float:
        """Return the threshold under an exponential tail through the median and upper quartile.

        Unlike the highest scores, those two do not depend on whether a few sites have near twins.
        """
        median, quartile = self.unknown_quantiles(0.5, 0.75)
        observed = _tail_length(quartile - median, self.unknown_sites, fpr)
        # Under the prior, a share `DEFAULT_FPR` of unknown visits score like a usual known one.
        usual = np.median(self.known_) if len(self.known_) else 1.0
        reach = math.log(0.5 / fpr) / math.log(0.5 / DEFAULT_FPR)
        tail = median + observed + _PRIOR_WEIGHT * max((usual - median) * reach - observed, 0)
        return min(tail, self.unknown_.max() + _MAX_EXTRAPOLATION * max(reach, 0))

    def unknown_quantiles(self, *levels: float) -> np.ndarray:
        """Return quantiles of the evidence for unknown sites, each of which weighs the same."""
        weights = group_weights(self.unknown_groups_)
        return np.quantile(self.unknown_, levels, weights=weights, method="inverted_cdf")

    def site_thresholds(self, fpr: float) -> np.ndarray:
        """Return what each site's evidence must exceed, (sites,): more if it has look-alikes."""
        thresholds = np.full(len(self.groups_), self.threshold(fpr))
        for number, wrong in self.confusions_.items() if fpr < 1 else ():
            median, quartile = np.quantile(wrong, [0.5, 0.75])
            spread = quartile - median + _VISIT_SPREAD / len(wrong)
            members = self.groups_ == number
            thresholds[members] = thresholds[members].clip(
                median + _tail_length(spread, len(wrong), fpr)
            )
        return thresholds[: len(self.scales_)]

    def unmonitored_threshold(self) -> float:
        """Return the evidence under which a load is `unmonitored`.

        It must be rare for a known visit. Pages change, so it must also be usual for others.
        """
        if not (self.unknown_sites and len(self.known_)):
            return NO_EVIDENCE
        rare = -NullDistribution(-self.known_).threshold(_UNMONITORED_P_VALUE)
        return float(min(rare, *self.unknown_quantiles(0.75)))

    def outcomes(self, fpr: float) -> tuple[np.ndarray, np.ndarray]:
        """Return whether each held-out known visit is named rightly, or else in its small group."""
        named = self.known_site_ > self.site_thresholds(fpr)[self.known_sites_]
        sizes = self.group_sizes[self.known_sites_]
        fits = (self.known_group_ > self.threshold(fpr)) & (sizes > 1) & (sizes <= SMALL_GROUP)
        return named, fits & ~named


def _tail_length(spread: float, samples: int, rate: float) -> float:
    """Return how far past its median an exponential tail leaves the share `rate`.

    `spread` is the distance from the median to the upper quartile. Estimating it from few
    `samples` makes the predictive tail heavier: it is a Lomax distribution.
    """
    samples = max(samples, _MIN_SAMPLES)
    return spread / math.log(2) * samples * math.expm1(math.log(0.5 / rate) / samples)


def margins(scores: np.ndarray, most: int, oversize: np.ndarray | bool = False) -> np.ndarray:
    """Return the evidence that each column is among the few present in its row, (rows, columns).

    The best k columns, for k up to `most`, are as certain as the weakest of them is ahead of the
    next. A column gets the highest figure of any such set that holds it. Overlapping loads score
    lower, which is made up for where k is above 1 or the row is `oversize`.
    """
    order = np.argsort(-scores, kind="stable")[:, :most]
    ranked = np.column_stack([-np.sort(-scores)[:, : most + 1], np.zeros(len(scores))])
    count = order.shape[1]
    gaps = ranked[:, :count] - _RIVAL_WEIGHT * np.maximum(ranked[:, 1 : count + 1], 0)
    gaps *= np.where((np.arange(count) > 0) | np.reshape(oversize, (-1, 1)), _OVERLAP_GAIN, 1)
    evidence = np.minimum(scores - _RIVAL_WEIGHT * np.maximum(ranked[:, :1], 0), gaps[:, -1:])
    np.put_along_axis(evidence, order, np.maximum.accumulate(gaps[:, ::-1], axis=1)[:, ::-1], 1)
    return evidence


def _group_sites(
    scores: np.ndarray, held_out: HeldOutScores, sources: int, earlier: list[list[int]]
) -> np.ndarray:
    """Return each source's group number, from the (captures, sites) scores.

    Two sites are look-alikes if one, when left out, passes for the other; or if, when both are
    learned, each takes much of the other's score.
    """
    from scipy.sparse import coo_array
    from scipy.sparse.csgraph import connected_components

    def means(rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        totals, counts = np.zeros((2, sources, scores.shape[1]))
        np.add.at(totals, held_out.sources[rows, 0], np.nan_to_num(scores[rows]))
        np.add.at(counts, held_out.sources[rows, 0], np.isfinite(scores[rows]))
        return totals / counts.clip(1), counts.clip(1)

    learned = means(held_out.single & ~held_out.unknown[:, 0])[0][: scores.shape[1]]
    own = np.where(learned.any(axis=1), learned.diagonal(), 1)
    shared = (learned > _LEARNED_SIMILARITY * own[:, None]) & (learned > 0)
    left_out, counts = means(held_out.single & held_out.unknown[:, 0])
    likeliest = left_out.argmax(axis=1)
    at_least = left_out.max(axis=1) - _VISIT_SPREAD / np.sqrt(counts[np.arange(sources), likeliest])
    passing = np.flatnonzero(
        at_least > _LEFT_OUT_SIMILARITY * own[likeliest].clip(_MIN_OWN_SCORE, 1)
    )
    pairs = [*np.argwhere(shared & shared.T), *zip(passing, likeliest[passing], strict=True)]
    pairs += [(first, other) for first, *others in earlier for other in others]
    ends = np.array(pairs, int).reshape(-1, 2).T
    return connected_components(coo_array((np.ones(len(pairs)), ends), (sources, sources)))[1]
