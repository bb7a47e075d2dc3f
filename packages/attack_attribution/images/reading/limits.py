"""The options of reading, and the limits that guard against decompression bombs."""

import threading
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import IO

from attack_attribution.images.reading.scales import parse_scale
from forensic_core.errors import UserError, parameter

#: The highest `max_pixels` that may be asked for, and the pixels in all the frames of one file.
PIXEL_CEILING, MAX_ANIMATED_PIXELS = 120_000_000, 2_000_000_000
MAX_FRAMES = 10_000
#: The images in one array. ImageNet has 1.3 million.
MAX_IMAGES = 2_000_000
#: The size of a file that must be held whole, such as a picture, or a zip inside an archive.
MAX_HELD_BYTES = 2 * 2**30
#: A file may unpack to so many times its size, or to `FREE_BYTES`. Real data stays under 50 times.
MAX_GROWTH, FREE_BYTES = 400, 128 * 2**20
#: Archives inside archives. A compression, such as that of a tar.gz, counts as one.
MAX_DEPTH = 6

_warning_filters = threading.RLock()


@dataclass(frozen=True, kw_only=True)
class ReadOptions:
    """How to read images.

    Settings:
        scale: The scale of values that are not 8-bit, as `parse_scale` takes it. None finds it.
        max_pixels: An image whose header declares more is refused before it is decoded.
    """

    scale: str | None = None
    max_pixels: int = PIXEL_CEILING

    def __post_init__(self) -> None:
        if self.scale is not None:
            parse_scale(self.scale)
        if not 0 < self.max_pixels <= PIXEL_CEILING:
            raise UserError(f"{parameter('max_pixels')} must be from 1 to {PIXEL_CEILING:,}.")


DEFAULT_OPTIONS = ReadOptions()


class NotAnImage(UserError):
    """An intact file of another kind: an error if the user named it, and otherwise skipped."""

    skip_reason = "not an image"


class MayHoldImages(NotAnImage):
    """Something that is not read, though images could be inside, such as a video."""

    skip_reason = "not opened, though images may be inside"


def pickled() -> MayHoldImages:
    """Return the error for a file of pickled objects."""
    return MayHoldImages(
        "It holds pickled objects, which cannot be read without running their code. "
        "If you trust it, load it yourself and save the images as a plain array."
    )


def too_large(max_pixels: int) -> UserError:
    advice = f"Raise {parameter('max_pixels')}, or cut" if max_pixels < PIXEL_CEILING else "Cut"
    return UserError(
        f"The image is past the limit of {max_pixels / 1e6:g} megapixels. {advice} it into parts."
    )


def check_size(sides: tuple[int, ...], max_pixels: int) -> None:
    if sides[0] * sides[1] > max_pixels:
        raise too_large(max_pixels)


def check_held(size: int) -> None:
    """Raise `UserError` if this many bytes are too many to hold in memory."""
    if size > MAX_HELD_BYTES:
        raise UserError(
            f"This must be read whole, and is past the limit of {MAX_HELD_BYTES >> 30} GiB. "
            "Unpack it or split it."
        )


@contextmanager
def without_warnings() -> Iterator[None]:
    """Silence a decoder. Warning filters belong to the whole process, so threads take turns."""
    with _warning_filters, warnings.catch_warnings(action="ignore"):
        yield


def as_user_error(error: Exception) -> UserError:
    """Return any exception as a `UserError`. Decoders raise every kind on a damaged file."""
    if isinstance(error, UserError):
        return error
    cause = str(error) or type(error).__name__
    return UserError(f"The file is damaged or cannot be read ({cause}).")


class ByteBudget:
    """The bytes that one file may still unpack to, at all depths together."""

    def __init__(self, file_size: int) -> None:
        self._left = self._whole = max(FREE_BYTES, MAX_GROWTH * file_size)

    @property
    def is_spent(self) -> bool:
        return self._left < 0

    def spend(self, size: int) -> None:
        self._left -= size
        if self.is_spent:
            raise UserError(
                f"The file claims to hold more than {self._whole >> 20:,} MiB, which is past the "
                f"limit of {MAX_GROWTH} times its size. If it is sound, store it uncompressed."
            )

    def read_whole(self, stream: IO[bytes]) -> bytes:
        blocks, size = [], 0
        while block := stream.read(2**20):
            size += len(block)
            self.spend(len(block))
            check_held(size)
            blocks.append(block)
        return b"".join(blocks)
