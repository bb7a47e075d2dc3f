"""Tik-Tok (Rahman et al., PETS 2020): Deep Fingerprinting's network on signed timestamps."""

from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from traffic_fingerprinting.attacks.df import DF
from traffic_fingerprinting.traces import TraceSet


@dataclass(kw_only=True)
class TikTok(DF):
    """Direction times time takes the place of direction. DF's channel of sizes stays."""

    needs_times: ClassVar[bool] = True

    def _values(self, traces: TraceSet) -> np.ndarray:
        channels = np.atleast_2d(super()._values(traces)).astype(np.float32)
        channels[0] *= traces.times
        return channels
