"""When the matcher's score is enough to name a site among overlapping loads."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from forensic_core import progress
from forensic_core.estimator import Method
from traffic_fingerprinting.loads import scenes
from traffic_fingerprinting.loads.matcher import Matcher
from traffic_fingerprinting.traces import TraceSet

WRONG_NAMES_PER_FPR = 10  # at a false-positive rate of 1 %, a tenth of these names may be wrong
_SCENES = 200  # in each fold
_MOST_PACKETS = 300_000  # in those scenes
_ENOUGH_VISITS = 600
_LEAST_SCORE = 0.1
_SLACK = 0.005  # of F1 is given up for a lower threshold, since later visits score lower
_SPLIT_VISITS = 0.005  # of single visits may show a second site


@dataclass(kw_only=True)
class Crowd(Method):
    seed: int = 0

    def fit(self, visits: TraceSet, by_visit: np.ndarray, by_site: np.ndarray) -> Self:
        """Score merged visits with matchers that saw neither them nor some of their sites."""
        rng = np.random.default_rng(self.seed)
        scores, right, seconds, there = [np.empty(0)], [np.empty(0, bool)], [np.empty(0)], 0
        folds = np.unique(by_visit[by_visit >= 0])[::-1]
        for fold in progress.track(folds, "Merging visits"):
            held, learned = by_visit == fold, (by_visit != fold) & (by_site != fold)
            if sum(map(len, seconds)) >= _ENOUGH_VISITS or len(set(visits.labels[learned])) < 2:
                continue
            matcher, singles = Matcher().fit(visits.take(learned)), visits.take(held)
            count = int(np.clip(_MOST_PACKETS / 2.5 / singles.lengths.mean(), 10, _SCENES))
            members = scenes.draw(singles, rng.integers(2, 4, count), rng)
            merged = scenes.merge(
                singles, members, scenes.overlapping(singles, members, rng)
            ).traces
            truth = (merged.tabs[:, :, None] == matcher.sites_).any(axis=1)
            found = matcher.scores(merged)
            scores.append(found[found > _LEAST_SCORE])
            right.append(truth[found > _LEAST_SCORE])
            seconds.append(runner_up(matcher.scores(singles)))
            there += int(truth.sum())
        order = np.argsort(-np.concatenate(scores))
        hits = np.cumsum(np.concatenate(right)[order])
        names = np.arange(1, len(hits) + 1)
        f1 = 2 * hits / (names + there)
        worthwhile = names[f1 >= f1.max(initial=0) - _SLACK].max(initial=0)
        ranked = np.concatenate(scores)[order]
        self.scores_ = _halfway_to_next(ranked)[:worthwhile]
        self.wrong_ = (1 - hits / names)[:worthwhile]
        second = np.concatenate(seconds)
        self.second_ = float(np.quantile(second, 1 - _SPLIT_VISITS)) if len(second) else 1.0
        return self

    def threshold(self, fpr: float) -> float:
        """The score to exceed. It is the lowest with nearly the best F1 and few wrong names."""
        allowed = self.scores_[self.wrong_ <= WRONG_NAMES_PER_FPR * fpr]
        return float(allowed[-1]) if len(allowed) else float(self.scores_.max(initial=1.0))


def runner_up(scores: np.ndarray) -> np.ndarray:
    """Each row's second highest score; 0 with a single site."""
    return np.sort(scores, axis=1)[:, -2] if scores.shape[1] > 1 else np.zeros(len(scores))


def _halfway_to_next(falling: np.ndarray) -> np.ndarray:
    return (falling + np.append(falling[1:], _LEAST_SCORE)) / 2
