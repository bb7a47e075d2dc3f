"""Sketches of an image: strings of bits that agree only by chance in unrelated images.

Each bit is the sign of a filter's output at a fixed place. The filters for perturbations take a
difference both down and across the image, so they ignore the horizontal and vertical edges that
unrelated pictures share in frames, bars and lines of text.
"""

import functools
import hashlib
from typing import NamedTuple

import numpy as np
from PIL import Image
from scipy import fft

from attack_attribution.images.reading import to_bytes

#: A match must exceed chance by this many standard deviations, as one unrelated pair in 10^11 does.
SIGMAS = 7

#: The shortest side, in pixels, for any sketch, for the faint and broad ones, and for a patch's.
SMALLEST, SMALLEST_FAINT, SMALLEST_PATCHED = 16, 96, 64
SOURCE_BITS, PATCH_BITS = 256, 512
#: The correlations of bits from which two strings match.
SOURCE_AGREEMENT, PATCH_AGREEMENT = 0.62, 0.65
#: A thumbnail whose detail lies in fewer cells than this gets no string of DCT signs.
FEWEST_SHAPED_CELLS = 20
#: Patches are sought at this many spots, in an image reduced to at most this many pixels.
SPOTS, PATCH_PIXELS = 8, 2**20
#: Half the side of the square around a spot, and the least detail in each quarter of it.
REACH, LEAST_DETAIL = 10, 2

FINE_BITS, FAINT_BITS, BROAD_BITS = 1024, 16384, 4096
BRIGHTNESS, GREEN_AGAINST_MAGENTA = np.array([[1, 1, 1], [1, -2, 1]], np.float32)
#: A one-dimensional filter, as pairs of an offset and its weight.
Taps = tuple[tuple[int, int], ...]
DIFFERENCE: Taps = ((0, 1), (1, -1))
SECOND_DIFFERENCE: Taps = ((0, 1), (1, -2), (2, 1))
#: Scanners, codecs and generators leave a lattice that repeats within 8 pixels. This cancels it.
APERIODIC_SECOND: Taps = (*SECOND_DIFFERENCE, (8, -1), (9, 2), (10, -1))


class Signs(NamedTuple):
    """One or more strings of bits, each bit the sign of some detail."""

    #: (strings, words) uint64.
    bits: np.ndarray
    #: The agreement from which another image's string matches.
    threshold: float


def _signs_of(values: np.ndarray, threshold: float, seed: np.ndarray) -> Signs | None:
    """Return the signs of (strings, bits) values, or None if all are zero.

    A zero gets a sign that is drawn from `seed`, or all flat areas would agree.
    """
    if not values.any():
        return None
    positive, zero = np.packbits(values > 0, axis=1), np.packbits(values == 0, axis=1)
    drawn = hashlib.shake_128(seed.tobytes()).digest(zero.size)
    bits = positive | (zero & np.frombuffer(drawn, np.uint8).reshape(zero.shape))
    return Signs(np.ascontiguousarray(bits).view(np.uint64), threshold)


class Sketch(NamedTuple):
    """An image's strings of bits, by kind. A kind is None if the image is too small or plain."""

    #: Its coarse shapes, which an attack leaves as they are.
    source: Signs | None = None
    #: Its finest colour detail, of which a photo has little and a perturbation much.
    fine: Signs | None = None
    #: Its detail in brightness. That shows a perturbation only faintly, but survives JPEG.
    faint: Signs | None = None
    #: Its coarser colour detail, where a smooth perturbation lies.
    broad: Signs | None = None
    #: The detail around its busiest spots, wherever they lie.
    patch: Signs | None = None


def sketch(pixels: np.ndarray) -> Sketch:
    """Return the sketch of (H, W, 3) grey levels."""
    side = min(pixels.shape[:2])
    if side < SMALLEST:
        return Sketch()
    image = Image.fromarray(to_bytes(pixels))
    thumbnail = np.asarray(image.convert("L").resize((32, 32), Image.Resampling.BOX))
    large = side >= SMALLEST_FAINT
    return Sketch(
        _source(thumbnail),
        _fine(pixels, thumbnail),
        _faint(pixels, thumbnail) if large else None,
        _broad(pixels, thumbnail) if large else None,
        _patch(image),
    )


def _source(thumbnail: np.ndarray) -> Signs | None:
    """Low DCT coefficients survive noise and shifts, and local slopes survive a patch."""
    grey = thumbnail.astype(np.float32)
    slopes = np.diff(np.diff(grey, axis=0), axis=1)
    strings, energy = [slopes[::2, ::2]], slopes**2
    # The coefficients of one spot on a plain ground say only where the spot is.
    if energy.sum() ** 2 > FEWEST_SHAPED_CELLS * np.sum(energy**2):
        strings.append(fft.dctn(grey, norm="ortho")[1:17, 1:17].round())
    return _signs_of(np.reshape(strings, (-1, SOURCE_BITS)), SOURCE_AGREEMENT, thumbnail)


def _patch(image: Image.Image) -> Signs | None:
    factor = int((image.width * image.height / PATCH_PIXELS) ** 0.5) + 1
    if min(image.size) < factor * SMALLEST_PATCHED:
        return None
    red, green, blue = (np.asarray(band, np.int16) for band in image.reduce(factor).split())
    # Brightness, green against magenta, and red against blue. Their detail fits in 16 bits.
    planes = np.stack([red + green + blue, red - 2 * green + blue, red - blue])
    detail = 25 * planes[:, 2:-2, 2:-2] - _box_sums(planes, 5)
    strength = np.abs(detail)
    # Text, leaves and fur are busy in brightness alone, and a patch in colour too.
    levels = strength[1] // 100 + strength[2] // 100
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
    return _signs_of(values, PATCH_AGREEMENT, values)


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


def _fine(pixels: np.ndarray, seed: np.ndarray) -> Signs | None:
    """Return the signs of the finest colour detail or, in a grey image, of brightness."""
    colours = _filtered(pixels, FINE_BITS, 1, SECOND_DIFFERENCE, APERIODIC_SECOND)
    values = colours @ GREEN_AGAINST_MAGENTA
    inside = pixels[SECOND_DIFFERENCE[-1][0] :, APERIODIC_SECOND[-1][0] :]
    return _residual_signs(values if values.any() else colours @ BRIGHTNESS, inside, 3, seed)


def _faint(pixels: np.ndarray, seed: np.ndarray) -> Signs | None:
    """Return the signs of detail in brightness, which survives JPEG."""
    colours = _filtered(pixels, FAINT_BITS, _step(pixels), DIFFERENCE, DIFFERENCE)
    return _residual_signs(colours @ BRIGHTNESS, pixels, 2, seed)


def _broad(pixels: np.ndarray, seed: np.ndarray) -> Signs | None:
    """Return the signs of coarser colour detail."""
    colours = _filtered(pixels, BROAD_BITS, step := 2 * _step(pixels), DIFFERENCE, DIFFERENCE)
    return _residual_signs(colours @ GREEN_AGAINST_MAGENTA, pixels, step**2, seed)


def _step(pixels: np.ndarray) -> int:
    """A filter's spacing. It grows with the image, since a perturbation may be resized to fit."""
    return max(2, round(min(pixels.shape[:2]) / 160))


def _filtered(pixels: np.ndarray, count: int, step: int, down: Taps, across: Taps) -> np.ndarray:
    """(count, 3): the filter's output at each place."""
    places, weights = _taps(*pixels.shape[:2], count, step, down, across)
    values = pixels.reshape(-1, 3).take(places, axis=0).astype(np.float32)
    return (weights @ values.reshape(len(weights), -1)).reshape(count, 3)


@functools.lru_cache(maxsize=12)
def _taps(
    height: int, width: int, count: int, step: int, down: Taps, across: Taps
) -> tuple[np.ndarray, np.ndarray]:
    """Flat indices (taps, count) into an image, and each tap's weight."""
    lines, weights = [], []
    for taps, fractions, length in zip(
        (down, across), _fractions(count), (height, width), strict=True
    ):
        offsets = step * np.array(taps)[:, :1]
        starts = fractions * (length - offsets[-1])
        lines.append(starts.astype(int) + offsets)
        weights.append(np.array(taps, np.float32)[:, 1])
    return (lines[0][:, None] * width + lines[1]).reshape(-1, count), np.outer(*weights).ravel()


@functools.cache
def _fractions(count: int) -> np.ndarray:
    """(2, count) places in the unit square, one in each cell of a grid. Each 64 make a square."""
    side = round(count**0.5)
    cells = np.indices((side, side)).reshape(2, side // 8, 8, side // 8, 8).swapaxes(2, 3)
    return (cells.reshape(2, count) + np.random.default_rng(0).random((2, count))) / side


def _residual_signs(
    values: np.ndarray, pixels: np.ndarray, alike: int, seed: np.ndarray
) -> Signs | None:
    """The signs, with a threshold that allows for `alike` neighbours having the same sign."""
    chance = (1 / len(values) + alike / pixels[..., 0].size) ** 0.5
    return _signs_of(values[None], SIGMAS * chance, seed)
