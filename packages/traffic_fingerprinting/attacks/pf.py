"""Probabilistic Fingerprinting: packets as words, PLSI topics as features, then kNN."""

from dataclasses import dataclass
from typing import ClassVar

import numpy as np
from scipy.sparse import csr_array

from forensic_core.errors import unknown
from forensic_core.estimator import State
from traffic_fingerprinting import symbols
from traffic_fingerprinting.attack import Attack
from traffic_fingerprinting.attacks import _neighbours, _topics
from traffic_fingerprinting.traces import TraceSet

# The paper's equation for similarity is lost; these are its candidates, and the plain distance.
WEIGHTINGS = {
    "ratio": lambda shared, distance: shared / distance,
    "damped": lambda shared, distance: shared / (1 + distance),
    "none": lambda shared, distance: 1 / distance,
}
_CHOICES = {
    "metric": ["euclidean", "cosine"],
    "compare_to": ["trace", "class"],
    "weighting": [*WEIGHTINGS, "auto"],
    "shared": ["distinct", "repeated"],
    "known": ["fitted", "folded"],
}
_TRIAL_QUERIES = 2000  # training traces on which `weighting="auto"` compares those


@dataclass(kw_only=True)
class PF(Attack):
    """The paper's attack. It sees how often each size occurs, and neither order nor time.

    Args:
        topics: By default as in the paper: 150, or 400 from 200 sites up.
        iterations: Of EM, in training and in fold-in.
        neighbours: How many training traces vote.
        bin_width: The bytes of size that one word covers.
        metric: `euclidean` or `cosine`.
        compare_to: `trace`, or `class` for a site's mean topics and mean shared words.
        weighting: A key of `WEIGHTINGS`, or `auto` for the best in leave-one-out on training.
        shared: `distinct` words, or `repeated`, where a word counts as often as both hold it.
        known: Training traces keep their `fitted` topics, or are `folded` in like test traces.
    """

    needs_sizes: ClassVar[bool] = True

    topics: int | None = None
    iterations: int = 50
    neighbours: int = 1
    bin_width: int = symbols.BIN_WIDTH
    metric: str = "euclidean"
    compare_to: str = "trace"
    weighting: str = "ratio"
    shared: str = "distinct"
    known: str = "fitted"

    def __post_init__(self) -> None:
        super().__post_init__()
        for name, choices in _CHOICES.items():
            if getattr(self, name) not in choices:
                raise unknown(name, getattr(self, name), choices)

    def _fit(self, traces: TraceSet, targets: np.ndarray) -> None:
        order = np.argsort(targets, kind="stable")
        self.counts_, self.targets_ = word_counts(traces, self.bin_width)[order], targets[order]
        self.idf_ = inverse_frequencies(self.counts_)
        topics = self.topics or (150 if len(self.classes_) < 200 else 400)
        self.mixtures_, self.topics_ = self._fit_topics(self.counts_, topics)
        if self.known == "folded":
            self.mixtures_ = self._fold_in(self.counts_, self.topics_)
        self.weighting_ = self._best_weighting() if self.weighting == "auto" else self.weighting

    def settings_used(self) -> State:
        return super().settings_used() | {"topics": self.mixtures_.shape[1]}

    def _fit_topics(self, counts: csr_array, topics: int) -> tuple[np.ndarray, np.ndarray]:
        return _topics.fit_plsi(tf_idf(counts, self.idf_), topics, self.iterations, self.seed)

    def _fold_in(self, counts: csr_array, topics: np.ndarray) -> np.ndarray:
        return _topics.fold_in_plsi(tf_idf(counts, self.idf_), topics, self.iterations)

    def _scores(self, traces: TraceSet) -> np.ndarray:
        counts = word_counts(traces, self.bin_width)
        mixtures = self._fold_in(counts, self.topics_)
        known_words, weigh = self._words(self.counts_), WEIGHTINGS[self.weighting_]
        by_class = self.compare_to == "class"
        known = self._points(self._class_means(self.mixtures_) if by_class else self.mixtures_)

        def similarity(rows: slice) -> np.ndarray:
            shared = self._shared(self._words(counts[rows]), known_words)
            shared = self._class_means(shared.T).T if by_class else shared
            return weigh(shared, self._distances(self._points(mixtures[rows]), known))

        if by_class:
            blocks = _neighbours.blocks(len(traces), len(self.targets_))
            return np.concatenate([similarity(rows) for rows in blocks])
        return _neighbours.vote(similarity, len(traces), self.targets_, self.neighbours)

    def _best_weighting(self) -> str:
        points, words = self._points(self.mixtures_), self._words(self.counts_)
        tried = np.random.default_rng(self.seed).permutation(len(points))[:_TRIAL_QUERIES]
        hits = dict.fromkeys(WEIGHTINGS, 0)
        for block in _neighbours.blocks(len(tried), len(points)):
            rows = tried[block]
            shared = self._shared(words[rows], words)
            distances = self._distances(points[rows], points)
            distances[np.arange(len(rows)), rows] = np.inf
            for name, weigh in WEIGHTINGS.items():
                nearest = weigh(shared, distances).argmax(axis=1)
                hits[name] += np.sum(self.targets_[nearest] == self.targets_[rows])
        return max(hits, key=hits.__getitem__)

    def _points(self, mixtures: np.ndarray) -> np.ndarray:
        points = mixtures.astype(np.float64)
        if self.metric == "cosine":
            points /= np.linalg.norm(points, axis=1, keepdims=True)
        return points

    def _distances(self, points: np.ndarray, known: np.ndarray) -> np.ndarray:
        distances = _neighbours.euclidean(points, known)
        return distances**2 / 2 if self.metric == "cosine" else distances  # 1 - cos, on a sphere

    def _words(self, counts: csr_array) -> np.ndarray:
        return (counts.sign() if self.shared == "distinct" else counts).toarray()

    def _shared(self, words: np.ndarray, known: np.ndarray) -> np.ndarray:
        if self.shared == "distinct":
            return words @ known.T
        return np.array([np.minimum(known[:, row > 0], row[row > 0]).sum(axis=1) for row in words])

    def _class_means(self, rows: np.ndarray) -> np.ndarray:
        _, starts, sizes = np.unique(self.targets_, return_index=True, return_counts=True)
        return np.add.reduceat(rows, starts) / sizes[:, None]


def word_counts(traces: TraceSet, bin_width: int = symbols.BIN_WIDTH) -> csr_array:
    """(traces, words): how often each trace holds each word."""
    words = symbols.words(traces.sizes, bin_width)
    counts = csr_array(
        (np.ones(len(words), np.float32), words, traces.offsets.copy()),
        shape=(len(traces), symbols.vocabulary_size(bin_width)),
    )
    counts.sum_duplicates()
    return counts


def inverse_frequencies(counts: csr_array) -> np.ndarray:
    """log(traces / traces holding the word), and 0 for a word that none holds."""
    holders = np.bincount(counts.indices, minlength=counts.shape[1])
    return np.log(counts.shape[0] / np.maximum(holders, 1)) * (holders > 0)


def tf_idf(counts: csr_array, idf: np.ndarray) -> csr_array:
    """(traces, words): each word's share of its trace, times its inverse frequency."""
    weighted = csr_array(counts * idf / counts.sum(axis=1)[:, None], dtype=np.float32)
    weighted.eliminate_zeros()
    return weighted
