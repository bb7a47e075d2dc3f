"""Scoring a model on labelled traffic, by the very verdicts that `identify` gives."""

import math
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from statistics import fmean
from typing import Any, NamedTuple

import numpy as np

from forensic_core import evaluation, progress
from forensic_core.errors import UserError
from forensic_core.evaluation import Metrics, rate
from forensic_core.predictions import UNMONITORED, ClassTable, Predictions
from traffic_fingerprinting import datasets
from traffic_fingerprinting.capture.reading import CaptureReader
from traffic_fingerprinting.datasets.splitting import groups
from traffic_fingerprinting.identification.identifier import Identifier
from traffic_fingerprinting.identification.pipeline import as_in_training, open_model
from traffic_fingerprinting.identification.search import find_loads
from traffic_fingerprinting.identification.threshold import DEFAULT_FPR, NO_EVIDENCE
from traffic_fingerprinting.identification.verdict import Load
from traffic_fingerprinting.traces import TraceSet

#: Each rate's name among the metrics, and in words.
MONITORED_RATES = {
    "tpr": "named rightly",
    "misnamed": "named wrongly",
    "unsure": "unsure",
    "dismissed": "unmonitored",
    "accuracy": "right site ranked first",
}
UNKNOWN_RATES = {"fpr": "named", "unknown_unsure": "unsure", "unknown_dismissed": "unmonitored"}
SEVERAL_RATES = {
    "several_precision": "names that are right",
    "several_recall": "monitored loads named",
    "several_f1": "F1",
    "several_exact": "traces wholly right",
}
_TRACES_AT_ONCE = 500
_MOST_CONFUSIONS = 10
_CURVE_POINTS = 100


class Judged(NamedTuple):
    traces: TraceSet
    loads: list[list[Load]]  # of each trace
    sites: set[str]  # that the model monitors
    threshold: float


class Confusion(NamedTuple):
    site: str  # where the visits went
    taken_for: str  # their best candidate
    visits: int
    named: int  # of those, how many were given that name


@dataclass(frozen=True, eq=False)
class Evaluation:
    """How a model did.

    Attributes:
        metrics: Each rate `x`, with its 95 % interval `x_low` to `x_high`. The rates are those of
            `MONITORED_RATES`, `UNKNOWN_RATES` and `SEVERAL_RATES` that the data can show.
        curve: `precision`, `recall` and `fpr` of single visits, at each falling `threshold`.
        confusions: The commonest mix-ups.
        threshold: The evidence that a name needed.
    """

    metrics: Metrics
    curve: dict[str, np.ndarray]
    confusions: list[Confusion]
    threshold: float

    def as_row(self) -> dict[str, Any]:
        count = len(self.curve["threshold"])
        kept = np.unique(np.linspace(0, count - 1, min(count, _CURVE_POINTS)).round()).astype(int)
        return {
            **{name: None if math.isnan(x) else x for name, x in self.metrics.items()},
            "threshold": self.threshold,
            "curve": {name: values[kept].tolist() for name, values in self.curve.items()},
            "confusions": [confusion._asdict() for confusion in self.confusions],
        }

    def rates(self) -> list[dict[str, str]]:
        """The rates in words, as rows of a table."""
        kinds = (
            ("visits to monitored sites", "tpr_n", MONITORED_RATES),
            ("visits to other sites", "fpr_n", UNKNOWN_RATES),
            ("traces of several loads", "several_n", SEVERAL_RATES),
        )
        metrics = self.metrics
        return [
            {
                "of": f"{metrics[count]:,} {kind}" * (place == 0),
                "outcome": words,
                "rate": f"{metrics[name]:.1%}",
                "95% interval": f"{metrics[f'{name}_low']:.1%} to {metrics[f'{name}_high']:.1%}",
            }
            for kind, count, names in kinds
            if count in metrics
            for place, (name, words) in enumerate(names.items())
            if not math.isnan(metrics[name])
        ]


def evaluate(
    model: Identifier | Path | str,
    data: TraceSet | Path | str,
    *,
    fpr: float = DEFAULT_FPR,
    reader: CaptureReader | None = None,
) -> Evaluation:
    """Score a model on traces, on a folder per site, or on a named set.

    A site that the model lacks is an unknown one, and a folder `A+B` holds loads of both. Visits
    that the model was trained on are left out.
    """
    model = open_model(model, fpr)
    traces = data if isinstance(data, TraceSet) else _unseen(model, data, reader)
    return score([judge_all(model, traces.without_empty(), fpr)])


def judge_all(model: Identifier, traces: TraceSet, fpr: float) -> Judged:
    """Find the loads in a whole data set, which has one direction."""
    model.attack_.check(traces)
    silence = model.preparation.get("split")
    starts = progress.track(range(0, len(traces), _TRACES_AT_ONCE), "Identifying")
    with model.attack_.trusting_direction():
        parts = (traces[start : start + _TRACES_AT_ONCE] for start in starts)
        loads = [own for part in parts for own in find_loads(model, part, fpr, 1, silence)]
    return Judged(traces, loads, set(model.sites.tolist()), model.calibration_.threshold(fpr))


def score(parts: Sequence[Judged]) -> Evaluation:
    """The verdicts of one model, or those of several pooled."""
    traces = TraceSet.concatenate([part.traces for part in parts])
    found = [loads for part in parts for loads in part.loads]
    monitored = [part.sites for part in parts for _ in part.loads]
    truth = _label_sets(traces, monitored)
    names = [{load.label for load in loads if load.label} for loads in found]
    wanted = [set(labels) & sites for labels, sites in zip(truth, monitored, strict=True)]
    several = np.array([len(labels) > 1 for labels in truth])
    known = ~several & np.array(list(map(bool, wanted)))
    unknown = ~several & ~known
    sites = np.where(traces.labels == UNMONITORED, "/" + groups(traces).astype(str), traces.labels)

    best = [max(loads, key=lambda load: (bool(load.label), load.evidence)) for loads in found]
    candidates = np.array([load.candidates[0].label for load in best])
    named = np.array(list(map(bool, names)))
    right = np.array([given == true for given, true in zip(names, wanted, strict=True)])
    dismissed = np.array([all(load.verdict == UNMONITORED for load in loads) for loads in found])
    unsure = ~named & ~dismissed
    metrics: Metrics = {}
    for among, rates, outcomes in (
        (known, MONITORED_RATES, (right, named & ~right, unsure, dismissed, candidates == sites)),
        (unknown, UNKNOWN_RATES, (named, unsure, dismissed)),
    ):
        for name, outcome in zip(rates, outcomes, strict=True) if among.any() else ():
            metrics |= rate(name, outcome[among], sites[among])
    if len(rows := np.flatnonzero(several)):
        scored = evaluation.multi_label([names[i] for i in rows], [wanted[i] for i in rows])
        metrics |= evaluation.prefixed("several", scored)

    evidence = np.array([load.evidence for load in best])
    truths = np.where(known, sites, UNMONITORED)
    curve = _curve(candidates[~several], evidence[~several], truths[~several])
    mistaken = (known & (candidates != sites)) | (unknown & named)
    origins = np.where(traces.groups != "", traces.groups, traces.labels)
    confusions = _confusions(origins[mistaken], candidates[mistaken], named[mistaken])
    return Evaluation(metrics, curve, confusions, fmean(part.threshold for part in parts))


def _unseen(model: Identifier, data: Path | str, reader: CaptureReader | None) -> TraceSet:
    traces = datasets.load(data, as_in_training(model, reader)).without_empty()
    several = (traces.labels == "") & (traces.tabs != "").any(axis=1)
    traces = TraceSet.concatenate([datasets.usable(traces.take(~several)), traces.take(several)])
    if not len(traces):
        raise UserError(f"{data} holds no packets.")
    learned = model.has_learned(traces)
    if learned.all():
        progress.note(
            "The model was trained on every one of these visits, so the figures flatter it. "
            "Evaluate it on visits that it has not seen."
        )
        return traces
    if learned.any():
        progress.note(
            f"The model was trained on {learned.sum():,} of these {len(traces):,} visits. "
            "They were left out."
        )
    traces = traces.take(~learned)
    sites = set(model.sites.tolist())
    if not sites & set().union(*_label_sets(traces, [sites] * len(traces))):
        progress.note(
            f"No label here is one of the model's sites, such as {min(sites)}, "
            "so every visit counts as one to an unknown site."
        )
    return traces


def _label_sets(traces: TraceSet, monitored: list[set[str]]) -> list[tuple[str, ...]]:
    """A label `A+B` stands for two loads, if one of them is a monitored site and it is not."""

    def parts(label: str, sites: set[str]) -> list[str]:
        return label.split("+") if label not in sites and sites & {*label.split("+")} else [label]

    return [
        tuple(part for label in labels for part in parts(label, sites))
        for labels, sites in zip(traces.label_sets, monitored, strict=True)
    ]


def _curve(sites: np.ndarray, evidence: np.ndarray, truth: np.ndarray) -> dict[str, np.ndarray]:
    if (truth == UNMONITORED).all():
        return dict.fromkeys(("threshold", "precision", "recall", "fpr"), np.empty(0))
    names, best = np.unique(sites, return_inverse=True)
    scores = np.zeros((len(sites), len(names)))
    scores[np.arange(len(sites)), best] = evidence - NO_EVIDENCE  # the curve takes scores above 0
    curve = evaluation.precision_recall(
        Predictions.from_scores(ClassTable.of(names), scores), truth
    )
    return curve | {"threshold": curve["threshold"] + NO_EVIDENCE}


def _confusions(sites: np.ndarray, candidates: np.ndarray, named: np.ndarray) -> list[Confusion]:
    pairs = list(zip(sites.tolist(), candidates.tolist(), strict=True))
    names = Counter(pair for pair, is_named in zip(pairs, named, strict=True) if is_named)
    commonest = Counter(pairs).most_common(_MOST_CONFUSIONS)
    return [Confusion(*pair, visits, names[pair]) for pair, visits in commonest]
