"""WTF-PAD (Juarez et al., ESORICS 2016): fake bursts fill silences, and nothing is delayed."""

import math
from dataclasses import dataclass
from functools import cache
from statistics import NormalDist
from typing import ClassVar

import numpy as np
from numba import njit

from traffic_fingerprinting.defenses._shaping import Schedule, Shaper, cut

BURST, GAP, IDLE = range(3)
SEND, RECEIVE = range(2)
BINS = 30  # and one more, for an infinite delay
EDGES = np.append(0.0, 10 / 2.0 ** np.arange(BINS - 1, -1, -1))
DRAWS = 10_000

# The authors' "normal_rcv" preset: [trigger][state] = (burst length, mean delay, its deviation).
Preset = tuple[tuple[tuple[int, float, float], ...], ...]
CLIENT: Preset = (
    ((9, 0.001564159, 0.052329599), (21, 0.06129599, 0.03995375)),
    ((9, 0.0000128746, 0.0009227229), (21, 0.0001368523, 0.0009233190)),
)
SERVER: Preset = (
    ((19, 0.00003600121, 0.02753485), (34, 0.01325997, 0.0973761)),
    ((19, 0.000004053116, 0.01264329), (34, 0.01325997, 0.0126454036)),
)


@dataclass(kw_only=True)
class WTFPad(Shaper):
    delays: ClassVar[bool] = False

    packet_size: int = 1443

    def _schedule(
        self, sizes: np.ndarray, times: np.ndarray, capacity: int, rng: np.random.Generator
    ) -> tuple[Schedule, Schedule]:
        outgoing, incoming = cut(sizes, times, capacity)
        return (
            Schedule(outgoing, pad(times, sizes > 0, histograms(CLIENT), rng)),
            Schedule(incoming, pad(times, sizes < 0, histograms(SERVER), rng)),
        )


@cache
def histograms(preset: Preset) -> np.ndarray:
    """Tokens, (trigger, state, BINS + 1): where `DRAWS` normal delays are expected to fall."""
    tokens = np.zeros((2, 2, BINS + 1), np.int64)
    for trigger, state in np.ndindex(2, 2):
        length, mean, deviation = preset[trigger][state]
        below = [NormalDist(mean, deviation).cdf(edge) for edge in EDGES]
        finite = np.rint(DRAWS * np.diff(below))
        infinite = math.ceil(finite.sum() / (length if state == BURST else length - 1))
        tokens[trigger, state] = np.append(finite, infinite)
    return tokens


@njit(cache=True)
def pad(
    times: np.ndarray, own: np.ndarray, full: np.ndarray, rng: np.random.Generator
) -> np.ndarray:
    """The times of one side's dummies, given all real packets and which ones it sends itself."""
    tokens = full.copy()
    dummies = [0.0][:0]
    state = IDLE
    for i in range(np.flatnonzero(own)[-1] if own.any() else 0):
        now, trigger = times[i], SEND if own[i] else RECEIVE
        if own[i] or state == IDLE:
            state = BURST
        while state != IDLE:
            histogram = tokens[trigger, state]
            if not histogram[:BINS].any():
                histogram[:] = full[trigger, state]
            drawn = np.searchsorted(np.cumsum(histogram), rng.random() * histogram.sum(), "right")
            if drawn == BINS:
                histogram[BINS] -= 1
                state = BURST if state == GAP else IDLE
                continue
            due = now + rng.uniform(EDGES[drawn], EDGES[drawn + 1])
            _spend_token(histogram, min(due, times[i + 1]) - now)
            if due >= times[i + 1]:
                break
            dummies.append(due)
            now, trigger, state = due, SEND, GAP
    return np.array(dummies)


@njit(cache=True)
def _spend_token(histogram: np.ndarray, delay: float) -> None:
    """Take from the bin of the delay that occurred, else the nearest below, else the lowest."""
    filled = np.flatnonzero(histogram[:BINS])
    below = int(np.searchsorted(EDGES[filled], delay, side="right"))
    histogram[filled[max(below - 1, 0)]] -= 1
