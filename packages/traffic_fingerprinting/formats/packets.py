"""From the numbers in a file to a trace."""

import numpy as np
from numpy.typing import ArrayLike

from traffic_fingerprinting.traces import Trace

LARGEST_SIZE = 2**24  # bytes in one packet or record; the largest offloaded frames have 2**19
ZEROS_AND_ONES = (
    "the visits hold only 0 and 1, and 0 is also what pads a row. "
    "Write 1 for outgoing, -1 for incoming and 0 for padding."
)


def make_trace(sizes: ArrayLike, times: ArrayLike) -> Trace:
    """Packets in the order given, from time 0, with none earlier than the one before it.

    Those of size 0 have no direction, and go.
    """
    sizes, times = np.asarray(sizes, np.int32), np.asarray(times, np.float64)
    kept = np.flatnonzero(sizes)
    return Trace(sizes[kept], np.maximum.accumulate(times[kept] - times[kept[:1]]))
