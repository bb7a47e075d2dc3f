"""Scoring a model on labelled traffic, by the verdicts that `identify` gives."""

import math
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from statistics import fmean
from typing import Any, NamedTuple

import numpy as np

from forensic_core import evaluation, progress
from forensic_core.errors import UserError, parameter
from forensic_core.evaluation import Metrics, rate
from forensic_core.predictions import NO_ANSWER, UNMONITORED, ClassTable, Predictions
from traffic_fingerprinting import datasets
from traffic_fingerprinting.capture.reading import CaptureReader
from traffic_fingerprinting.datasets.splitting import groups
from traffic_fingerprinting.identification.calibration import DEFAULT_FPR, NO_EVIDENCE
from traffic_fingerprinting.identification.cross_validation import batches
from traffic_fingerprinting.identification.drift import DRIFTED, DriftMonitor
from traffic_fingerprinting.identification.identifier import Identifier, find_loads
from traffic_fingerprinting.identification.pipeline import as_in_training, open_model
from traffic_fingerprinting.identification.verdict import Load
from traffic_fingerprinting.traces import TraceSet

#: Each rate's name among the metrics, and in words.
MONITORED_RATES = {
    "tpr": "named rightly",
    "one_of": "put in the right group",
    "misnamed": "named or grouped wrongly",
    "unsure": "unsure",
    "dismissed": "unmonitored",
    "accuracy": "right site ranked first",
}
UNKNOWN_RATES = {
    "fpr": "named or grouped",
    "unknown_unsure": "unsure",
    "unknown_dismissed": "unmonitored",
}
SEVERAL_RATES = {
    "several_precision": "names that are right",
    "several_recall": "monitored loads named",
    "several_f1": "F1",
    "several_exact": "traces wholly right",
}
_SHORTFALL = 0.1  # of the promised share named, beyond which the model has drifted
_MAX_CONFUSIONS = 10
_CURVE_POINTS = 100


class LabelledVerdicts(NamedTuple):
    """One model's verdicts on labelled traces."""

    traces: TraceSet
    loads: list[list[Load]]  # of each trace
    sites: set[str]  # that the model monitors
    threshold: float
    promise: float  # the share of visits that it expected to name


class Confusion(NamedTuple):
    """Visits to one site whose best candidate was another."""

    site: str  # where the visits went
    taken_for: str  # their best candidate
    visits: int
    named: int  # of those, how many were given that name


@dataclass(frozen=True, eq=False)
class VerdictMetrics:
    """A model's error rates on labelled traffic.

    Attributes:
        metrics: Each rate `x`, with its 95 % interval `x_low` to `x_high`. The rates are those of
            `MONITORED_RATES`, `UNKNOWN_RATES` and `SEVERAL_RATES` that the data can show.
            `identified` is `tpr` plus `one_of`, and `unknown_named` is `fpr` without groups.
            `promised_tpr` is what training expected of `tpr`. `precision` is the share of the
            names given to single visits that are right, where `base_rate` of visits are monitored.
        curve: `precision`, `recall` and `fpr` of single visits, at each falling `threshold`.
        confusions: The commonest mix-ups.
        threshold: The evidence that a name needed.
    """

    metrics: Metrics
    curve: dict[str, np.ndarray]
    confusions: list[Confusion]
    threshold: float

    def as_row(self) -> dict[str, Any]:
        """Return the object that `--format json` prints."""
        count = len(self.curve["threshold"])
        kept = np.unique(np.linspace(0, count - 1, min(count, _CURVE_POINTS)).round()).astype(int)
        return {
            **{name: None if math.isnan(x) else x for name, x in self.metrics.items()},
            "threshold": self.threshold,
            "curve": {name: values[kept].tolist() for name, values in self.curve.items()},
            "confusions": [confusion._asdict() for confusion in self.confusions],
        }

    def rates(self) -> list[dict[str, str]]:
        """Return the rates in words, as rows of a table."""
        metrics = self.metrics
        base_rate = f"{100 * metrics.get('base_rate', 0):.3g}%"
        kinds = {
            "tpr_n": ("{:,} visits to monitored sites", MONITORED_RATES),
            "fpr_n": ("{:,} visits to other sites", UNKNOWN_RATES),
            "base_rate": (f"names at a base rate of {base_rate}", {"precision": "right"}),
            "several_n": ("{:,} traces of several loads", SEVERAL_RATES),
        }
        promises = {"tpr": metrics.get("promised_tpr"), "fpr": metrics.get("promised_fpr")}
        return [
            {
                "of": kind.format(metrics[count]) * (place == 0),
                "outcome": words,
                "rate": f"{metrics[name]:.1%}",
                "95% interval": f"{metrics[f'{name}_low']:.1%} to {metrics[f'{name}_high']:.1%}",
                "promised": "" if promises.get(name) is None else f"{promises[name]:.1%}",
            }
            for count, (kind, names) in kinds.items()
            if count in metrics
            for place, (name, words) in enumerate(names.items())
            if not math.isnan(metrics[name])
        ]


def evaluate(
    model: Identifier | Path | str,
    data: TraceSet | Path | str,
    *,
    fpr: float = DEFAULT_FPR,
    base_rate: float | None = None,
    reader: CaptureReader | None = None,
) -> VerdictMetrics:
    """Score a model on labelled traffic, and note if that has drifted since training.

    Args:
        model: A model, or its file.
        data: Traces, a folder per site, or a data set's name. A site that the model lacks is
            unknown, and a folder `A+B` holds loads of both. Files that it learned are left out.
        fpr: The share of loads of unknown sites that may get a name or a group.
        base_rate: The share of all visits that go to monitored sites, at which precision is given.
            By default it is their share of `data`.
        reader: How captures become traces, where that differs from training.
    """
    if base_rate is not None and not 0 < base_rate < 1:
        raise UserError(f"{parameter('base_rate')} is a share between 0 and 1, such as 0.01.")
    model = open_model(model, fpr)
    traces = data if isinstance(data, TraceSet) else _unseen(model, data, reader)
    judged = judge_all(model, traces.without_empty(), fpr)
    result = score([judged], base_rate)
    metrics, drift = result.metrics, DriftMonitor(model.calibration_)
    metrics["promised_fpr"] = fpr
    if base_rate and "precision" not in metrics:
        progress.note("Precision at a base rate needs visits to both monitored and other sites.")
    drift.add(load for loads in judged.loads for load in loads)
    if metrics.get("tpr_high", 1) < judged.promise - _SHORTFALL or drift.has_drifted():
        progress.note(DRIFTED)
    return result


def judge_all(model: Identifier, traces: TraceSet, fpr: float) -> LabelledVerdicts:
    """Find the loads in a whole data set, whose direction is checked once."""
    model.attack_.check(traces)
    silence = model.preparation.get("split")
    parts = map(traces.take, progress.track(list(batches(traces)), "Identifying"))
    with model.attack_.trusting_direction():
        loads = [own for part in parts for own in find_loads(model, part, fpr, 1, silence)]
    threshold = model.calibration_.threshold(fpr)
    return LabelledVerdicts(traces, loads, set(model.sites.tolist()), threshold, model.promise(fpr))


def score(parts: Sequence[LabelledVerdicts], base_rate: float | None = None) -> VerdictMetrics:
    """Score the verdicts of one model, or those of several pooled."""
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

    best = [
        max(loads, key=lambda load: (bool(load.label or load.sites), load.evidence))
        for loads in found
    ]
    candidates = np.array([load.candidates[0].label for load in best])
    named = np.array(list(map(bool, names)))
    claims = [{load.sites or (load.label,) for load in loads} - {(None,)} for loads in found]
    claimed = np.array(list(map(bool, claims)))
    pairs = zip(claims, sites.tolist(), strict=True)
    fits = np.array([bool(own) and all(site in x for x in own) for own, site in pairs])
    right, wrong = fits & named, claimed & ~fits
    dismissed = np.array([all(load.verdict == UNMONITORED for load in loads) for loads in found])
    unsure, first = ~claimed & ~dismissed, candidates == sites
    metrics: Metrics = {}
    for among, rates, outcomes in (
        (known, MONITORED_RATES, (right, fits & ~named, wrong, unsure, dismissed, first)),
        (unknown, UNKNOWN_RATES, (claimed, unsure, dismissed)),
    ):
        for name, outcome in zip(rates, outcomes, strict=True) if among.any() else ():
            metrics |= rate(name, outcome[among], sites[among])
    if known.any():
        metrics |= rate("identified", fits[known], sites[known])
    if unknown.any():
        metrics |= rate("unknown_named", named[unknown], sites[unknown])
    if known.any() and not math.isnan(promise := fmean(part.promise for part in parts)):
        metrics["promised_tpr"] = promise
    truths, single = np.where(known, sites, UNMONITORED), ~several
    if not (known.any() and unknown.any()):
        base_rate = None
    else:
        answers = np.where(named, candidates, NO_ANSWER)[single]
        scored = evaluation.open_world_rates(
            answers, truths[single], sites[single], base_rate=base_rate
        )
        metrics |= {k: x for k, x in scored.items() if k.startswith(("precision", "base_rate"))}
    if len(rows := np.flatnonzero(several)):
        scored = evaluation.multi_label([names[i] for i in rows], [wanted[i] for i in rows])
        metrics |= evaluation.prefixed("several", scored)

    evidence = np.array([load.evidence for load in best])
    curve = _curve(candidates[single], evidence[single], truths[single], base_rate)
    mistaken = (known & ~first) | (unknown & named)
    origins = np.where(traces.groups != "", traces.groups, traces.labels)
    confusions = _confusions(origins[mistaken], candidates[mistaken], named[mistaken])
    return VerdictMetrics(metrics, curve, confusions, fmean(part.threshold for part in parts))


def _unseen(model: Identifier, data: Path | str, reader: CaptureReader | None) -> TraceSet:
    """Load labelled traces, without those that the model was trained on."""
    traces = datasets.load(data, as_in_training(model, reader)).without_empty()
    several = traces.has_several_loads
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
    """Return each trace's sites. `A+B` is two, if A or B is monitored and `A+B` is not."""

    def parts(label: str, sites: set[str]) -> list[str]:
        return label.split("+") if label not in sites and sites & {*label.split("+")} else [label]

    return [
        tuple(part for label in labels for part in parts(label, sites))
        for labels, sites in zip(traces.label_sets, monitored, strict=True)
    ]


def _curve(
    sites: np.ndarray, evidence: np.ndarray, truth: np.ndarray, base_rate: float | None
) -> dict[str, np.ndarray]:
    if (truth == UNMONITORED).all():
        return dict.fromkeys(("threshold", "precision", "recall", "fpr"), np.empty(0))
    names, best = np.unique(sites, return_inverse=True)
    scores = np.zeros((len(sites), len(names)))
    scores[np.arange(len(sites)), best] = evidence - NO_EVIDENCE  # the curve takes scores above 0
    curve = evaluation.precision_recall(
        Predictions.from_scores(ClassTable.of(names), scores), truth, base_rate
    )
    return curve | {"threshold": curve["threshold"] + NO_EVIDENCE}


def _confusions(sites: np.ndarray, candidates: np.ndarray, named: np.ndarray) -> list[Confusion]:
    pairs = list(zip(sites.tolist(), candidates.tolist(), strict=True))
    names = Counter(pair for pair, is_named in zip(pairs, named, strict=True) if is_named)
    commonest = Counter(pairs).most_common(_MAX_CONFUSIONS)
    return [Confusion(*pair, visits, names[pair]) for pair, visits in commonest]
