"""Training examples of four tiles each, which teach how evidence adds up over an image."""

import functools
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Self

import numpy as np

from attack_attribution.corpus import scenes
from attack_attribution.corpus.store import Corpus
from attack_attribution.corpus.transplanting import Donors
from attack_attribution.detectors._fingerprint import lessons, tiles
from attack_attribution.detectors._fingerprint.convolution import Convolution
from attack_attribution.detectors._fingerprint.features import by_shape, describe
from attack_attribution.detectors._fingerprint.lessons import Lessons
from attack_attribution.images.photos import Photo
from forensic_core import cache
from forensic_core.files import atomic

#: Tiles along a square's side, and in all.
ACROSS, TILES = 2, 4


@dataclass(frozen=True)
class Squares:
    #: (n, tiles, features) the statistics, and then what the convolutional network saw.
    features: np.ndarray
    labels: np.ndarray
    #: (n,) `Storage.loss`, or NaN.
    losses: np.ndarray

    @classmethod
    def of(cls, part: Lessons, convolution: Convolution, tiles: int = 1) -> Self:
        """Lessons that stand together, so many at a time."""
        seen = by_shape(convolution.describe_many, part.tiles)
        features = np.hstack([part.statistics, seen], dtype=np.float16)
        return cls(
            features.reshape(-1, tiles, features.shape[1]),
            part.labels[::tiles],
            part.losses[::tiles],
        )

    @classmethod
    def join(cls, parts: Sequence[Self]) -> Self:
        return cls(*map(np.concatenate, zip(*(vars(part).values() for part in parts), strict=True)))


def transplanted(
    corpus: Corpus, hosts: Sequence[Photo], tile: int, convolution: Convolution, seed: int
) -> list[Squares]:
    """One square on each entry of `hosts`. Only their features are kept, in the cache."""
    weights = [part.sum(dtype=float) for layer in convolution.layers_ for part in layer]
    source = cache.key(lessons.LESSON_VERSION, corpus.fingerprint, tile, seed, weights)
    write = functools.partial(_write, corpus.manifest, tile, convolution)
    return [Squares(**np.load(file)) for file in lessons.shards(source, hosts, write)]


def _write(manifest: Path, tile: int, convolution: Convolution, job: lessons.Shard) -> None:
    file, photos = job
    rng, donors = np.random.default_rng(int(file.stem, 16)), Donors.of_manifest(manifest)
    made = [
        scenes.lesson(rng, scenes.Host.open(photo), ACROSS * tile, donors, scenes.USUAL)
        for photo in photos
    ]
    cut = [each for item in made for row in tiles.cut(item.pixels, tile) for each in row]
    features = np.hstack([describe(cut), convolution.describe_many(cut)]).astype(np.float16)
    with atomic(file) as draft:
        np.savez(
            draft,
            features=features.reshape(len(made), TILES, -1),
            labels=[item.meaning.label for item in made],
            losses=np.array([item.loss for item in made], dtype=float),
        )
