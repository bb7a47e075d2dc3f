"""Where page loads begin: a logistic regression on each mark and the marks around it."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
from scipy.sparse import csr_array

from forensic_core.estimator import Method
from traffic_fingerprinting.attacks._ngram.tokens import hashed, octaves
from traffic_fingerprinting.loads import scenes
from traffic_fingerprinting.loads.marks import Marks
from traffic_fingerprinting.traces import TraceSet

_SLOTS = 1 << 16  # weights, among which the features are hashed
_SCENES, _LOADS = 500, 4
_MOST_PACKETS = 1_000_000  # in all scenes
_MOST_NEGATIVES = 25_000
_GAPS = 0.01, 60.0  # seconds between loads, and of the pauses put into visits
_OVERLAPPING, _PAUSED = 0.35, 0.3  # of the loads
_KEPT = 0.7  # of the features in training, so that no single one is relied on
_PENALTY = 0.5
_STEPS = 40


@dataclass(kw_only=True)
class Onsets(Method):
    seed: int = 0

    def fit(self, visits: TraceSet, by_size: bool) -> Self:
        rng = np.random.default_rng(self.seed)
        made, alone = _practice_scenes(visits, rng)
        marks = Marks.of(made.traces, by_size)
        truth = np.zeros((len(marks), 2), bool)
        openers = np.searchsorted(marks.packets, made.openers)
        truth[openers, 0] = truth[openers[alone], 1] = True
        # Most marks lie deep in a load and are easy, so only a share of those is learned from.
        telling = truth[:, 0] | (marks.pauses >= np.quantile(marks.pauses, 0.9, method="lower"))
        chance = np.where(telling, 1, min(1, _MOST_NEGATIVES / len(marks)))
        at = np.flatnonzero((rng.random(len(marks)) < chance) & np.isfinite(marks.pauses))
        slots = np.column_stack(list(_features(marks, at)))
        kept = rng.random(slots.shape) < _KEPT
        table = csr_array(
            (np.full(kept.sum(), 1 / _KEPT), slots[kept], np.append(0, kept.sum(axis=1).cumsum())),
            (len(at), _SLOTS),
        )
        self.weights_ = _logistic_regression(table, truth[at], 1 / chance[at])
        return self

    def chances(self, marks: Marks) -> tuple[np.ndarray, np.ndarray]:
        """For each mark: that a load starts here, and that one does with no other under way."""
        every = np.arange(len(marks))
        logits = sum((self.weights_[slots] for slots in _features(marks, every)), np.float32(0))
        opens, alone = _sigmoid(np.asarray(logits)).T
        return opens, alone


def _practice_scenes(
    visits: TraceSet, rng: np.random.Generator
) -> tuple[scenes.Scenes, np.ndarray]:
    """Loads in turn and overlapping, and which of them start after all before them have ended."""
    count = int(np.clip(_MOST_PACKETS / _LOADS / visits.lengths.mean(), 20, _SCENES))
    loads = _with_pauses(visits.take(scenes.draw(visits, np.full(count, _LOADS), rng).ravel()), rng)
    members = np.arange(len(loads)).reshape(count, _LOADS)
    lasting = scenes.durations(loads)[members]
    overlaps = -lasting * rng.random(members.shape)
    together = (rng.random(members.shape) < _OVERLAPPING) & visits.has_times
    gaps = np.where(together, overlaps, scenes.random_gaps(_GAPS, members.shape, rng))
    starts = scenes.in_turn(loads, members, gaps)
    quiet_from = np.maximum.accumulate(starts + lasting, axis=1)
    alone = np.column_stack([np.ones(count, bool), starts[:, 1:] > quiet_from[:, :-1]])
    return scenes.merge(loads, members, starts), alone.ravel()


def _with_pauses(visits: TraceSet, rng: np.random.Generator) -> TraceSet:
    """Some visits stall, so that silence alone is not taken for the start of a load."""
    if visits.times is None:
        return visits
    stalls = scenes.random_gaps(_GAPS, (len(visits),), rng) * (rng.random(len(visits)) < _PAUSED)
    moments = scenes.durations(visits) * rng.random(len(visits))
    late = visits.times > np.repeat(moments, visits.lengths)
    return replace(visits, times=visits.times + late * np.repeat(stalls, visits.lengths))


def _features(marks: Marks, at: np.ndarray) -> Iterator[np.ndarray]:
    """Feature after feature, the slot that it takes at each of these marks."""
    for kind, columns in enumerate(_kinds(marks, at)):
        yield (hashed(kind, columns) % np.uint64(_SLOTS)).astype(np.int32)


def _kinds(marks: Marks, at: np.ndarray) -> Iterator[tuple[np.ndarray, ...]]:
    def near(values: np.ndarray, step: int) -> np.ndarray:
        """Each mark's neighbour's value, or 0 past the ends of its trace."""
        others = np.clip(at + step, 0, len(marks) - 1)
        return values[others] * (marks.rows[others] == marks.rows[at])

    def span(seconds: np.ndarray, steps: int = 1) -> np.ndarray:
        return octaves(np.minimum(np.abs(seconds), _GAPS[1]) * 500, steps)

    exact, fine, rough = marks.objects, octaves(marks.objects, 6), octaves(marks.objects, 1)
    pause = span(marks.pauses[at])
    yield (np.zeros_like(at),)
    yield (pause,)
    yield (span(marks.pauses[at], 2),)
    yield pause // 2, rough[at]
    for step in range(-3, 6):
        yield (near(exact, step),)
        yield (near(fine, step),)
        yield near(rough, step), near(rough, step + 1), near(rough, step + 2)
    for step in 1, 2, 3:
        yield exact[at], near(exact, step)
        yield fine[at], near(fine, step)
        yield near(fine, -step), near(fine, -step - 1)
    for step in -12, -4, 1, 2, 4, 12:
        yield np.sign(rough[at]), span(near(marks.times, step) - marks.times[at])


def _logistic_regression(table: csr_array, truth: np.ndarray, counts: np.ndarray) -> np.ndarray:
    """(slots, outcomes) float32 weights, where each row stands for `counts` of its kind."""
    from scipy.optimize import minimize  # prediction should not wait for this import

    used = np.flatnonzero(np.bincount(table.indices) > 2)
    table = table[:, used]
    # Common features get smaller steps, which lets the search settle in few of them.
    scale = (1 + np.bincount(table.indices, minlength=len(used))[:, None] / 50) ** -0.5

    def loss(flat: np.ndarray) -> tuple[float, np.ndarray]:
        weights = flat.reshape(len(used), -1) * scale
        logits = table @ weights
        value = counts @ (np.logaddexp(0, logits) - truth * logits).sum(axis=1)
        slope = table.T @ (counts[:, None] * (_sigmoid(logits) - truth)) + 2 * _PENALTY * weights
        return value + _PENALTY * (weights**2).sum(), (slope * scale).ravel()

    start = np.zeros(len(used) * truth.shape[1])
    best = minimize(loss, start, jac=True, method="L-BFGS-B", options={"maxiter": _STEPS})
    weights = np.zeros((_SLOTS, truth.shape[1]), np.float32)
    weights[used] = best.x.reshape(len(used), -1) * scale
    return weights


def _sigmoid(logits: np.ndarray) -> np.ndarray:
    return (1 + np.tanh(logits / 2)) / 2
