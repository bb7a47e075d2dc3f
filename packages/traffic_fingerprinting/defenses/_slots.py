"""Sending at a constant rate, as BuFLO and Tamaraw do."""

import numpy as np
from numba import njit

from forensic_core.errors import NotApplicable
from traffic_fingerprinting.defenses._shaping import MAX_PACKETS, Schedule


@njit(cache=True)
def assign_slots(
    sizes: np.ndarray, times: np.ndarray, intervals: np.ndarray, capacity: int, ordered: bool
) -> tuple[np.ndarray, np.ndarray]:
    """The first and the last slot that carry each packet's bytes, both (packets,).

    Slot k leaves at `k * intervals[side]`, the client being side 0. Waiting data is split or
    merged to fill it. If `ordered`, a packet also waits for the other side's earlier packets.
    """
    first, last = np.empty(len(sizes), np.int64), np.empty(len(sizes), np.int64)
    used = np.zeros(2, np.int64)  # how far each side has come, in bytes of slot space
    departure = 0.0
    for i, size in enumerate(sizes):
        side = int(size < 0)
        ready = max(times[i], departure) if ordered else times[i]
        start = max(used[side], int(np.ceil(ready / intervals[side] - 1e-9)) * capacity)
        used[side] = start + abs(size)
        first[i], last[i] = start // capacity, (used[side] - 1) // capacity
        departure = last[i] * intervals[side]
    return first, last


def fill_slots(first: np.ndarray, last: np.ndarray, count: int, interval: float) -> Schedule:
    """`count` slots of one side, of which those from each `first` to its `last` are real."""
    if count > MAX_PACKETS:
        raise NotApplicable(f"would send over {MAX_PACKETS:,} packets for one load at this rate")
    opened = np.bincount(first, minlength=count + 1) - np.bincount(last + 1, minlength=count + 1)
    real = np.cumsum(opened[:count]) > 0
    times = np.arange(count) * interval
    return Schedule(times[real], times[~real])
