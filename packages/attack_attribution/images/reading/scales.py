"""Finding the scale of an array's values, and converting them to grey levels from 0 to 255.

Arrays do not state their scale. Most began as 8-bit pixels, though, and then only the right scale
puts every value on a whole level: the pixel grid. Failing that, the range of the values decides.
"""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np

from forensic_core.errors import UserError, parameter

#: An attack that was not clipped passes black and white by up to this share of the range.
OVERSHOOT = 0.25
#: Most such attacks pass them by no more than this many grey levels.
USUAL_EPSILON = 16
#: The share of values, at either end, that may lie anywhere.
OUTLIERS = 0.001
#: Standardised values stay below this, and a picture on a scale of 255 does not.
SMALLEST_PEAK = 8
#: Fewer distinct values than this could lie on a regular grid by chance.
FEWEST_GRID_POINTS = 16
BIT_DEPTHS = (10, 12, 14, 16)
SAMPLE_PIXELS = 4096


@dataclass(frozen=True, eq=False)
class Scale:
    """The values that stand for black and for white, each as (3,) or (1,) floats."""

    name: str
    black: np.ndarray
    white: np.ndarray
    #: Whether the channels are stored as blue, green, red.
    bgr: bool = False
    #: Whether to round to whole levels, because what lies between them is a sensor's noise.
    rounded: bool = False

    @classmethod
    def between(cls, black: float, white: float) -> Self:
        return cls(f"{black:g}..{white:g}", np.array([black]), np.array([white]))

    @classmethod
    def normalised(cls, name: str, mean: Sequence[float], std: Sequence[float]) -> Self:
        """The scale that torchvision's `Normalize(mean, std)` gives to values from 0 to 1."""
        return cls(name, -np.divide(mean, std), np.subtract(1, mean) / std)

    @classmethod
    def of_depth(cls, bits: int) -> Self:
        """The scale that keeps the highest 8 bits of unsigned integers."""
        step = 2 ** (bits - 8)
        black = np.array([(step - 1) / 2])
        return cls(f"0..{2**bits - 1}", black, black + 255 * step, rounded=True)

    @property
    def width(self) -> float:
        return float(np.mean(self.white - self.black))

    def levels(self, values: np.ndarray) -> np.ndarray:
        """Return (..., C) values as float32 grey levels, neither clipped nor reordered."""
        channels = values.shape[-1]
        levels = np.subtract(values, self.black[:channels], dtype=np.float32)
        levels *= (255 / (self.white - self.black)[:channels]).astype(np.float32)
        return levels


IMAGENET_MEAN, IMAGENET_DEVIATION = (0.485, 0.456, 0.406), (0.229, 0.224, 0.225)
_CAFFE_MEAN = np.array([103.939, 116.779, 123.68])
_CLIP = (0.48145466, 0.4578275, 0.40821073), (0.26862954, 0.26130258, 0.27577711)
#: Each known scale, with a penalty for being rare. At infinity, only the pixel grid can show it.
KNOWN = {
    Scale.between(0, 1): 0,
    Scale.between(0, 255): 0,
    Scale.between(-1, 1): 0.2,
    Scale.between(-0.5, 0.5): 0.5,
    Scale.between(-127.5, 127.5): 0.5,
    Scale.between(-128, 127): 0.5,
    Scale.between(-1, 127 / 128): np.inf,
    Scale.between(0, 255 / 256): np.inf,
    Scale.normalised("imagenet", IMAGENET_MEAN, IMAGENET_DEVIATION): 0.2,
    Scale.normalised("imagenet-mean", IMAGENET_MEAN, (1, 1, 1)): 0.6,
    Scale.normalised("clip", *_CLIP): 0.4,
    Scale("keras", -_CAFFE_MEAN, 255 - _CAFFE_MEAN, bgr=True): 0.4,
    Scale("keras-rgb", -_CAFFE_MEAN[::-1], 255 - _CAFFE_MEAN[::-1]): 0.5,
}
_NAMED = {scale.name: scale for scale in KNOWN}


def parse_scale(text: str) -> Scale:
    """Return the scale for a name, `BLACK..WHITE`, or `MEAN/STD` of one or three numbers each."""
    if (text := text.strip().lower()) in _NAMED:
        return _NAMED[text]
    number = r"-?\d*\.?\d+"
    numbers = rf"{number}|{number},{number},{number}"
    if match := re.fullmatch(rf"({number})\.\.({number})", text):
        black, white = map(float, match.groups())
        if black < white:
            return Scale.between(black, white)
    if match := re.fullmatch(rf"({numbers})/({numbers})", text):
        mean, std = (list(map(float, group.split(","))) for group in match.groups())
        if min(std) > 0:
            return Scale.normalised(text, mean, std)
    raise UserError(
        f"{text!r} is not a scale. For {parameter('scale')}, give black and white as in -1..1, the "
        f"mean and deviation as in 0.49,0.48,0.45/0.25,0.24,0.26, or one of "
        f"{', '.join(filter(str.islower, _NAMED))}."
    )


def to_levels(
    values: np.ndarray, stated: Scale | None = None, likely: Scale | None = None
) -> tuple[np.ndarray, Scale]:
    """Return (H, W, 1 or 3) values as grey levels, and the scale that they were on.

    The levels are uint8, or float32 if they lie off the pixel grid. Without a `stated` scale it is
    found, with the help of the `likely` one of the same batch.
    """
    if not np.isfinite(values).all():
        raise UserError("Some values are NaN or infinite, which is no range of pixels.")
    sample = _Sample(values)
    if stated and not sample.fits(stated):
        raise sample.refusal(f"does not fit the scale {stated.name}")
    scale = stated or _find_scale(values, sample, likely)
    levels = scale.levels(values)
    levels.clip(0, 255, out=levels)
    if scale.rounded or sample.is_coarse or _is_whole(levels, sample.tolerance):
        levels = to_bytes(levels)
    return levels[..., ::-1] if scale.bgr else levels, scale


def to_bytes(pixels: np.ndarray) -> np.ndarray:
    """Return grey levels rounded to uint8."""
    return pixels if pixels.dtype == np.uint8 else pixels.round().astype(np.uint8)


def find_scale(values: np.ndarray) -> Scale:
    """Return the scale of (..., 1 or 3) values. Raises `UserError` if none fits."""
    return _find_scale(values, _Sample(values), None)


def _find_scale(values: np.ndarray, sample: "_Sample", likely: Scale | None) -> Scale:
    if likely and not sample.fits(likely):
        likely = None
    if likely and (likely.rounded or sample.is_on_grid(likely)):
        return likely
    signed = sample.low.min() < (0 if values.dtype == np.int8 else -255 * OVERSHOOT)
    if values.dtype.kind in "iu" or sample.high.max() > 255 * (1 + OVERSHOOT):
        return _NAMED["-128..127"] if signed and sample.high.max() < 128 else _by_depth(sample)
    fitting = [scale for scale in KNOWN if sample.could_be(scale)]
    if on_grid := list(filter(sample.is_on_grid, fitting)):
        # A finer grid holds the points of a coarser one, so the coarsest is the evidence.
        return min(on_grid, key=lambda scale: (-round(scale.width, 6), sample.misfit(scale)))
    common = (scale for scale in fitting if KNOWN[scale] < np.inf)
    guess = likely or min(common, key=sample.misfit, default=None)
    if found := _fit_grid(values, sample, guess) or guess:
        return found
    raise sample.refusal("is no known range of pixels")


class _Sample:
    """Evenly spaced pixels of an array, as (n, C) floats, and how well scales fit them."""

    def __init__(self, values: np.ndarray) -> None:
        count = values.size // values.shape[-1]
        places = np.unravel_index(
            np.arange(0, count, count // SAMPLE_PIXELS | 1), values.shape[:-1]
        )
        self.values = np.nan_to_num(values[places].astype(np.float64))
        self.dtype = values.dtype
        ordered, outliers = np.sort(self.values, axis=0), int(OUTLIERS * self.values.size)
        self.low, self.high = ordered[outliers], ordered[-1 - outliers]
        #: The rounding error of the array's own type, in grey levels.
        self.tolerance = 0.15 if values.dtype == np.float16 else 0.01

    @property
    def is_coarse(self) -> bool:
        """Whether they are integers or were bfloat16, which holds nothing between two levels."""
        low_bits = self.values.astype(np.float32).view(np.uint32) & 0xFFFF
        return self.dtype.kind in "iu" or not low_bits.any()

    def margins(self, scale: Scale) -> np.ndarray:
        """How far each channel stays from black and from white, as shares of the range."""
        low, high = scale.levels(np.stack([self.low, self.high])) / 255
        return np.concatenate([low, 1 - high])

    def fits(self, scale: Scale) -> bool:
        return bool(self.margins(scale).min() >= -OVERSHOOT)

    def could_be(self, scale: Scale) -> bool:
        """Whether the scale fits, and the values are not too small for it."""
        peak = max(self.high.max(), -self.low.min())
        if scale.width < SMALLEST_PEAK or peak > SMALLEST_PEAK:
            return self.fits(scale)
        return peak > 1 and self.is_on_grid(scale)  # 0 and 1 alone are black and white

    def is_on_grid(self, scale: Scale) -> bool:
        parts = self.values[:32], self.values  # a few values rule out most scales quickly
        return all(_is_whole(scale.levels(part), self.tolerance) for part in parts)

    def misfit(self, scale: Scale) -> float:
        """A score that is lowest for the likeliest scale.

        Photos nearly reach black and white, and clipping stops them exactly there. An attack also
        moves many values by exactly its bound, so they still repeat with a period of one level.
        """
        levels = scale.levels(self.values)
        unused = np.abs(self.margins(scale)).mean()
        outside = np.mean(np.abs(levels - 127.5) > 127.5 + USUAL_EPSILON)
        exact_ends = np.mean(np.abs([levels.min(axis=0), levels.max(axis=0) - 255]) < 0.01)
        period = np.mean([_periodicity(channel) for channel in levels.T])
        return KNOWN[scale] + 2 * unused + 4 * outside - 2 * exact_ends - 4 * period

    def refusal(self, fault: str) -> UserError:
        return UserError(
            f"Values run from {self.low.min():g} to {self.high.max():g}, which {fault}. "
            f"Undo any normalisation, or state the right one with {parameter('scale')}."
        )


def _by_depth(sample: _Sample) -> Scale:
    """The scale of unsigned integers of 8 to 16 bits."""
    # A dark picture of 10 or 12 bits fits in 8 too, and only its steps give it away.
    may_be_deep = sample.dtype.itemsize == 2 or sample.high.max() > 255
    for bits in BIT_DEPTHS[::-1] if may_be_deep else ():
        for step in (2 ** (bits - 8), (2**bits - 1) / 255):
            off_grid = np.abs(sample.values - step * np.round(sample.values / step)) >= 1
            if sample.fits(scale := Scale.of_depth(bits)) and off_grid.mean() <= OUTLIERS:
                return scale
    if sample.fits(_NAMED["0..255"]):
        return _NAMED["0..255"]
    for bits in BIT_DEPTHS:
        if sample.low.min() >= 0 and sample.high.max() < 2**bits:
            return Scale.of_depth(bits)
    raise sample.refusal("is no known range of pixels")


def _fit_grid(values: np.ndarray, sample: _Sample, guess: Scale | None) -> Scale | None:
    """The scale of values that unknown constants normalised, if they still lie on a regular grid.

    The grid gives the size of a level, but not which level is black. That follows `guess` as far as
    it can without clipping.
    """
    span = sample.high - sample.low
    gaps = np.diff(np.sort(sample.values, axis=0), axis=0)
    distinct = gaps > span / 1000  # the rest are errors of floating point
    if sample.low.min() >= 0 or not span.all() or distinct.sum(axis=0).min() < FEWEST_GRID_POINTS:
        return None
    step = span / np.round(span / gaps.min(axis=0, where=distinct, initial=np.inf)).clip(1)
    pixel_axes = tuple(range(values.ndim - 1))
    low, high = values.min(axis=pixel_axes), values.max(axis=pixel_axes)
    wanted = guess.levels(low) if guess else 127.5 + low / step
    darkest = np.round(np.minimum(wanted, 255 - (high - low) / step).clip(0))
    black = low - darkest * step
    scale = Scale("fitted", black, black + 255 * step)
    return scale if sample.fits(scale) and sample.is_on_grid(scale) else None


def _periodicity(levels: np.ndarray) -> float:
    """From 0 to 1: how much (n,) grey levels share one fractional part."""
    distinct, counts = np.unique(levels, return_counts=True)
    weights = counts.clip(max=len(levels) // 200 + 1)  # or a flat area would pass for any period
    angles = 2 * np.pi * distinct
    return float(np.hypot(weights @ np.cos(angles), weights @ np.sin(angles)) / len(levels))


def _is_whole(levels: np.ndarray, tolerance: float) -> bool:
    errors = levels.round()
    errors -= levels
    return bool(errors.min() >= -tolerance and errors.max() <= tolerance)
