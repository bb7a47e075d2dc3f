"""Cutting an image into tiles, so that it is never resized."""

import math

import numpy as np

from attack_attribution.corpus.transplanting import GRID
from forensic_core.errors import NotApplicable

TILE = 96
#: The longest period that a victim leaves: a vision transformer's patch.
PERIOD = 16


def tile_side(length: int, tile: int = TILE) -> int:
    return min(tile, length - length % PERIOD)


def origins(length: int, tile: int = TILE, density: float = 1) -> np.ndarray:
    """Where the fewest tiles that cover `length` pixels start, or that share of them.

    They are evenly spread, and start on JPEG's grid.
    """
    side, covered = tile_side(length, tile), length - length % GRID
    count = max(1, round(density * math.ceil(covered / side)))
    starts = (
        np.linspace(0, (covered - side) // GRID, count)
        if count > 1
        else np.array([(covered - side) // GRID // 2])
    )
    return starts.round().astype(int) * GRID


def cut(image: np.ndarray, tile: int = TILE, most: float = math.inf) -> list[list[np.ndarray]]:
    """The rows of tiles of an (H, W, 3) image, as views; of a large image, about `most`."""
    height, width = image.shape[:2]
    density = min(1, tile * math.sqrt(most / (height * width)))
    tall, wide, lefts = (
        tile_side(height, tile),
        tile_side(width, tile),
        origins(width, tile, density),
    )
    return [
        [image[y : y + tall, x : x + wide] for x in lefts] for y in origins(height, tile, density)
    ]


def require_size(image: np.ndarray, smallest: int) -> None:
    height, width = image.shape[:2]
    if min(height, width) < smallest:
        raise NotApplicable(
            f"This detector needs {smallest} pixels a side, and got {width} x {height}."
        )
