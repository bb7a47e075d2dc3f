"""The kernel: a weighted sum of cosine kernels on tokens and exponential kernels on profiles."""

from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy.sparse import csr_array

from traffic_fingerprinting.tokens import token_products

_SMOOTHING = 0.003  # keeps the root from magnifying rounding errors near distance zero
_NEIGHBOURS = 15
_TIE_WIDTH = 0.005
_TILE = 256  # rows and columns worked on at once, to stay in the processor's cache


@dataclass(frozen=True, eq=False)
class Embedding:
    """The features of some traces."""

    tokens: csr_array  # (n, vocabulary) float32
    profiles: dict[str, np.ndarray]  # (n, features) float32; two differ by 1 on average

    def take(self, rows: np.ndarray | slice) -> Self:
        return type(self)(self.tokens[rows], {k: v[rows] for k, v in self.profiles.items()})

    def index(self) -> "Index":
        return Index(self.tokens.T.tocsr(), self.profiles)


@dataclass(frozen=True, eq=False)
class Index:
    """A transposed embedding, in which a token leads to the traces that hold it."""

    postings: csr_array  # (vocabulary, n) float32
    profiles: dict[str, np.ndarray]

    def similarity(
        self, queries: Embedding, weights: dict[str, float], lower: bool = False
    ) -> np.ndarray:
        """Return the kernel, (queries, n). `weights` are those of the profiles."""
        total = token_products(queries.tokens, self.postings, lower)
        for name, profiles in self.profiles.items():
            add_exponential_kernel(total, queries.profiles[name], profiles, weights[name], lower)
        return total


def coverage(similarity: np.ndarray, dual: csr_array) -> np.ndarray | float:
    """Return the share of a query's neighbours that each site's expert learned, (queries, sites).

    An expert that missed most of them has seen too few counter-examples there, and overrates its
    site by the inverse of this share. `dual` stores an entry, even if zero, for all that it saw.
    """
    if dual.nnz == dual.shape[0] * dual.shape[1]:
        return 1.0
    place = min(_NEIGHBOURS, similarity.shape[1])
    # Weights fall smoothly to zero, so that a near tie cannot make the result jump.
    floors = np.partition(similarity, -place, axis=1)[:, -place] - _TIE_WIDTH
    rows, columns = np.divmod(np.flatnonzero(similarity > floors[:, None]), similarity.shape[1])
    weights = similarity[rows, columns] - floors[rows]
    shares = csr_array(
        (weights / np.bincount(rows, weights)[rows], (rows, columns)), similarity.shape
    )
    seen = csr_array((np.ones_like(dual.data), dual.indices, dual.indptr), dual.shape)
    return (shares @ seen).toarray()


def add_exponential_kernel(
    total: np.ndarray, queries: np.ndarray, known: np.ndarray, weight: float, lower: bool = False
) -> None:
    """Add `weight * exp(-2 * distance)` for each pair of profiles, or for the `lower` triangle."""

    def squares(profiles: np.ndarray) -> np.ndarray:
        return (profiles**2).sum(axis=1, keepdims=True)

    # Two more columns make one product give the whole squared distance.
    left = np.hstack([-2 * queries, squares(queries) + _SMOOTHING, np.ones_like(queries[:, :1])])
    right = 4 * np.hstack([known, np.ones_like(known[:, :1]), squares(known)])
    for top in range(0, len(queries), _TILE):
        for edge in range(0, top + 1 if lower else len(known), _TILE):
            rows, columns = slice(top, top + _TILE), slice(edge, edge + _TILE)
            tile = left[rows] @ right[columns].T
            np.sqrt(tile, out=tile)
            np.exp(np.subtract(np.float32(np.log(weight)), tile, out=tile), out=tile)
            total[rows, columns] += tile
