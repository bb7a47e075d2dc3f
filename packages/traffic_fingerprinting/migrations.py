"""Migrations of the traffic models that earlier releases stored.

Version 1 of the identifier (release 0.1.0) had only an attack. Version 2 (release 0.2.0) added the
matcher. Neither kept its training visits, so neither can be calibrated again: both keep the score
on which they were calibrated.
"""

import math
from dataclasses import dataclass, field
from typing import Any, TypeVar

import numpy as np
from scipy.sparse import csr_array

from forensic_core.estimator import Method, State
from forensic_core.evaluation import threshold_at
from forensic_core.predictions import UNMONITORED
from traffic_fingerprinting.attack import Attack
from traffic_fingerprinting.identification.calibration import (
    NO_EVIDENCE,
    Evidence,
    Scores,
    SiteCalibration,
    margins,
)
from traffic_fingerprinting.identification.drift import TunnelCheck
from traffic_fingerprinting.identification.matcher import Matcher
from traffic_fingerprinting.identification.segmentation import FEATURE_SLOTS, MAX_LOADS, Segmenter
from traffic_fingerprinting.tokens import FULL_PACKET

M = TypeVar("M", bound=Method)
_TINY = np.finfo(float).tiny


@dataclass(kw_only=True)
class LogOddsCalibration(SiteCalibration):
    """The score and threshold of release 0.1.0: the best site's log-odds against all others."""

    is_site_: np.ndarray = field(init=False)
    leads_: dict[str, float] = field(init=False)  # each score's usual margin, which is its unit
    power_: float = field(init=False)  # undoes the attack's own softmax temperature
    floor_: float = field(init=False)

    def evidence(self, scores: Scores) -> Evidence:
        probabilities = scores.probabilities**self.power_
        best = np.where(self.is_site_, probabilities, -1).argmax(axis=1)
        is_best = np.arange(probabilities.shape[1]) == best[:, None]
        margin = self._margins(probabilities[is_best], np.where(is_best, 0, probabilities), scores)
        answered = is_best & probabilities.any(axis=1, keepdims=True)
        evidence = np.where(answered, margin[:, None], NO_EVIDENCE)[:, self.is_site_]
        return Evidence(evidence, evidence)

    def _margins(self, best: np.ndarray, others: np.ndarray, scores: Scores) -> np.ndarray:
        odds = np.log(best + _TINY) - np.log(others.sum(axis=1) + _TINY)
        return np.maximum(odds / self.leads_["attack"], NO_EVIDENCE / 2)

    def _threshold(self, fpr: float) -> float:
        bound = threshold_at(self.unknown_, fpr)
        above = self.known_site_[self.known_site_ > bound]
        gap = float(np.median(above)) - bound if len(above) else 0.0
        return bound + 0.75 * max(0.0, 1 - fpr * (self.unknown_sites + 1)) * gap


@dataclass(kw_only=True)
class MeanMarginCalibration(LogOddsCalibration):
    """The score of release 0.2.0, a mean of two margins, with today's threshold."""

    _threshold = SiteCalibration._threshold

    def evidence(self, scores: Scores) -> Evidence:
        single = super().evidence(scores).site
        mixed = margins(scores.matcher, MAX_LOADS)
        # The matcher names overlapping loads, each with the evidence of the second strongest.
        second = np.sort(mixed)[:, -2:-1].max(axis=1, keepdims=True, initial=NO_EVIDENCE)
        evidence = np.maximum(single, np.minimum(mixed, second) / self.leads_["matcher"])
        return Evidence(evidence, evidence)

    def _margins(self, best: np.ndarray, others: np.ndarray, scores: Scores) -> np.ndarray:
        site = scores.probabilities[:, self.is_site_].argmax(axis=1)
        is_best = np.arange(scores.matcher.shape[1]) == site[:, None]
        margin = {
            "attack": np.log(best + self.floor_) - np.log(others.max(axis=1) + self.floor_),
            "matcher": scores.matcher[is_best] - scores.matcher.max(1, where=~is_best, initial=0),
        }
        scaled = [margin[name] / self.leads_[name] for name in margin]
        return np.average(np.clip(scaled, -3, 3), axis=0, weights=[0.6, 0.4])


def migrate_identifier(learned: State) -> State:
    """Return what an identifier of version 1 or 2 learned, as version 3 holds it."""
    attack, matcher, tunnel = learned["attack_"], learned.get("matcher_"), learned.get("tunnel_")
    sites = attack.classes_[attack.classes_ != UNMONITORED]
    common = tunnel.learned if tunnel else {"habits_": np.zeros(2 * FULL_PACKET), "least_": 0.0}
    return {
        **{name: learned[name] for name in ("attack_", "visits_", "accuracy_", "look_alikes_")},
        "training_": {},
        "digests_": learned.get("digests_", np.empty(0, np.int64)),
        "matcher_": matcher or _empty_matcher(sites),
        "segmenter_": _segmenter(learned["limits_"].learned, learned.get("onsets_")),
        "tunnel_": _fitted(
            TunnelCheck,
            resolution_=attack.resolution_,
            weights_=common["habits_"],
            threshold_=common["least_"],
        ),
        "calibration_": _calibration(
            learned["calibration_"].learned, attack, learned["accuracy_"]["accuracy_n"]
        ),
    }


def _fitted(kind: type[M], **learned: Any) -> M:
    method = kind()
    vars(method).update(learned)
    return method


def _empty_matcher(sites: np.ndarray) -> Matcher:
    weights = csr_array((1, len(sites)), dtype=np.float32)
    tokens = {"vocabulary_": np.zeros(1, np.uint32), "weights_": weights}
    return _fitted(Matcher, sites_=sites, by_size_=True, resolution_=1, **tokens)


def _segmenter(limits: State, onsets: Any) -> Segmenter:
    """Return the segmenter. Without a start detector, it cuts only at long pauses."""
    largest = limits["most_bytes_"]
    return _fitted(
        Segmenter,
        has_times_=limits.get("has_times_", True),
        least_bytes_=limits["least_bytes_"],
        most_bytes_=1.5 * max(largest.values()) if isinstance(largest, dict) else largest,
        most_packets_=limits.get("most_packets_", math.inf),
        pause_=limits["pause_"],
        seconds_=limits.get("seconds_", math.inf),
        objects_=limits.get("marks_") or 2**40,
        weights_=onsets.learned["weights_"] if onsets else -np.ones((FEATURE_SLOTS, 2), np.float32),
    )


def _calibration(old: State, attack: Attack, tested: int) -> SiteCalibration:
    if "leads_" not in old:  # version 1 kept bare log-odds, and only those of right answers
        positive = old["known_"][old["known_"] > 0]
        usual = float(np.median(positive)) if len(positive) else 1.0
        known = np.append(old["known_"] / usual, [NO_EVIDENCE] * (tested - len(old["known_"])))
        old = old | {"leads_": {"attack": usual}, "known_": known, "right_": known > NO_EVIDENCE}
        old["unknown_"] = old["unknown_"] / usual
    is_site, sharpness = attack.classes_ != UNMONITORED, vars(attack).get("sharpness_")
    right = np.where(old["right_"], old["known_"], NO_EVIDENCE)
    return _fitted(
        MeanMarginCalibration if "matcher" in old["leads_"] else LogOddsCalibration,
        is_site_=is_site,
        leads_=old["leads_"],
        power_=20 / sharpness if sharpness else 1.0,
        floor_=_TINY if sharpness else 1e-9,
        scales_=np.ones(is_site.sum()),
        groups_=np.arange(is_site.sum()),
        confusions_={},
        unknown_=old["unknown_"],
        unknown_groups_=np.arange(len(old["unknown_"])) % max(old["sites_"], 1),
        known_=old["known_"],
        known_group_=right,
        known_site_=right,
        known_sites_=np.full(len(right), -1),
        latest_=np.ones(len(right), bool),
    )
