"""What is refused, and the limits that keep a small file from costing much."""

from typing import IO

from forensic_core.errors import UserError

#: In one image, and in all the frames of one file.
MOST_PIXELS, MOST_ANIMATED_PIXELS = 120_000_000, 2_000_000_000
MOST_FRAMES = 10_000
#: In one array. ImageNet has 1.3 million.
MOST_IMAGES = 2_000_000
#: Of a file that must be held whole, such as a picture, or a zip inside an archive.
MOST_HELD_BYTES = 2 * 2**30
#: A file may unpack to so many times its size, or to `FREE_BYTES`. Real data stays under 50 times.
MOST_GROWTH, FREE_BYTES = 400, 128 * 2**20
#: Archives inside archives. A compression, such as that of a tar.gz, counts as one.
MOST_DEPTH = 6


class NotAnImage(UserError):
    """Something sound, of another kind: an error if it was named, and otherwise only counted."""

    counted_as = "not an image"


class Unopened(NotAnImage):
    counted_as = "not opened, though images may be inside"


class Pickled(NotAnImage):
    counted_as = "pickled, and never loaded"

    def __str__(self) -> str:
        return (
            "It holds pickled objects, which cannot be read without running their code. "
            "If you trust it, load it yourself and save the images as a plain array."
        )


def too_large() -> UserError:
    return UserError(
        f"The image is past the limit of {MOST_PIXELS // 10**6} megapixels. Cut it into parts."
    )


def check_size(height: int, width: int) -> None:
    if height * width > MOST_PIXELS:
        raise too_large()


def check_held(size: int) -> None:
    if size > MOST_HELD_BYTES:
        raise UserError(
            f"This must be read whole, and is past the limit of {MOST_HELD_BYTES >> 30} GiB. "
            "Unpack it or split it."
        )


def as_user_error(error: Exception) -> UserError:
    """Decoders raise every kind of error on a damaged file."""
    if isinstance(error, UserError):
        return error
    return UserError(f"The file is damaged or cannot be read ({error or type(error).__name__}).")


class Allowance:
    """The bytes that one file may still unpack to, at all depths together."""

    def __init__(self, file_size: int) -> None:
        self._left = self._whole = max(FREE_BYTES, MOST_GROWTH * file_size)

    @property
    def is_spent(self) -> bool:
        return self._left < 0

    def spend(self, size: int) -> None:
        self._left -= size
        if self.is_spent:
            raise UserError(
                f"The file claims to hold more than {self._whole >> 20:,} MiB, which is past the "
                f"limit of {MOST_GROWTH} times its size. If it is sound, store it uncompressed."
            )

    def read_whole(self, stream: IO[bytes]) -> bytes:
        blocks, size = [], 0
        while block := stream.read(2**20):
            size += len(block)
            self.spend(len(block))
            check_held(size)
            blocks.append(block)
        return b"".join(blocks)
