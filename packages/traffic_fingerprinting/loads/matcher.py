"""How much of each site's own tokens a stretch of traffic holds, whatever else is in it."""

from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy.sparse import csr_array, hstack

from forensic_core.estimator import Method
from forensic_core.predictions import UNMONITORED
from traffic_fingerprinting.datasets.splitting import ranks
from traffic_fingerprinting.loads.marks import Marks, sizes_mark
from traffic_fingerprinting.traces import TraceSet

_MOST_VISITS = 5000  # the kernel grows with the square of this
_MOST_TOKENS = 4000  # of each site's weights are kept
_SITES_AT_ONCE = 32
_RIDGE = 0.1  # of a visit's product with itself
_STEADINESS, _OWNERSHIP = 0.3, 0.375  # the powers of these two shares in a token's weight


@dataclass(kw_only=True)
class Matcher(Method):
    """Ridge regression on which tokens are present, with no scaling to unit length.

    So the scores of loads add up: a site gets about 1 where it is, and about 0 where it is not.
    """

    def fit(self, visits: TraceSet) -> Self:
        # Imported here, as prediction should not wait for SciPy's solvers or numba to load.
        from scipy.linalg import solve

        from traffic_fingerprinting.attacks._ngram.kernel import token_products

        visits = _latest(visits)
        self.sites_ = np.unique(visits.labels[visits.labels != UNMONITORED])
        self.by_size_, self.resolution_ = sizes_mark(visits), visits.resolution
        marks = self.marks(visits)
        at, hashes = map(np.concatenate, zip(*marks.tokens(), strict=True))
        self.vocabulary_, tokens = np.unique(hashes, return_inverse=True)
        held = _presence(marks.rows[at], tokens, (len(visits), len(self.vocabulary_)))
        truth = (visits.labels[:, None] == self.sites_).astype(np.float32)

        worth = _worth(held, truth)
        held.data *= worth[held.indices]
        postings = held.T.tocsr()
        kernel = token_products(held, postings)
        kernel[np.diag_indices_from(kernel)] += _RIDGE * kernel.diagonal().mean()
        dual = solve(kernel, truth, assume_a="pos", overwrite_a=True, check_finite=False)
        blocks = np.split(dual, range(_SITES_AT_ONCE, dual.shape[1], _SITES_AT_ONCE), axis=1)
        weights = hstack([_heaviest(worth[:, None] * (postings @ b)) for b in blocks], "csr")
        used = np.flatnonzero(np.diff(weights.indptr))
        self.vocabulary_, self.weights_ = self.vocabulary_[used], weights[used]
        return self

    def marks(self, traces: TraceSet) -> Marks:
        return Marks.of(traces.binned(self.resolution_), self.by_size_)

    def tokens(self, marks: Marks) -> csr_array:
        """(marks, vocabulary): the known tokens that each mark holds."""
        holders, known = [], []
        for at, hashes in marks.tokens():
            places = np.searchsorted(self.vocabulary_[:-1], hashes)
            found = self.vocabulary_[places] == hashes
            holders.append(at[found].astype(np.int32))
            known.append(places[found].astype(np.int32))
        shape = len(marks), len(self.vocabulary_)
        return _presence(np.concatenate(holders), np.concatenate(known), shape)

    def between(self, tokens: csr_array, firsts: np.ndarray, ends: np.ndarray) -> np.ndarray:
        """(spans, sites): the scores of the marks from each of `firsts` up to each of `ends`."""
        spans = zip(tokens.indptr[firsts], tokens.indptr[ends], strict=True)
        held = [tokens.indices[first:end] for first, end in spans]
        rows = np.repeat(np.arange(len(held), dtype=np.int32), list(map(len, held)))
        present = _presence(rows, np.concatenate(held), (len(held), tokens.shape[1]))
        return (present @ self.weights_).toarray()

    def scores(self, traces: TraceSet) -> np.ndarray:
        """(traces, sites), for traces that are not empty."""
        marks = self.marks(traces)
        edges = np.searchsorted(marks.rows, np.arange(len(traces) + 1))
        return self.between(self.tokens(marks), edges[:-1], edges[1:])


def _latest(visits: TraceSet) -> TraceSet:
    """As many of each label's last visits as there is room for, and at least two."""
    age = ranks(visits.labels, -np.arange(len(visits)))
    oldest = np.searchsorted(np.cumsum(np.bincount(age)), _MOST_VISITS, side="right")
    return visits if len(visits) <= _MOST_VISITS else visits.take(age < max(oldest, 2))


def _presence(rows: np.ndarray, columns: np.ndarray, shape: tuple[int, int]) -> csr_array:
    matrix = csr_array((np.ones(len(rows), np.float32), (rows, columns)), shape)
    matrix.data[:] = 1
    return matrix


def _worth(held: csr_array, truth: np.ndarray) -> np.ndarray:
    """(tokens,) high where most visits to some site hold a token, and few other sites do."""
    shares = (held.T @ csr_array(truth / truth.sum(axis=0))).tocsr()
    best = shares.max(axis=1).toarray().ravel()
    return best**_STEADINESS * (best / np.maximum(shares.sum(axis=1), 1e-9)) ** _OWNERSHIP


def _heaviest(weights: np.ndarray) -> csr_array:
    if len(weights) > _MOST_TOKENS:
        for column in weights.T:
            size = np.abs(column)
            column[size < np.partition(size, -_MOST_TOKENS)[-_MOST_TOKENS]] = 0
    return csr_array(weights)
