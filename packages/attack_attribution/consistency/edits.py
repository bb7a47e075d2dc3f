"""Edits that keep an image's content and disrupt an attack. Images are (H, W, 3) uint8."""

import math
import zlib
from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np
from PIL import Image
from scipy import ndimage

from attack_attribution.images.reading import to_bytes
from attack_attribution.images.storage import Storage

#: Shifts are given in pixels of an image of this side, and scale with the image.
USUAL_SIDE = 224
Filters = tuple[Callable[[np.ndarray], np.ndarray], ...]


@dataclass(frozen=True)
class Edit:
    """Filters, and then a zoom, turn, mirroring and shift about the centre. Call it on an image."""

    filters: Filters = ()
    zoom: float = 1
    degrees: float = 0
    mirrored: bool = False
    #: To the left and upwards.
    shift: tuple[int, ...] = (0, 0)

    def __call__(self, pixels: np.ndarray) -> np.ndarray:
        for each in self.filters:
            pixels = to_bytes(each(pixels))
        size = np.array(pixels.shape[1::-1])
        margin = size.max() // 6 + 1
        padded = np.pad(pixels, ((margin, margin), (margin, margin), (0, 0)), "reflect")
        matrix, offset = self.mapping(size)
        coefficients = np.c_[matrix, offset + margin].ravel().tolist()
        moved = Image.fromarray(padded).transform(
            size.tolist(), Image.Transform.AFFINE, coefficients, Image.Resampling.BICUBIC
        )
        return np.asarray(moved)

    def locate(self, places: np.ndarray, shape: tuple[int, ...]) -> np.ndarray:
        """Return where (2, n) places of an image lie in its copy, as shares of width and height."""
        size = np.array(shape[1::-1])[:, None]
        matrix, offset = self.mapping(size[:, 0])
        return np.linalg.solve(matrix, places * size - offset[:, None]) / size

    def mapping(self, size: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return the matrix and offset from a place in the copy to its source, given (W, H)."""
        cosine, sine = math.cos(math.radians(self.degrees)), math.sin(math.radians(self.degrees))
        matrix = np.array([[cosine, sine], [-sine, cosine]]) / self.zoom
        matrix[:, 0] *= -1 if self.mirrored else 1
        shift = np.sign(self.shift) * np.ceil(np.abs(self.shift) * size.min() / USUAL_SIDE)
        return matrix, size / 2 + shift - matrix @ size / 2


def smoothed(pixels: np.ndarray, contrast: float = 14) -> np.ndarray:
    """Return floats with no fine colour detail, nor detail fainter than `contrast` grey levels."""
    levels = pixels.astype(np.float32)
    grey = levels.mean(axis=2, keepdims=True)
    colour = _guided(levels - grey, grey, 3, 5.5)
    return (_guided(grey, grey, 2, contrast) + colour).clip(0, 255)


def _guided(values: np.ndarray, guide: np.ndarray, radius: int, contrast: float) -> np.ndarray:
    """The guided filter (He et al., 2010): a blur that keeps the edges which `guide` has."""

    def mean(planes: np.ndarray) -> np.ndarray:
        return ndimage.uniform_filter(planes, 2 * radius + 1, axes=(0, 1))

    level, value = mean(guide), mean(values)
    slope = (mean(guide * values) - level * value) / (mean(guide**2) - level**2 + contrast**2)
    return mean(slope) * guide + mean(value - slope * level)


def _flattened(pixels: np.ndarray) -> np.ndarray:
    return smoothed(pixels, 24)


_WEBP, _JPEG = Storage("WEBP", 30), Storage("JPEG", 30)
_SMOOTHINGS: list[Filters] = [(smoothed,), (_flattened,), (_WEBP,), (smoothed, _JPEG)]
#: The edits whose copies the model is run on. Half mirror the image, so that a model which is
#: sensitive to mirroring varies as much among the copies as between them and the image.
PROBES = (
    Edit(shift=(6, 6)),
    Edit((_WEBP,), zoom=1.08, degrees=8, mirrored=True),
    Edit(mirrored=True),
    Edit(zoom=1.25, degrees=1),
    Edit((smoothed,), zoom=0.9, degrees=3, mirrored=True),
    Edit(zoom=1.15, degrees=5),
)
#: The edits that a repair tries, mildest first. None mirrors, and each removes fine detail.
PURIFIERS = tuple(
    Edit(filters, zoom, degrees)
    for zoom, degrees in [(1, 0), (1.06, 2), (1.12, -3), (1.2, 3), (1.18, -6), (1.35, -2)]
    for filters in _SMOOTHINGS
)
#: The edit of a repair without a model, or when no other restores the answer.
DEFAULT_PURIFIER = Edit((smoothed, _JPEG), zoom=1.12, degrees=-3)


def probes_for(pixels: np.ndarray) -> list[Edit]:
    """Return `PROBES`, each varied by a seed from the pixels.

    An image always gets the same ones, and an attacker cannot know them while changing it.
    """
    rng = np.random.default_rng(zlib.crc32(pixels.tobytes()))
    return [
        replace(
            edit,
            zoom=1 + (edit.zoom - 1) * rng.uniform(0.85, 1.15),
            degrees=edit.degrees * rng.choice([-1, 1]) * rng.uniform(0.8, 1.2),
            shift=tuple(edit.shift * rng.choice([-1, 1], 2)),
        )
        for edit in PROBES
    ]
