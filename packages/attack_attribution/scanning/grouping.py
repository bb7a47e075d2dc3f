"""Grouping the images whose sketches match, without comparing all pairs.

Similar strings of bits tend to sort close together (Charikar, STOC 2002). So the strings are sorted
several times, each time by other bits, and each is compared with the few that follow it. That costs
the same for every string, and misses only weak matches among very many.
"""

from array import array
from collections.abc import Iterable, Iterator
from contextlib import ExitStack
from dataclasses import dataclass
from tempfile import TemporaryFile
from typing import IO

import numpy as np

from attack_attribution.images.reading import Frame, Part
from attack_attribution.scanning.sketches import SIGMAS, Signs, Sketch, sketch

#: What a match of each kind of sketch shows. Copies of one photo match in every kind, and images
#: with one perturbation may match as patches, so a pair counts under the first that joins it.
SHARED = {
    "source": "source",
    "fine": "perturbation",
    "patch": "patch",
    "faint": "perturbation",
    "broad": "perturbation",
}
_SHARES = sorted(set(SHARED.values()))
#: How often each kind is sorted. A weaker match needs more tries.
SORTS = {"source": 32, "fine": 64, "patch": 16}
#: The other kinds match too weakly for sorting, and are compared with this many recent images.
RECENT = 1000
#: How many strings each is compared with in one sorted order, and how many are loaded at once.
FOLLOWERS, _BLOCK = 16, 4096


@dataclass(frozen=True)
class Group:
    """Images that share a source photo, a perturbation or a patch."""

    #: From 1, in the order of the groups' first images.
    number: int
    #: Any of "source", "perturbation" and "patch".
    shares: tuple[str, ...]
    size: int


class Groups:
    """The group of each image that has one, by the 64-bit key that came with its sketch."""

    def __init__(self, keys: np.ndarray, roots: np.ndarray, shares: np.ndarray) -> None:
        #: The number of images, grouped or not.
        self.count = len(keys)
        grouped = np.flatnonzero(shares[roots])
        firsts, self._numbers, self._sizes = np.unique(
            roots[grouped], return_inverse=True, return_counts=True
        )
        self._keys, self._shares = keys[grouped], shares[firsts]
        self._order = self._keys.argsort()

    def get(self, key: int) -> Group | None:
        at = self._keys.searchsorted(np.uint64(key), sorter=self._order)
        if at == len(self._keys) or self._keys[self._order[at]] != key:
            return None
        index = int(self._numbers[self._order[at]])
        shares = tuple(name for bit, name in enumerate(_SHARES) if self._shares[index] >> bit & 1)
        return Group(index + 1, shares, int(self._sizes[index]))

    def examples(self, groups: int, each: int) -> frozenset[int]:
        """Return the keys of the first images of the first groups."""
        firsts = (self._keys[self._numbers == index][:each] for index in range(groups))
        return frozenset(key for keys in firsts for key in keys.tolist())


def sketch_parts(parts: list[Part]) -> list[tuple[int, Sketch]]:
    """Return the key and the sketch of each image. An unreadable one has an empty sketch."""
    return [
        (origin.key, sketch(frame.pixels) if isinstance(frame, Frame) else Sketch())
        for part in parts
        for origin, frame in part.frames()
    ]


def find_groups(sketches: Iterable[tuple[int, Sketch]]) -> Groups:
    """Return the groups among images, given each one's key and sketch.

    Memory grows by some tens of bytes an image. The sketches wait in temporary files.
    """
    keys = array("Q")
    with ExitStack() as stack:
        indexes: dict[str, _SortedIndex | _RecentIndex] = {
            kind: _SortedIndex(stack.enter_context(TemporaryFile()), SORTS[kind])
            if kind in SORTS
            else _RecentIndex()
            for kind in SHARED
        }
        for image, (key, kinds) in enumerate(sketches):
            keys.append(key)
            for kind, signs in kinds._asdict().items():
                if signs:
                    indexes[kind].add(image, signs)
        sets = _DisjointSets(len(keys))
        for kind, shared in SHARED.items():
            for pairs in indexes[kind].pairs():
                sets.join(pairs, shared)
    return Groups(np.asarray(keys), sets.roots(np.arange(len(keys))), sets.shares)


def agreement(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """Return the correlation of strings whose uint64 words lie along the first axis."""
    return 1 - np.bitwise_count(first ^ second).sum(axis=0, dtype=np.uint16) / (32 * len(first))


def alike_pairs(bits: np.ndarray, thresholds: np.ndarray, sorts: int) -> Iterator[np.ndarray]:
    """Yield (2, pairs) rows of `bits` that reach both their thresholds. Some come twice."""
    exhaustive = len(bits) <= sorts * FOLLOWERS
    followers = len(bits) if exhaustive else FOLLOWERS
    octets, rng = bits.view(np.uint8), np.random.default_rng(0)
    for _ in range(1 if exhaustive else sorts):
        keys = np.ascontiguousarray(octets[:, rng.choice(octets.shape[1], 4, replace=False)])
        order = keys.view(np.uint32).ravel().argsort()
        for start in range(0, len(order), _BLOCK):
            rows = order[start : start + _BLOCK + followers]
            words, least = np.ascontiguousarray(bits[rows].T), thresholds[rows]
            for gap in range(1, min(followers + 1, len(rows))):
                found = agreement(words[:, :-gap], words[:, gap:])
                at = np.flatnonzero(found >= np.maximum(least[:-gap], least[gap:]))
                if at.size:
                    yield np.stack([rows[at], rows[at + gap]])


class _SortedIndex:
    """One kind of sketch of every image, kept on disk until all have come."""

    def __init__(self, file: IO[bytes], sorts: int) -> None:
        self._file, self._sorts = file, sorts
        self._images, self._thresholds = array("I"), array("f")

    def add(self, image: int, signs: Signs) -> None:
        self._file.write(signs.bits.tobytes())
        self._images.extend([image] * len(signs.bits))
        self._thresholds.extend([signs.threshold] * len(signs.bits))

    def pairs(self) -> Iterator[np.ndarray]:
        if self._images:
            self._file.flush()
            images = np.asarray(self._images)
            bits = np.asarray(np.memmap(self._file, np.uint64, "r")).reshape(len(images), -1)
            for rows in alike_pairs(bits, np.asarray(self._thresholds), self._sorts):
                yield images[rows]


class _RecentIndex:
    """One kind of sketch of the last images, against which each new one is matched."""

    def __init__(self) -> None:
        self._bits = np.empty(0, np.uint64)
        self._images, self._thresholds = np.zeros(RECENT, int), np.zeros(RECENT)
        self._count, self._found = 0, array("I")

    def add(self, image: int, signs: Signs) -> None:
        if not self._count:
            self._bits = np.zeros((RECENT, signs.bits.size), np.uint64)
        held = slice(self._count)
        least = np.maximum(self._thresholds[held], signs.threshold)
        margins = agreement(self._bits[held].T, signs.bits.T) - least
        rows = np.argsort(-margins)[: np.sum(margins >= 0)]
        # A few matches are enough to join a group, however large.
        for row in rows[_is_spread(self._bits[rows], signs.bits)][:3]:
            self._found.extend([self._images[row], image])
        row = self._count % RECENT
        self._bits[row], self._thresholds[row] = signs
        self._images[row] = image
        self._count += 1

    def pairs(self) -> list[np.ndarray]:
        return [np.asarray(self._found).reshape(-1, 2).T]


def _is_spread(others: np.ndarray, bits: np.ndarray) -> np.ndarray:
    """Whether each of the `others` agrees all over the image, and not in a shared logo or outline.

    Each word covers one square of the image.
    """
    squares = agreement(others[None], bits[None])
    return squares.mean(axis=1) * bits.size**0.5 >= SIGMAS * squares.std(axis=1)


class _DisjointSets:
    """Disjoint sets of images. The first image of a set is its root."""

    def __init__(self, count: int) -> None:
        self._parents = np.arange(count)
        #: At each root, a bit for each of `_SHARES` that joined the set.
        self.shares = np.zeros(count, np.uint8)

    def join(self, pairs: np.ndarray, shared: str) -> None:
        roots = self.roots(pairs)
        for pair in roots.T[roots[0] != roots[1]]:
            first, later = sorted(self.roots(pair).tolist())
            if first != later:
                self._parents[later] = first
                self.shares[first] |= self.shares[later] | 1 << _SHARES.index(shared)

    def roots(self, images: np.ndarray) -> np.ndarray:
        roots = self._parents[images]
        while ((above := self._parents[roots]) != roots).any():
            roots = above
        self._parents[images] = roots
        return roots
