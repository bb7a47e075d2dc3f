"""Probabilistic MTU padding (Zhuo et al., IEEE TIFS 2018)."""

from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from traffic_fingerprinting.defenses._padding import ProbabilisticDefense
from traffic_fingerprinting.traces import Trace, Unit


@dataclass(kw_only=True)
class Padding(ProbabilisticDefense):
    """Pads a random share of the packets to full size.

    Args:
        probability: The chance that a packet is padded.
        mtu: The bytes in a full packet. Larger packets stay as they are.
    """

    needs_sizes: ClassVar[bool] = True

    def _defend(
        self, trace: Trace, unit: Unit, rng: np.random.Generator
    ) -> tuple[Trace, np.ndarray]:
        count = len(trace.sizes)
        padded = (rng.random(count) < self.probability) & (np.abs(trace.sizes) < self.mtu)
        sizes = np.where(padded, np.sign(trace.sizes) * self.mtu, trace.sizes)
        return Trace(sizes, trace.times), np.ones(count, bool)
