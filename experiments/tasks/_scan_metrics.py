"""A scanner's verdicts as rates."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np

from attack_attribution.classes import CLEAN, PARAMETERS, UNKNOWN, AttackClass
from attack_attribution.corpus import Corpus, Record
from attack_attribution.scanning import Verdict
from forensic_core.evaluation import rate
from forensic_core.evaluation.intervals import Metrics

#: An estimate is close if it is off by at most this share of the true value.
TOLERANCE = 0.25
PROBABILITY_BINS = np.array([0.02, 0.1, 0.5, 0.9, 0.98])
#: The families whose epsilon bounds every value.
BOUNDED = ("fgsm", "pgd", "momentum", "translation_invariant", "square")
#: An attack is near the limit up to this many times it.
NEAR_LIMIT = 1.5
#: Stands for the limit of an image that has none.
NO_LIMIT = 255


@dataclass(frozen=True)
class Scanned:
    """Scanned images: each one's verdict, its source photo and, if attacked, the true attack."""

    verdicts: np.ndarray
    photos: np.ndarray
    truths: np.ndarray
    #: Epsilon or, where there is none, twice the change's root mean square. Zero if benign.
    strengths: np.ndarray
    #: Whether the saved image fools its victim.
    working: np.ndarray

    @classmethod
    def benign(cls, verdicts: Sequence[Verdict], photos: Sequence[str]) -> Self:
        truths = np.full(len(photos), AttackClass())
        return cls(
            np.array(verdicts),
            np.array(photos),
            truths,
            np.zeros(len(photos)),
            np.zeros(len(photos), bool),
        )

    @classmethod
    def attacked(cls, verdicts: Sequence[Verdict], corpus: Corpus) -> Self:
        truths, strengths = corpus.column("meaning"), np.array([*map(strength, corpus.records)])
        working = corpus.column("fooled").astype(bool)
        return cls(np.array(verdicts), corpus.column("photo"), truths, strengths, working)

    @classmethod
    def join(cls, parts: Sequence[Self]) -> Self:
        return cls(*map(np.concatenate, zip(*(vars(part).values() for part in parts), strict=True)))

    @property
    def flagged(self) -> np.ndarray:
        return self.said("verdict") == "adversarial"

    def where(self, rows: np.ndarray) -> Self:
        return type(self)(*(column[rows] for column in vars(self).values()))

    def said(self, name: str) -> np.ndarray:
        """Return this field of each verdict."""
        return np.array([getattr(verdict, name) for verdict in self.verdicts], dtype=object)

    def true(self, name: str) -> np.ndarray:
        """Return this field of each true attack."""
        return np.array([getattr(truth, name) for truth in self.truths], dtype=object)

    def rate(self, name: str, hits: np.ndarray) -> Metrics:
        return rate(name, hits, self.photos)


def strength(record: Record) -> float:
    """Return an attack's epsilon or, where it has none, twice its root mean square."""
    if record.meaning.family in BOUNDED and record.meaning.epsilon:
        return record.meaning.epsilon
    return round(2 * record.l2 / np.sqrt(3) / (record.view["size"] or 1), 1)


def verdicts(group: str, scanned: Scanned) -> Metrics:
    said = scanned.said("verdict")
    return (
        scanned.rate(f"{group}_flagged", scanned.flagged)
        | scanned.rate(f"{group}_inconclusive", said == "inconclusive")
        | scanned.rate(f"{group}_cleared", said == CLEAN)
    )


def attribution(group: str, scanned: Scanned) -> Metrics:
    """Detection, and then how those that were caught were named."""
    metrics, caught = verdicts(group, scanned), scanned.where(scanned.flagged)
    for said, true in (("attack", "family"), ("victim", "victim")):
        right = caught.said(said) == caught.true(true)
        metrics |= caught.rate(f"{group}_{true}_right", right)
        metrics |= caught.rate(f"{group}_{true}_wrong", ~right & (caught.said(said) != UNKNOWN))
    bounded = caught.where(np.isin(caught.true("family"), BOUNDED))
    return metrics | bounded.rate(f"{group}_epsilon_close", _close(bounded, "epsilon"))


def limits(group: str, attacked: Scanned, benign: Scanned) -> Metrics:
    """Return the detection rates of attacks below, near and above the scanner's `limit`.

    That is the least epsilon that it claims to catch, as given for the same photo unattacked.
    """
    given = dict(zip(benign.photos, benign.said("limit").astype(float), strict=True))
    ratios = attacked.strengths / np.array([given.get(x, np.nan) for x in attacked.photos])
    ratios[~np.isin(attacked.true("family"), BOUNDED)] = np.nan
    bands = {"below": ratios < 1, "at": (ratios >= 1) & (ratios <= NEAR_LIMIT), "from": ratios >= 1}
    metrics = {f"{group}_limit": float(np.median(np.nan_to_num([*given.values()], nan=NO_LIMIT)))}
    for name, rows in bands.items():
        band = attacked.where(rows)
        metrics |= band.rate(f"{group}_{name}_limit", band.flagged)
    return metrics


def estimation(scanned: Scanned) -> Metrics:
    """For each parameter: how often it is given and, when it is, close and inside its interval."""
    caught = scanned.where(scanned.flagged)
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


def calibration(benign_images: Scanned, attacked: Scanned) -> tuple[float, list[dict[str, float]]]:
    """The expected calibration error and its bins, with both kinds of image weighing the same."""
    parts = [part.said("probability").astype(float) for part in (benign_images, attacked)]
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
