"""The matcher: a linear model of which sites a trace holds, from its request and response sizes."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Self

import numpy as np
from numba import njit
from scipy.sparse import csr_array, hstack

from forensic_core.estimator import Method
from forensic_core.predictions import UNMONITORED
from traffic_fingerprinting.datasets.splitting import ranks
from traffic_fingerprinting.identification import mixing
from traffic_fingerprinting.tokens import (
    FULL_PACKET,
    count_tokens,
    csr_parts,
    hashed,
    inverted_index,
    log_bins,
    token_products,
)
from traffic_fingerprinting.traces import TraceSet

_FEW_SMALL = 0.02  # with a smaller share of small packets, sizes do not show where objects end
_MAX_VISITS = 5000  # the kernel grows with the square of this
_MAX_TOKENS = 4000  # weights kept for each site
_SITES_PER_BATCH = 32
_RIDGE = 0.1  # relative to the kernel's mean diagonal
_FREQUENCY_POWER, _SPECIFICITY_POWER = 0.3, 0.375  # in a token's importance


@dataclass(frozen=True, eq=False)
class Objects:
    """The requests and responses in some traces. Each array is (objects,), in order of ending."""

    rows: np.ndarray  # the trace
    packets: np.ndarray  # the index of the last packet, among all packets of the set
    times: np.ndarray  # of the last packet
    last_sizes: np.ndarray  # of the last packet, signed
    last_two: np.ndarray  # with the packet before it in the same direction
    sizes: np.ndarray  # with all the full packets before it in the same direction
    pauses: np.ndarray  # the longest silence since the object before; infinite for a trace's first

    @classmethod
    def of(cls, traces: TraceSet, by_size: bool = True) -> Self:
        """End an object at each packet that is not full or, unless `by_size`, at each turn."""
        sizes, times = traces.sizes.astype(np.int64), mixing.clock(traces)
        rows = traces.packet_rows
        ends = np.abs(sizes) < FULL_PACKET if by_size else np.diff(sizes > 0, append=False)
        ends[traces.offsets[1:] - 1] = True
        totals, pairs = np.zeros_like(sizes), np.zeros_like(sizes)
        for side in np.flatnonzero(sizes > 0), np.flatnonzero(sizes < 0):
            own, new_trace = sizes[side], np.diff(rows[side], prepend=-1) > 0
            totals[side] = _running_sums(own, new_trace | np.roll(ends[side], 1))
            pairs[side] = own + np.roll(own, 1) * ~new_trace
        at = np.flatnonzero(ends)
        pauses = np.maximum.reduceat(mixing.gaps(traces), np.append(0, at[:-1] + 1))
        return cls(rows[at], at, times[at], sizes[at], pairs[at], totals[at], pauses)

    def __len__(self) -> int:
        return len(self.rows)

    def tokens(self) -> tuple[np.ndarray, np.ndarray]:
        """Return the object and the uint64 hash of each token. Model files store the hashes."""
        kinds = list(self._token_kinds())
        hashes = [hashed(kind, columns) for kind, (_, *columns) in enumerate(kinds)]
        return np.concatenate([at for at, *_ in kinds]), np.concatenate(hashes)

    def _token_kinds(self) -> Iterator[tuple[np.ndarray, ...]]:
        every = np.arange(len(self))
        yield every, self.last_sizes
        for values in self.last_two, self.sizes:
            at = np.flatnonzero(values != self.last_sizes)
            yield at, values[at]
        for shift in 0, 4:
            yield every, (self.sizes + shift) // 8
        yield every, log_bins(self.sizes, 64)
        for side in np.flatnonzero(self.last_sizes > 0), np.flatnonzero(self.last_sizes < 0):
            at, later = self._pairs(side, (1, 2, 3))
            yield at, self.sizes[at], self.sizes[later]
        at, later = self._pairs(every, (1, 2, 3, 4, 5))
        opposite = (self.last_sizes[at] > 0) != (self.last_sizes[later] > 0)
        at, later = at[opposite], later[opposite]
        yield at, self.sizes[at], self.sizes[later]
        yield at, self.sizes[at] // 4, self.sizes[later] // 32

    def _pairs(self, among: np.ndarray, steps: tuple[int, ...]) -> tuple[np.ndarray, np.ndarray]:
        """Return the pairs of these objects that lie so many places apart within one trace."""
        first = np.concatenate([among[:-step] for step in steps])
        second = np.concatenate([among[step:] for step in steps])
        together = self.rows[first] == self.rows[second]
        return first[together], second[together]


@dataclass(kw_only=True)
class Matcher(Method):
    """Ridge regression of each site on the presence of tokens, with no scaling to unit length.

    The scores of overlapping loads therefore add up: a site gets about 1 if it is there, whatever
    else is, and about 0 if not.
    """

    def fit(self, visits: TraceSet) -> Self:
        """Learn from labelled single visits. Unmonitored ones are negative examples."""
        from scipy.linalg import solve  # prediction should not wait for this import

        visits = _latest(visits)
        self.sites_ = np.unique(visits.labels[visits.labels != UNMONITORED])
        small = np.mean(np.abs(visits.sizes) < FULL_PACKET)
        self.by_size_ = visits.has_sizes and bool(small > _FEW_SMALL)
        self.resolution_ = visits.resolution
        objects = self.objects(visits)
        at, hashes = objects.tokens()
        vocabulary, postings = inverted_index([count_tokens(hashes, objects.rows[at])], len(visits))
        truth = (visits.labels[:, None] == self.sites_).astype(np.float32)

        postings.data[:] = 1
        importance = _importance(postings, truth)
        postings.data *= np.repeat(importance, np.diff(postings.indptr))
        kernel = token_products(postings.T.tocsr(), postings, lower=True)
        kernel[np.diag_indices_from(kernel)] += _RIDGE * kernel.diagonal().mean()
        dual = solve(kernel, truth, lower=True, assume_a="pos", check_finite=False)
        used = np.flatnonzero(importance)
        postings, importance = postings[used], importance[used, None]
        blocks = np.split(dual, range(_SITES_PER_BATCH, dual.shape[1], _SITES_PER_BATCH), axis=1)
        weights = hstack([_largest(importance * (postings @ block)) for block in blocks], "csr")
        kept = np.flatnonzero(np.diff(weights.indptr))
        self.vocabulary_, self.weights_ = vocabulary[used[kept]], weights[kept]
        return self

    def objects(self, traces: TraceSet) -> Objects:
        """Return the objects of traces that are not empty, found as in training."""
        return Objects.of(traces.binned(self.resolution_), self.by_size_)

    def tokens(self, objects: Objects) -> csr_array:
        """Return the learned tokens that each object holds, (objects, vocabulary)."""
        at, hashes = objects.tokens()
        # Sorted hashes are looked up several times faster, and give each row in order.
        keys, _ = count_tokens(hashes, at)
        hashes, at = (keys >> np.uint64(32)).astype(np.uint32), keys.astype(np.int32)
        places = np.searchsorted(self.vocabulary_[:-1], hashes)
        found = self.vocabulary_[places] == hashes
        entries = np.ones(found.sum(), np.float32), (at[found], places[found])
        return csr_array(entries, (len(objects), len(self.vocabulary_)))

    def scores(self, tokens: csr_array, firsts: np.ndarray, ends: np.ndarray) -> np.ndarray:
        """Return the scores of the objects from each of `firsts` up to `ends`, (spans, sites)."""
        scores = np.zeros((len(firsts), len(self.sites_)), np.float32)
        _add_scores(scores, csr_parts(tokens), csr_parts(self.weights_), firsts, ends)
        return scores

    def contributions(self, tokens: csr_array, site: int) -> np.ndarray:
        """Return the contribution of each of a span's objects, given as `tokens`, to a site."""
        used, first = np.unique(tokens.indices, return_index=True)
        weights = np.maximum(self.weights_[used][:, [site]].toarray().ravel(), 0)
        holders = np.searchsorted(tokens.indptr, first, side="right") - 1
        return np.bincount(holders, weights**2, tokens.shape[0])


@njit(cache=True)
def _add_scores(
    scores: np.ndarray, tokens: tuple, weights: tuple, firsts: np.ndarray, ends: np.ndarray
) -> None:
    """Add each distinct token's weights. A span that extends the one before starts from its sum."""
    token_starts, token_ids, _ = tokens
    weight_starts, sites, values = weights
    seen_in, run = np.full(len(weight_starts), -1), 0
    for span in range(len(firsts)):
        begin = firsts[span]
        if span and begin == firsts[span - 1] and ends[span] >= ends[span - 1]:
            scores[span] = scores[span - 1]
            begin = ends[span - 1]
        else:
            run = span
        for token in token_ids[token_starts[begin] : token_starts[ends[span]]]:
            if seen_in[token] != run:
                seen_in[token] = run
                for i in range(weight_starts[token], weight_starts[token + 1]):
                    scores[span, sites[i]] += values[i]


def _running_sums(values: np.ndarray, restarts: np.ndarray) -> np.ndarray:
    """Return cumulative sums that begin again at each restart."""
    totals = np.cumsum(values)
    last = np.maximum.accumulate(np.where(restarts, np.arange(len(values)), 0))
    return totals - (totals - values)[last]


def _latest(visits: TraceSet) -> TraceSet:
    """Return as many of each label's last visits as fit in `_MAX_VISITS`, and at least two."""
    age = ranks(visits.labels, -np.arange(len(visits)))
    oldest = np.searchsorted(np.cumsum(np.bincount(age)), _MAX_VISITS, side="right")
    return visits if len(visits) <= _MAX_VISITS else visits.take(age < max(oldest, 2))


def _importance(postings: csr_array, truth: np.ndarray) -> np.ndarray:
    """Return (tokens,) weights: high if most visits to one site hold a token, and few others do."""
    shares = postings @ csr_array(truth / truth.sum(axis=0))
    best = shares.max(axis=1).toarray().ravel()
    specificity = best / np.maximum(shares.sum(axis=1), 1e-9)
    return best**_FREQUENCY_POWER * specificity**_SPECIFICITY_POWER


def _largest(weights: np.ndarray) -> csr_array:
    """Keep the `_MAX_TOKENS` largest weights of each column."""
    if len(weights) > _MAX_TOKENS:
        sizes = np.abs(weights.T, order="C")
        weights *= (sizes >= np.partition(sizes, -_MAX_TOKENS)[:, [-_MAX_TOKENS]]).T
    return csr_array(weights)
