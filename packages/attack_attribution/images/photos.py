"""Source photos, their split into training, validation and test, and the views cut from them."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from importlib.resources import files
from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image

from attack_attribution.images.reading import find_photos, read_pixels
from forensic_core import cache
from forensic_core.errors import UserError

TEST_SHARE, VALIDATION_SHARE = 0.4, 0.1
#: Goebel et al. squash every photo to this.
PAPER_SIZE = 256
#: VGG16 halves its input five times.
SMALLEST_VIEW = 32

_SAMPLES = {
    ("skimage", "data"): "astronaut.png chelsea.png coffee.png hubble_deep_field.jpg ihc.png "
    "motorcycle_left.png retina.jpg rocket.jpg",
    ("sklearn", "datasets/images"): "china.jpg flower.jpg",
}


@dataclass(frozen=True)
class Photo:
    """An image file, which its content identifies."""

    path: Path
    #: A hash of the file's bytes, so that moving or renaming a photo changes nothing.
    digest: str

    @classmethod
    def at(cls, path: Path) -> "Photo":
        return cls(path.absolute(), cache.sha256(path)[: cache.KEY_LENGTH])

    def pixels(self) -> np.ndarray:
        """Return its (height, width, 3) uint8 pixels."""
        try:
            return read_pixels(self.path)
        except UserError as error:
            raise UserError(f"{self.path}: {error} Mend it, or move it away.") from error


@dataclass(frozen=True)
class Pixels(Sequence[np.ndarray]):
    """Photos as a sequence of images, each read when it is asked for."""

    photos: Sequence[Photo]

    def __len__(self) -> int:
        return len(self.photos)

    def __getitem__(self, index: Any) -> Any:
        return self.photos[index].pixels()


@dataclass(frozen=True)
class View:
    """A square of `size` px at (`left`, `top`) in a photo that is first squashed to `resize` px."""

    photo: Photo
    size: int = PAPER_SIZE
    left: int = 0
    top: int = 0
    #: None keeps the photo's own pixels.
    resize: int | None = PAPER_SIZE

    @property
    def identity(self) -> tuple[str, int, int, int, int | None]:
        return self.photo.digest, self.size, self.left, self.top, self.resize

    def pixels(self) -> np.ndarray:
        """Return its (size, size, 3) uint8 pixels."""
        image = Image.fromarray(self.photo.pixels())
        if self.resize:
            image = image.resize((self.resize, self.resize), Image.Resampling.BICUBIC)
        right, bottom = self.left + self.size, self.top + self.size
        if right > image.width or bottom > image.height:
            raise UserError(f"{self.photo.path} is too small for a view of {self.size} px.")
        return np.array(image.crop((self.left, self.top, right, bottom)))


@dataclass(frozen=True)
class Split:
    """Training, validation and test photos, each in a fixed, shuffled order."""

    train: list[Photo]
    validation: list[Photo]
    test: list[Photo]


def find(folder: Path) -> list[Photo]:
    """Return the photos under a folder."""
    paths = find_photos(folder) if folder.is_dir() else []
    if not paths:
        raise UserError(f"{folder} is not a folder of photos.")
    return [Photo.at(path) for path in paths]


def samples() -> list[Photo]:
    """Return the ten colour photos that are installed with scikit-image and scikit-learn."""
    return [
        Photo.at(Path(str(files(package)), folder, name))
        for (package, folder), names in _SAMPLES.items()
        for name in names.split()
    ]


def split(
    photos: Iterable[Photo], validation: float = VALIDATION_SHARE, test: float = TEST_SHARE
) -> Split:
    """Split photos, with these shares for validation and testing. Identical files count once.

    Training and test photos come from opposite ends of the digests' order, so the first of each
    mostly stay first when photos are added.
    """
    ordered = [photo for _, photo in sorted({photo.digest: photo for photo in photos}.items())]
    tested, validated = (
        max(1, round(part * len(ordered))) * (part > 0) for part in (test, validation)
    )
    held_out = tested + validated
    if len(ordered) <= held_out:
        raise UserError(
            f"A split needs at least {held_out + 1} different photos, and there are {len(ordered)}."
        )
    return Split(ordered[held_out:][::-1], ordered[tested:held_out], ordered[:tested])


def tiles(
    photos: Sequence[Photo], size: int, count: int | None = None, resize: int | None = PAPER_SIZE
) -> list[View]:
    """Return up to `count` views that do not overlap, taking a random tile of each photo in turn.

    By default there is one for each photo. A larger count extends a smaller one.
    """
    if not SMALLEST_VIEW <= size <= PAPER_SIZE:
        raise UserError(f"A view must be {SMALLEST_VIEW} to {PAPER_SIZE} px wide, not {size}.")
    corners = range(0, PAPER_SIZE - size + 1, size)
    grid = [(left, top) for top in corners for left in corners]
    chosen = photos[:count]
    orders = [np.random.default_rng(int(each.digest, 16)).permutation(len(grid)) for each in chosen]
    views = (
        View(photo, size, left, top, resize)
        for turn in range(len(grid))
        for photo, order in zip(chosen, orders, strict=True)
        for left, top in [grid[order[turn]]]
    )
    return list(islice(views, len(photos) if count is None else count))
