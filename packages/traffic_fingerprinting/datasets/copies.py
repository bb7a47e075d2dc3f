"""Equal traces: copies of one recording, or different visits that happen to agree.

A copy lets an attack be tested on what it learned, so it must go. But under a defense such as
Tamaraw different visits are meant to be equal, and dropping them, or keeping them in one fold,
would hide what the attack can still learn. The rest of the set tells the two cases apart: where
whole visits agree by nature, many unequal visits agree in their first half too.
"""

import zlib
from collections import Counter
from hashlib import sha256

import numpy as np

from traffic_fingerprinting.datasets.splitting import published_test, ranks, visit_numbers
from traffic_fingerprinting.traces import Trace, TraceSet

_REPETITIVE = 0.1  # of a set's packets lie in traces that start like another
_LONGEST_START = 1000  # packets compared
_MIN_TO_DIVIDE = 10  # with fewer distinct visits, their counts may share a factor by chance
_STEADY_GAPS = 3  # a fixed rate gives one gap, and rounding its two neighbours


def copy_numbers(traces: TraceSet) -> np.ndarray:
    """(n,) a number shared by traces that are equal in every size and time."""
    quick = [zlib.crc32(sizes.tobytes()) for sizes, _ in traces]
    counts = Counter(quick)  # only traces that share a checksum of sizes need a full digest
    digests = [
        sha256(_as_bytes(traces[row])).hexdigest() if counts[checksum] > 1 else str(checksum)
        for row, checksum in enumerate(quick)
    ]
    return np.unique(digests, return_inverse=True)[1]


def repeats(traces: TraceSet) -> np.ndarray:
    """(n,) whether a trace equals an earlier one of its label. Training traces count as earlier."""
    return _equals_before(traces, copy_numbers(traces)) > 0


def copies(traces: TraceSet) -> np.ndarray:
    """(n,) the repeats that are copies of a recording, rather than visits of their own."""
    numbers = copy_numbers(traces)
    before = _equals_before(traces, numbers)
    found = before > 0
    if not found.any():
        return found
    lengths = traces.lengths
    alike = lengths[_starts_like_another(traces, numbers)].sum()
    if alike >= min(_REPETITIVE * lengths.sum(), lengths[found].sum()):
        found = before % _common_factor(before) > 0
    visits = np.bincount(visit_numbers(traces.take(~found)), minlength=2)
    if 2 * visits[1] < visits[0] and all(map(_is_steady, traces)):
        return np.zeros_like(found)  # each site simply looks the same every time
    return found


def without_copies(traces: TraceSet) -> TraceSet:
    """Each recording once."""
    return traces.take(~found) if (found := copies(traces)).any() else traces


def _as_bytes(trace: Trace, packets: int | None = None) -> bytes:
    sizes, times = trace
    columns = [sizes[:packets]] if times is None else [sizes[:packets], times[:packets].round(6)]
    return np.column_stack(columns).tobytes()


def _equals_before(traces: TraceSet, numbers: np.ndarray) -> np.ndarray:
    """(n,) how many earlier traces of the same label are equal to each."""
    pairs = numbers * len(traces) + np.unique(traces.labels, return_inverse=True)[1]
    tested = published_test(traces)
    return ranks(pairs, np.zeros(len(traces)) if tested is None else tested)


def _starts_like_another(traces: TraceSet, numbers: np.ndarray) -> np.ndarray:
    """(n,) whether an unequal trace starts with the first half of this one."""
    distinct = [traces[row] for row in np.unique(numbers, return_index=True)[1]]
    starts = [_as_bytes(trace, _LONGEST_START) for trace in distinct]
    order = sorted(range(len(starts)), key=starts.__getitem__)
    alike = np.zeros(len(distinct), bool)
    for place, number in enumerate(order):  # sorted, the longest match is a neighbour
        trace = distinct[number]
        half = _as_bytes(trace, min(len(trace.sizes) // 2 + 1, _LONGEST_START))
        neighbours = order[max(place - 1, 0) : place] + order[place + 1 : place + 2]
        alike[number] = any(starts[other].startswith(half) for other in neighbours)
    return alike[numbers]


def _common_factor(before: np.ndarray) -> int:
    """How many times the whole set was copied: the greatest common divisor of its counts."""
    at_least = np.bincount(before)
    counts = np.flatnonzero(np.diff(at_least, append=0)) + 1
    return int(np.gcd.reduce(counts)) if at_least[0] >= _MIN_TO_DIVIDE else 1


def _is_steady(trace: Trace) -> bool:
    """Whether the trace lacks the jitter of a real clock, which no two visits share."""
    if trace.times is None:
        return True
    gaps = (np.diff(trace.times[way]).round(6) for way in (trace.sizes > 0, trace.sizes < 0))
    return all(len(np.unique(each)) <= _STEADY_GAPS for each in gaps)
