"""Strings of bits that agree by chance alone, unless two images have something in common.

Each bit is the sign of some detail. Agreement is given as a correlation, from -1 to 1.
"""

import functools
import hashlib
from typing import NamedTuple

import numpy as np
from PIL import Image
from scipy import fft

from attack_attribution.images.reading import to_bytes

SMALLEST, SMALLEST_FAINT, SMALLEST_PATCHED = 16, 96, 64
SOURCE_BITS, FINE_BITS, FAINT_BITS, PATCH_BITS = 256, 1024, 16384, 512
#: Residuals must agree by this many standard deviations of chance. One pair in 10^11 does.
SIGMAS = 7
SOURCE_AGREEMENT, PATCH_AGREEMENT = 0.62, 0.65
#: Patches are sought at this many spots, in an image reduced to at most so many pixels.
SPOTS, PATCH_PIXELS = 8, 2**20
#: Half the side of the square around a spot, and the least detail in each quarter of it.
REACH, LEAST_DETAIL = 10, 5


class Signs(NamedTuple):
    #: (strings, words) uint64.
    bits: np.ndarray
    #: The agreement from which another image's string matches.
    threshold: float


class Sketch(NamedTuple):
    """Whatever an image is too small or too plain for is None."""

    #: Its coarse shapes, which a probe leaves as they are.
    source: Signs | None = None
    #: Its finest colour detail, of which a photo has little and a perturbation much.
    fine: Signs | None = None
    #: Its detail in brightness. That shows a perturbation only faintly, but survives JPEG.
    faint: Signs | None = None
    #: The detail around its busiest spots, wherever they lie.
    patch: Signs | None = None


def sketch(pixels: np.ndarray) -> Sketch:
    side = min(pixels.shape[:2])
    if side < SMALLEST:
        return Sketch()
    image = Image.fromarray(to_bytes(pixels))
    return Sketch(
        _source(image),
        _fine(pixels),
        _faint(pixels) if side >= SMALLEST_FAINT else None,
        _patch(image),
    )


def _source(image: Image.Image) -> Signs | None:
    thumbnail = np.asarray(image.convert("L").resize((32, 32), Image.Resampling.BOX), np.float32)
    waves = fft.dctn(thumbnail, norm="ortho")[1:17, 1:17]
    return _signs(waves.round().reshape(1, SOURCE_BITS), SOURCE_AGREEMENT)


def _fine(pixels: np.ndarray) -> Signs | None:
    red, green, blue = _residual(pixels, FINE_BITS, 1).T
    colour = red - 2 * green + blue
    return _residual_signs(colour if colour.any() else green, pixels)


def _faint(pixels: np.ndarray) -> Signs | None:
    # A perturbation may have been resized to fit each photo.
    distance = max(2, round(min(pixels.shape[:2]) / 160))
    return _residual_signs(_residual(pixels, FAINT_BITS, distance) @ np.ones(3, np.float32), pixels)


def _residual(pixels: np.ndarray, count: int, distance: int) -> np.ndarray:
    """(count, 3): the pixels at fixed places, less their four neighbours."""
    places = _places(*pixels.shape[:2], count, distance)
    centre, *around = pixels.reshape(-1, 3).take(places, axis=0).astype(np.float32)
    return 4 * centre - sum(around)


@functools.lru_cache(maxsize=8)
def _places(height: int, width: int, count: int, distance: int) -> np.ndarray:
    down, across = _fractions(count)
    rows = (down * height).astype(int).clip(distance, height - 1 - distance)
    columns = (across * width).astype(int).clip(distance, width - 1 - distance)
    return rows * width + columns + distance * np.array([[0], [1], [-1], [width], [-width]])


@functools.cache
def _fractions(count: int) -> np.ndarray:
    """(2, count) places in the unit square, one in each cell of a grid."""
    side = round(count**0.5)
    cells = np.indices((side, side)).reshape(2, count)
    return (cells + np.random.default_rng(0).random((2, count))) / side


def _residual_signs(values: np.ndarray, pixels: np.ndarray) -> Signs | None:
    # Neighbouring residuals are related, so a small image has fewer free signs than bits.
    chance = (1 / len(values) + 1.5 / pixels[..., 0].size) ** 0.5
    return _signs(values[None], SIGMAS * chance)


def _patch(image: Image.Image) -> Signs | None:
    factor = int((image.width * image.height / PATCH_PIXELS) ** 0.5) + 1
    if min(image.size) < factor * SMALLEST_PATCHED:
        return None
    red, green, blue = (np.asarray(band, np.int16) for band in image.reduce(factor).split())
    # Brightness, green against magenta, and red against blue. Their detail fits in 16 bits.
    planes = np.stack([red + green + blue, red - 2 * green + blue, red - blue])
    detail = 25 * planes[:, 2:-2, 2:-2] - _box_sums(planes, 5)
    strength = np.abs(detail)
    levels = strength[0] // 300 + strength[1] // 100 + strength[2] // 50
    # An edge looks like any other edge, so all four quarters of a square must be busy.
    busy = _box_sums(levels.clip(0, 255), REACH)
    busy = np.minimum(busy[REACH:], busy[:-REACH])
    busy = np.minimum(busy[:, REACH:], busy[:, :-REACH])
    rows, columns = np.nonzero(busy >= max(LEAST_DETAIL * REACH**2, 0.7 * busy.max()))
    if not rows.size:
        return None
    chosen = np.argsort(-strength[0, rows + REACH, columns + REACH], kind="stable")[:SPOTS, None]
    plane, down, across = _patch_places()
    values = detail[plane, rows[chosen] + down, columns[chosen] + across]
    return _signs(values, PATCH_AGREEMENT)


def _box_sums(values: np.ndarray, side: int) -> np.ndarray:
    """Over each whole square in the last two axes."""
    height, width = (length - side + 1 for length in values.shape[-2:])
    values = functools.reduce(np.add, (values[..., at : at + height, :] for at in range(side)))
    return functools.reduce(np.add, (values[..., at : at + width] for at in range(side)))


@functools.cache
def _patch_places() -> np.ndarray:
    """Mostly of brightness, since JPEG keeps little fine colour."""
    places = np.indices((2, 2 * REACH, 2 * REACH)).reshape(3, -1)
    wanted = (places[0] == 0) | ((places[1] + 2 * places[2]) % 3 == 0)
    return places[:, wanted][:, :PATCH_BITS]


def _signs(values: np.ndarray, threshold: float) -> Signs | None:
    """A zero gets a sign that is drawn from the other values, or all flat areas would agree."""
    if not values.any():
        return None
    positive, zero = np.packbits(values > 0, axis=1), np.packbits(values == 0, axis=1)
    drawn = hashlib.shake_128(values.tobytes()).digest(zero.size)
    bits = positive | (zero & np.frombuffer(drawn, np.uint8).reshape(zero.shape))
    return Signs(np.ascontiguousarray(bits).view(np.uint64), threshold)
