"""Values of any type and range as grey levels from 0 to 255.

Few files say what their scale is. Most began as 8-bit pixels, though, and then only the right scale
puts every value on a whole level. Failing that, the range of the values decides.
"""

import numpy as np

from forensic_core.errors import UserError

#: The lowest and the highest value, less a few strays.
Span = tuple[float, float]

#: Black and white, coarsest steps first: a finer grid holds the points of a coarser one.
FLOAT_SCALES = ((0, 255), (-1, 1), (-1, 127 / 128), (0, 1), (-0.5, 0.5), (0, 255 / 256))
DEPTHS = (10, 12, 14, 16)
#: An attack that was not clipped passes black and white by up to this share of the range.
OVERSHOOT = 0.25
STRAY_SHARE = 0.001
#: Standardised values stay below this, and a picture from 0 to 255 does not.
DARKEST_WHITE = 8
_IMAGENET_MEAN, _IMAGENET_DEVIATION = (0.485, 0.456, 0.406), (0.229, 0.224, 0.225)
_SAMPLE = 2**14


def to_levels(values: np.ndarray, batch: Span | None = None) -> np.ndarray:
    """(H, W, C) values as (H, W, 3) levels. `batch` is the span of the array that they are from.

    Alpha is dropped, as it is on the way into a classifier.
    """
    values = values[..., : 3 if values.shape[2] >= 3 else 1]
    if values.dtype == bool:
        values = values * np.uint8(255)
    elif values.dtype != np.uint8:
        if not np.isfinite(values).all():
            raise UserError("Some values are NaN or infinite, which is no range of pixels.")
        sample = _sample(values)
        low, high = span(sample)
        if batch:
            low, high = min(low, batch[0]), max(high, batch[1])
        whole = values.dtype.kind in "iu" or high > 255 * (1 + OVERSHOOT)
        values = (_from_integers if whole else _from_floats)(values, sample, (low, high))
    return np.ascontiguousarray(values if values.shape[2] == 3 else values.repeat(3, axis=2))


def to_bytes(pixels: np.ndarray) -> np.ndarray:
    """Grey levels as uint8."""
    return pixels if pixels.dtype == np.uint8 else pixels.round().astype(np.uint8)


def span(values: np.ndarray) -> Span:
    ordered = np.sort(np.nan_to_num(_sample(values)))
    strays = int(STRAY_SHARE * len(ordered))
    return float(ordered[strays]), float(ordered[-1 - strays])


def _sample(values: np.ndarray) -> np.ndarray:
    # A step of 6n + 1 meets every channel, of two, three or four.
    return values.flat[:: values.size // _SAMPLE // 6 * 6 + 1].astype(np.float64)


def _fits(found: Span, black: float, white: float) -> bool:
    margin = OVERSHOOT * (white - black)
    return black - margin <= found[0] and found[1] <= white + margin


def _from_integers(values: np.ndarray, sample: np.ndarray, found: Span) -> np.ndarray:
    if values.dtype == np.int8 and found[0] < 0:
        return values.view(np.uint8) ^ np.uint8(128)
    # A dark picture of 10 or 12 bits fits in 8 too, and only its steps give it away.
    may_be_deep = values.dtype.itemsize == 2 or found[1] > 255
    depth = (may_be_deep and _depth_by_steps(sample, found)) or _depth_by_range(found)
    return (values // 2 ** (depth - 8)).clip(0, None).astype(np.uint32).clip(0, 255).astype("u1")


def _depth_by_steps(sample: np.ndarray, found: Span) -> int | None:
    for depth in DEPTHS[::-1]:
        shifted, stretched = 2 ** (depth - 8), (2**depth - 1) / 255
        for step in (shifted, stretched):
            off_grid = np.abs(sample - step * np.round(sample / step)) >= 1
            if _fits(found, 0, 2**depth) and off_grid.mean() <= STRAY_SHARE:
                return depth
    return None


def _depth_by_range(found: Span) -> int:
    if _fits(found, 0, 255):
        return 8
    for depth in DEPTHS:
        if found[0] >= 0 and found[1] < 2**depth:
            return depth
    raise _no_range(found)


def _from_floats(values: np.ndarray, sample: np.ndarray, found: Span) -> np.ndarray:
    tolerance = 0.15 if values.dtype.itemsize == 2 else 0.01  # of a level: the type's own rounding
    black, white = _scale(sample, found, tolerance)
    levels = np.subtract(values, black, dtype=np.float32)
    levels *= 255 / (white - black)
    levels.clip(0, 255, out=levels)
    if _is_whole(levels, tolerance) or _was_bfloat16(sample):
        return to_bytes(levels)
    if _is_standardised(values, tolerance):  # a dull picture stays between -1 and 1
        raise _no_range(found)
    return levels


def _scale(sample: np.ndarray, found: Span, tolerance: float) -> tuple[float, float]:
    fitting = [scale for scale in FLOAT_SCALES if _fits(found, *scale)]
    for black, white in fitting:
        # Black and white alone, as 0 and 1, are whole numbers too.
        dark = white == 255 and found[1] <= 1
        if not dark and _is_whole((sample - black) * (255 / (white - black)), tolerance):
            return black, white
    for scale in ((0, 1), (-1, 1)):
        if scale in fitting and found[1] <= 1 + OVERSHOOT:
            return scale
    if (0, 255) in fitting and found[1] > DARKEST_WHITE:
        return 0, 255
    raise _no_range(found)


def _is_whole(levels: np.ndarray, tolerance: float) -> bool:
    errors = levels.round()
    errors -= levels
    return bool(errors.min() >= -tolerance and errors.max() <= tolerance)


def _is_standardised(values: np.ndarray, tolerance: float) -> bool:
    diagonal = values.diagonal().T
    return _is_whole(255 * (diagonal * _IMAGENET_DEVIATION + _IMAGENET_MEAN), tolerance)


def _was_bfloat16(sample: np.ndarray) -> bool:
    """That type is too coarse to hold anything between two levels."""
    return not (sample.astype(np.float32).view(np.uint32) & 0xFFFF).any()


def _no_range(found: Span) -> UserError:
    return UserError(
        f"Values run from {found[0]:g} to {found[1]:g}, which is no range of pixels. Undo any "
        "normalisation, and give 0 to 1, -1 to 1, 0 to 255, or integers of up to 16 bits."
    )
