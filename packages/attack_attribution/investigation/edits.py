"""Copies of an image that keep its subject and upset an attack. All are (H, W, 3) uint8."""

import io
import math

import numpy as np
from PIL import Image
from scipy.ndimage import uniform_filter

from attack_attribution.images.reading import to_bytes

USUAL_SIDE = 224


def mild(pixels: np.ndarray) -> list[np.ndarray]:
    """As likely to have been taken as the photo itself, but with every pixel in another place."""
    mirrored = pixels[:, ::-1]
    return [
        mirrored,
        _shifted(pixels, 6, 6),
        _shifted(mirrored, 10, 14),
        _moved(mirrored, zoom=1.12, degrees=3),
    ]


def harsh(pixels: np.ndarray) -> list[np.ndarray]:
    """Each wears down a strong attack in another way, so that their errors differ too."""
    return [
        _moved(pixels, zoom=1.25, degrees=0),
        _moved(to_bytes(smoothed(pixels, 2, 14)), zoom=0.9, degrees=-3),
        _saved(_moved(pixels, zoom=1.15, degrees=-5), "jpeg", quality=30),
        _moved(_saved(pixels, "webp", quality=30, method=1), zoom=1.08, degrees=4),
    ]


def smoothed(pixels: np.ndarray, radius: int, contrast: float) -> np.ndarray:
    """Floats without fine colour detail, nor any detail fainter than `contrast` grey levels."""
    levels = pixels.astype(np.float32)
    grey = levels.mean(axis=2, keepdims=True)
    colour = _guided(levels - grey, grey, radius + 1, 5.5)
    return (_guided(grey, grey, radius, contrast) + colour).clip(0, 255)


def _guided(values: np.ndarray, guide: np.ndarray, radius: int, contrast: float) -> np.ndarray:
    """The guided filter (He et al., 2010): a blur that keeps the edges which `guide` has."""

    def mean(planes: np.ndarray) -> np.ndarray:
        return uniform_filter(planes, 2 * radius + 1, axes=(0, 1))

    level, value = mean(guide), mean(values)
    slope = (mean(guide * values) - level * value) / (mean(guide**2) - level**2 + contrast**2)
    return mean(slope) * guide + mean(value - slope * level)


def _shifted(pixels: np.ndarray, *distances: int) -> np.ndarray:
    """Up and left, by distances that are in pixels at the usual size."""
    up, left = (math.ceil(far * min(pixels.shape[:2]) / USUAL_SIDE) for far in distances)
    return np.pad(pixels, ((0, up), (0, left), (0, 0)), "reflect")[up:, left:]


def _moved(pixels: np.ndarray, zoom: float, degrees: float) -> np.ndarray:
    """Mirrored, turned and enlarged about the centre."""
    size = np.array(pixels.shape[1::-1])
    margin = size.max() // 8 + 1
    padded = np.pad(pixels, ((margin, margin), (margin, margin), (0, 0)), "reflect")
    cosine, sine = math.cos(math.radians(degrees)), math.sin(math.radians(degrees))
    matrix = np.array([[-cosine, sine], [sine, cosine]]) / zoom
    offset = size / 2 + margin - matrix @ size / 2
    moved = Image.fromarray(padded).transform(
        size.tolist(),
        Image.Transform.AFFINE,
        np.c_[matrix, offset].ravel().tolist(),
        Image.Resampling.BICUBIC,
    )
    return np.asarray(moved)


def _saved(pixels: np.ndarray, format: str, **settings: int) -> np.ndarray:
    file = io.BytesIO()
    Image.fromarray(pixels).save(file, format, **settings)
    return np.asarray(Image.open(file))
