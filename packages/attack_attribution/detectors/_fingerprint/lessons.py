"""Training tiles with their statistics, made a few photos at a time and kept in the cache."""

import functools
import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Self, TypeAlias

import numpy as np

from attack_attribution.chance import draw
from attack_attribution.corpus import scenes
from attack_attribution.corpus.store import Corpus
from attack_attribution.corpus.transplanting import Donors, somewhere
from attack_attribution.detectors._fingerprint import tiles
from attack_attribution.detectors._fingerprint.features import by_shape, describe
from attack_attribution.images.photos import Photo
from forensic_core import cache, progress
from forensic_core.fanout import fan_out
from forensic_core.files import atomic

#: Raise this when the same photos and perturbations would give other tiles or statistics.
LESSON_VERSION = 1
SHARD = 600
#: The most tiles that are cut from an image to learn from as it is.
MOST_CROPS = 32
#: Of the tiles, those of smaller images, as shares of the usual side.
SIDES = {1: 0.88, 0.75: 0.03, 0.5: 0.09}
THUMBNAIL_SIDES = {1: 0.15, 0.75: 0.05, 0.5: 0.8}

#: A file, and the hosts of its examples.
Shard: TypeAlias = tuple[Path, Sequence[Photo]]


@dataclass(frozen=True)
class Lessons:
    #: (n, side, side, 3) uint8. A smaller tile lies in its corner, and `sides` has its size.
    pixels: np.ndarray
    sides: np.ndarray
    statistics: np.ndarray
    labels: np.ndarray
    #: (n,) `Storage.loss`, or NaN.
    losses: np.ndarray

    @classmethod
    def of(
        cls,
        tiles: Sequence[np.ndarray],
        labels: Sequence[str],
        losses: Sequence[float | None],
        side: int,
    ) -> Self:
        sides = np.array([len(tile) for tile in tiles])
        pixels = np.zeros((len(tiles), side, side, 3), np.uint8)
        for corner, tile in zip(pixels, tiles, strict=True):
            corner[: len(tile), : len(tile)] = tile
        statistics = by_shape(describe, tiles).astype(np.float16)
        return cls(pixels, sides, statistics, np.array(labels), np.array(losses, dtype=float))

    @classmethod
    def join(cls, parts: Sequence[Self]) -> Self:
        return cls(*map(np.concatenate, zip(*(vars(part).values() for part in parts), strict=True)))

    @property
    def tiles(self) -> list[np.ndarray]:
        return [tile[:side, :side] for tile, side in zip(self.pixels, self.sides, strict=True)]


def transplanted(
    corpus: Corpus, hosts: Sequence[Photo], side: int, seed: int, thumbnails: bool = False
) -> list[Path]:
    """Files with one lesson on each entry of `hosts`. Entries that stand together are read once."""
    source = cache.key(LESSON_VERSION, corpus.fingerprint, side, seed, *["thumbnails"] * thumbnails)
    return shards(source, hosts, functools.partial(_write, corpus.manifest, side, thumbnails))


def shards(source: str, hosts: Sequence[Photo], write: Callable[[Shard], None]) -> list[Path]:
    """A file in the cache for each few hosts. Those that are missing are written."""
    folder = cache.cache_dir("examples")
    jobs = [
        (folder / f"{cache.key(source, [photo.digest for photo in photos], first)}.npz", photos)
        for first in range(0, len(hosts), SHARD)
        for photos in [hosts[first : first + SHARD]]
    ]
    missing = [job for job in jobs if not job[0].exists()]
    for _ in progress.track(fan_out(write, missing), "Making examples", len(missing)):
        pass
    return [file for file, _ in jobs]


def cropped(
    images: Sequence[np.ndarray], labels: Sequence[str], count: int, side: int, seed: int
) -> Lessons:
    """About `count` tiles of the images as they are, in fours from each."""
    rng, copies = (
        np.random.default_rng(seed),
        min(MOST_CROPS, 4 * math.ceil(count / len(images) / 4)),
    )
    cut = []
    for image in progress.track(images, "Cutting tiles"):
        tiles.require_size(image, 32)
        size = tiles.tile_side(min(image.shape[:2]), side)
        cut += [image[somewhere(rng, image.shape, (size, size))].copy() for _ in range(copies)]
    return Lessons.of(cut, np.repeat(labels, copies).tolist(), [None] * len(cut), side)


def read(file: Path) -> Lessons:
    with np.load(file) as stored:
        return Lessons(**stored)


def _write(manifest: Path, side: int, thumbnails: bool, job: Shard) -> None:
    file, photos = job
    rng, donors = np.random.default_rng(int(file.stem, 16)), Donors.of_manifest(manifest)
    sides, kind = (THUMBNAIL_SIDES, scenes.THUMBNAILS) if thumbnails else (SIDES, scenes.BROAD)
    made = [
        scenes.lesson(rng, scenes.Host.open(photo), int(side * draw(rng, sides)), donors, kind)
        for photo in photos
    ]
    lessons = Lessons.of(
        [item.pixels for item in made],
        [item.meaning.label for item in made],
        [item.loss for item in made],
        side,
    )
    with atomic(file) as draft:
        np.savez(draft, **vars(lessons))
