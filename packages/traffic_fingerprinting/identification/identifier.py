"""An attack, with all that it takes to trust its answer on a new capture."""

from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from hashlib import blake2b
from typing import Any, ClassVar, Self

import numpy as np

from forensic_core.errors import UserError, parameter
from forensic_core.estimator import Method, State
from forensic_core.evaluation import monitored_confidence, rate
from forensic_core.predictions import UNMONITORED, Predictions
from traffic_fingerprinting.attack import Attack
from traffic_fingerprinting.datasets import usable
from traffic_fingerprinting.datasets.splitting import fold_numbers, groups, visit_numbers
from traffic_fingerprinting.identification.evidence import Examined, examine
from traffic_fingerprinting.identification.threshold import (
    DEFAULT_FPR,
    FIRM_SITES,
    NO_EVIDENCE,
    Calibration,
    look_alikes,
)
from traffic_fingerprinting.identification.tunnel import Tunnel
from traffic_fingerprinting.identification.verdict import NAMED, UNSURE, Candidate, Load
from traffic_fingerprinting.identification.visit_limits import VisitLimits
from traffic_fingerprinting.loads.crowd import Crowd
from traffic_fingerprinting.loads.matcher import Matcher
from traffic_fingerprinting.loads.onsets import Onsets
from traffic_fingerprinting.traces import TraceSet
from traffic_fingerprinting.trial import cross_predict

FOREIGN = "This looks like another tunnel or browser than the model learned."
_FEW_SITES = 50  # up to this many are left out in twice as many turns
_GROWTH = 0.35  # leads grow about as this power of the visits learned
_PACKETS_AT_ONCE, _TRACES_AT_ONCE = 200_000, 2000


@dataclass(kw_only=True)
class Identifier(Method):
    """Judges visits as `named`, `unsure` or `unmonitored`.

    Settings:
        attack: Ranks the sites. A copy is fitted.
        folds: Of the cross-validation. Each holds a run of every site's visits, in their order.
        preparation: The `CaptureReader` settings of training, without addresses.
    """

    version: ClassVar[int] = 2

    attack: Attack
    folds: int = 5
    preparation: dict[str, Any] = field(default_factory=dict)

    @classmethod
    def migrate(cls, version: int, settings: State, learned: State) -> tuple[State, State]:
        if version == 1 and learned:
            learned |= dict.fromkeys(("matcher_", "onsets_", "crowd_", "tunnel_"))
            learned["digests_"] = np.empty(0, np.int64)
            # The evidence of wrong answers was not kept, so it counts as none.
            calibration = learned["calibration_"]
            wrong = np.zeros(learned["accuracy_"]["accuracy_n"] - len(calibration.known_), bool)
            calibration.known_ = np.append(calibration.known_, wrong + NO_EVIDENCE)
            calibration.right_ = np.append(calibration.right_, wrong)
        return settings, learned

    def fit(self, traces: TraceSet) -> Self:
        """Learn from single visits, and find by cross-validation how visits and strangers score."""
        return self.fit_visits(usable(traces))

    def fit_visits(self, visits: TraceSet) -> Self:
        """`fit`, for visits that the loader has already made `usable`."""
        self.attack_ = replace(self.attack).fit(visits, visits.labels)
        matcher = Matcher().fit(visits)
        self.matcher_: Matcher | None = matcher
        self.limits_ = VisitLimits().fit(visits, matcher.marks(visits))
        self.tunnel_: Tunnel | None = Tunnel().fit(visits)
        self.onsets_: Onsets | None = Onsets(seed=self.attack.seed).fit(visits, matcher.by_size_)
        self.digests_ = _digests(visits)
        self._calibrate(visits)
        return self

    def _calibrate(self, visits: TraceSet) -> None:
        others = visits.labels == UNMONITORED
        _, site, self.visits_ = np.unique(visits.labels, return_inverse=True, return_counts=True)
        counts = self.visits_[site]
        runs = np.where(counts > 1, visit_numbers(visits) * self.folds // counts, -1)
        by_visit = np.where(others, fold_numbers(visits, self.folds, self.attack.seed), runs)
        rows, held_out = self._held_out(visits, by_visit, "Cross-validating")
        known, truth = held_out.take(~others[rows]), visits.labels[rows][~others[rows]]
        self.calibration_ = calibration = Calibration().fit_known(known, truth)
        self.accuracy_ = rate("accuracy", calibration.right_)
        self.look_alikes_ = look_alikes(truth, monitored_confidence(known)[0])
        if not len(truth):  # held-out visits lead by about half as much as learned ones
            learned = self._examine(visits.take(~others)).estimates
            calibration.leads_ = {
                name: abs(np.nanmedian(x)) / 2 or 1 for name, x in learned.items()
            }

        site = self._without_look_alikes(site)
        sources = np.where(others, len(self.visits_) + groups(visits), site)
        unknown, strangers = calibration.pooled(held_out)[others[rows]], rows[others[rows]]
        places = np.full(len(self.visits_), -1)
        order = np.random.default_rng(self.attack.seed).permutation(np.unique(site[~others]))
        places[order] = np.arange(len(order))

        def in_turns(turns: int) -> np.ndarray:
            return np.where(others, -1, places[site] % turns)

        if len(np.unique(sources[others])) < FIRM_SITES:
            turns = self.folds * (2 if len(order) <= _FEW_SITES else 1)
            rows, left_out = self._held_out(visits, in_turns(turns), "Leaving sites out")
            unknown = np.append(unknown, calibration.pooled(left_out))
            strangers = np.append(strangers, rows)
        calibration.fit_unknown(unknown, sources[strangers])
        self.crowd_: Crowd | None = Crowd(seed=self.attack.seed).fit(
            visits, by_visit, in_turns(self.folds)
        )

    def _without_look_alikes(self, site: np.ndarray) -> np.ndarray:
        """A site is not left out while its double stays in, so look-alikes count as one."""
        merged = np.arange(len(self.visits_))
        for pair in self.look_alikes_:
            one, other = merged[np.searchsorted(self.attack_.classes_, pair)]
            merged[merged == other] = one
        return merged[site]

    def _held_out(
        self, visits: TraceSet, folds: np.ndarray, description: str
    ) -> tuple[np.ndarray, Predictions]:
        """The rows that could be held out, and what models that never saw them make of them."""
        rests = (visits.labels[folds != fold] for fold in np.unique(folds[folds >= 0]))
        if not any(len(set(rest)) > 1 for rest in rests):
            return np.empty(0, int), self._examine(visits[:1]).take(np.empty(0, int))
        found = cross_predict(Examined(attack=self.attack), visits, folds, description=description)
        return np.flatnonzero(found.tested), found.predictions

    def _examine(self, traces: TraceSet) -> Predictions:
        with self.attack_.trusting_direction():
            return examine(self.attack_, self.matcher_, traces)

    @property
    def sites(self) -> np.ndarray:
        """The monitored sites."""
        return self.attack_.classes_[self.attack_.classes_ != UNMONITORED]

    def has_learned(self, traces: TraceSet) -> np.ndarray:
        """(n,) whether each trace was among the training visits."""
        return np.isin(_digests(traces), self.digests_)

    def promise(self, fpr: float = DEFAULT_FPR) -> float:
        """The share of new visits to monitored sites that should be named rightly."""
        calibration, folds = self.calibration_, min(self.folds, max(np.median(self.visits_), 2))
        evidence = calibration.known_ * (folds / (folds - 1)) ** _GROWTH
        return float(np.mean(calibration.right_ & (evidence > calibration.threshold(fpr))))

    def summary(self) -> list[str]:
        """What was learned and how well, in sentences."""
        is_site = self.attack_.classes_ != UNMONITORED
        lines = [
            f"Learned {is_site.sum():,} sites from {self.visits_[is_site].sum():,} visits, "
            f"and {self.visits_[~is_site].sum():,} unmonitored visits."
        ]
        if not (tested := self.accuracy_["accuracy_n"]):
            lines.append("Accuracy cannot be estimated: that takes two visits to a site.")
        elif is_site.sum() > 1:  # a lone site is the only answer, and always right
            lines.append(
                "Cross-validated accuracy among these sites: {accuracy:.1%} "
                "(95% interval {accuracy_low:.1%} to {accuracy_high:.1%}).".format(**self.accuracy_)
            )
        if pairs := [" and ".join(pair) for pair in self.look_alikes_]:
            more = f"; and {len(pairs) - 5} more pairs" if len(pairs) > 5 else ""
            lines.append(f"Often taken for each other: {'; '.join(pairs[:5])}{more}.")
        if not (sites := self.calibration_.sites_):
            needed = parameter("fpr", 1)
            return [
                *lines,
                f"Too few distinct sites to tell an unknown one: identify needs {needed}.",
            ]
        if tested:
            lines.append(
                f"At {parameter('fpr', DEFAULT_FPR)}, {self.promise():.1%} of their visits "
                "are still named rightly."
            )
        if sites < FIRM_SITES:
            lines.append(
                f"The false-positive rate rests on only {sites} unknown sites. "
                f"An `unmonitored` folder of {FIRM_SITES} sites or more makes it firm."
            )
        return lines

    def judge(self, traces: TraceSet, fpr: float = DEFAULT_FPR, top: int = 5) -> list[Load]:
        """A verdict on each trace, taken as one visit, with its `top` candidates."""
        if top < 1:
            raise UserError("At least one candidate must be shown.")
        naming = self.calibration_.threshold(fpr)
        filled = traces.without_empty()
        if len(filled):
            self.attack_.check(filled)
        loads = (load for part in _batches(filled) for load in self._judge(part, naming, top))
        nothing = tuple(Candidate(site, 0.0) for site in self.sites[:top].tolist())
        empty = Load(UNSURE, nothing, NO_EVIDENCE, naming, reason="It holds no packets.")
        return [next(loads) if length else empty for length in traces.lengths]

    def _judge(self, traces: TraceSet, naming: float, top: int) -> Iterator[Load]:
        examined = self._examine(traces)
        scores = examined.scores[:, self.attack_.classes_ != UNMONITORED]
        ranked = np.argsort(-scores, kind="stable")[:, :top]
        labels, scores = self.sites[ranked].tolist(), np.take_along_axis(scores, ranked, 1).tolist()
        foreign = self.tunnel_.is_foreign(traces) if self.tunnel_ else np.zeros(len(traces), bool)
        ends = traces.lengths - 1 if traces.times is None else traces.times[traces.offsets[1:] - 1]
        dismissal = self.calibration_.dismissal()
        for row, evidence in enumerate(self.calibration_.evidence(examined).tolist()):
            candidates = tuple(map(Candidate, labels[row], scores[row]))
            load = Load(UNSURE, candidates, evidence, naming, end=ends[row].item())
            if evidence > naming:
                yield replace(load, verdict=NAMED)
            elif foreign[row]:
                yield replace(load, reason=FOREIGN)
            elif evidence < dismissal:
                yield replace(load, verdict="unmonitored", threshold=dismissal)
            else:
                yield load


def _batches(traces: TraceSet) -> Iterator[TraceSet]:
    """A few traces at a time, so that memory does not grow with the capture."""
    rows = np.arange(len(traces))
    batch = traces.offsets[:-1] // _PACKETS_AT_ONCE + rows // _TRACES_AT_ONCE
    return (traces.take(rows[batch == number]) for number in np.unique(batch))


def _digests(traces: TraceSet) -> np.ndarray:
    """(n,) a number for each recording. Different visits may agree in all but their names."""
    stems = (name.rpartition("/")[2].partition(".")[0] for name in traces.names.tolist())
    contents = (
        trace.sizes.tobytes() + ascii(stem).encode()
        for trace, stem in zip(traces, stems, strict=True)
    )
    return np.frombuffer(b"".join(blake2b(x, digest_size=8).digest() for x in contents), np.int64)
