"""Finding what a capture shows twice: retransmitted TCP bytes, and duplicated datagrams."""

import numpy as np
from numba import njit

from traffic_fingerprinting.capture.headers import ACCEPTING, OPENING

_INFINITY = 2**62
_MAX_HOLES = 4096  # holes searched for one segment, so that time stays linear on any input
_WINDOW = 5_000_000  # nanoseconds between two copies of one datagram
_MAX_COPIES = 4
_SAMPLE = 2000  # packets at the start, middle and end that show whether there are duplicates


@njit(cache=True)
def new_bytes(
    payloads: np.ndarray,
    sequences: np.ndarray,
    kinds: np.ndarray,
    flows: np.ndarray,
    signs: np.ndarray,
    is_tcp: np.ndarray,
) -> tuple[np.ndarray, int, int]:
    """Each packet's signed size, less the bytes that an earlier packet of its TCP flow carried.

    A segment that fills a hole is new here, even if the sender had to send it twice. `signs` and
    `is_tcp` have one value for each flow. Also returns how many packets with payload got size 0
    because their sign is 0, and how many because they hold nothing new.
    """
    sizes, unrelated, resent = np.empty_like(payloads), 0, 0
    # Each flow's unseen ranges, as a linked list from the highest down.
    lows, highs = np.empty(2 * len(flows), np.int64), np.empty(2 * len(flows), np.int64)
    below, used = np.empty(2 * len(flows), np.int64), 0
    top = np.full(len(is_tcp), -1)
    latest, initial = np.zeros(len(is_tcp), np.int64), np.full(len(is_tcp), -1)
    for i in range(len(flows)):
        flow = np.uint32(flows[i])
        sizes[i] = signs[flow] * payloads[i]
        if not (signs[flow] and is_tcp[flow]):
            unrelated += signs[flow] == 0 and payloads[i] > 0
            continue
        sequence, is_syn = np.int64(sequences[i]), kinds[i] in (OPENING, ACCEPTING)
        if top[flow] < 0 or (is_syn and sequence != initial[flow]):  # ports may be used again
            lows[used], highs[used], below[used] = -_INFINITY, _INFINITY, -1
            top[flow], initial[flow], used = used, sequence, used + 1
        latest[flow] += np.int32(sequence - latest[flow])  # numbers wrap round
        start = latest[flow] + is_syn
        end, fresh = start + payloads[i], 0
        hole = above = top[flow]
        if start == lows[hole]:  # in order, as nearly all are
            lows[hole] = end
            continue
        for _ in range(_MAX_HOLES):
            if hole < 0 or highs[hole] <= start or start == end:
                break
            fresh += max(0, min(end, highs[hole]) - max(start, lows[hole]))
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
        sizes[i] = signs[flow] * fresh
        resent += fresh == 0 and payloads[i] > 0
    return sizes, unrelated, resent


def duplicates(times: np.ndarray, flows: np.ndarray, digests: np.ndarray) -> np.ndarray:
    """Which of one direction's datagrams are duplicates, as a bridge or `tcpdump -i any` shows.

    Senders repeat some packets too, so this takes four in five of a flow's to be duplicated.
    """
    starts = {0, len(times) // 2, max(len(times) - _SAMPLE, 0)}
    samples = (slice(start, start + _SAMPLE) for start in starts)
    is_repeating = any(_copy_indices(times[s], flows[s], digests[s]).any() for s in samples)
    if not is_repeating or digests.min() == digests.max():
        return np.zeros(len(times), bool)
    places = _copy_indices(times, flows, digests)
    # For each flow, how many runs of equal packets are longer than 0, 1, ...
    runs = np.array([np.bincount(flows, places == place) for place in range(_MAX_COPIES + 1)])
    runs[:, runs[0] == 1] = runs.sum(axis=1, keepdims=True)  # a lone packet goes with the rest
    copies = np.sum(runs >= 0.8 * runs[0], axis=0)
    copies[copies > _MAX_COPIES] = 1
    return places % copies[flows] > 0


def _copy_indices(times: np.ndarray, flows: np.ndarray, digests: np.ndarray) -> np.ndarray:
    """For each packet, how many equal ones came just before it."""
    keys = flows.astype(np.int64) << 32 | digests
    order = np.lexsort([times, keys])
    starts = np.ones(len(order), bool)
    starts[1:] = (np.diff(keys[order]) != 0) | (np.diff(times[order]) > _WINDOW)
    positions, places = np.arange(len(order)), np.empty(len(order), int)
    places[order] = positions - np.maximum.accumulate(positions * starts)
    return places
