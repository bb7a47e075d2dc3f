"""Any supported file as 8-bit RGB pixels, upright and at its own size."""

import warnings
from pathlib import Path

import numpy as np
from PIL import Image, ImageOps, UnidentifiedImageError

from forensic_core.errors import UserError

FORMATS = ("PNG", "JPEG", "WEBP", "TIFF", "BMP")
SUFFIXES = (".png", ".jpg", ".jpeg", ".jpe", ".jfif", ".webp", ".tif", ".tiff", ".bmp", ".npy")
MOST_PIXELS = 120_000_000
_TOO_LARGE = f"The image is past the limit of {MOST_PIXELS // 10**6} megapixels. Cut it into parts."
#: Pillow's own conversion would clip these modes to white.
_DEEP_MODES = ("I", "F", "I;16", "I;16L", "I;16B", "I;16N")
_CHANNELS = (1, 2, 3, 4)


def read_pixels(path: Path) -> np.ndarray:
    """(H, W, 3) uint8. Alpha is dropped, as it is on the way into a classifier."""
    try:
        if path.is_dir():
            raise UserError(f"The folder holds no images ({' '.join(SUFFIXES)}).")
        if not path.is_file():
            raise UserError("There is no such file.")
        if path.suffix.lower() == ".npy":
            return from_array(np.lib.format.open_memmap(path, mode="r"))
        with warnings.catch_warnings(action="ignore"), Image.open(path, formats=FORMATS) as image:
            return from_picture(image)
    except UnidentifiedImageError as error:
        raise UserError("This is not a PNG, JPEG, WebP, TIFF or BMP image.") from error
    except Image.DecompressionBombError as error:
        raise UserError(_TOO_LARGE) from error
    except UserError:
        raise
    except Exception as error:  # decoders raise every kind of error on a damaged file
        raise UserError(f"The file is damaged or cannot be read ({error}).") from error


def from_picture(image: Image.Image) -> np.ndarray:
    if image.width * image.height > MOST_PIXELS:
        raise UserError(_TOO_LARGE)
    # A camera's JPEG (MPO) holds previews after the photo. Other frames could hide an attack.
    if image.format != "MPO" and getattr(image, "is_animated", False):
        raise UserError("The file holds several frames or pages. Save each as its own image.")
    image = ImageOps.exif_transpose(image)
    return from_array(np.asarray(image if image.mode in _DEEP_MODES else image.convert("RGB")))


def from_array(array: np.ndarray) -> np.ndarray:
    """Take grey, RGB or either with alpha; channels first or last; alone or as a batch of one."""
    shape = array.shape
    if array.ndim == 4 and len(array) == 1:
        array = array[0]
    if array.ndim == 2:
        array = array[..., None]
    if array.ndim == 3 and array.shape[2] not in _CHANNELS:
        array = array.transpose(1, 2, 0)
    if array.ndim != 3 or array.shape[2] not in _CHANNELS or not array.size:
        raise UserError(
            f"An array of shape {shape} is not one image. Give (H, W), (H, W, C) or (C, H, W)."
        )
    if array.shape[0] * array.shape[1] > MOST_PIXELS:
        raise UserError(_TOO_LARGE)
    levels = _grey_levels(array[..., : 3 if array.shape[2] >= 3 else 1])
    return np.ascontiguousarray(np.broadcast_to(levels, (*levels.shape[:2], 3)))


def _grey_levels(values: np.ndarray) -> np.ndarray:
    if values.dtype == np.uint8:
        return values
    if values.dtype.kind not in "biuf":
        raise UserError(f"An array of {values.dtype} is not an image. Give integers or floats.")
    low, high = float(values.min()), float(values.max())
    if values.dtype.kind in "iu":
        if low >= 0 and high < 2**16:  # Pillow, too, keeps the high byte of 16-bit colour
            return (values >> 8 if high > 255 else values).astype(np.uint8)
    else:
        # An attack that was not clipped overshoots a little. Standardised values do so by more.
        for white in (1, 255):
            if (
                low >= -0.1 * white
                and high <= 1.1 * white
                and (white == 1 or high > 32 or low >= 0)
            ):
                levels = np.multiply(values, 255 / white, dtype=np.float32)
                return levels.round(out=levels).clip(0, 255, out=levels).astype(np.uint8)
    raise UserError(
        f"Values run from {low:g} to {high:g}, which is no range of pixels. "
        "Undo any normalisation, and give 0 to 1, 0 to 255 or 16-bit integers."
    )
