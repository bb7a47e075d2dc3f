"""Families of tokens: the things that two visits to one page tend to have in common.

A family yields, for a stream of packets, groups of (rows, *columns): one token for each row,
made of that row's values in the columns. Model files hold hashes of these, so any change here
needs a new version of the attack.
"""

from collections.abc import Callable, Iterable, Iterator, Sequence

import numpy as np

from traffic_fingerprinting.attacks._ngram.streams import Stream

Tokens = tuple[np.ndarray, ...]
Family = Callable[[Stream], Iterable[Tokens]]

FULL_PACKET = 1300  # bytes; a smaller packet ends an object
_OPENING = 8  # unusual packets each way


def grams(stream: Stream, length: int, values: np.ndarray | None = None) -> Tokens:
    """Every `length` successive values, by default sizes, that lie within one trace."""
    values = stream.sizes if values is None else values
    rows = stream.rows[length - 1 :]
    at = np.flatnonzero(rows == stream.rows[: len(rows)])
    return rows[at], *(values[at + step] for step in range(length))


def octaves(values: np.ndarray, steps: int, shift: float = 0.0) -> np.ndarray:
    """Signed logarithmic bins, `steps` to each doubling."""
    # The offset keeps powers of two off the edges, where processors might round differently.
    bins = np.log2(1.0 + np.abs(values)) * steps + (shift + 1.01)
    return np.sign(values) * bins.astype(np.int64)


def _pairs(packets: Stream) -> Iterator[Tokens]:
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
    return ((rows, values, octaves(positions + 8, steps, shift)) for shift in (0.0, 0.5))


def _opening(packets: Stream) -> Iterator[Tokens]:
    for side in packets.unusual.outgoing, packets.unusual.incoming:
        first = side.where(side.positions < _OPENING)
        yield first.rows, first.sizes, first.positions // 2


def _near(stream: Stream, width: int) -> Iterator[Tokens]:
    """Sizes to within about `width` bytes, on two staggered grids."""
    return ((stream.rows, (stream.sizes + shift) // width) for shift in (0, width // 2))


def _objects(packets: Stream) -> Iterator[Tokens]:
    incoming = packets.incoming
    return _near(incoming.merged(incoming.sizes[:-1] > -FULL_PACKET), 32)


def _burst_grams(packets: Stream) -> Iterator[Tokens]:
    bursts = packets.bursts
    for length, steps in (1, 8), (2, 2), (3, 1):
        yield grams(bursts, length, octaves(bursts.sizes, steps))


def _placed_flights(packets: Stream) -> Iterator[Tokens]:
    for flights in packets.flights:
        yield from _placed(flights.rows, octaves(flights.sizes, 4), flights.positions, 2)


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
    "placed runs": lambda p: _placed(p.bursts.rows, octaves(p.runs[1], 3), p.runs[0], 2),
    "run grams": lambda p: [grams(p.bursts, n, octaves(p.runs[1], 2)) for n in (3, 5)],
}
TIME_FAMILIES: dict[str, Family] = {
    "flights": lambda p: [(flights.rows, octaves(flights.sizes, 32)) for flights in p.flights],
    "placed flights": _placed_flights,
}
FAMILIES = SIZE_FAMILIES | ORDER_FAMILIES | TIME_FAMILIES


def hashed(kind: int, columns: Sequence[np.ndarray]) -> np.ndarray:
    """A uint64 for each row of these int64 columns, which differs from one `kind` to the next."""
    hashes = np.full(len(columns[0]), (kind + 1) << 40, np.uint64)
    for column in columns:
        hashes += column.view(np.uint64)
        hashes *= np.uint64(0x9E3779B97F4A7C15)
        hashes ^= hashes >> np.uint64(29)
    return hashes


def count_tokens(family: str, packets: Stream, first_row: int) -> tuple[np.ndarray, np.ndarray]:
    """Distinct uint64 keys, each a 32-bit token hash above a 32-bit row, and their counts."""
    keys = []
    for group, (rows, *columns) in enumerate(FAMILIES[family](packets)):
        keys.append(hashed(group, columns) << np.uint64(32) | (rows + first_row).view(np.uint64))
    distinct, counts = np.unique(np.concatenate(keys), return_counts=True)
    return distinct, counts.astype(np.float32)
