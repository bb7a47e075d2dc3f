"""Whatever a program hands over as an image: a path, bytes, an open file, a picture or a tensor."""

import os
from collections.abc import Iterable, Iterator
from itertools import chain, islice
from typing import IO, Any

import numpy as np
from numpy.typing import ArrayLike
from PIL import Image, ImageSequence

from attack_attribution.images.reading import limits, pictures, tensors
from attack_attribution.images.reading.containers import find_parts, parts_of
from attack_attribution.images.reading.levels import to_bytes, to_levels
from attack_attribution.images.reading.parts import Origin, Part
from forensic_core.errors import UserError
from forensic_core.files import AnyPath, Skipped

ImageLike = AnyPath | bytes | IO[bytes] | Image.Image | ArrayLike


def read_pixels(path: AnyPath) -> np.ndarray:
    """The one image in a file, as (H, W, 3) uint8."""
    return to_bytes(read_image(path))


def read_image(image: ImageLike) -> np.ndarray:
    """The pixels of one image. Raises `UserError` if there are none, or several."""
    if isinstance(image, str | os.PathLike) and os.path.isdir(image):  # noqa: PTH112
        raise UserError("This is a folder, and not one image.")
    found = list(islice(read_images(image), 2))
    if len(found) != 1:
        amount = "several frames or images" if found else "no image"
        raise UserError(f"This holds {amount}, where one image is needed.")
    return found[0]


def read_images(images: ImageLike) -> Iterator[np.ndarray]:
    """The pixels of each image in a batch, an archive, an animation or a list."""
    try:
        yield from _read(images)
    except Exception as error:
        raise limits.as_user_error(error) from error


def _read(source: Any) -> Iterator[np.ndarray]:
    if isinstance(source, list | tuple) and source and _is_whole_image(source[0]):
        yield from chain.from_iterable(map(_read, source))
        return
    if isinstance(source, Image.Image):
        if not (getattr(source, "tile", None) and source.format in ("PNG", "TIFF", "PPM")):
            for frame in _frames(source):
                yield to_levels(pictures.from_pillow(frame))
            return
        source = source.fp  # type: ignore[attr-defined]  # not yet decoded, so not yet misread
    for part in _parts(source):
        for _, pixels in part.images():
            if isinstance(pixels, UserError):
                raise pixels
            yield pixels


def _is_whole_image(item: object) -> bool:
    """And not a row or a channel of one."""
    is_file = isinstance(item, str | os.PathLike | bytes | Image.Image) or hasattr(item, "read")
    return is_file or getattr(item, "ndim", 0) >= 3


def _frames(image: Image.Image) -> Iterable[Image.Image]:
    several = image.format != "MPO" and getattr(image, "is_animated", False)
    return ImageSequence.Iterator(image) if several else [image]


def _parts(source: Any) -> Iterable[Part]:
    if isinstance(source, str | os.PathLike):
        return find_parts(source, Skipped())
    if hasattr(source, "read"):
        if getattr(source, "seekable", bool)():
            source.seek(0)  # as Pillow does: a buffer that was just written stands at its end
        source = getattr(source, "buffer", source).read()
    if isinstance(source, bytes | bytearray | memoryview):
        return parts_of(bytes(source))
    return (Part(Origin(""), block) for block in tensors.from_memory(source).blocks())
