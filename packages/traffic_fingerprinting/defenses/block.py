"""Block-length padding, by default with the blocks that RFC 8467 recommends for EDNS0."""

from dataclasses import dataclass

import numpy as np

from traffic_fingerprinting.defenses._padding import DirectionalPadding


@dataclass(kw_only=True)
class BlockPadding(DirectionalPadding):
    """Pads each packet to a whole number of blocks, with a block size for each direction.

    Args:
        sent: The block for outgoing packets, in bytes. 0 leaves them as they are.
        received: The same for incoming packets.
        mtu: No packet is padded past this many bytes. 0 sets no limit.
    """

    sent: int = 128
    received: int = 468

    def _padding(
        self, sizes: np.ndarray, settings: np.ndarray, rng: np.random.Generator
    ) -> np.ndarray:
        return -sizes % np.maximum(settings, 1)
