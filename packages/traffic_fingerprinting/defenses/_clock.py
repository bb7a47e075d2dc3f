"""The precision of a recording's times, which dummies must share."""

import numpy as np


def on_clock(times: np.ndarray, recorded: np.ndarray) -> np.ndarray:
    """Round up to the precision of the recorded times: extra digits would mark the dummies."""
    for ticks in (1e3, 1e4, 1e5, 1e6):
        if np.abs(recorded * ticks - np.rint(recorded * ticks)).max() < 1e-3:
            break
    return np.ceil(times * ticks - 1e-3) / ticks + 0.0  # adding zero clears the sign of -0.0
