"""Strings of bits, each the sign of some detail. They agree by a correlation, from -1 to 1."""

import hashlib
from typing import NamedTuple

import numpy as np

#: Details must agree by this many standard deviations of chance. One pair in 10^11 does.
SIGMAS = 7


class Signs(NamedTuple):
    #: (strings, words) uint64.
    bits: np.ndarray
    #: The agreement from which another image's string matches.
    threshold: float


def signs_of(values: np.ndarray, threshold: float, seed: np.ndarray) -> Signs | None:
    """A zero gets a sign that is drawn from `seed`, or all flat areas would agree."""
    if not values.any():
        return None
    positive, zero = np.packbits(values > 0, axis=1), np.packbits(values == 0, axis=1)
    drawn = hashlib.shake_128(seed.tobytes()).digest(zero.size)
    bits = positive | (zero & np.frombuffer(drawn, np.uint8).reshape(zero.shape))
    return Signs(np.ascontiguousarray(bits).view(np.uint64), threshold)
