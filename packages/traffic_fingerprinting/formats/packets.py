"""From the numbers in a file to a trace."""

import numpy as np
from numpy.typing import ArrayLike

from traffic_fingerprinting.traces import Trace

LARGEST_SIZE = 2**30  # bytes in one packet or record, with room left in an int32


def make_trace(sizes: ArrayLike, times: ArrayLike) -> Trace:
    """Put packets in time order, starting at 0. Those of size 0 have no direction, and go."""
    sizes, times = np.asarray(sizes, np.int32), np.asarray(times, np.float64)
    kept = np.flatnonzero(sizes)
    kept = kept[np.argsort(times[kept], kind="stable")]
    return Trace(sizes[kept], times[kept] - times[kept[:1]])
