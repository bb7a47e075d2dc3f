"""The precision of a recording's times, which dummies must share."""

import numpy as np

_FINE, _COARSE = (1e3, 1e4, 1e5, 1e6), (1.0, 1e1, 1e2)  # ticks a second
_FLUKE = 1e-6


def on_clock(times: np.ndarray, recorded: np.ndarray, *, coarse: bool = True) -> np.ndarray:
    """Round up to the precision of the recorded times: extra digits would mark the dummies.

    Without `coarse`, a tick is a millisecond at most.
    """
    # A coarse clock puts several packets in one tick, and on more ticks than chance would.
    moments = int(np.count_nonzero(np.diff(recorded)))
    coarse = coarse and moments < len(recorded) - 1
    evident = [ticks for ticks in _COARSE if coarse and (ticks / _FINE[0]) ** moments < _FLUKE]
    for ticks in (*evident, *_FINE):
        if np.abs(recorded - np.rint(recorded * ticks) / ticks).max() < 1e-3 / max(ticks, _FINE[0]):
            break
    return np.ceil(times * ticks - 1e-3) / ticks + 0.0  # adding zero clears the sign of -0.0
