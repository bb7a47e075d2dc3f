"""Wang's weighted distance, and the rule that learns its weights."""

import numpy as np
from numba import njit, prange

_COMPARED = 5  # nearest points of the same class, and of others
_STEP = 0.01


# Not all of fastmath: it would assume that there is no NaN.
@njit(cache=True, parallel=True, fastmath={"reassoc", "contract", "nsz"})
def distances(queries: np.ndarray, known: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """(queries, known) weighted L1 distances over the features that both points have."""
    result = np.empty((len(queries), len(known)), np.float32)
    for j in prange(len(known)):
        for i in range(len(queries)):
            query, point, total = queries[i], known[j], np.float32(0)
            for f in range(len(weights)):
                gap = abs(query[f] - point[f])
                total += weights[f] * (gap if gap > 0 else np.float32(0))
            result[i, j] = total
    return result


def adjust(weights: np.ndarray, known: np.ndarray, same: np.ndarray, point: int) -> None:
    """Move weight, in place, to the features that set `point`'s class (`same`) apart near it."""
    distance = distances(known[point : point + 1], known, weights)[0]
    friends = np.flatnonzero(same)
    good = _nearest(friends[friends != point], distance)
    bad = _nearest(np.flatnonzero(~same), distance)
    if not len(good):
        return
    good_gaps, bad_gaps = (np.fmax(np.abs(known[rows] - known[point]), 0) for rows in (good, bad))
    confused = (bad_gaps <= good_gaps.max(axis=0)).sum(axis=0)
    difficulty = 0.2 + np.mean(distance[bad] <= distance[good].max())
    spread = bad_gaps.sum(axis=0)
    gainers = confused == 0
    if gainers.any():
        loss = _STEP * difficulty * weights * confused / len(bad)
        # The gain keeps the total distance to the bad points as it was.
        weights += gainers * (loss @ spread) / spread[gainers].sum() - loss
        weights[weights < 1e-20] = 0  # denormals are very slow


def _nearest(rows: np.ndarray, distance: np.ndarray) -> np.ndarray:
    if len(rows) <= _COMPARED:
        return rows
    return rows[np.argpartition(distance[rows], _COMPARED)[:_COMPARED]]
