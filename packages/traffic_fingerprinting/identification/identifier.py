"""An attack, with all that it takes to trust its answer on a new capture."""

from dataclasses import dataclass, field, replace
from typing import Any, Self

import numpy as np

from forensic_core import progress
from forensic_core.errors import UserError
from forensic_core.estimator import Method
from forensic_core.evaluation import rate
from forensic_core.predictions import UNMONITORED
from traffic_fingerprinting.attack import Attack
from traffic_fingerprinting.datasets.copies import repeats, without_copies
from traffic_fingerprinting.datasets.splitting import fold_numbers, groups
from traffic_fingerprinting.identification.threshold import Calibration, best_sites, look_alikes
from traffic_fingerprinting.identification.visit_limits import VisitLimits
from traffic_fingerprinting.traces import TraceSet

ENOUGH_UNMONITORED = 100  # sites; with fewer, monitored sites are left out in turn as well


@dataclass(kw_only=True)
class Identifier(Method):
    attack: Attack  # unfitted
    folds: int = 5
    #: The `CaptureReader` settings of training, without addresses.
    preparation: dict[str, Any] = field(default_factory=dict)

    def fit(self, traces: TraceSet) -> Self:
        """Learn from labelled traces, and find by cross-validation how the attack scores."""
        traces = _distinct_visits(traces.without_empty())
        self.attack_ = replace(self.attack).fit(traces, traces.labels)
        self.limits_ = VisitLimits().fit(traces)
        others = traces.labels == UNMONITORED
        names, site, counts = np.unique(traces.labels, return_inverse=True, return_counts=True)
        self.visits_ = counts

        by_visit = fold_numbers(traces, self.folds, self.attack.seed)
        answers, odds = self._held_out(traces, by_visit, "Cross-validating")
        tested = ~others & (counts[site] > 1) & ~np.isnan(odds)
        right = answers[tested] == traces.labels[tested]
        self.accuracy_ = rate("accuracy", right)

        # A site is not left out while its double stays in, so look-alikes count as one.
        self.look_alikes_ = look_alikes(traces.labels[tested], answers[tested])
        merged = np.arange(len(names))
        for pair in self.look_alikes_:
            one, other = merged[np.searchsorted(names, pair)]
            merged[merged == other] = one
        site = merged[site]
        unknown = np.where(others, odds, np.nan)
        sources = np.where(others, len(counts) + groups(traces), site)
        if len(np.unique(sources[others])) < ENOUGH_UNMONITORED:
            order = np.random.default_rng(self.attack.seed).permutation(np.unique(site[~others]))
            by_site = np.full(len(counts), -1)
            by_site[order] = np.arange(len(order)) % self.folds
            _, left_out = self._held_out(traces, by_site[site], "Leaving sites out")
            unknown = np.where(others, unknown, left_out)
        scored = ~np.isnan(unknown)
        self.calibration_ = Calibration().fit(unknown[scored], sources[scored], odds[tested][right])
        return self

    def _held_out(
        self, traces: TraceSet, folds: np.ndarray, description: str
    ) -> tuple[np.ndarray, np.ndarray]:
        """Each trace's best site and its log-odds, from a model that never saw its fold.

        The odds are NaN for fold -1, and where too little would be left to learn from.
        """
        answers, odds = np.zeros_like(traces.labels), np.full(len(traces), np.nan)
        for fold in progress.track(np.unique(folds[folds >= 0]), description):
            held = folds == fold
            if len(np.unique(traces.labels[~held])) > 1:
                attack = replace(self.attack).fit(traces.take(~held), traces.labels[~held])
                with attack.trusting_direction():
                    scores = attack.predict_proba(traces.take(held))
                answers[held], odds[held] = best_sites(attack, scores)
        return answers, odds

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
            return [
                *lines,
                "Too few distinct sites to tell an unknown one: identify needs --fpr 1.",
            ]
        if tested:
            named = np.sum(self.calibration_.known_ > self.calibration_.threshold(0.01)) / tested
            lines.append(f"At --fpr 0.01, {named:.1%} of their visits are still named rightly.")
        if sites < ENOUGH_UNMONITORED:
            lines.append(
                f"The false-positive rate rests on only {sites} unknown sites. "
                f"An `unmonitored` folder of {ENOUGH_UNMONITORED} sites or more makes it firm."
            )
        return lines

    def judge(self, traces: TraceSet, fpr: float = 0.01, top: int = 5) -> list[dict[str, Any]]:
        """For each trace: its `label` (None for unmonitored), `score` and `top` `candidates`."""
        if top < 1:
            raise UserError("At least one candidate must be shown.")
        threshold = self.calibration_.threshold(fpr)
        classes, scores = self.attack_.classes_, self.attack_.predict_proba(traces)
        _, odds = best_sites(self.attack_, scores)
        sites, scores = classes[classes != UNMONITORED], scores[:, classes != UNMONITORED]
        return [
            {
                "label": str(sites[order[0]]) if is_known else None,
                "score": float(row[order[0]]),
                "candidates": [{"label": str(sites[i]), "score": float(row[i])} for i in order],
            }
            for row, order, is_known in zip(
                scores, np.argsort(-scores, kind="stable")[:, :top], odds > threshold, strict=True
            )
        ]


def _distinct_visits(traces: TraceSet) -> TraceSet:
    if not len(copies := traces.names[repeats(traces)]):
        return traces
    effect = (
        "They were left out."
        if traces.has_times
        else "Without times they may be real visits, so they stay. If not, remove them: "
        "they inflate the accuracy."
    )
    progress.note(
        f"{len(copies):,} of {len(traces):,} traces are exact copies of others, such as "
        f"{copies[0]}. {effect}"
    )
    return without_copies(traces)
