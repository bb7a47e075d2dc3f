"""Cutting an image into tiles, so that it is never resized."""

import numpy as np

from forensic_core.errors import NotApplicable

TILE = 96
SMALLEST = 64
#: The longest period that a victim leaves: a vision transformer's patch.
PERIOD = 16
#: Tiles start on the JPEG grid, which also keeps the phase of a victim's first strides.
GRID = 8


def tile_side(length: int) -> int:
    return min(TILE, length - length % PERIOD)


def origins(length: int) -> np.ndarray:
    """Where the fewest tiles that cover `length` pixels start, evenly spread."""
    side, covered = tile_side(length), length - length % GRID
    starts = np.linspace(0, (covered - side) // GRID, -(-covered // side))
    return starts.round().astype(int) * GRID


def cut(image: np.ndarray) -> list[list[np.ndarray]]:
    """The rows of tiles of an (H, W, 3) image, each a list of views."""
    require_size(image)
    height, width = image.shape[:2]
    tall, wide, lefts = tile_side(height), tile_side(width), origins(width)
    return [[image[y : y + tall, x : x + wide] for x in lefts] for y in origins(height)]


def require_size(image: np.ndarray) -> None:
    height, width = image.shape[:2]
    if min(height, width) < SMALLEST:
        raise NotApplicable(
            f"The residual detector needs {SMALLEST} pixels a side, and got {width} x {height}."
        )
