"""Goebel et al.: the network sees a high-pass residual."""

from dataclasses import dataclass

import numpy as np

from attack_attribution import front_ends
from attack_attribution.detectors._front_end_network import FrontEndNetwork
from forensic_core.errors import unknown

_FILTERS = {"described": front_ends.laplacian, "released": front_ends.wrapped_laplacian}


@dataclass(kw_only=True)
class Laplacian(FrontEndNetwork):
    #: `released` wraps the residual modulo 256, as the code behind the paper's tables does.
    protocol: str = "described"

    def front_end(self, pixels: np.ndarray) -> np.ndarray:
        if self.protocol not in _FILTERS:
            raise unknown("protocol", self.protocol, _FILTERS)
        return _FILTERS[self.protocol](pixels)
