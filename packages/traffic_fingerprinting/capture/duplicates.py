"""Datagrams that a capture shows more than once, as on a bridge, a mirror port or `-i any`."""

import numpy as np

_WINDOW = 5_000_000  # nanoseconds between two sightings of one packet
_MOST_SIGHTINGS = 4
_SAMPLE = 2000  # packets at the start, middle and end that show whether any is seen again


def seen_before(times: np.ndarray, flows: np.ndarray, digests: np.ndarray) -> np.ndarray:
    """Which of these packets, all going one way, are further sightings.

    Senders repeat some packets too, so this takes four in five of a flow's to be seen again.
    """
    starts = {0, len(times) // 2, max(len(times) - _SAMPLE, 0)}
    samples = (slice(start, start + _SAMPLE) for start in starts)
    is_repeating = any(_places(times[s], flows[s], digests[s]).any() for s in samples)
    if not is_repeating or digests.min() == digests.max():
        return np.zeros(len(times), bool)
    places = _places(times, flows, digests)
    # For each flow, how many runs of equal packets are longer than 0, 1, ...
    runs = np.array([np.bincount(flows, places == place) for place in range(_MOST_SIGHTINGS + 1)])
    runs[:, runs[0] == 1] = runs.sum(axis=1, keepdims=True)  # a lone packet goes with the rest
    sightings = np.sum(runs >= 0.8 * runs[0], axis=0)
    sightings[sightings > _MOST_SIGHTINGS] = 1
    return places % sightings[flows] > 0


def _places(times: np.ndarray, flows: np.ndarray, digests: np.ndarray) -> np.ndarray:
    """How many equal packets came just before each."""
    keys = flows.astype(np.int64) << 32 | digests
    order = np.lexsort([times, keys])
    starts = np.ones(len(order), bool)
    starts[1:] = (np.diff(keys[order]) != 0) | (np.diff(times[order]) > _WINDOW)
    positions, places = np.arange(len(order)), np.empty(len(order), int)
    places[order] = positions - np.maximum.accumulate(positions * starts)
    return places
