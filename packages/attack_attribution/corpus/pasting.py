"""Pasting a corpus's perturbations onto other photos, so that a detector cannot learn content."""

import functools
import math
from collections.abc import Callable, Iterator, Sequence
from itertools import cycle

import numpy as np
from numpy.random import Generator

from attack_attribution.classes import CLEAN
from attack_attribution.corpus.store import Corpus
from attack_attribution.images.cropping import random_box
from forensic_core.errors import UserError

#: The attacked copies that follow each clean crop.
TWINS = 2
#: The share of transplanted tiles that move to another photo.
MOVED = 0.75
#: The photos and perturbations that `twins` keeps decoded, and the photos that `transplants` does.
_KEPT, _MOST_HOSTS = 1024, 2000


def twins(
    rng: Generator, corpus: Corpus, labels: np.ndarray, side: int
) -> Iterator[tuple[np.ndarray, str]]:
    """Yield, without end, a labelled clean crop and then `TWINS` attacked copies of it.

    Crops are (side, side, 3) uint8. The classes of attack take turns.
    """
    clean = labels == CLEAN
    sizes = np.array([record.view["size"] for record in corpus.records])
    hosts, classes = np.flatnonzero(clean & (sizes >= side)), np.unique(labels[~clean])
    if not (len(hosts) and len(classes)):
        raise UserError(
            f"Moving perturbations needs attacked images, and clean ones of {side} px or more. "
            "Give more photos, or a smaller crop."
        )
    donors = cycle((label, np.flatnonzero(labels == label)) for label in rng.permutation(classes))
    pixels = functools.lru_cache(_KEPT)(corpus.__getitem__)
    change = functools.lru_cache(_KEPT)(corpus.change)
    while True:
        photo = _augmented(rng, pixels(rng.choice(hosts)))
        host = photo[random_box(rng, photo.shape, (side, side))]
        yield host, CLEAN
        for _ in range(TWINS):
            label, rows = next(donors)
            yield _pasted(host, _mosaic(rng, change, rows, side, sizes[rows].min())), label


def transplants(
    rng: Generator,
    corpus: Corpus,
    gains: Sequence[np.ndarray],
    tile: Callable[[np.ndarray], np.ndarray],
) -> Iterator[list[np.ndarray]]:
    """Yield each image's tiles: pieces of its perturbation, on its own photo or on another.

    Args:
        gains: For each image, the factor that the perturbation is scaled by in each of its tiles.
        tile: Cuts a random tile from an image.
    """
    hosts = [corpus[row] for row in np.flatnonzero(corpus.labels == CLEAN)[:_MOST_HOSTS]]
    for row, image_gains in enumerate(gains):
        both, tiles = np.dstack([corpus.original(row), corpus.change(row)]), []
        for gain in image_gains:
            host, change = np.dsplit(tile(both), 2)
            if hosts and rng.random() < MOVED:
                other = tile(_augmented(rng, hosts[rng.integers(len(hosts))]))
                host = other if other.shape == host.shape else host
            tiles.append(_pasted(host, gain * change))
        yield tiles


def _augmented(rng: Generator, photo: np.ndarray) -> np.ndarray:
    """Return the photo turned, mirrored, and at times with its colours exchanged or inverted."""
    photo = np.rot90(photo, int(rng.integers(4)))[:, :: rng.choice([1, -1])]
    photo = photo[..., rng.permutation(3)] if rng.random() < 0.4 else photo
    return 255 - photo if rng.random() < 0.2 else photo


def _pasted(host: np.ndarray, change: np.ndarray) -> np.ndarray:
    """Return `host` plus a perturbation of the same shape, rounded to uint8."""
    return (host + np.round(change)).clip(0, 255).astype(np.uint8)


def _mosaic(
    rng: Generator, change: Callable[[int], np.ndarray], rows: np.ndarray, side: int, size: int
) -> np.ndarray:
    """Return a square cut from these rows' perturbations, from several if they are smaller."""
    piece = min(side, size)

    def cut(row: int) -> np.ndarray:
        return change(row)[random_box(rng, change(row).shape, (piece, piece))]

    chosen = rng.choice(rows, (math.ceil(side / piece),) * 2)
    return np.vstack([np.hstack([*map(cut, line)]) for line in chosen])[:side, :side]
