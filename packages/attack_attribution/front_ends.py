"""The three front ends of Goebel et al., which turn an image into the input of their network.

Each takes (height, width, 3) uint8 pixels and gives integers, with the channels first.
"""

import numba
import numpy as np
from scipy import ndimage

LEVELS = 256
#: Rows a power of two apart would crowd the busy diagonal into a few of the cache's sets.
_PITCH = LEVELS + 23
#: The paper's equation 1.
_LAPLACIAN = np.array([[1, 1, 1], [1, -8, 1], [1, 1, 1]])


def direct(pixels: np.ndarray) -> np.ndarray:
    return pixels.transpose(2, 0, 1)


def laplacian(pixels: np.ndarray) -> np.ndarray:
    """Return (3, height, width) signed residuals. Borders are reflected."""
    return ndimage.correlate(direct(pixels).astype(np.int16), _LAPLACIAN[None], mode="reflect")


def wrapped_laplacian(pixels: np.ndarray) -> np.ndarray:
    """Return the residual as the authors' code computes it: centre at +8, and modulo 256."""
    return (-laplacian(pixels)).astype(np.uint8)


def cooccurrence(pixels: np.ndarray) -> np.ndarray:
    """Return (6, 256, 256) counts of adjacent values: RGB downwards, then RGB rightwards."""
    if pixels.dtype != np.uint8 or pixels.shape[2:] != (3,) or not pixels.size:
        raise ValueError(f"Expected (height, width, 3) uint8, not {pixels.shape} {pixels.dtype}")
    counts = np.zeros((6, _PITCH, _PITCH), np.int32)
    _count_pairs(np.ascontiguousarray(pixels), counts.reshape(-1))
    return counts[:, :LEVELS, :LEVELS]


@numba.njit(inline="always")
def _colour(row: np.ndarray, x: int) -> tuple[int, int, int]:
    return row[np.uint64(x), 0], row[np.uint64(x), 1], row[np.uint64(x), 2]


@numba.njit(inline="always")
def _add(counts: np.ndarray, matrix: int, first: tuple[int, ...], second: tuple[int, ...]) -> None:
    for channel in range(3):
        counts[
            np.uint64(((matrix + channel) * _PITCH + first[channel]) * _PITCH + second[channel])
        ] += 1


@numba.njit(cache=True, nogil=True)
def _count_pairs(pixels: np.ndarray, counts: np.ndarray) -> None:
    """Reads a pixel's neighbours before it adds anything, so that six additions can overlap."""
    height, width, _ = pixels.shape
    for y in range(height):
        row, next_row = pixels[y], pixels[min(y + 1, height - 1)]
        here = _colour(row, 0)
        for x in range(width - 1):
            right, below = _colour(row, x + 1), _colour(next_row, x)
            if y + 1 < height:
                _add(counts, 0, here, below)
            _add(counts, 3, here, right)
            here = right
        if y + 1 < height:
            _add(counts, 0, here, _colour(next_row, width - 1))
