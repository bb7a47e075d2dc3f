"""Voting among nearest neighbours, in blocks so that memory is not quadratic."""

from collections.abc import Callable

import numpy as np

from forensic_core import progress
from forensic_core.predictions import UNMONITORED

_BLOCK_PAIRS = 4_000_000
NEAREST = 1e-6  # added to distances, so that a duplicate has a finite similarity


def blocks(queries: int, known: int) -> list[slice]:
    rows = max(_BLOCK_PAIRS // known, 1)
    return [slice(start, start + rows) for start in range(0, queries, rows)]


def vote(
    similarity: Callable[[slice], np.ndarray],
    queries: int,
    targets: np.ndarray,
    neighbours: int,
    dissent: int | None = None,
) -> np.ndarray:
    """(queries, classes) scores: a point for each of the nearest, and a fraction to rank the rest.

    `similarity(rows)` is non-negative, (rows, known), and `targets` (known,) must be sorted. The
    fraction is a class's best similarity as a share of all classes' best. Where the neighbours
    disagree, the class `dissent` wins, if there is one.
    """
    starts = np.flatnonzero(np.diff(targets, prepend=-1))
    neighbours = min(neighbours, len(targets))
    scores = np.zeros((queries, len(starts)))
    for rows in progress.track(blocks(queries, len(targets)), "Finding neighbours"):
        block, mine = similarity(rows), scores[rows]
        best = np.maximum.reduceat(block, starts, axis=1)
        np.divide(best, best.sum(axis=1, keepdims=True), out=mine, where=best > 0)
        nearest = (
            block.argmax(axis=1)[:, None]
            if neighbours == 1
            else np.argpartition(block, -neighbours, axis=1)[:, -neighbours:]
        )
        voters, chosen = np.take_along_axis(block, nearest, axis=1) > 0, targets[nearest]
        np.add.at(mine, (np.arange(len(block))[:, None], chosen), voters)
        if dissent is not None:
            agreed = (voters & (chosen == chosen[:, :1])).all(axis=1)
            mine[~agreed, dissent] = neighbours + 1
    return scores


def unmonitored_class(classes: np.ndarray) -> int | None:
    return classes.tolist().index(UNMONITORED) if UNMONITORED in classes else None


def attainable(neighbours: int, targets: np.ndarray) -> int:
    """No more neighbours than a typical site has traces, or they could never all agree."""
    return min(neighbours, int(np.median(np.bincount(targets))))


def euclidean(queries: np.ndarray, known: np.ndarray) -> np.ndarray:
    """(queries, known) distances. Give float64: the expansion cancels badly in less."""
    squares = queries @ known.T
    squares *= -2
    squares += np.einsum("ij,ij->i", queries, queries)[:, None]
    squares += np.einsum("ij,ij->i", known, known)
    # Rounding varies with the batch's shape, and must not decide between duplicates.
    return np.sqrt(np.maximum(squares, NEAREST**2, out=squares), out=squares)
