"""CUMUL (Panchenko et al., NDSS 2016) on directions alone."""

from dataclasses import dataclass

import numpy as np

from traffic_fingerprinting.attacks.cumul import Cumul
from traffic_fingerprinting.traces import TraceSet


@dataclass(kw_only=True)
class CumulOnDirections(Cumul):
    """CUMUL that counts packets and ignores their sizes, which on some sets only distract it."""

    def _features(self, traces: TraceSet) -> np.ndarray:
        return super()._features(traces.as_cells())
