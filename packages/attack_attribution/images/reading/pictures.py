"""Decoding picture files, a frame at a time.

Pillow decodes most. It clips deep grey, cuts deep colour to 8 bits and misreads planar TIFF, so
imagecodecs and tifffile decode those.
"""

import logging
import re
import struct
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import replace
from functools import cache, partial
from io import BytesIO
from typing import Any

import numpy as np
from PIL import ExifTags, IcoImagePlugin, Image, UnidentifiedImageError

from attack_attribution.images.reading import limits
from attack_attribution.images.reading.frames import Frame
from attack_attribution.images.reading.limits import ReadOptions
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
#: The formats that can hold more than 8 bits a sample.
MAY_BE_DEEP = ("PNG", "TIFF", "PPM", "JPEG2000")
#: Pillow's modes that its own conversion to RGB would clip, with their bits a sample if known.
_DEEP_MODES = {"I": None, "F": None} | dict.fromkeys(["I;16", "I;16L", "I;16B", "I;16N"], 16)
_STRIP_PIXELS = 2**20

#: The number of frames, and what decodes the frame of a given number.
Decoder = tuple[int, Callable[[int], Frame]]

logging.getLogger("tifffile").addHandler(logging.NullHandler())  # damage gets an error of ours


def format_of(start: bytes) -> str | None:
    """Return the picture format that a file's first bytes show, if any."""
    match = _SIGNATURE.match(start)
    return match.lastgroup if match else None


def frames(data: bytes, options: ReadOptions) -> Iterator[tuple[str, Frame]]:
    """Yield each frame or page of a picture file, with an index such as `[2]` if it has several."""
    with limits.without_warnings():
        count, decode = _open(data, options)
    if not 0 < count <= limits.MAX_FRAMES:
        raise UserError(f"It has {count:,} frames, and the limit is 1 to {limits.MAX_FRAMES:,}.")
    for number in range(count):
        with limits.without_warnings():
            frame = decode(number)
        if count * frame.stored.size // 3 > limits.MAX_ANIMATED_PIXELS:
            most = limits.MAX_ANIMATED_PIXELS // 10**6
            raise UserError(f"Its frames are past the limit of {most:,} megapixels. Split it.")
        yield f"[{number}]" if count > 1 else "", frame


def frame_count(image: Image.Image) -> int:
    # A camera's JPEG (MPO) holds previews after the photo.
    return 1 if image.format == "MPO" else getattr(image, "n_frames", 1)


def from_pillow(image: Image.Image, number: int, options: ReadOptions) -> Frame:
    """Return one frame of a Pillow image, by its number."""
    limits.check_size(image.size, options.max_pixels)
    if number or frame_count(image) > 1:
        image.seek(number)
        limits.check_size(image.size, options.max_pixels)  # a later frame may be larger
    if image.mode in _DEEP_MODES:
        values = np.atleast_3d(np.asarray(image))
        frame = Frame.of(values, options.scale, bits=_DEEP_MODES[image.mode])
        return _with_metadata(replace(frame, by_pillow=partial(_rgb, image.copy())), image)
    alpha = _in_strips(image, _alpha) if image.has_transparency_data else None
    return _with_metadata(Frame(_rgb(image), alpha=alpha), image)


def _rgb(image: Image.Image) -> np.ndarray:
    return _in_strips(image, lambda strip: strip.convert("RGB"))


def _alpha(image: Image.Image) -> Image.Image:
    return image.convert("RGBA").getchannel("A")


def _in_strips(image: Image.Image, convert: Callable[[Image.Image], Image.Image]) -> np.ndarray:
    """`np.asarray(convert(image))`, which would hold three copies of a large image at once."""
    image.load()
    (width, height), rows = image.size, _STRIP_PIXELS // max(image.width, 1) + 1
    if height <= rows:
        return np.asarray(convert(image))
    for top in range(0, height, rows):
        strip = np.asarray(convert(image.crop((0, top, width, min(top + rows, height)))))
        if not top:
            whole = np.empty((height, *strip.shape[1:]), np.uint8)
        whole[top : top + rows] = strip
    return whole


def _with_metadata(frame: Frame, image: Image.Image) -> Frame:
    orientation = None
    with suppress(Exception):  # malformed EXIF does the pixels no harm
        orientation = image.getexif().get(ExifTags.Base.Orientation)
    return replace(frame, orientation=orientation, profile=image.info.get("icc_profile"))


def _open(data: bytes, options: ReadOptions) -> Decoder:
    format = format_of(data)
    if format == "TIFF":
        return _open_tiff(data, options)
    try:
        image = _open_with_pillow(data, str(format), options)
    except (UnidentifiedImageError, ValueError) as error:
        if format == "PNG":  # Pillow gives up on bad metadata, and libpng passes over it
            return 1, lambda _: _decode_png(data, options)
        if format == "JPEG" and len(bare := _without_metadata(data)) < len(data):
            return _open(bare, options)
        raise UserError(f"This {format} file is damaged, or of a kind that is not read.") from error
    limits.check_size(image.size, options.max_pixels)  # counting the frames may read them all
    if (count := frame_count(image)) > 1:
        return count, partial(from_pillow, image, options=options)
    return 1, lambda _: _decode_still(image, data, options)


def _open_with_pillow(data: bytes, format: str, options: ReadOptions) -> Image.Image:
    """The image, with only its header read."""
    try:
        if format == "HEIF":
            from pillow_heif import HeifImageFile

            return HeifImageFile(BytesIO(data))
        if format == "ICO":  # `Image.open` would decode the largest icon at once
            return IcoImagePlugin.IcoFile(BytesIO(data)).frame(0)
        return Image.open(BytesIO(data), formats=[format])
    except Image.DecompressionBombError as error:
        raise limits.too_large(options.max_pixels) from error


def _without_metadata(jpeg: bytes) -> bytes:
    """A JPEG without its segments APP1 to APP13. APP0 and APP14 say how colour is coded."""
    kept, at = [jpeg[:2]], 2
    while b"\xff\xe0" <= (marker := jpeg[at : at + 2]) <= b"\xff\xef":
        end = at + 2 + int.from_bytes(jpeg[at + 2 : at + 4])
        if not b"\xff\xe1" <= marker <= b"\xff\xed":
            kept.append(jpeg[at:end])
        at = end
    return b"".join([*kept, jpeg[at:]])


def _decode_still(image: Any, data: bytes, options: ReadOptions) -> Frame:
    if frame := _decode_deep(image, data, options):
        return _with_metadata(replace(frame, by_pillow=partial(_rgb, image)), image)
    try:
        return from_pillow(image, 0, options)
    except (SyntaxError, ValueError):
        if image.format != "PNG":
            raise
        return _decode_png(data, options)  # bad metadata after the pixels


def _decode_deep(image: Any, data: bytes, options: ReadOptions) -> Frame | None:
    """A picture of more than 8 bits a sample, on the scale that it declares; None for any other."""
    format = format_of(data)
    if format == "PNG" and data[24] == 16:  # the header's bits a sample
        return _decode_png(data, options)
    if format == "JPEG2000" and image.mode != "CMYK":
        # The first component's Ssiz, in the SIZ segment: a sign bit, and the depth less one.
        bits = (data[data.index(b"\xff\x4f\xff\x51") + 42] & 0x7F) + 1
        if bits > 8:
            from imagecodecs import jpeg2k_decode

            return Frame.of(np.atleast_3d(jpeg2k_decode(data)), options.scale, bits=bits)
    if format == "PPM" and image.tile[0].codec_name == "ppm" and image.tile[0].args[1] > 255:
        _, _, offset, (_, white) = image.tile[0]  # Pillow would decode it a pixel at a time
        values = np.ndarray((image.height, image.width, len(image.getbands())), ">u2", data, offset)
        return Frame.of(values, options.scale or f"0..{white}")
    if format == "PPM" and image.mode == "I":  # Pillow stretches any other deep grey to 16 bits
        return Frame.of(np.atleast_3d(np.asarray(image, np.uint16)), options.scale, bits=16)
    return None


def _decode_png(data: bytes, options: ReadOptions) -> Frame:
    from imagecodecs import png_decode

    limits.check_size(struct.unpack_from(">II", data, 16), options.max_pixels)
    return Frame.of(np.atleast_3d(png_decode(data)), options.scale, bits=16)


def _open_tiff(data: bytes, options: ReadOptions) -> Decoder:
    from tifffile import TiffFile

    file: Any = TiffFile(BytesIO(data))
    listed, link = len(file.pages), file.pages.next_page_offset
    is_cut = data[link : link + file.tiff.offsetsize] != bytes(file.tiff.offsetsize)
    count = listed + is_cut
    # A stack may list only its first page, and state how many more follow that page's pixels.
    if listed == 1 and file.pages[0].is_final and not is_cut:
        stated = (file.imagej_metadata or {}).get("images", 1)
        count = max(stated, file.series[0].size // file.pages[0].size)
    opened = cache(partial(_open_with_pillow, data, "TIFF", options))

    def by_pillow(number: int) -> np.ndarray:
        opened().seek(number)
        return _rgb(opened())

    def decode(number: int) -> Frame:
        unlisted = number >= listed
        page = file.pages[0 if unlisted else number]
        start = page.dataoffsets[0] + number * page.nbytes
        if unlisted and (is_cut or start + page.nbytes > len(data)):
            raise EOFError(f"it breaks off after page {number}")
        limits.check_size((page.imagelength, page.imagewidth), options.max_pixels)
        # One tile is decoded whole, however little of it the image covers.
        limits.check_size((page.tilelength, page.tilewidth), max(options.max_pixels, _STRIP_PIXELS))
        if not _is_plain(page):
            return from_pillow(opened(), number, options)
        if unlisted:
            values = np.ndarray(page.shaped, file.byteorder + page.dtype.char, data, start)
        else:
            values = page.asarray(squeeze=False)
        values = np.moveaxis(values[:, 0], 0, -1).reshape(*page.shaped[2:4], -1)
        if page.photometric.name == "MINISWHITE":
            values = 2**page.bitspersample - 1 - values
        bits = page.bitspersample if values.itemsize == 2 else None
        return replace(
            Frame.of(values, options.scale, bits=bits),
            orientation=page.tags.valueof("Orientation"),
            profile=page.iccprofile,
            by_pillow=partial(by_pillow, number),
        )

    return count, decode


def _is_plain(page: Any) -> bool:
    """Whether a TIFF page is RGB or grey, of 8 bits or more. Raises if no decoder can read it."""
    from tifffile import PHOTOMETRIC

    planes, depth, _, _, samples = page.shaped
    if page.is_reduced and page.subifds:
        raise UserError("This is a camera's raw file. Export it as PNG or TIFF.")
    inverted = page.photometric == PHOTOMETRIC.MINISWHITE and page.dtype.kind == "u"
    if inverted or page.photometric in (PHOTOMETRIC.RGB, PHOTOMETRIC.MINISBLACK):
        if depth > 1 or planes * samples > 4:
            raise UserError("This TIFF is a volume, or has over 4 channels. Save it as RGB.")
        return np.min(page.bitspersample) >= 8
    if planes > 1 and page.bitspersample > 8:
        raise UserError("A deep planar TIFF is read only as RGB or grey. Save it as RGB.")
    return False
