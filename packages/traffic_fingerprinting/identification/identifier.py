"""The traffic model: an attack, a matcher, a segmenter and the calibration of their verdicts."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from hashlib import blake2b
from typing import Any, ClassVar, NamedTuple, Self

import numpy as np

from forensic_core import progress
from forensic_core.conformal import sources_needed
from forensic_core.errors import UserError, parameter
from forensic_core.estimator import Method, State
from forensic_core.evaluation import rate
from forensic_core.predictions import UNMONITORED
from traffic_fingerprinting.attack import Attack
from traffic_fingerprinting.datasets import usable
from traffic_fingerprinting.identification import verdict
from traffic_fingerprinting.identification.calibration import (
    DEFAULT_FPR,
    NO_EVIDENCE,
    SMALL_GROUP,
    SiteCalibration,
)
from traffic_fingerprinting.identification.cross_validation import (
    cross_validate,
    number_sources,
    score_segments,
)
from traffic_fingerprinting.identification.drift import MIN_LOADS, TunnelCheck
from traffic_fingerprinting.identification.matcher import Matcher
from traffic_fingerprinting.identification.segmentation import (
    MAX_LOADS,
    Segmenter,
    SegmentFinder,
    Segments,
)
from traffic_fingerprinting.identification.verdict import Candidate, Load
from traffic_fingerprinting.traces import TraceSet

_UPDATE_FOLDS, _MANY_SITES = 3, 50
_CHANGED_EVIDENCE = 0.7  # of the usual evidence; new visits with less replace the old ones
_FURTHER_LOAD_EVIDENCE = 0.25  # the least for a segment's second or third load, at any rate
_STORED_COLUMNS = "sizes", "times", "offsets", "unit", "labels", "names", "resolution", "groups"


class Reliability(NamedTuple):
    """The shares of a site's held-out visits that were named or grouped; None if it has none."""

    site: str
    visits: int  # that the model learned
    named: float | None
    one_of: float | None


@dataclass(kw_only=True)
class Identifier(Method):
    """Judges page loads as `named`, `one_of`, `unsure` or `unmonitored`.

    Args:
        attack: Ranks the sites. A copy is fitted.
        folds: The periods into which cross-validation divides each site's visits.
        preparation: The `CaptureReader` settings of training, without addresses.
    """

    version: ClassVar[int] = 3

    attack: Attack
    folds: int = 5
    preparation: dict[str, Any] = field(default_factory=dict)

    @classmethod
    def migrate(cls, version: int, settings: State, learned: State) -> tuple[State, State]:
        if version < cls.version and learned:
            from traffic_fingerprinting.migrations import migrate_identifier

            learned = migrate_identifier(learned)
        return settings, learned

    def fit(self, traces: TraceSet) -> Self:
        """Learn from labelled visits, and calibrate the verdicts by cross-validation."""
        return self.fit_visits(usable(traces))

    def fit_visits(self, visits: TraceSet) -> Self:
        """Like `fit`, for visits that have already passed `datasets.usable`."""
        self.attack_ = replace(self.attack).fit(visits, visits.labels)
        return self._fit_parts(visits, np.ones(len(visits), bool), self.folds, 2 * self.folds)

    def updated(self, traces: TraceSet) -> Self:
        """Return a new model that has also learned these labelled visits.

        A site's new visits replace its earlier ones in the calibration. The earlier ones are still
        learned, unless the traffic has changed so much that they would mislead.
        """
        self.require_visits()
        old, new = TraceSet(**self.training_), usable(traces)
        if (learned := self.has_learned(new)).all():
            raise UserError("The model has already learned all of these visits. Give it new ones.")
        if learned.any():
            progress.note(f"Left out {learned.sum():,} visits that the model had already learned.")
        new = new.take(~learned).binned(old.resolution)
        self.attack_.check(new)
        new = new if old.has_times else replace(new, times=None)
        refreshing = new.take(np.isin(new.labels, self.sites))
        refreshed, counts = np.unique(refreshing.labels, return_counts=True)
        current = self.current_ & ~np.isin(old.labels, refreshed)
        if 2 * len(refreshed) > len(self.sites):  # the old unmonitored visits are as outdated
            current &= old.labels != UNMONITORED
        changed = self._has_changed(refreshing)
        kept = ~np.isin(old.labels, refreshed[(counts >= _UPDATE_FOLDS) & changed])
        if not kept.all():
            progress.note(
                f"The new visits are unlike the old ones, so {np.sum(~kept):,} old visits to the "
                "same sites were left out."
            )
        visits = TraceSet.concatenate([old.take(kept), new])
        model = replace(self)
        model.attack_ = (
            replace(self.attack).fit(visits, visits.labels)
            if changed
            else self.attack_.refit(visits)
        )
        current = np.append(current[kept], np.ones(len(new), bool))
        start_weights = None if changed else self.segmenter_.weights_
        # Among many sites, leaving out a third at a time hardly changes the scores, and is quick.
        quick = len(model.sites) >= _MANY_SITES
        folds, fits = (_UPDATE_FOLDS, _UPDATE_FOLDS) if quick else (self.folds, 2 * self.folds)
        return model._fit_parts(visits, current, folds, fits, start_weights, self.look_alikes_)

    def _has_changed(self, visits: TraceSet) -> bool:
        """Return whether visits to monitored sites give far less evidence than in training."""
        if len(visits) < MIN_LOADS or not len(self.calibration_.known_):
            return False
        loads = zip(self.judge(visits, fpr=1, top=1), visits.labels, strict=True)
        evidence = [load.evidence * (load.label == site) for load, site in loads]
        return bool(
            np.median(evidence) < _CHANGED_EVIDENCE * np.median(self.calibration_.known_site_)
        )

    def require_visits(self) -> None:
        """Raise `UserError` unless the model holds its training visits, which `updated` needs."""
        if not self.training_:
            raise UserError(
                "This model was saved by an earlier release, which did not keep the visits that "
                "an update needs. Train it again from its recordings and the new ones."
            )

    def _fit_parts(
        self,
        visits: TraceSet,
        current: np.ndarray,
        folds: int,
        fits: int,
        start_weights: np.ndarray | None = None,
        look_alikes: Sequence[list[str]] = (),
    ) -> Self:
        """Fit all but the attack. An update passes on the start detector and the look-alikes."""
        self.training_: State = {name: getattr(visits, name) for name in _STORED_COLUMNS}
        self.current_, self.digests_ = current, _digests(visits)
        self.visits_ = np.unique(visits.labels, return_counts=True)[1]
        self.matcher_ = Matcher().fit(visits)
        recent = visits.take(current)
        self.segmenter_ = Segmenter(seed=self.attack.seed).fit(recent, self.matcher_, start_weights)
        self.tunnel_ = TunnelCheck().fit(recent)
        held_out = cross_validate(self.attack_, self.segmenter_, visits, current, folds, fits)
        self.accuracy_ = rate(
            "accuracy", held_out.ranked_first[held_out.single & ~held_out.unknown[:, 0]]
        )
        _, names = number_sources(visits)
        groups = [[names.index(name) for name in group] for group in look_alikes]
        self.calibration_ = SiteCalibration().fit(held_out, len(names), groups)
        #: The names in each group of look-alike sites.
        self.look_alikes_: list[list[str]] = [
            [names[x] for x in group] for group in self.calibration_.look_alikes()
        ]
        return self

    @property
    def sites(self) -> np.ndarray:
        """The monitored sites, sorted."""
        return self.attack_.classes_[self.attack_.classes_ != UNMONITORED]

    def has_learned(self, traces: TraceSet) -> np.ndarray:
        """Return whether each trace, (n,), was among the training visits."""
        return np.isin(_digests(traces), self.digests_)

    def promise(self, fpr: float = DEFAULT_FPR) -> float:
        """Return the share of later visits that should be named rightly, or NaN if unknown.

        It is measured on each site's latest period, by models that learned only earlier ones.
        """
        named = self.calibration_.outcomes(fpr)[0][self.calibration_.latest_]
        return float(named.mean()) if len(named) else np.nan

    def reliability(self, fpr: float = DEFAULT_FPR) -> list[Reliability]:
        """Return each site's `Reliability` at this false-positive rate, worst first."""
        named, grouped = self.calibration_.outcomes(fpr)
        visits, rows = self.visits_[self.attack_.classes_ != UNMONITORED].tolist(), []
        for number, site in enumerate(self.sites.tolist()):
            own = self.calibration_.known_sites_ == number
            shares = [float(x[own].mean()) if own.any() else None for x in (named, grouped)]
            rows.append(Reliability(site, visits[number], *shares))
        return sorted(rows, key=lambda row: (row.named or 0, row.one_of or 0))

    def summary(self) -> list[str]:
        """Return what was learned and how well, in sentences."""
        is_site = self.attack_.classes_ != UNMONITORED
        lines = [
            f"Learned {is_site.sum():,} sites from {self.visits_[is_site].sum():,} visits, "
            f"and {self.visits_[~is_site].sum():,} unmonitored visits."
        ]
        if not self.accuracy_["accuracy_n"]:
            lines.append("Accuracy cannot be estimated: that takes two visits to a site.")
        elif is_site.sum() > 1:  # a lone site is the only answer, and always right
            lines.append(
                "Cross-validated accuracy among these sites: {accuracy:.1%} "
                "(95% interval {accuracy_low:.1%} to {accuracy_high:.1%}).".format(**self.accuracy_)
            )
        lines += [f"Look-alike sites: {', '.join(group)}." for group in self.look_alikes_]
        if not (sites := self.calibration_.unknown_sites):
            needed = parameter("fpr", 1)
            return [*lines, f"Too few sites to tell an unknown one: identify needs {needed}."]
        if not np.isnan(promise := self.promise()):
            lines.append(
                f"At {parameter('fpr', DEFAULT_FPR)}, {promise:.1%} of their latest visits "
                "are named rightly by a model of the earlier ones."
            )
        if sites < (needed_sites := sources_needed(DEFAULT_FPR)):
            lines.append(
                f"The false-positive rate is extrapolated from only {sites} unknown "
                f"site{'s' * (sites > 1)}. "
                f"An `unmonitored` folder of {needed_sites + 1} sites or more makes it firm."
            )
        return lines

    def judge(self, traces: TraceSet, fpr: float = DEFAULT_FPR, top: int = 5) -> list[Load]:
        """Return a verdict on each trace, taken as one visit, with its `top` candidates."""
        return [loads[0] for loads in _identify(self, traces, fpr, top, whole=True)]


def find_loads(
    model: Identifier,
    traces: TraceSet,
    fpr: float = DEFAULT_FPR,
    top: int = 5,
    silence: float | None = None,
) -> list[list[Load]]:
    """Return each trace's page loads, at least one, in the order of their starts.

    Args:
        model: A fitted model.
        traces: Captures of any length.
        fpr: The share of loads of unknown sites that may get a name or a group.
        top: How many candidates each load lists.
        silence: A pause of more seconds than this always ends a load.
    """
    return _identify(model, traces, fpr, top, whole=False, silence=silence)


def _identify(
    model: Identifier,
    traces: TraceSet,
    fpr: float,
    top: int,
    whole: bool,
    silence: float | None = None,
) -> list[list[Load]]:
    if top < 1:
        raise UserError("At least one candidate must be shown.")
    rule = _DecisionRule(model, fpr, top, max_loads=1 if whole else MAX_LOADS)
    found: list[list[Load]] = [[] for _ in range(len(traces))]
    if len(rows := np.flatnonzero(traces.lengths)):
        filled = traces.without_empty()
        model.attack_.check(filled)
        finder = SegmentFinder(filled, model.segmenter_, model.matcher_)
        segments = finder.whole() if whole else finder.segment(silence)
        for row, loads in zip(rows[segments.rows], rule.loads(finder, segments), strict=True):
            found[row] += loads
    nothing = rule.candidates(np.zeros(len(model.sites)))
    empty = Load(verdict.UNSURE, nothing, NO_EVIDENCE, rule.threshold, reason=verdict.EMPTY)
    return [loads or [empty] for loads in found]


class _DecisionRule:
    """Turns the evidence of segments into verdicts, at one false-positive rate."""

    def __init__(self, model: Identifier, fpr: float, top: int, max_loads: int) -> None:
        self.model, self.top, self.max_loads = model, top, max_loads
        self.sites, calibration = model.sites, model.calibration_
        self.threshold = calibration.threshold(fpr)
        self.unmonitored_threshold = calibration.unmonitored_threshold()
        self.site_thresholds = calibration.site_thresholds(fpr).tolist()
        self.groups = calibration.groups_[: len(self.sites)]
        self.look_alikes = {name: tuple(group) for group in model.look_alikes_ for name in group}

    def loads(self, finder: SegmentFinder, segments: Segments) -> Iterator[list[Load]]:
        """Yield each segment's loads: those that pass the threshold, or else one that does not."""
        model = self.model
        scores = score_segments(model.attack_, segments)
        probabilities = scores.probabilities[:, model.attack_.classes_ != UNMONITORED]
        other_tunnel = model.tunnel_.is_other_tunnel(segments.traces)
        for row, (group, own) in enumerate(zip(*model.calibration_.evidence(scores), strict=True)):
            sites, oversize = (
                self._passing_sites(group, own, probabilities[row]),
                segments.oversize[row],
            )
            spans = [segments.packets[row]]
            if not sites:
                loads = [
                    self._failing_verdict(
                        float(group.max()), probabilities[row], other_tunnel[row], oversize
                    )
                ]
            elif len(sites) == 1 and not oversize:
                agrees = probabilities[row].argmax() == sites[0]
                loads = [
                    self._passing_verdict(
                        sites[0], group, own, probabilities[row] if agrees else own
                    )
                ]
            else:  # the attack takes a segment for one visit, so here the evidence ranks the sites
                ranking = np.where(group > self.threshold, NO_EVIDENCE, own)
                passing = (self._passing_verdict(site, group, own, ranking) for site in sites)
                loads = [replace(x, reason=x.reason or verdict.OVERLAPPED) for x in passing]
                first_object, end = segments.objects[row]
                spans = finder.locate(first_object, end, sites)
            placed = (
                replace(load, start=finder.packet_time(first), end=finder.packet_time(last))
                for load, (first, last) in zip(loads, spans, strict=True)
            )
            yield sorted(placed, key=lambda load: load.start)

    def candidates(self, scores: np.ndarray) -> tuple[Candidate, ...]:
        """Return the best sites by their (sites,) scores, which are shown between 0 and 1."""
        best = np.argsort(-scores, kind="stable")[: self.top]
        return tuple(map(Candidate, self.sites[best].tolist(), scores[best].clip(0, 1).tolist()))

    def _passing_sites(
        self, group: np.ndarray, own: np.ndarray, probabilities: np.ndarray
    ) -> list[int]:
        """Return the best site of each group whose evidence passes, strongest first."""
        passing = np.flatnonzero(group > self.threshold)
        best: dict[int, int] = {}
        for site in passing[np.lexsort([-x[passing] for x in (probabilities, own, group)])]:
            if not best or group[site] > _FURTHER_LOAD_EVIDENCE:
                best.setdefault(self.groups[site], site)
        return list(best.values())[: self.max_loads]

    def _passing_verdict(
        self, site: int, group: np.ndarray, own: np.ndarray, ranking: np.ndarray
    ) -> Load:
        """Return the verdict on a site whose group passes. It heads the candidates."""
        if ranking.argmax() != site:
            ranking = np.minimum(ranking, np.nextafter(own[site], -np.inf))
            ranking[site] = own[site]
        candidates, needed = self.candidates(ranking), self.site_thresholds[site]
        if own[site] > needed:
            return Load(verdict.NAMED, candidates, float(own[site]), needed)
        members = self.look_alikes[self.sites[site]]
        if len(members) <= SMALL_GROUP:
            return Load(
                verdict.ONE_OF, candidates, float(group[site]), self.threshold, sites=members
            )
        reason = verdict.LARGE_GROUP.format(len(members))
        return Load(verdict.UNSURE, candidates, float(own[site]), needed, reason=reason)

    def _failing_verdict(
        self, evidence: float, ranking: np.ndarray, other_tunnel: bool, oversize: bool
    ) -> Load:
        load = Load(verdict.UNSURE, self.candidates(ranking), evidence, self.threshold)
        if other_tunnel or oversize:
            return replace(load, reason=verdict.OTHER_TUNNEL if other_tunnel else verdict.OVERSIZE)
        if evidence < self.unmonitored_threshold:
            return replace(load, verdict="unmonitored", threshold=self.unmonitored_threshold)
        return load


def _digests(traces: TraceSet) -> np.ndarray:
    """Return an int64 for each recording. Different visits may agree in all but their names."""
    stems = (name.rpartition("/")[2].partition(".")[0] for name in traces.names.tolist())
    contents = (
        trace.sizes.tobytes() + ascii(stem).encode()
        for trace, stem in zip(traces, stems, strict=True)
    )
    return np.frombuffer(b"".join(blake2b(x, digest_size=8).digest() for x in contents), np.int64)
