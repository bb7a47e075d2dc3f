"""The baseline of Goebel et al.: the network sees the pixels themselves."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from torch import Tensor

from attack_attribution import front_ends
from attack_attribution.detectors._front_end_network import FrontEndNetwork


@dataclass(kw_only=True)
class Direct(FrontEndNetwork):
    """A network on the raw pixels."""

    def front_end(self, pixels: np.ndarray) -> np.ndarray:
        return front_ends.direct(pixels)

    def differentiable_score(self) -> Callable[[Tensor], Tensor]:
        """See `attacks.adaptive.Differentiable`."""
        return self._score_through(lambda levels: levels)
