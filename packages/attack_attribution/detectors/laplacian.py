"""Goebel et al.: the network sees a high-pass residual."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from torch import Tensor
from torch.nn import functional

from attack_attribution import front_ends
from attack_attribution.detectors._front_end_network import FrontEndNetwork
from forensic_core.errors import unknown

_FILTERS = {"described": front_ends.laplacian, "released": front_ends.wrapped_laplacian}


@dataclass(kw_only=True)
class Laplacian(FrontEndNetwork):
    """A network on the Laplacian residual of each channel."""

    #: `released` wraps the residual modulo 256, as the code behind the paper's tables does.
    protocol: str = "described"

    @property
    def cyclic(self) -> bool:
        return self.protocol == "released"

    def front_end(self, pixels: np.ndarray) -> np.ndarray:
        if self.protocol not in _FILTERS:
            raise unknown("protocol", self.protocol, _FILTERS)
        return _FILTERS[self.protocol](pixels)

    def differentiable_score(self) -> Callable[[Tensor], Tensor]:
        """See `attacks.adaptive.Differentiable`."""
        return self._score_through(self._residual)

    def _residual(self, levels: Tensor) -> Tensor:
        padded = functional.pad(levels, [1] * 4, "replicate")
        signed = 9 * (functional.avg_pool2d(padded, 3, stride=1) - levels)
        # The half keeps a residual of 0 from wrapping through rounding error.
        return (0.5 - signed) % front_ends.LEVELS - 0.5 if self.cyclic else signed
