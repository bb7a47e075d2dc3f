"""What a report shows of one image. Only these previews are ever resized."""

from dataclasses import dataclass

import numpy as np
from PIL import Image

from attack_attribution.fingerprint import tiles
from attack_attribution.fingerprint.kernels import box_mean
from forensic_core.html import data_uri

PREVIEW = 320
RESIDUAL_SIDE, RESIDUAL_GAIN = 160, 12
_HOT = np.array([230, 30, 20])


@dataclass(frozen=True)
class Pictures:
    """Each picture is a data URI. An image that was not judged has only a preview."""

    size: tuple[int, int]
    preview: str
    heat_map: str | None = None
    residual: str | None = None


def draw(pixels: np.ndarray, heat: np.ndarray | None) -> Pictures:
    """`heat` is the (rows, columns) probability of an attack in each tile."""
    preview = Image.fromarray(pixels)
    size = preview.size
    preview.thumbnail((PREVIEW, PREVIEW))
    if heat is None:
        return Pictures(size, data_uri(preview, "jpeg"))
    heat_map, residual = _heat_map(preview, size, heat), _residual(pixels, heat)
    return Pictures(size, data_uri(preview, "jpeg"), data_uri(heat_map, "jpeg"), data_uri(residual))


def _heat_map(preview: Image.Image, size: tuple[int, int], heat: np.ndarray) -> Image.Image:
    """The preview in grey, reddened by the probability of the nearest tile."""

    def nearest(shown: int, length: int) -> np.ndarray:
        positions = (np.arange(shown) + 0.5) * length / shown
        return np.abs(positions[:, None] - _centres(length)).argmin(axis=1)

    columns, rows = map(nearest, preview.size, size)
    opacity = 0.7 * heat[np.ix_(rows, columns)][..., None]
    grey = 100 + 0.6 * np.asarray(preview.convert("L"))[..., None]
    return Image.fromarray((grey * (1 - opacity) + _HOT * opacity).astype(np.uint8))


def _residual(pixels: np.ndarray, heat: np.ndarray) -> Image.Image:
    """The finest detail around the most suspect tile, pixel for pixel and amplified."""
    hottest = np.unravel_index(heat.argmax(), heat.shape)
    top, left = (
        max(0, min(_centres(length)[tile] - RESIDUAL_SIDE // 2, length - RESIDUAL_SIDE))
        for length, tile in zip(pixels.shape[:2], hottest, strict=True)
    )
    crop = pixels[top : top + RESIDUAL_SIDE, left : left + RESIDUAL_SIDE]
    planes = np.ascontiguousarray(crop.transpose(2, 0, 1)[None], dtype=np.float32)
    detail = (planes - box_mean(planes, 1))[0].transpose(1, 2, 0)
    return Image.fromarray((128 + RESIDUAL_GAIN * detail).clip(0, 255).astype(np.uint8))


def _centres(length: int) -> np.ndarray:
    return tiles.origins(length) + tiles.tile_side(length) // 2
