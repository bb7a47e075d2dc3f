"""What a report shows of one image. Only these previews are ever resized."""

from dataclasses import dataclass

import numpy as np
from PIL import Image
from scipy import ndimage

from attack_attribution.images.reading import to_bytes
from forensic_core.html import data_uri

PREVIEW = 320
RESIDUAL_SIDE, RESIDUAL_GAIN = 128, 12
#: Heat, and its red, green, blue and opacity. The colour jumps where the verdict turns.
HEAT_SCALE = (
    (0.0, (60, 120, 210, 0.0)),
    (0.4999, (60, 120, 210, 0.45)),
    (0.5, (255, 140, 0, 0.5)),
    (1.0, (215, 20, 20, 0.62)),
)


@dataclass(frozen=True)
class Pictures:
    """Each picture is a data URI. An image that was not judged has only a preview."""

    #: Width and height.
    size: tuple[int, int]
    preview: str
    heat_map: str | None = None
    residual: str | None = None
    #: Where the residual was cut: left, top, width and height, in pixels.
    cut: tuple[int, int, int, int] | None = None


def draw(pixels: np.ndarray, heat: np.ndarray | None) -> Pictures:
    """`heat` is a grid of values from 0 to 1 that covers the image evenly."""
    preview = Image.fromarray(to_bytes(pixels))
    size = preview.size
    preview.thumbnail((PREVIEW, PREVIEW))
    # A small image is shown enlarged, and so would JPEG's blocks be.
    format = "png" if max(size) < PREVIEW // 3 else "jpeg"
    if heat is None:
        return Pictures(size, data_uri(preview, format))
    hottest = np.unravel_index(heat.argmax(), heat.shape)
    (top, height), (left, width) = map(_around, hottest, heat.shape, pixels.shape)
    return Pictures(
        size,
        data_uri(preview, format),
        data_uri(_heat_map(preview, heat), format),
        data_uri(_residual(pixels[top : top + height, left : left + width])),
        (left, top, width, height),
    )


def _around(cell: np.intp, cells: int, length: int) -> tuple[int, int]:
    """The start and the length of a stretch about a cell's centre."""
    side = min(RESIDUAL_SIDE, length)
    return int(np.clip((cell + 0.5) * length / cells - side / 2, 0, length - side)), side


def _heat_map(preview: Image.Image, heat: np.ndarray) -> Image.Image:
    """The preview in grey, tinted by the hottest cell under each of its pixels."""
    for axis, shown in enumerate(preview.size[::-1]):
        heat = np.maximum.reduceat(heat, np.arange(shown) * heat.shape[axis] // shown, axis)
    stops, colours = map(np.array, zip(*HEAT_SCALE, strict=True))
    tint = np.dstack([np.interp(heat, stops, channel) for channel in np.transpose(colours)])
    grey, opacity = 100 + 0.6 * np.asarray(preview.convert("L"))[..., None], tint[..., 3:]
    return Image.fromarray((grey * (1 - opacity) + tint[..., :3] * opacity).astype(np.uint8))


def _residual(crop: np.ndarray) -> Image.Image:
    """The finest detail, pixel for pixel and amplified."""
    detail = crop - ndimage.uniform_filter(crop.astype(np.float32), (3, 3, 1))
    return Image.fromarray((128 + RESIDUAL_GAIN * detail).clip(0, 255).astype(np.uint8))
