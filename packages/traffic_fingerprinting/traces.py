"""Traces as flat arrays with offsets. Positive sizes are outgoing (client to server)."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, Literal, NamedTuple, Self, overload

import numpy as np
from numpy.typing import ArrayLike

from forensic_core import cache
from forensic_core.errors import UserError

Unit = Literal["payload", "frame", "record", "cell"]


class Trace(NamedTuple):
    """One page load: signed sizes (never 0) and, where known, seconds in rising order."""

    sizes: np.ndarray
    times: np.ndarray | None = None


def make_trace(sizes: ArrayLike, times: ArrayLike) -> Trace:
    """A trace of these packets in the order given, less those of size 0.

    Times start at 0, and one that steps back is raised to the one before.
    """
    sizes, times = np.asarray(sizes, np.int32), np.asarray(times, np.float64)
    kept = np.flatnonzero(sizes)
    return Trace(sizes[kept], np.maximum.accumulate(times[kept] - times[kept[:1]]))


@dataclass(frozen=True, eq=False)
class TraceSet:
    """Many traces. Trace i is `sizes[offsets[i]:offsets[i + 1]]`, and may be empty.

    A number indexes one `Trace`. A slice, a mask or a list of numbers gives a `TraceSet`, so
    scikit-learn's splitters and searches can take one in place of an array.

    Attributes:
        sizes: (packets,) int32, in bytes, or +-1 for cells.
        times: (packets,) float64 seconds from each trace's first packet, or None.
        offsets: (n + 1,) int64.
        unit: What the sizes measure.
        labels: (n,) str: the site, UNMONITORED, or "" where it is unknown or there are several.
        names: (n,) str: where each trace came from.
        resolution: Sizes are the middles of bins this many bytes wide.
        groups: (n,) str: the site of an unmonitored trace, or "". Splits never divide a group.
        splits: (n,) str: "train" or "test" where the data came divided, or "".
        tabs: (n, k) str: the sites of each trace that holds several loads, padded with "".
    """

    sizes: np.ndarray
    times: np.ndarray | None
    offsets: np.ndarray
    unit: Unit
    labels: np.ndarray
    names: np.ndarray
    resolution: int = 1
    groups: np.ndarray = field(default_factory=lambda: np.empty(0, str))
    splits: np.ndarray = field(default_factory=lambda: np.empty(0, str))
    tabs: np.ndarray = field(default_factory=lambda: np.empty((0, 0), str))

    def __post_init__(self) -> None:
        for name in ("groups", "splits", "tabs"):
            if not len(column := getattr(self, name)):
                object.__setattr__(self, name, np.zeros((len(self), *column.shape[1:]), str))

    @classmethod
    def from_traces(
        cls,
        traces: Iterable[Trace],
        *,
        unit: Unit = "payload",
        labels: ArrayLike | None = None,
        names: ArrayLike | None = None,
        resolution: int = 1,
    ) -> Self:
        """A set of these traces. Labels default to unknown, and names to each trace's position."""
        traces = list(traces)
        count = len(traces)
        labels = np.asarray([""] * count if labels is None else labels, dtype=str)
        names = np.asarray(range(count) if names is None else names, dtype=str)
        if not len(labels) == len(names) == count:
            raise UserError(f"{count} traces came with {len(labels)} labels, {len(names)} names.")
        if any(times is not None and len(times) != len(sizes) for sizes, times in traces):
            raise UserError("A trace needs one time for each size, or no times at all.")
        return cls(
            sizes=_join([trace.sizes for trace in traces], np.int32),
            times=_join_times(traces),
            offsets=_offsets([len(trace.sizes) for trace in traces]),
            unit=unit,
            labels=labels,
            names=names,
            resolution=resolution,
        )

    @classmethod
    def concatenate(cls, sets: Sequence["TraceSet"]) -> Self:
        """Join sets of one kind. A set without packets goes with any kind."""
        filled = [part for part in sets if part.sizes.size] or sets[:1]
        for part in filled:
            if part.kind != filled[0].kind:
                raise UserError(
                    f"{filled[0].names[0]} holds {filled[0].kind} but {part.names[0]} holds "
                    f"{part.kind}. Keep one kind of trace in a set."
                )
        width = max(part.tabs.shape[1] for part in sets)
        return cls(
            sizes=_join([part.sizes for part in sets], np.int32),
            times=_join_times([Trace(part.sizes, part.times) for part in sets]),
            offsets=_offsets(np.concatenate([part.lengths for part in sets])),
            unit=filled[0].unit,
            labels=np.concatenate([part.labels for part in sets]),
            names=np.concatenate([part.names for part in sets]),
            resolution=filled[0].resolution,
            groups=np.concatenate([part.groups for part in sets]),
            splits=np.concatenate([part.splits for part in sets]),
            tabs=np.concatenate([_widened(part.tabs, width) for part in sets]),
        )

    def __len__(self) -> int:
        return len(self.offsets) - 1

    @overload
    def __getitem__(self, index: int | np.integer) -> Trace: ...

    @overload
    def __getitem__(self, index: slice | list[int] | np.ndarray | tuple[Any, ...]) -> Self: ...

    def __getitem__(self, index: Any) -> Trace | Self:
        if isinstance(index, tuple) and index[1:] == (...,):  # as scikit-learn indexes rows
            index = index[0]
        if not isinstance(index, int | np.integer):
            return self.take(np.arange(len(self))[index] if isinstance(index, slice) else index)
        index = range(len(self))[index]
        span = slice(self.offsets[index], self.offsets[index + 1])
        return Trace(self.sizes[span], None if self.times is None else self.times[span])

    def __iter__(self) -> Iterator[Trace]:
        return (self[index] for index in range(len(self)))

    def __repr__(self) -> str:
        return f"<TraceSet of {len(self):,} traces: {self.kind}>"

    @property
    def shape(self) -> tuple[int]:
        """`(n,)`, by which scikit-learn takes the set for an array."""
        return (len(self),)

    @property
    def label_sets(self) -> list[tuple[str, ...]]:
        """All the sites of each trace: one, several, or none where they are unknown."""
        rows = zip(self.labels.tolist(), self.tabs.tolist(), strict=True)
        return [(label,) if label else tuple(filter(None, tabs)) for label, tabs in rows]

    @property
    def lengths(self) -> np.ndarray:
        """(n,) the number of packets in each trace."""
        return np.diff(self.offsets)

    @property
    def packet_rows(self) -> np.ndarray:
        """(packets,) the position of the trace to which each packet belongs."""
        return np.repeat(np.arange(len(self)), self.lengths)

    @property
    def durations(self) -> np.ndarray:
        """(n,) the seconds to each trace's last packet. It needs times, and no empty trace."""
        assert self.times is not None
        return self.times[self.offsets[1:] - 1]

    @property
    def has_several_loads(self) -> np.ndarray:
        """(n,) whether a trace has `tabs` in place of one label."""
        return (self.labels == "") & (self.tabs != "").any(axis=1)

    @property
    def has_times(self) -> bool:
        """Whether the packets have timestamps."""
        return self.times is not None

    @property
    def has_sizes(self) -> bool:
        """Whether sizes differ. Cells are all of one size, and show direction alone."""
        return self.unit != "cell"

    @property
    def kind(self) -> str:
        """What the set holds, in words."""
        bins = f" in {self.resolution}-byte bins" if self.resolution > 1 else ""
        return f"{self.unit} sizes{bins} {'with' if self.has_times else 'without'} times"

    def take(self, indices: ArrayLike) -> Self:
        """The traces at these positions, or under this boolean mask."""
        wanted = np.asarray(indices)
        rows = np.arange(len(self))[wanted if wanted.size else []]
        spans = list(map(slice, self.offsets[rows].tolist(), self.offsets[rows + 1].tolist()))
        times = self.times
        return replace(
            self,
            sizes=_join([self.sizes[span] for span in spans], np.int32),
            times=None if times is None else _join([times[span] for span in spans], np.float64),
            offsets=_offsets(self.lengths[rows]),
            labels=self.labels[rows],
            names=self.names[rows],
            groups=self.groups[rows],
            splits=self.splits[rows],
            tabs=self.tabs[rows],
        )

    def with_packets(self, traces: Iterable[Trace]) -> Self:
        """The same visits with other packets: one trace for each, in order."""
        new = self.from_traces(traces, labels=self.labels, names=self.names)
        return replace(self, sizes=new.sizes, times=new.times, offsets=new.offsets)

    def labelled(self, labels: ArrayLike) -> Self:
        """The same traces with these (n,) labels."""
        return replace(self, labels=np.asarray(labels, dtype=str))

    def without_empty(self) -> Self:
        """The traces that have packets."""
        return self if self.lengths.all() else self.take(self.lengths > 0)

    def sums(self, values: np.ndarray) -> np.ndarray:
        """(n,) float64: each trace's sum of `values`, which has shape (packets,)."""
        totals = np.zeros(len(self))
        filled = self.lengths > 0
        totals[filled] = np.add.reduceat(values, self.offsets[:-1][filled], dtype=np.float64)
        return totals

    def head(self, values: np.ndarray, length: int) -> np.ndarray:
        """(n, length) float32: each trace's first `values`, of shape (packets,), zero-padded."""
        matrix = np.zeros((len(self), length), np.float32)
        counts = np.minimum(self.lengths, length)
        for row, start, count in zip(matrix, self.offsets, counts, strict=False):
            row[:count] = values[start : start + count]
        return matrix

    def binned(self, resolution: int) -> Self:
        """The traces with each size at the middle of its bin of `resolution` bytes, as Zhuo's."""
        if resolution == 1:
            return self
        sizes = -(-self.sizes // resolution * resolution + resolution // 2)
        return replace(self, sizes=sizes, resolution=resolution)

    def as_cells(self) -> Self:
        """The traces with each packet as one cell, of its direction and time."""
        return replace(self, sizes=np.sign(self.sizes), unit="cell", resolution=1)

    def digest(self) -> str:
        """A fingerprint of the packets and labels, for cache keys."""
        times = np.empty(0) if self.times is None else self.times
        return cache.key(self.kind, self.sizes, times, self.offsets, self.labels.tolist())


def _join(parts: Sequence[np.ndarray], dtype: type) -> np.ndarray:
    return np.concatenate([np.empty(0, dtype), *parts], dtype=dtype, casting="unsafe")


def _join_times(traces: Sequence[Trace]) -> np.ndarray | None:
    filled = [trace for trace in traces if len(trace.sizes)] or traces[:1]
    times = [trace.times for trace in filled if trace.times is not None]
    if times and len(times) < len(filled):
        raise UserError("Some traces have times and some have none. Keep one kind in a set.")
    return _join(times, np.float64) if times else None


def _widened(tabs: np.ndarray, width: int) -> np.ndarray:
    missing = width - tabs.shape[1]
    return np.hstack([tabs, np.zeros((len(tabs), missing), str)]) if missing else tabs


def _offsets(lengths: ArrayLike) -> np.ndarray:
    return np.concatenate([[0], np.cumsum(lengths, dtype=np.int64)])
