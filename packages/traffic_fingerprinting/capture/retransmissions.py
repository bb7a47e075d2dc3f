"""Which TCP bytes a capture shows for the first time."""

import numpy as np
from numba import njit

from traffic_fingerprinting.capture.headers import ACCEPTING, OPENING

_FAR = 2**62
_DEEPEST = 4096  # holes searched for one segment, so that time stays linear on any input


@njit(cache=True)
def new_bytes(
    payloads: np.ndarray,
    sequences: np.ndarray,
    kinds: np.ndarray,
    flows: np.ndarray,
    is_tcp: np.ndarray,
) -> np.ndarray:
    """For each packet, the bytes that no earlier packet of its flow carried.

    A segment that fills a hole is new here, even if the sender had to send it twice.
    """
    fresh = payloads.copy()
    # Each flow's unseen ranges, as a linked list from the highest down.
    lows, highs = np.empty(2 * len(flows), np.int64), np.empty(2 * len(flows), np.int64)
    below, used = np.empty(2 * len(flows), np.int64), 0
    top = np.full(len(is_tcp), -1)
    latest, initial = np.zeros(len(is_tcp), np.int64), np.full(len(is_tcp), -1)
    for i, flow in enumerate(flows):
        if not is_tcp[flow]:
            continue
        sequence, is_syn = np.int64(sequences[i]), kinds[i] in (OPENING, ACCEPTING)
        if top[flow] < 0 or (is_syn and sequence != initial[flow]):  # ports may be used again
            lows[used], highs[used], below[used] = -_FAR, _FAR, -1
            top[flow], initial[flow], used = used, sequence, used + 1
        latest[flow] += (sequence - latest[flow] + 2**31) % 2**32 - 2**31  # numbers wrap round
        start = latest[flow] + is_syn
        end, fresh[i] = start + payloads[i], 0
        hole = above = top[flow]
        for _ in range(_DEEPEST):
            if hole < 0 or highs[hole] <= start or start == end:
                break
            fresh[i] += max(0, min(end, highs[hole]) - max(start, lows[hole]))
            if lows[hole] < start and end < highs[hole]:
                lows[used], highs[used], below[used] = lows[hole], start, below[hole]
                lows[hole], below[hole], used = end, used, used + 1
            elif lows[hole] < start:
                highs[hole] = start
            elif end < highs[hole]:
                lows[hole] = max(lows[hole], end)
            else:
                below[above], hole = below[hole], below[hole]
                continue
            above, hole = hole, below[hole]
    return fresh
