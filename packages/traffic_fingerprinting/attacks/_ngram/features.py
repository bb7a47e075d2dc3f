"""The n-gram attack's features: tf-idf vectors of hashed tokens, and standardised profiles.

A token family is a kind of small pattern that two visits to one page tend to share. It yields
groups of (rows, *columns): one token for each row, made of that row's values in the columns. A
profile is a short vector of a trace's overall shape, which padding does not hide. Model files hold
both, so any change to them needs a new version of the attack.
"""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from functools import cached_property
from itertools import product
from typing import Self

import numpy as np
from scipy.sparse import csr_array, vstack

from forensic_core.estimator import Method
from traffic_fingerprinting.attacks._ngram.kernel import Embedding
from traffic_fingerprinting.tokens import (
    FULL_PACKET,
    InvertedIndex,
    count_tokens,
    hashed,
    inverted_index,
    log_bins,
)
from traffic_fingerprinting.traces import TraceSet

MAX_PACKETS = 20_000  # the rest of a longer trace is not read
_CHUNK_PACKETS = 100_000  # small enough for the processor's cache

# Tokens.
Tokens = tuple[np.ndarray, ...]
Family = Callable[["Sequences"], Iterable[Tokens]]
_OPENING = 8  # unusual packets each way

# Profiles. Times are in microseconds.
_SHARES = np.linspace(0, 1, 25)[1:]
_POSITIONS = np.unique(np.geomspace(4, 5000, 40).round().astype(int))  # in packets
_REQUESTS = np.unique(np.geomspace(1, 600, 48).round().astype(int))  # outgoing packets
_RUN_EDGES = [2, 3, 4, 5, 7, 10, 15, 22, 33, 48, 52, 80]  # packets
_GAP_EDGES = np.geomspace(200, 3e6, 15).round().astype(int)
_LONGEST_WAIT = 500_000
_SLOT_EDGES = np.geomspace(5e4, 8e7, 23).round().astype(int)
_FIRST_FLIGHTS = 8
_TRAIN_RANKS = 2 ** np.arange(6)
_MAX_DEVIATIONS = 6  # at which standardised values are clipped


@dataclass(frozen=True, eq=False)
class Sequences:
    """The packets or bursts of several traces, end to end. Each array is (items,) int64."""

    traces: int
    rows: np.ndarray  # the trace of each item, rising
    sizes: np.ndarray  # signed
    times: np.ndarray  # microseconds; zero where unknown

    @classmethod
    def of(cls, traces: TraceSet) -> Self:
        """The packets of these traces."""
        rows = traces.packet_rows
        seconds = np.zeros(len(rows)) if traces.times is None else traces.times
        times = np.rint(seconds * 1e6).astype(np.int64)
        items = cls(len(traces), rows, traces.sizes.astype(np.int64), times)
        too_long = traces.lengths.max() > MAX_PACKETS
        return items.where(items.positions < MAX_PACKETS) if too_long else items

    def where(self, kept: np.ndarray) -> Self:
        """The items under a mask."""
        at = np.flatnonzero(kept)
        return type(self)(self.traces, self.rows[at], self.sizes[at], self.times[at])

    def starts(self, breaks: np.ndarray) -> np.ndarray:
        """Where runs begin: at each item that `breaks` marks, and at each trace's first."""
        begins = np.append(breaks, True)
        begins[self.offsets] = True
        return np.flatnonzero(begins[:-1])

    def merged(self, breaks: np.ndarray) -> Self:
        """One item for each run, with the run's total size and its first time."""
        at = self.starts(breaks)
        sizes = np.add.reduceat(self.sizes, at)
        return type(self)(self.traces, self.rows[at], sizes, self.times[at])

    @cached_property
    def offsets(self) -> np.ndarray:
        """(traces + 1,) where each trace's items begin."""
        return np.searchsorted(self.rows, np.arange(self.traces + 1))

    @cached_property
    def positions(self) -> np.ndarray:
        """Each item's place within its trace."""
        return np.arange(len(self.rows)) - self.offsets[self.rows]

    @cached_property
    def gaps(self) -> np.ndarray:
        """The time since the item before, or 0 for a trace's first."""
        return np.maximum(self.times - np.roll(self.times, 1), 0) * (self.positions > 0)

    @cached_property
    def outgoing(self) -> Self:
        return self.where(self.sizes > 0)

    @cached_property
    def incoming(self) -> Self:
        return self.where(self.sizes < 0)

    @cached_property
    def turns(self) -> np.ndarray:
        """Whether an item travels the other way from the one before it in its trace."""
        return np.diff(self.sizes > 0, prepend=False) & (self.positions > 0)

    @cached_property
    def bursts(self) -> Self:
        """One item for each run of packets in one direction."""
        return self.merged(self.turns)

    @cached_property
    def runs(self) -> tuple[np.ndarray, np.ndarray]:
        """Each burst's position in packets, and its signed length in packets."""
        at = self.starts(self.turns)
        return self.positions[at], np.diff(at, append=len(self.rows)) * np.sign(self.sizes[at])

    @cached_property
    def unusual(self) -> Self:
        """The packets whose size is rare in their trace: no full packets or acknowledgements."""
        keys = (self.rows << 33) + self.sizes
        _, which, counts = np.unique(keys, return_inverse=True, return_counts=True)
        return self.where(counts[which] <= np.maximum(2, np.diff(self.offsets) // 25)[self.rows])

    @cached_property
    def flights(self) -> list[Self]:
        """For each direction, one item for each run without a pause of 5 ms, and then of 80 ms."""
        sides = self.outgoing, self.incoming
        return [side.merged(side.gaps > gap) for side in sides for gap in (5000, 80_000)]


def chunks(traces: TraceSet) -> Iterator[tuple[int, Sequences]]:
    """The packets of a few traces at a time, with the row of the first."""
    _, firsts = np.unique(traces.offsets[:-1] // _CHUNK_PACKETS, return_index=True)
    for rows in np.split(np.arange(len(traces)), firsts[1:]):
        yield int(rows[0]), Sequences.of(traces.take(rows))


def grams(items: Sequences, length: int, values: np.ndarray | None = None) -> Tokens:
    """Return every `length` successive values, by default sizes, that lie within one trace."""
    values = items.sizes if values is None else values
    rows = items.rows[length - 1 :]
    at = np.flatnonzero(rows == items.rows[: len(rows)])
    return rows[at], *(values[at + step] for step in range(length))


def _pairs(packets: Sequences) -> Iterator[Tokens]:
    """Unusual sizes that occur near each other, in either order."""
    groups = []
    for length in (2, 3, 4):
        rows, first, *_, last = grams(packets.unusual, length)
        groups.append((rows, np.minimum(first, last), np.maximum(first, last)))
    yield tuple(map(np.concatenate, zip(*groups, strict=True)))


def _placed(
    rows: np.ndarray, values: np.ndarray, positions: np.ndarray, steps: int
) -> Iterator[Tokens]:
    """Values with their rough positions, on two staggered grids."""
    return ((rows, values, log_bins(positions + 8, steps, shift)) for shift in (0.0, 0.5))


def _opening(packets: Sequences) -> Iterator[Tokens]:
    for side in packets.unusual.outgoing, packets.unusual.incoming:
        first = side.where(side.positions < _OPENING)
        yield first.rows, first.sizes, first.positions // 2


def _near(items: Sequences, width: int) -> Iterator[Tokens]:
    """Sizes to within about `width` bytes, on two staggered grids."""
    return ((items.rows, (items.sizes + shift) // width) for shift in (0, width // 2))


def _objects(packets: Sequences) -> Iterator[Tokens]:
    incoming = packets.incoming
    return _near(incoming.merged(np.roll(incoming.sizes, 1) > -FULL_PACKET), 32)


def _burst_grams(packets: Sequences) -> Iterator[Tokens]:
    bursts = packets.bursts
    for length, steps in (1, 8), (2, 2), (3, 1):
        yield grams(bursts, length, log_bins(bursts.sizes, steps))


def _placed_flights(packets: Sequences) -> Iterator[Tokens]:
    for flights in packets.flights:
        yield from _placed(flights.rows, log_bins(flights.sizes, 4), flights.positions, 2)


SIZE_FAMILIES: dict[str, Family] = {
    "outgoing sizes": lambda p: [grams(p.outgoing, 1)],
    "incoming sizes": lambda p: [grams(p.incoming, 1)],
    "near sizes": lambda p: _near(p, 16),
    "bigrams": lambda p: [grams(p, 2)],
    "coarse trigrams": lambda p: [grams(p, 3, p.sizes // 100)],
    "outgoing grams": lambda p: [grams(p.outgoing, 2), grams(p.outgoing, 3)],
    "unusual outgoing grams": lambda p: [grams(p.unusual.outgoing, n) for n in (2, 3)],
    "unusual incoming grams": lambda p: [grams(p.unusual.incoming, 2)],
    "unusual pairs": _pairs,
    "placed sizes": lambda p: _placed(p.rows, p.sizes, p.positions, 1),
    "opening": _opening,
    "burst sizes": lambda p: [grams(p.bursts, 1)],
    "objects": _objects,
}
ORDER_FAMILIES: dict[str, Family] = {
    "burst grams": _burst_grams,
    "placed runs": lambda p: _placed(p.bursts.rows, log_bins(p.runs[1], 3), p.runs[0], 2),
    "run grams": lambda p: [grams(p.bursts, n, log_bins(p.runs[1], 2)) for n in (3, 5)],
}
TIME_FAMILIES: dict[str, Family] = {
    "flights": lambda p: [(flights.rows, log_bins(flights.sizes, 32)) for flights in p.flights],
    "placed flights": _placed_flights,
}
FAMILIES = SIZE_FAMILIES | ORDER_FAMILIES | TIME_FAMILIES


def count_family(family: str, packets: Sequences, first_row: int) -> tuple[np.ndarray, np.ndarray]:
    """Return `count_tokens` of one family, with the traces numbered from `first_row`."""
    groups = list(FAMILIES[family](packets))
    hashes = [hashed(kind, columns) for kind, (_, *columns) in enumerate(groups)]
    rows = np.concatenate([rows for rows, *_ in groups])
    return count_tokens(np.concatenate(hashes), rows + first_row)


def _cumulative(items: Sequences, values: np.ndarray, positions: np.ndarray) -> np.ndarray:
    """(traces, k) sums of each trace's values up to `positions`, which is (k,) or (traces, k)."""
    totals = np.append(0, values)
    np.cumsum(totals, out=totals)
    first, end = items.offsets[:-1, None], items.offsets[1:, None]
    return totals[np.clip(first + positions, first, end)] - totals[first]


def _lengths(items: Sequences) -> np.ndarray:
    return np.diff(items.offsets)[:, None]


def _even_positions(items: Sequences) -> np.ndarray:
    """Evenly spaced positions in each trace, up to its end."""
    return np.ceil(_lengths(items) * _SHARES).astype(int)


def _histogram(items: Sequences, bins: np.ndarray, count: int) -> np.ndarray:
    counts = np.bincount(items.rows * count + bins, minlength=items.traces * count)
    return counts.reshape(-1, count)


def _differences(values: np.ndarray) -> np.ndarray:
    return np.diff(values, prepend=0)


def _totals(packets: Sequences) -> list[np.ndarray]:
    sides = packets.outgoing, packets.incoming
    counts = [_lengths(side) for side in sides]
    volumes = [_cumulative(side, np.abs(side.sizes), _lengths(side)) for side in sides]
    return [np.log1p(total) for total in (*counts, *volumes, 100 * counts[0] / sum(counts))]


def _volume(packets: Sequences) -> list[np.ndarray]:
    sides = packets.outgoing, packets.incoming
    return [np.sqrt(_cumulative(side, np.abs(side.sizes), _even_positions(side))) for side in sides]


def _outgoing_counts(packets: Sequences) -> list[np.ndarray]:
    """Outgoing packets so far, along the whole trace and back from its end."""
    sent = _cumulative(packets, packets.sizes > 0, _even_positions(packets))
    last = sent[:, -1:] - _cumulative(
        packets, packets.sizes > 0, _lengths(packets) - _POSITIONS[::2]
    )
    return [np.sqrt(part) for part in (sent, _differences(sent), last)]


def _early_counts(packets: Sequences) -> list[np.ndarray]:
    """Outgoing packets at fixed positions, and the packets that arrive before each request."""
    sent = _cumulative(packets, packets.sizes > 0, _POSITIONS)
    requests = packets.outgoing
    positions = packets.positions[packets.sizes > 0]
    arrived = _differences(positions) - 1
    arrived[requests.positions == 0] = positions[requests.positions == 0]
    return [
        np.sqrt(sent),
        np.sqrt(_differences(sent)),
        np.log1p(_cumulative(requests, arrived, _REQUESTS)),
    ]


def _run_lengths(packets: Sequences) -> list[np.ndarray]:
    _, lengths = packets.runs
    bins = np.searchsorted(_RUN_EDGES, np.abs(lengths), side="right") * 2 + (lengths > 0)
    return [np.sqrt(_histogram(packets.bursts, bins, 2 * len(_RUN_EDGES) + 2))]


def _arrival_times(packets: Sequences) -> list[np.ndarray]:
    """The times of fixed positions, and the packets in each share of the duration."""
    gaps = packets.gaps
    reached = [
        _cumulative(packets, gaps, positions)
        for positions in (_even_positions(packets), _POSITIONS[::2])
    ]
    duration = reached[0][:, -1]
    parts = len(_SHARES)
    part = np.clip(packets.times * parts // (duration[packets.rows] + 1), 0, parts - 1)
    counts = _histogram(packets, part * 2 + (packets.sizes > 0), 2 * parts)
    so_far = counts.reshape(-1, parts, 2).cumsum(axis=1).reshape(counts.shape)
    return [np.log(50_000 + np.hstack(reached)), np.log1p(so_far)]


def _gap_histogram(packets: Sequences) -> list[np.ndarray]:
    """A histogram of the gaps between packets, by the directions on either side."""
    bins = 2 * (packets.sizes > 0) + packets.turns
    long = np.flatnonzero(packets.gaps >= _GAP_EDGES[0])
    bins[long] += 4 * np.searchsorted(_GAP_EDGES, packets.gaps[long], side="right")
    return [np.sqrt(_histogram(packets, bins, 4 * len(_GAP_EDGES) + 4))]


def _waits(packets: Sequences) -> list[np.ndarray]:
    """The share of the waiting time by position, and the sizes of the first flights."""
    waits = np.minimum(packets.gaps, _LONGEST_WAIT)
    total = _cumulative(packets, waits, _lengths(packets))
    shares = _differences(_cumulative(packets, waits, _POSITIONS)) / (total + 1000)
    first = np.arange(1, _FIRST_FLIGHTS + 1)
    flights = [
        _differences(_cumulative(side, np.abs(side.sizes), first)) for side in packets.flights
    ]
    return [np.sqrt(shares), np.log1p(np.hstack(flights))]


def _largest_trains(packets: Sequences) -> list[np.ndarray]:
    """The largest back-to-back trains each way. Dummies, timed at random, seldom form any."""
    parts = []
    for side, gap in product((packets.outgoing, packets.incoming), (300, 3000)):
        trains = side.merged(side.gaps > gap)
        largest_first = (trains.rows << 40) - np.sort((trains.rows << 40) - np.abs(trains.sizes))
        parts += [
            _lengths(side) - _lengths(trains),
            _cumulative(trains, largest_first, _TRAIN_RANKS),
        ]
    return [np.log1p(part) for part in parts]


def _trains(packets: Sequences) -> list[np.ndarray]:
    """Back-to-back packets before and after fixed times."""
    parts = []
    for side in packets.outgoing, packets.incoming:
        close = side.where((side.gaps < 1000) & (side.positions > 0))
        counts = _histogram(close, np.searchsorted(_SLOT_EDGES, close.times), len(_SLOT_EDGES) + 1)
        parts += [counts.cumsum(axis=1), counts[:, ::-1].cumsum(axis=1)]
    return [np.log1p(part) for part in parts]


Profile = Callable[[Sequences], list[np.ndarray]]
SIZE_PROFILES: dict[str, Profile] = {"volume": _volume}
# The keys are stored in model files.
ORDER_PROFILES: dict[str, Profile] = {
    "totals": _totals,
    "course": _outgoing_counts,
    "lead": _early_counts,
    "run lengths": _run_lengths,
}
TIME_PROFILES: dict[str, Profile] = {
    "clock": _arrival_times,
    "pauses": _gap_histogram,
    "waits": _waits,
    "surges": _largest_trains,
    "trains": _trains,
}
PROFILES = SIZE_PROFILES | ORDER_PROFILES | TIME_PROFILES


def measure_profile(name: str, packets: Sequences) -> np.ndarray:
    """Return one profile of each trace, (traces, features) float32."""
    return np.hstack(PROFILES[name](packets), dtype=np.float32)


@dataclass(kw_only=True)
class Embedder(Method):
    """Learns vocabularies and scales. It uses the parts that its training traces can fill."""

    def learn(self, traces: TraceSet) -> tuple[dict[str, csr_array], dict[str, np.ndarray]]:
        """Fit, and return each family's postings, (tokens, n), and each profile, (n, d)."""
        used, names = list(ORDER_FAMILIES), list(ORDER_PROFILES)
        if np.ptp(np.abs(traces.sizes)) > 0:
            used += SIZE_FAMILIES
            names += SIZE_PROFILES
        if traces.has_times:
            used += TIME_FAMILIES
            names += TIME_PROFILES
        indexes, measured = _read(traces, used, names)
        self.visits_ = len(traces)
        self.vocabularies_ = {name: index.vocabulary for name, index in indexes.items()}
        self.holders_ = {name: np.diff(index.postings.indptr) for name, index in indexes.items()}
        self.means_ = {name: values.mean(axis=0) for name, values in measured.items()}
        self.deviations_ = {name: values.std(axis=0) + 0.01 for name, values in measured.items()}
        postings = {
            name: self._tf_idf(index, self.holders_[name]) for name, index in indexes.items()
        }
        return postings, self._standardise(measured)

    def embed(self, traces: TraceSet, weights: dict[str, float]) -> Embedding:
        """Return the traces' tokens, scaled by their families' weights, and their profiles."""
        indexes, measured = _read(traces, list(self.vocabularies_), list(self.means_))
        postings = {name: self._known_postings(name, index) for name, index in indexes.items()}
        return Embedding(stack(postings, weights).T.tocsr(), self._standardise(measured))

    def _known_postings(self, family: str, index: InvertedIndex) -> csr_array:
        """Return postings over the learned vocabulary. Unseen tokens count towards the norm."""
        vocabulary = self.vocabularies_[family]
        ours, theirs = _intersect(vocabulary, index.vocabulary)
        holders = np.zeros(len(index.vocabulary), np.int32)
        holders[theirs] = self.holders_[family][ours]
        known = self._tf_idf(index, holders)[theirs]
        counts = np.zeros(len(vocabulary) + 1, np.int32)
        counts[ours + 1] = np.diff(known.indptr)
        starts = np.cumsum(counts, dtype=np.int32)
        return csr_array((known.data, known.indices, starts), (len(vocabulary), known.shape[1]))

    def _tf_idf(self, index: InvertedIndex, holders: np.ndarray) -> csr_array:
        """Turn counts into unit-length tf-idf weights, in place."""
        postings = index.postings
        rarity = 1 + np.log((1 + self.visits_) / (1 + holders), dtype=np.float32)
        weights = (1 + np.log(postings.data)) * np.repeat(rarity, np.diff(postings.indptr))
        lengths = np.sqrt(np.bincount(postings.indices, weights**2), dtype=np.float32)
        postings.data = weights / lengths[postings.indices]
        return postings

    def _standardise(self, measured: dict[str, np.ndarray]) -> dict[str, np.ndarray]:
        scaled = {}
        for name, values in measured.items():
            scores = (values - self.means_[name]) / self.deviations_[name]
            clipped = np.clip(scores, -_MAX_DEVIATIONS, _MAX_DEVIATIONS)
            scaled[name] = clipped / (2 * values.shape[1]) ** 0.5
        return scaled


def stack(postings: dict[str, csr_array], weights: dict[str, float]) -> csr_array:
    """Return all families as one matrix, scaled in place so that products carry the weights."""
    for name, matrix in postings.items():
        matrix.data *= weights[name] ** 0.5
    return vstack(list(postings.values()), format="csr")


def _intersect(large: np.ndarray, small: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the indices at which two sorted arrays hold the same values."""
    places = np.searchsorted(large, small)
    found = np.flatnonzero(np.searchsorted(large, small, side="right") > places)
    return places[found], found


def _read(
    traces: TraceSet, used: list[str], names: list[str]
) -> tuple[dict[str, InvertedIndex], dict[str, np.ndarray]]:
    counted: dict[str, list[tuple[np.ndarray, np.ndarray]]] = {name: [] for name in used}
    measured: dict[str, list[np.ndarray]] = {name: [] for name in names}
    for first_row, packets in chunks(traces):
        for name in used:
            counted[name].append(count_family(name, packets, first_row))
        for name in names:
            measured[name].append(measure_profile(name, packets))
    indexes = {name: inverted_index(counted.pop(name), len(traces)) for name in used}
    return indexes, {name: np.vstack(parts) for name, parts in measured.items()}
