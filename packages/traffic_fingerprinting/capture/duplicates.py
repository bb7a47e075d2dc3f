"""Datagrams that a capture shows more than once, as on a bridge, a mirror port or `-i any`."""

import numpy as np

_WINDOW = 5_000_000  # nanoseconds between two sightings of one packet
_MOST_SIGHTINGS = 4
_SAMPLE = 2000  # packets that show how often each is seen


def seen_before(times: np.ndarray, flows: np.ndarray, digests: np.ndarray) -> np.ndarray:
    """Which of these packets, all going one way, are further sightings.

    Senders repeat some packets too, so this takes four in five of them to be seen again.
    """
    sample = slice(_SAMPLE)
    places = _places(times[sample], flows[sample], digests[sample])
    runs = np.bincount(places)  # how many runs of equal packets are longer than 0, 1, ...
    sightings = np.sum(runs >= 0.8 * runs[:1])
    if not 1 < sightings <= _MOST_SIGHTINGS or len(np.unique(digests[sample])) < 2:
        return np.zeros(len(times), bool)
    return _places(times, flows, digests) % sightings > 0


def _places(times: np.ndarray, flows: np.ndarray, digests: np.ndarray) -> np.ndarray:
    """How many equal packets came just before each."""
    keys = flows.astype(np.int64) << 32 | digests
    order = np.lexsort([times, keys])
    starts = np.ones(len(order), bool)
    starts[1:] = (np.diff(keys[order]) != 0) | (np.diff(times[order]) > _WINDOW)
    positions, places = np.arange(len(order)), np.empty(len(order), int)
    places[order] = positions - np.maximum.accumulate(positions * starts)
    return places
