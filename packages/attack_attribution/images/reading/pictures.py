"""Picture files as (H, W, C) values, a frame at a time.

Pillow decodes most. It keeps only the high byte of deep colour, which is four bits of a 12-bit
picture, and misreads planar TIFF, so other decoders take those.
"""

import re
import struct
import warnings
from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import partial
from io import BytesIO
from typing import Any

import numpy as np
from PIL import ExifTags, Image, UnidentifiedImageError

from attack_attribution.images.reading import limits
from forensic_core.errors import UserError

#: How each format starts, under Pillow's name for it.
SIGNATURES = {
    "PNG": rb"\x89PNG\r\n\x1a\n",
    "JPEG": rb"\xff\xd8\xff",
    "WEBP": rb"RIFF....WEBP",
    "TIFF": rb"II[*+]\0|MM\0[*+]",
    "BMP": rb"BM.{12}[\x0c\x28\x34\x38\x40\x6c\x7c]\0\0\0",
    "GIF": rb"GIF8[79]a",
    "PPM": rb"P[1-6f]\s+(#|\d+\s+[#\d])",
    "AVIF": rb"....ftyp(avi[fs]|m[is]f1(....){1,8}avi[fs])",
    "HEIF": rb"....ftyp(he[iv][cxms]|m[is]f1)",
    "JPEG2000": rb"\0\0\0\x0cjP  |\xff\x4f\xff\x51",
    "QOI": rb"qoif",
    "ICO": rb"\0\0\x01\0[^\0]\0...\0[\0\x01]\0",
}
_SIGNATURE = re.compile(
    b"|".join(b"(?P<%s>%s)" % (name.encode(), start) for name, start in SIGNATURES.items()),
    re.DOTALL,
)
#: Pillow's own conversion would clip these modes to white.
_DEEP_MODES = ("I", "F", "I;16", "I;16L", "I;16B", "I;16N")

#: The number of frames, and what decodes the frame of a given number.
Frames = tuple[int, Callable[[int], np.ndarray]]


def format_of(start: bytes) -> str | None:
    match = _SIGNATURE.match(start)
    return match.lastgroup if match else None


def frames(data: bytes) -> Iterator[tuple[str, np.ndarray]]:
    """Each frame or page, with its label. Any of them could hold an attack."""
    with warnings.catch_warnings(action="ignore"):
        count, decode = _open(data)
    if not 0 < count <= limits.MOST_FRAMES:
        raise UserError(f"It has {count:,} frames, and the limit is 1 to {limits.MOST_FRAMES:,}.")
    for number in range(count):
        with warnings.catch_warnings(action="ignore"):
            values = decode(number)
        if count * values.shape[0] * values.shape[1] > limits.MOST_ANIMATED_PIXELS:
            most = limits.MOST_ANIMATED_PIXELS // 10**6
            raise UserError(f"Its frames are past the limit of {most:,} megapixels. Split it.")
        yield f"[{number}]" if count > 1 else "", values


def from_pillow(image: Image.Image) -> np.ndarray:
    """The current frame."""
    limits.check_size(*image.size)
    plain = image.mode in ("RGB", "L", *_DEEP_MODES)
    return _upright(np.asarray(image if plain else image.convert("RGB")), _orientation(image))


def _open(data: bytes) -> Frames:
    format = format_of(data)
    if format == "TIFF":
        return _open_tiff(data)
    try:
        image = _open_with_pillow(data, str(format))
    except (UnidentifiedImageError, ValueError) as error:
        if format == "PNG":  # Pillow gives up on bad metadata, and libpng passes over it
            return 1, lambda _: _decode_png(data)
        if format == "JPEG" and len(bare := _without_metadata(data)) < len(data):
            return _open(bare)
        raise UserError(f"This {format} file is damaged, or of a kind that is not read.") from error
    # A camera's JPEG (MPO) holds previews after the photo.
    count = 1 if image.format == "MPO" else getattr(image, "n_frames", 1)
    return count, partial(_frame, image) if count > 1 else lambda _: _decode_still(image, data)


def _open_with_pillow(data: bytes, format: str) -> Image.Image:
    try:
        if format == "HEIF":
            from pillow_heif import HeifImageFile

            return HeifImageFile(BytesIO(data))
        return Image.open(BytesIO(data), formats=[format])
    except Image.DecompressionBombError as error:
        raise limits.too_large() from error


def _without_metadata(jpeg: bytes) -> bytes:
    """Less the segments APP1 to APP13 at its start. APP0 and APP14 say how colour is coded."""
    kept, at = [jpeg[:2]], 2
    while b"\xff\xe0" <= (marker := jpeg[at : at + 2]) <= b"\xff\xef":
        end = at + 2 + int.from_bytes(jpeg[at + 2 : at + 4])
        if not b"\xff\xe1" <= marker <= b"\xff\xed":
            kept.append(jpeg[at:end])
        at = end
    return b"".join([*kept, jpeg[at:]])


def _frame(image: Image.Image, number: int) -> np.ndarray:
    limits.check_size(*image.size)
    image.seek(number)
    return from_pillow(image)


def _decode_still(image: Any, data: bytes) -> np.ndarray:
    limits.check_size(*image.size)
    if image.format == "PNG" and data[24] == 16:  # the header's bits a sample
        return _upright(_decode_png(data), _orientation(image))
    if image.format == "JPEG2000":
        from imagecodecs import jpeg2k_decode

        return np.atleast_3d(jpeg2k_decode(data))
    if image.format == "PPM" and image.tile[0].codec_name == "ppm" and image.tile[0].args[1] > 255:
        shape = image.height, image.width, len(image.getbands())
        return np.ndarray(shape, ">u2", data, image.tile[0].offset)
    try:
        return from_pillow(image)
    except (SyntaxError, ValueError):
        if image.format != "PNG":
            raise
        return _decode_png(data)  # bad metadata after the pixels


def _decode_png(data: bytes) -> np.ndarray:
    from imagecodecs import png_decode

    limits.check_size(*struct.unpack_from(">II", data, 16))
    return np.atleast_3d(png_decode(data))


def _open_tiff(data: bytes) -> Frames:
    from tifffile import PHOTOMETRIC, TiffFile

    pages = TiffFile(BytesIO(data)).pages

    def decode(number: int) -> np.ndarray:
        page: Any = pages[number]
        planes, depth, height, width, samples = page.shaped
        limits.check_size(height, width)
        limits.check_size(page.tilelength, page.tilewidth)
        if page.is_reduced and page.subifds:
            raise UserError("This is a camera's raw file. Export it as PNG or TIFF.")
        inverted = page.photometric == PHOTOMETRIC.MINISWHITE and page.dtype.kind == "u"
        if inverted or page.photometric in (PHOTOMETRIC.RGB, PHOTOMETRIC.MINISBLACK):
            if depth > 1 or planes * samples > 4:
                raise UserError("This TIFF is a volume, or has over 4 channels. Save it as RGB.")
            if np.min(page.bitspersample) >= 8:
                values = np.moveaxis(page.asarray(squeeze=False)[:, 0], 0, -1)
                values = 2**page.bitspersample - 1 - values if inverted else values
                return _upright(values.reshape(height, width, -1), page.tags.valueof("Orientation"))
        if planes > 1 and page.bitspersample > 8:
            raise UserError("A deep planar TIFF is read only as RGB or grey. Save it as RGB.")
        return _frame(_open_with_pillow(data, "TIFF"), number)

    return len(pages), decode


def _orientation(image: Image.Image) -> object:
    with suppress(Exception):  # malformed EXIF does the pixels no harm
        return image.getexif().get(ExifTags.Base.Orientation)
    return None


def _upright(values: np.ndarray, orientation: object) -> np.ndarray:
    values = np.atleast_3d(values)
    if orientation in (5, 6, 7, 8):
        values = values.transpose(1, 0, 2)
    if orientation in (2, 3, 6, 7):
        values = values[:, ::-1]
    return values[::-1] if orientation in (3, 4, 7, 8) else values
