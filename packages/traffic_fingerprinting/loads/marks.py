"""Marks: the packets that end a request or an object, and tokens of them that survive company.

Model files hold hashes of these tokens, so any change here needs a new version of the finder.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Self

import numpy as np

from traffic_fingerprinting.attacks._ngram.tokens import FULL_PACKET, hashed, octaves
from traffic_fingerprinting.loads.scenes import clock, gaps
from traffic_fingerprinting.traces import TraceSet

_FEW_SMALL = 0.02  # of all packets


@dataclass(frozen=True, eq=False)
class Marks:
    """Each array is (marks,), in the order of the packets."""

    rows: np.ndarray  # the trace
    packets: np.ndarray  # the place among all packets of the set
    times: np.ndarray
    sizes: np.ndarray  # signed
    objects: np.ndarray  # with the full packets that came before in this direction
    pairs: np.ndarray  # with the one packet that came before in this direction
    pauses: np.ndarray  # the longest silence since the mark before; infinite for a trace's first

    @classmethod
    def of(cls, traces: TraceSet, by_size: bool = True) -> Self:
        """A mark is a packet that is not full or, unless `by_size`, the last before a turn."""
        sizes, times = traces.sizes.astype(np.int64), clock(traces)
        rows = np.repeat(np.arange(len(traces)), traces.lengths)
        ends = np.abs(sizes) < FULL_PACKET if by_size else np.diff(sizes > 0, append=False)
        ends[traces.offsets[1:] - 1] = True
        objects, pairs = np.zeros_like(sizes), np.zeros_like(sizes)
        for side in np.flatnonzero(sizes > 0), np.flatnonzero(sizes < 0):
            own, fresh = sizes[side], np.diff(rows[side], prepend=-1) > 0
            objects[side] = _running(own, fresh | np.roll(ends[side], 1))
            pairs[side] = own + np.roll(own, 1) * ~fresh
        at = np.flatnonzero(ends)
        pauses = np.maximum.reduceat(gaps(traces), np.append(0, at[:-1] + 1))
        return cls(rows[at], at, times[at], sizes[at], objects[at], pairs[at], pauses)

    def __len__(self) -> int:
        return len(self.rows)

    def tokens(self) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        """Kind after kind: the marks that hold a token, and its hash."""
        for kind, (at, *columns) in enumerate(self._kinds()):
            yield at, hashed(kind, columns).astype(np.uint32)

    def _kinds(self) -> Iterator[tuple[np.ndarray, ...]]:
        every = np.arange(len(self))
        yield every, self.sizes
        joined = np.flatnonzero(self.pairs != self.sizes)
        yield joined, self.pairs[joined]
        large = np.flatnonzero(self.objects != self.sizes)
        yield large, self.objects[large]
        for shift in 0, 4:
            yield every, (self.objects + shift) // 8
        yield every, octaves(self.objects, 64)
        for side in np.flatnonzero(self.sizes > 0), np.flatnonzero(self.sizes < 0):
            at, later = self._followed(side, (1, 2, 3))
            yield at, self.objects[at], self.objects[later]
        at, later = self._followed(every, (1, 2, 3, 4, 5))
        answered = (self.sizes[at] > 0) != (self.sizes[later] > 0)
        at, later = at[answered], later[answered]
        yield at, self.objects[at], self.objects[later]
        yield at, self.objects[at] // 4, self.objects[later] // 32

    def _followed(self, among: np.ndarray, steps: tuple[int, ...]) -> tuple[np.ndarray, np.ndarray]:
        """Pairs of these marks that lie so many places apart within one trace."""
        first = np.concatenate([among[:-step] for step in steps])
        second = np.concatenate([among[step:] for step in steps])
        together = self.rows[first] == self.rows[second]
        return first[together], second[together]


def sizes_mark(traces: TraceSet) -> bool:
    """Whether small packets show where objects end. In cells and padded traffic they do not."""
    return traces.has_sizes and bool(np.mean(np.abs(traces.sizes) < FULL_PACKET) > _FEW_SMALL)


def _running(values: np.ndarray, restarts: np.ndarray) -> np.ndarray:
    """Sums so far, which begin again at each restart."""
    totals = np.cumsum(values)
    last = np.maximum.accumulate(np.where(restarts, np.arange(len(values)), 0))
    return totals - (totals - values)[last]
