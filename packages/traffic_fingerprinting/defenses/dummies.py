"""Probabilistic dummy packets (Zhuo et al., IEEE TIFS 2018)."""

from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from traffic_fingerprinting.defenses._padding import ProbabilisticDefense
from traffic_fingerprinting.defenses._shaping import round_to_clock
from traffic_fingerprinting.traces import Trace, Unit


@dataclass(kw_only=True)
class Dummies(ProbabilisticDefense):
    """Sends a dummy of random size and direction before a random share of the packets.

    Args:
        probability: The chance that a packet gets a dummy.
        mtu: The bytes in the largest dummy; not used on cells.
    """

    version: ClassVar[int] = 2

    def _defend(
        self, trace: Trace, unit: Unit, rng: np.random.Generator
    ) -> tuple[Trace, np.ndarray]:
        before = np.flatnonzero(rng.random(len(trace.sizes)) < self.probability)
        largest = 1 if unit == "cell" else self.mtu
        dummies = rng.choice([-1, 1], len(before)) * rng.integers(1, largest + 1, len(before))
        times = trace.times
        if times is not None:
            # Anywhere in the gap: sharing the real packet's time would mark it as a dummy.
            gaps = times[np.maximum(before - 1, 0)], times[before]
            drawn = round_to_clock(rng.uniform(*gaps), times)
            times = np.insert(times, before, np.clip(drawn, *gaps))
        real = np.insert(np.ones(len(trace.sizes), bool), before, False)
        return Trace(np.insert(trace.sizes, before, dummies), times), real
