"""Reading images from pictures, arrays, archives and folders, each at its own size.

Pixels are (H, W, 3) grey levels from 0 to 255: uint8, or float32 where a floating-point source lies
off the 8-bit grid. `read_image` gives the pixels of one image. `read_frames` also gives the other
ways in which common loaders read it, and `find_parts` reads folders a little at a time.
"""

import os
from collections.abc import Iterable, Iterator
from itertools import islice
from typing import IO, Any

import numpy as np
from numpy.typing import ArrayLike
from PIL import Image

from attack_attribution.images.reading import arrays, limits, pictures
from attack_attribution.images.reading.containers import (
    Origin,
    Part,
    find_parts,
    find_photos,
    parts_of,
    sample_frames,
)
from attack_attribution.images.reading.frames import Frame
from attack_attribution.images.reading.limits import DEFAULT_OPTIONS, MayHoldImages, ReadOptions
from attack_attribution.images.reading.scales import to_bytes
from forensic_core.errors import UserError
from forensic_core.files import AnyPath, Skipped

__all__ = [
    "Frame",
    "ImageLike",
    "MayHoldImages",
    "Origin",
    "Part",
    "ReadOptions",
    "find_parts",
    "find_photos",
    "read_frame",
    "read_frames",
    "read_image",
    "read_images",
    "read_pixels",
    "sample_frames",
    "to_bytes",
]

ImageLike = AnyPath | bytes | IO[bytes] | Image.Image | ArrayLike


def read_pixels(path: AnyPath) -> np.ndarray:
    """Return the one image in a file, upright, as (H, W, 3) uint8."""
    return to_bytes(read_image(path))


def read_image(image: ImageLike, options: ReadOptions = DEFAULT_OPTIONS) -> np.ndarray:
    """Return the upright (H, W, 3) grey levels of one image."""
    return read_frame(image, options).pixels


def read_images(images: ImageLike, options: ReadOptions = DEFAULT_OPTIONS) -> Iterator[np.ndarray]:
    """Yield the upright (H, W, 3) grey levels of each image that `read_frames` gives."""
    return (frame.pixels for frame in read_frames(images, options))


def read_frame(image: ImageLike, options: ReadOptions = DEFAULT_OPTIONS) -> Frame:
    """Return the one image in a source. Raises `UserError` if there are none, or several."""
    if isinstance(image, str | os.PathLike) and os.path.isdir(image):  # noqa: PTH112
        raise UserError("This is a folder, and not one image.")
    found = list(islice(read_frames(image, options), 2))
    if len(found) != 1:
        amount = "several frames or images" if found else "no image"
        raise UserError(f"This holds {amount}, where one image is needed.")
    return found[0]


def read_frames(images: ImageLike, options: ReadOptions = DEFAULT_OPTIONS) -> Iterator[Frame]:
    """Yield each image of a batch, archive, animation or list. Raises `UserError` on damage."""
    try:
        yield from _read(images, options)
    except Exception as error:
        raise limits.as_user_error(error) from error


def _read(source: Any, options: ReadOptions) -> Iterator[Frame]:
    if isinstance(source, list | tuple) and source and _is_whole_image(source[0]):
        for item in source:
            yield from _read(item, options)
        return
    if isinstance(source, Image.Image):
        if not (getattr(source, "tile", None) and source.format in pictures.MAY_BE_DEEP):
            for number in range(pictures.frame_count(source)):
                yield pictures.from_pillow(source, number, options)
            return
        source = source.fp  # type: ignore[attr-defined]  # not yet decoded, so not yet misread
    for part in _parts(source, options):
        for _, frame in part.frames():
            if isinstance(frame, UserError):
                raise frame
            yield frame


def _is_whole_image(item: object) -> bool:
    """Whether an item of a list is an image, and not a row or a channel of one."""
    is_file = isinstance(item, str | os.PathLike | bytes | Image.Image) or hasattr(item, "read")
    return is_file or getattr(item, "ndim", 0) >= 3


def _parts(source: Any, options: ReadOptions) -> Iterable[Part]:
    if isinstance(source, str | os.PathLike):
        return find_parts(source, Skipped(), options)
    if hasattr(source, "read"):
        if getattr(source, "seekable", bool)():
            source.seek(0)  # as Pillow does: a buffer that was just written stands at its end
        source = getattr(source, "buffer", source).read()
    if isinstance(source, bytes | bytearray | memoryview):
        return parts_of(bytes(source), options)
    blocks = arrays.from_memory(source).blocks(options.max_pixels)
    return (Part(Origin(""), block, options) for block in blocks)
