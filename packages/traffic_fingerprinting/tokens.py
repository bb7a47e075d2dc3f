"""Hashed tokens and their sparse products, shared by the n-gram attack and the matcher.

Model files store these hashes, so a change to them needs a new version of both methods.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numba import njit
from scipy.sparse import csr_array

FULL_PACKET = 1300  # bytes; a smaller packet ends an object
_DENSE_SPEEDUP = 50  # of a multiplication inside BLAS over one in `_add_products`


class InvertedIndex(NamedTuple):
    """The traces that hold each token."""

    vocabulary: np.ndarray  # (tokens,) sorted uint32 hashes
    postings: csr_array  # (tokens, traces) float32 counts


def log_bins(values: np.ndarray, steps: int, shift: float = 0.0) -> np.ndarray:
    """Return the signed logarithmic bin of each value, with `steps` bins to each doubling."""
    if values.dtype.kind == "i" and (largest := np.abs(values).max(initial=0)) < len(values) / 4:
        return log_bins(np.r_[: largest + 1, -largest:0], steps, shift)[values]  # as a table
    # The offset keeps powers of two off the edges, where processors might round differently.
    bins = np.log2(1.0 + np.abs(values)) * steps + (shift + 1.01)
    return np.sign(values) * bins.astype(np.int64)


def hashed(kind: int, columns: Sequence[np.ndarray]) -> np.ndarray:
    """Return a uint64 hash of each row of these int64 columns, salted with `kind`."""
    hashes = np.full(len(columns[0]), (kind + 1) << 40, np.uint64)
    for column in columns:
        hashes += column.view(np.uint64)
        hashes *= np.uint64(0x9E3779B97F4A7C15)
        hashes ^= hashes >> np.uint64(29)
    return hashes


def count_tokens(hashes: np.ndarray, rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the distinct uint64 keys (a hash's low 32 bits, then its row) and their counts."""
    keys = hashes << np.uint64(32) | rows.view(np.uint64)
    keys.sort()
    starts = np.flatnonzero(np.append(len(keys) > 0, keys[1:] != keys[:-1]))
    return keys[starts], np.diff(starts, append=len(keys)).astype(np.float32)


def inverted_index(counted: Sequence[tuple[np.ndarray, np.ndarray]], traces: int) -> InvertedIndex:
    """Join results of `count_tokens`, for disjoint rows out of `traces`, into one index."""
    keys, counts = map(np.concatenate, zip(*counted, strict=True))
    order = np.argsort(keys, kind="stable")  # merges the sorted parts
    keys = keys[order]
    hashes = (keys >> np.uint64(32)).astype(np.uint32)
    starts = np.flatnonzero(np.diff(hashes, prepend=-1))
    rows, ends = keys.astype(np.int32), np.append(starts, len(keys)).astype(np.int32)
    postings = csr_array((counts[order], rows, ends), (len(starts), traces))
    return InvertedIndex(hashes[starts], postings)


def token_products(tokens: csr_array, postings: csr_array, lower: bool = False) -> np.ndarray:
    """Return `tokens @ postings` as a dense matrix. Common tokens go through BLAS.

    With `lower`, the two are each other's transposes, and only the lower triangle is right.
    """
    queries, known = tokens.shape[0], postings.shape[1]
    pairs = np.bincount(tokens.indices, minlength=tokens.shape[1]) * np.diff(postings.indptr)
    common = pairs > queries * known / _DENSE_SPEEDUP + queries + known
    columns = np.flatnonzero(common)
    right = postings[columns].toarray()
    total = (right.T if lower else tokens[:, columns].toarray()) @ right
    _add_products(total, csr_parts(tokens), csr_parts(postings), common, lower)
    return total


def csr_parts(matrix: csr_array) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return `indptr`, `indices` and `data`. Unsigned indices spare numba a test of their sign."""
    indices = matrix.indices.astype(np.int32, copy=False).view(np.uint32)
    return matrix.indptr.astype(np.uint64), indices, matrix.data


@njit(cache=True)
def _add_products(
    total: np.ndarray, left: tuple, right: tuple, skipped: np.ndarray, lower: bool
) -> None:
    """Add the product of two CSR matrices, less the `skipped` inner indices, to `total`."""
    starts, tokens, weights = left
    known_starts, known_rows, known_weights = right
    ends = (known_starts[:-1] if lower else known_starts[1:]).copy()
    for query in range(len(total)):
        row = total[query]
        for i in range(starts[query], starts[query + 1]):
            token, weight = tokens[i], weights[i]
            if lower:
                ends[token] += 1  # the query itself is this token's next holder
            if not skipped[token]:
                for j in range(known_starts[token], ends[token]):
                    row[known_rows[j]] += weight * known_weights[j]
