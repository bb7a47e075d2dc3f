"""A scanner's verdicts as rates."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np

from attack_attribution.classes import PARAMETERS, AttackClass
from attack_attribution.corpus import Corpus
from attack_attribution.scanning import Verdict
from attack_attribution.scanning.verdict import UNKNOWN
from forensic_core.evaluation import rate
from forensic_core.evaluation.intervals import Metrics

TOLERANCE = 0.25
PROBABILITY_BINS = np.array([0.02, 0.1, 0.5, 0.9, 0.98])


@dataclass(frozen=True)
class Scanned:
    """Verdicts and the photos behind them. For attacked images, also the truth."""

    verdicts: np.ndarray
    photos: np.ndarray
    truths: np.ndarray
    #: Epsilon; for an L2 attack, twice its root mean square. Zero for clean images.
    strengths: np.ndarray

    @classmethod
    def clean(cls, verdicts: Sequence[Verdict], photos: Sequence[str]) -> Self:
        truths = np.full(len(photos), AttackClass())
        return cls(np.array(verdicts), np.array(photos), truths, np.zeros(len(photos)))

    @classmethod
    def attacked(cls, verdicts: Sequence[Verdict], corpus: Corpus) -> Self:
        truths = [AttackClass.parse(label) for label in corpus.labels]
        strengths = [
            2 * record.l2 / np.sqrt(3) / (record.view["size"] or 1)
            if t.family == "l2"
            else t.epsilon
            for t, record in zip(truths, corpus.records, strict=True)
        ]
        return cls(
            np.array(verdicts), corpus.column("photo"), np.array(truths), np.array(strengths)
        )

    @classmethod
    def join(cls, parts: Sequence[Self]) -> Self:
        return cls(*map(np.concatenate, zip(*(vars(part).values() for part in parts), strict=True)))

    def where(self, rows: np.ndarray) -> Self:
        return type(self)(*(column[rows] for column in vars(self).values()))

    def said(self, name: str) -> np.ndarray:
        return np.array([getattr(verdict, name) for verdict in self.verdicts], dtype=object)

    def true(self, name: str) -> np.ndarray:
        return np.array([getattr(truth, name) for truth in self.truths], dtype=object)

    def rate(self, name: str, hits: np.ndarray) -> Metrics:
        return rate(name, hits, self.photos)


def verdicts(group: str, scanned: Scanned) -> Metrics:
    said = scanned.said("verdict")
    flagged = scanned.rate(f"{group}_flagged", said == "adversarial")
    return flagged | scanned.rate(f"{group}_inconclusive", said == "inconclusive")


def attribution(group: str, scanned: Scanned) -> Metrics:
    """Detection, and then how those that were caught were named."""
    metrics = verdicts(group, scanned)
    caught = scanned.where(scanned.said("verdict") == "adversarial")
    for said, true in (("attack", "family"), ("victim", "victim")):
        metrics |= caught.rate(f"{group}_{true}_right", caught.said(said) == caught.true(true))
        metrics |= caught.rate(f"{group}_{true}_unknown", caught.said(said) == UNKNOWN)
    bounded = caught.where(caught.true("family") != "l2")
    return metrics | bounded.rate(f"{group}_epsilon_close", _close(bounded, "epsilon"))


def estimation(scanned: Scanned) -> Metrics:
    """For each parameter: how often it is given and, when it is, close and inside its interval."""
    caught = scanned.where(scanned.said("verdict") == "adversarial")
    metrics: Metrics = {}
    for name in PARAMETERS:
        families = ["pgd", "momentum", *(["fgsm"] if name == "epsilon" else [])]
        asked = caught.where(np.isin(caught.true("family"), families))
        has_value = ~np.isnan(asked.said(name).astype(float))
        given = asked.where(has_value)
        low, high = np.reshape([spans[name] for spans in given.said("intervals")], (-1, 2)).T
        truth = given.true(name).astype(float)
        metrics |= asked.rate(f"{name}_given", has_value)
        metrics |= given.rate(f"{name}_close", _close(given, name))
        metrics |= given.rate(f"{name}_covered", (low <= truth) & (truth <= high))
    return metrics


def calibration(harmless: Scanned, attacked: Scanned) -> tuple[float, list[dict[str, float]]]:
    """The expected calibration error and its bins, with both kinds of image weighing the same."""
    parts = [part.said("probability").astype(float) for part in (harmless, attacked)]
    parts = [part[~np.isnan(part)] for part in parts]
    probabilities, counts = np.concatenate(parts), [len(part) for part in parts]
    truth, weights = np.repeat([0, 1], counts), np.repeat(0.5 / np.array(counts), counts)
    bin_of = np.digitize(probabilities, PROBABILITY_BINS)
    bins = [
        {
            "images": int(inside.sum()),
            "weight": weights[inside].sum(),
            "said": np.average(probabilities[inside], weights=weights[inside]),
            "true": np.average(truth[inside], weights=weights[inside]),
        }
        for inside in np.unique(bin_of)[:, None] == bin_of
    ]
    return sum(row["weight"] * abs(row["said"] - row["true"]) for row in bins), bins


def _close(scanned: Scanned, name: str) -> np.ndarray:
    ratios = scanned.said(name).astype(float) / scanned.true(name).astype(float)
    return np.abs(ratios - 1) <= TOLERANCE
