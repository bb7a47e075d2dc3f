"""Pairs of alike bit strings, without comparing every pair (Charikar, STOC 2002).

Alike strings tend to sort close together. So the strings are sorted several times, each time by
other bits, and each is compared with the few that follow it. That costs the same for every string,
however many there are, and misses only weak matches among very many.
"""

from collections.abc import Iterator

import numpy as np

FOLLOWERS = 16
_BLOCK = 4096


def agreement(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """The correlation of strings whose uint64 words lie along the first axis."""
    return 1 - np.bitwise_count(first ^ second).sum(axis=0, dtype=np.uint16) / (32 * len(first))


def alike_pairs(bits: np.ndarray, thresholds: np.ndarray, sorts: int) -> Iterator[np.ndarray]:
    """Arrays (2, pairs) of the rows of `bits` that reach both their thresholds. Some come twice."""
    exhaustive = len(bits) <= sorts * FOLLOWERS
    followers = len(bits) if exhaustive else FOLLOWERS
    octets, rng = bits.view(np.uint8), np.random.default_rng(0)
    for _ in range(1 if exhaustive else sorts):
        keys = np.ascontiguousarray(octets[:, rng.choice(octets.shape[1], 4, replace=False)])
        order = keys.view(np.uint32).ravel().argsort()
        for start in range(0, len(order), _BLOCK):
            rows = order[start : start + _BLOCK + followers]
            words, least = np.ascontiguousarray(bits[rows].T), thresholds[rows]
            for gap in range(1, min(followers + 1, len(rows))):
                found = agreement(words[:, :-gap], words[:, gap:])
                at = np.flatnonzero(found >= np.maximum(least[:-gap], least[gap:]))
                if at.size:
                    yield np.stack([rows[at], rows[at + gap]])
