"""The pictures that a report shows of one image: a preview, heat maps and the residual."""

from dataclasses import dataclass, field, replace

import numpy as np
from PIL import Image
from scipy import ndimage

from attack_attribution.images.reading import to_bytes
from forensic_core.html import data_uri

ColourScale = tuple[tuple[float, tuple[int, int, int, float]], ...]

PREVIEW = 320
RESIDUAL_SIDE, RESIDUAL_GAIN = 128, 12
#: Colour stops: a heat, and its red, green, blue and opacity. The colour jumps at the alarm.
HEAT_SCALE = (
    (0.0, (60, 120, 210, 0.0)),
    (0.4999, (60, 120, 210, 0.45)),
    (0.5, (255, 140, 0, 0.5)),
    (1.0, (215, 20, 20, 0.62)),
)
#: The same for the model's saliency, which has no threshold.
SALIENCY_SCALE = (
    (0.0, (150, 0, 170, 0.0)),
    (0.25, (150, 0, 170, 0.05)),
    (1.0, (150, 0, 170, 0.85)),
)


@dataclass(frozen=True)
class Pictures:
    """The pictures of one image, as data URIs. Only an adversarial one has more than a preview.

    Attributes:
        size: The image's width and height.
        maps: For each kind of evidence, where it lies.
        cut: Where the residual was cut: left, top, width and height, in pixels.
    """

    size: tuple[int, int]
    preview: str
    maps: dict[str, str] = field(default_factory=dict)
    residual: str | None = None
    cut: tuple[int, int, int, int] | None = None


def draw(pixels: np.ndarray, heat: np.ndarray | None = None) -> Pictures:
    """Return a preview and, given the scanner's heat map, the residual at its hottest place."""
    pictures = Pictures((pixels.shape[1], pixels.shape[0]), _encoded(_preview(pixels)))
    if heat is None:
        return pictures
    hottest = np.unravel_index(heat.argmax(), heat.shape)
    (top, height), (left, width) = map(_around, hottest, heat.shape, pixels.shape)
    residual = data_uri(_residual(pixels[top : top + height, left : left + width]))
    return replace(pictures, residual=residual, cut=(left, top, width, height))


def tinted(pixels: np.ndarray, heat: np.ndarray, scale: ColourScale = HEAT_SCALE) -> str:
    """Return the preview in grey, tinted by a grid of values from 0 to 1 that covers it evenly."""
    preview = _preview(pixels)
    for axis, shown in enumerate(preview.size[::-1]):  # each pixel shows its hottest cell
        heat = np.maximum.reduceat(heat, np.arange(shown) * heat.shape[axis] // shown, axis)
    stops, colours = map(np.array, zip(*scale, strict=True))
    tint = np.dstack([np.interp(heat, stops, channel) for channel in np.transpose(colours)])
    grey, opacity = 100 + 0.6 * np.asarray(preview.convert("L"))[..., None], tint[..., 3:]
    mixed = grey * (1 - opacity) + tint[..., :3] * opacity
    return _encoded(Image.fromarray(mixed.astype(np.uint8)))


def _preview(pixels: np.ndarray) -> Image.Image:
    preview = Image.fromarray(to_bytes(pixels))
    preview.thumbnail((PREVIEW, PREVIEW))
    return preview


def _encoded(preview: Image.Image) -> str:
    """A data URI. Small images are shown enlarged, so they avoid the blocks of JPEG."""
    return data_uri(preview, "png" if max(preview.size) < PREVIEW // 3 else "jpeg")


def _around(cell: np.intp, cells: int, length: int) -> tuple[int, int]:
    """The start and the length of a window about a cell's centre."""
    side = min(RESIDUAL_SIDE, length)
    return int(np.clip((cell + 0.5) * length / cells - side / 2, 0, length - side)), side


def _residual(crop: np.ndarray) -> Image.Image:
    """The finest detail, pixel for pixel and amplified."""
    detail = crop - ndimage.uniform_filter(crop.astype(np.float32), (3, 3, 1))
    return Image.fromarray((128 + RESIDUAL_GAIN * detail).clip(0, 255).astype(np.uint8))
