"""A random forest in flat arrays, whose cost does not depend on the number of classes.

scikit-learn spends time on every class at every candidate split, and keeps a class histogram at
every node: gigabytes for hundreds of sites. Here Gini's sums of squares are updated in one step,
and a leaf holds one class. A tree is three arrays over its nodes: `feature` (-1 at a leaf),
`threshold`, and `link` (the left child, with the right one after it, or a leaf's class).
"""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Self

import numpy as np
from numba import njit

from forensic_core import progress
from forensic_core.estimator import Method
from forensic_core.fanout import in_threads

MAX_NODES = 50_000_000  # 10 bytes each
_ROW_BITS = 32
_ROW_MASK = (1 << _ROW_BITS) - 1


@dataclass(kw_only=True)
class Forest(Method):
    """Bootstrapped, full-depth Gini trees, as scikit-learn's. It stops growing at `MAX_NODES`."""

    trees: int = 1000
    seed: int = 0

    def fit(self, points: np.ndarray, targets: np.ndarray) -> Self:
        """Learn from finite (n, features) points, and (n,) classes numbered from 0."""
        values = np.ascontiguousarray(points.T, np.float32)
        ranks = np.array([np.unique(row, return_inverse=True)[1] for row in values], np.int32)
        targets = np.ascontiguousarray(targets, np.int64)

        def grow_tree(tree: int) -> tuple[np.ndarray, ...]:
            rng = np.random.default_rng([self.seed, tree])
            draws = np.bincount(rng.integers(len(points), size=len(points)), minlength=len(points))
            return grow(values, ranks, targets, draws, int(rng.integers(2**32)))

        first = grow_tree(0)
        count = min(self.trees, max(MAX_NODES // len(first[0]), 1))
        if count < self.trees:
            progress.note(f"Growing {count} of {self.trees} trees, to bound the forest's memory.")
        grown = [first, *in_threads(grow_tree, range(1, count), "Growing trees")]
        self.starts_ = np.cumsum([0] + [len(tree[0]) for tree in grown])
        self.feature_, self.threshold_, self.link_ = map(np.concatenate, zip(*grown, strict=True))
        self.class_count_ = int(targets.max()) + 1
        return self

    def leaves(self, points: np.ndarray) -> np.ndarray:
        """(n, trees) int32: the leaf that each point reaches in each tree."""
        return np.column_stack([leaves for _, leaves in self._walks(points)])

    def votes(self, points: np.ndarray) -> np.ndarray:
        """(n, classes): the share of trees that name each class."""
        votes = np.zeros((len(points), self.class_count_))
        for link, leaves in self._walks(points):
            votes[np.arange(len(points)), link[leaves]] += 1
        return votes / (len(self.starts_) - 1)

    def _walks(self, points: np.ndarray) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        points = np.ascontiguousarray(points, np.float32)
        for tree in map(slice, self.starts_[:-1], self.starts_[1:]):
            link = self.link_[tree]
            yield link, walk(self.feature_[tree], self.threshold_[tree], link, points)


@njit(cache=True, nogil=True)
def _sort_by_rank(keys: np.ndarray, spare: np.ndarray, tally: np.ndarray, top: int) -> np.ndarray:
    """Sort keys whose high bits hold ranks up to `top`. Gives whichever buffer holds the result."""
    if len(keys) < 48:
        for i in range(1, len(keys)):
            key, j = keys[i], i
            while j and keys[j - 1] > key:
                keys[j] = keys[j - 1]
                j -= 1
            keys[j] = key
        return keys
    shift = _ROW_BITS
    while top:
        tally[:] = 0
        for key in keys:
            tally[((key >> shift) & 127) + 1] += 1
        for digit in range(128):
            tally[digit + 1] += tally[digit]
        for key in keys:
            digit = (key >> shift) & 127
            spare[tally[digit]] = key
            tally[digit] += 1
        keys, spare, shift, top = spare, keys, shift + 7, top >> 7
    return keys


@njit(cache=True, nogil=True, error_model="numpy")
def _best_cut(
    keys: np.ndarray, targets: np.ndarray, draws: np.ndarray, totals: np.ndarray, left: np.ndarray
) -> tuple[float, int]:
    """The purity of the best cut of sorted keys, and the rows before it (0 if all are equal).

    Purity is the sum, over both sides, of squared class weights over the side's weight; the
    greatest has the least Gini impurity. `totals` holds class weights, and `left` zeros.
    """
    weight = right_squares = 0
    for key in keys:
        row = key & _ROW_MASK
        weight += draws[row]
        right_squares += draws[row] * totals[targets[row]]
    best, cut, left_weight, left_squares = 0.0, 0, 0, 0
    for i in range(len(keys) - 1):
        row = keys[i] & _ROW_MASK
        target, moved = targets[row], draws[row]
        left_squares += moved * (2 * left[target] + moved)
        right_squares -= moved * (2 * (totals[target] - left[target]) - moved)
        left[target] += moved
        left_weight += moved
        if keys[i] >> _ROW_BITS != keys[i + 1] >> _ROW_BITS:
            purity = left_squares / left_weight + right_squares / (weight - left_weight)
            if purity > best:
                best, cut = purity, i + 1
    for key in keys:
        left[targets[key & _ROW_MASK]] = 0
    return best, cut


@njit(cache=True, nogil=True)
def grow(
    values: np.ndarray, ranks: np.ndarray, targets: np.ndarray, draws: np.ndarray, seed: int
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """One full-depth tree. `values` and their dense `ranks` are (features, rows).

    `draws` says how often the bootstrap drew each row. Each split is the best among the square
    root of the features, not counting those that are constant at the node.
    """
    np.random.seed(seed)
    rows = np.flatnonzero(draws)
    feature = np.full(2 * len(rows), -1, np.int16)
    threshold, link = np.zeros(len(feature), np.float32), np.zeros(len(feature), np.int32)
    spans = np.zeros((len(feature), 2), np.int64)
    totals, left = np.zeros(targets.max() + 1, np.int64), np.zeros(targets.max() + 1, np.int64)
    keys, spare, tally = np.empty_like(rows), np.empty_like(rows), np.empty(129, np.int64)
    candidates = np.arange(len(ranks))
    spans[0, 1] = len(rows)
    node, nodes = 0, 1
    while node < nodes:
        start, stop = spans[node]
        members = rows[start:stop]
        commonest, mixed = targets[members[0]], False
        for row in members:
            totals[targets[row]] += draws[row]
            mixed |= targets[row] != commonest
            if totals[targets[row]] > totals[commonest]:
                commonest = targets[row]
        link[node] = commonest
        best, best_at, wanted = 0.0, 0, int(len(ranks) ** 0.5) if mixed else 0
        for drawn in range(len(ranks)):
            if not wanted:
                break
            other = np.random.randint(drawn, len(ranks))
            candidates[drawn], candidates[other] = candidates[other], candidates[drawn]
            tried, low, high = candidates[drawn], len(targets), 0
            for i, row in enumerate(members):
                rank = ranks[tried, row]
                keys[i] = np.int64(rank) << _ROW_BITS | row
                low, high = min(low, rank), max(high, rank)
            if low == high:
                continue
            wanted -= 1
            ordered = _sort_by_rank(keys[: len(members)], spare[: len(members)], tally, high)
            purity, cut = _best_cut(ordered, targets, draws, totals, left)
            if purity > best:
                best, best_at, feature[node] = purity, cut, tried
                for i in range(len(members)):
                    members[i] = ordered[i] & _ROW_MASK
        for row in members:
            totals[targets[row]] = 0
        if best_at:
            below, above = (
                values[feature[node], members[best_at - 1]],
                values[feature[node], members[best_at]],
            )
            middle = np.float32(below / 2 + above / 2)
            threshold[node], link[node] = middle if middle < above else below, nodes
            spans[nodes, 0], spans[nodes, 1] = start, start + best_at
            spans[nodes + 1, 0], spans[nodes + 1, 1] = start + best_at, stop
            nodes += 2
        node += 1
    return feature[:nodes].copy(), threshold[:nodes].copy(), link[:nodes].copy()


# The arrays may come from a model file, so they are not trusted to stay in bounds.
@njit(cache=True, nogil=True, boundscheck=True)
def walk(
    feature: np.ndarray, threshold: np.ndarray, link: np.ndarray, points: np.ndarray
) -> np.ndarray:
    """The leaf that each row of `points` reaches."""
    leaves = np.empty(len(points), np.int32)
    for i in range(len(points)):
        node = 0
        while feature[node] >= 0 and link[node] > node:
            node = link[node] + (points[i, feature[node]] > threshold[node])
        leaves[i] = node
    return leaves
