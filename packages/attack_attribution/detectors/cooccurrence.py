"""Goebel et al.: the network sees how often each pair of values lies side by side."""

from dataclasses import dataclass

import numpy as np

from attack_attribution import front_ends
from attack_attribution.detectors._front_end_network import FrontEndNetwork


@dataclass(kw_only=True)
class Cooccurrence(FrontEndNetwork):
    """A network on the six 256 x 256 co-occurrence matrices of adjacent values."""

    def front_end(self, pixels: np.ndarray) -> np.ndarray:
        return front_ends.cooccurrence(pixels)
