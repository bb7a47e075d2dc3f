"""Telltrace's own attack: kernel ridge regression on n-grams and profiles of a trace."""

from dataclasses import dataclass, replace
from typing import ClassVar, Self

import numpy as np
from scipy.sparse import csr_array

from forensic_core.errors import UserError
from forensic_core.predictions import UNMONITORED
from traffic_fingerprinting.attack import Attack
from traffic_fingerprinting.attacks._ngram.features import Embedder, stack
from traffic_fingerprinting.attacks._ngram.kernel import Embedding, Index, coverage
from traffic_fingerprinting.traces import TraceSet

_PAIRS_PER_BATCH = 30_000_000
_MIN_RIDGE = 1e-3  # below this, single precision cannot factorise the kernel of duplicates


@dataclass(kw_only=True)
class NGram(Attack):
    """Uses sizes, order and times where they exist, and learns how far to trust each."""

    version: ClassVar[int] = 3
    uses_times: ClassVar[bool] = True

    ridge: float = 0.05
    expert_size: int = 2000  # traces; a set of up to five times this is solved whole

    def __post_init__(self) -> None:
        if not (self.ridge >= _MIN_RIDGE and self.expert_size >= 10):
            raise UserError(f"ngram needs ridge >= {_MIN_RIDGE} and expert_size >= 10.")

    def refit(self, traces: TraceSet) -> Self:
        """Return a copy fitted to other labelled traces, with this one's weights and softmax."""
        fitted = replace(self)
        vars(fitted)["_tuned"] = self
        return fitted.fit(traces, traces.labels)

    def predict_with_support(self, traces: TraceSet) -> tuple[np.ndarray, np.ndarray]:
        """Return the probabilities and the regression's own scores, both (n, classes)."""
        self.check(traces)
        scores = self._class_scores(self._as_learned(traces))
        odds = self._odds(scores)
        return odds / odds.sum(axis=1, keepdims=True), scores

    def _fit(self, traces: TraceSet, targets: np.ndarray) -> None:
        # Imported here, as prediction should not wait for SciPy's solvers to load.
        from traffic_fingerprinting.attacks._ngram import fitting

        rng = np.random.default_rng(self.seed)
        monitored = self.classes_ != UNMONITORED
        sites = np.where(monitored, np.cumsum(monitored) - 1, -1)[targets]

        self.embedder_ = Embedder()
        postings, self.profiles_ = self.embedder_.learn(traces)
        tuned: NGram | None = vars(self).pop("_tuned", None)
        if tuned and tuned.weights_.keys() != {*postings, *self.profiles_}:
            tuned = None
        self.weights_: dict[str, float] = (
            tuned.weights_
            if tuned
            else fitting.weigh_families(postings, self.profiles_, sites, self.ridge, rng)
        )
        self.postings_ = stack(postings, self.weights_)
        del postings

        embedding = Embedding(self.postings_.T.tocsr(), self.profiles_)
        labelled = traces.labelled(self.classes_[targets])
        held_out = (
            np.full(len(sites), -1) if tuned else fitting.choose_held_out(labelled, sites, rng)
        )
        self.dual_, shifts = fitting.solve(
            embedding,
            self._index,
            self.weights_,
            sites,
            held_out,
            ridge=self.ridge,
            expert_size=self.expert_size,
        )
        if tuned:
            self.sharpness_: float = tuned.sharpness_
            self.background_: float = tuned.background_
            return
        rows = np.flatnonzero(held_out >= 0)
        scores = self._regress(embedding.take(rows), rows, shifts[rows])
        self.sharpness_, self.background_ = fitting.calibrate(
            scores, sites[rows], open_world=not monitored.all()
        )

    def _scores(self, traces: TraceSet) -> np.ndarray:
        return self._odds(self._class_scores(traces))

    def _class_scores(self, traces: TraceSet) -> np.ndarray:
        scores = np.full((len(traces), len(self.classes_)), self.background_)
        embedding = self.embedder_.embed(traces, self.weights_)
        scores[:, self.classes_ != UNMONITORED] = self._regress(embedding)
        return scores

    def _odds(self, scores: np.ndarray) -> np.ndarray:
        return np.exp(self.sharpness_ * (scores - scores.max(axis=1, keepdims=True)))

    @property
    def _index(self) -> Index:
        return Index(self.postings_, self.profiles_)

    def _regress(
        self, queries: Embedding, own: np.ndarray | None = None, shifts: csr_array | None = None
    ) -> np.ndarray:
        """Return (queries, monitored sites) scores: near 1 for the right site, else near 0.

        To score training traces as if left out, give their `own` rows and their `shifts`.
        """
        known, sites = self.dual_.shape
        scores = np.empty((queries.tokens.shape[0], sites))
        step = max(1, _PAIRS_PER_BATCH // known)
        for start in range(0, len(scores), step):
            rows = slice(start, start + step)
            similarity = self._index.similarity(queries.take(rows), self.weights_)
            scores[rows] = similarity @ self.dual_
            if own is not None and shifts is not None:
                scores[rows] += shifts[rows].toarray()
                similarity[np.arange(len(similarity)), own[rows]] = 0
            scores[rows] *= coverage(similarity, self.dual_)
        return scores
