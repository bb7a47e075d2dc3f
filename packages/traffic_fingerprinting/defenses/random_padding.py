"""Random-length padding."""

from dataclasses import dataclass

import numpy as np

from traffic_fingerprinting.defenses._padding import DirectionalPadding


@dataclass(kw_only=True)
class RandomPadding(DirectionalPadding):
    """Adds a uniformly random number of bytes to each packet.

    Args:
        sent: The most bytes added to an outgoing packet.
        received: The same for an incoming packet.
        mtu: No packet is padded past this many bytes. 0 sets no limit.
    """

    sent: int = 40
    received: int = 40

    def _padding(
        self, sizes: np.ndarray, settings: np.ndarray, rng: np.random.Generator
    ) -> np.ndarray:
        return rng.integers(settings + 1)
