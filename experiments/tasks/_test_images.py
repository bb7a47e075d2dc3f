"""Benign images to test a scanner on, and the edits that follow a test attack."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import cycle
from pathlib import Path
from typing import Self

import numpy as np
from PIL import Image, ImageEnhance, ImageFilter, ImageOps

from attack_attribution import recipe
from attack_attribution.images import debian, edits, photos
from attack_attribution.images.photos import Photo, View
from attack_attribution.images.reading.scales import IMAGENET_DEVIATION, IMAGENET_MEAN
from attack_attribution.images.storage import Storage, compression_of_file, to_picture
from experiments.tasks._custom_attacks import CLASSIFIER_SIZE
from forensic_core import catalogue

Edit = Callable[[np.ndarray], np.ndarray]
#: Of the test photos, so many are used for each of the smaller kinds.
FEWER, FEWEST = 150, 30
GENERATED_SIDE = 128


@dataclass(frozen=True)
class Picture:
    """An image that is made only when a worker asks for it."""

    make: Callable[[], np.ndarray]
    #: The digest of the photo that it comes from.
    photo: str
    edits: tuple[Edit, ...] = ()

    def pixels(self) -> np.ndarray:
        pixels = self.make()
        for edit in self.edits:
            pixels = edit(pixels)
        return pixels.astype(np.uint8)

    def then(self, edit: Edit) -> Self:
        return replace(self, edits=(*self.edits, edit))


def edited(pictures: Iterable[Picture], *in_turn: Edit) -> list[Picture]:
    return [picture.then(edit) for picture, edit in zip(pictures, cycle(in_turn))]


def as_saved(source: Iterable[Photo]) -> list[Picture]:
    return [Picture(photo.pixels, photo.digest) for photo in source]


def resized(source: Iterable[Photo], side: int = CLASSIFIER_SIZE) -> list[Picture]:
    return [Picture(View(photo, side, resize=side).pixels, photo.digest) for photo in source]


def benign(source: Sequence[Photo]) -> dict[str, list[Picture]]:
    """Return each kind of benign image that can be made from the test photos."""
    lossless = resized(source)
    noises = [
        partial(_noisy, kind, size) for size in range(1, 17) for kind in ("normal", "uniform")
    ]
    return {
        "originals": as_saved(source),
        "lossless": lossless,
        "grey": edited(lossless, edits.greyscale),
        **{name: edited(lossless, EDITS[name]) for name in ("jpeg95", "jpeg90", "jpeg75")},
        **{name: edited(lossless[:FEWER], EDITS[name]) for name in ("jpeg50", "webp90")},
        **{f"side{side}": resized(source, side) for side in (32, 64)},
        "enlarged": edited(resized(source[:FEWER], CLASSIFIER_SIZE // 2), *ENLARGEMENTS),
        "retouched": edited(lossless[:FEWER], *RETOUCHES),
        "watermarked": edited(lossless[-FEWER:], _watermarked),
        "noisy": edited(lossless, *noises),
    }


def other_sources(source: Sequence[Photo]) -> Iterator[tuple[str, list[Picture]]]:
    """Yield the kinds that need data sets, Debian's packages or Stable Diffusion's decoder."""
    held_out = [x for split in recipe.photo_sets().values() for x in split.test[-FEWER:]]
    fine = [photo for photo in held_out if _is_fine_jpeg(photo.path)]
    yield "fine_photos", as_saved(fine)
    yield "coarse_photos", as_saved(photo for photo in held_out if photo not in fine)
    jpegs, film = (photos.find(catalogue.locate(name)) for name in ("bsds", "kodak"))
    yield "jpegs", as_saved(jpegs)
    yield "film", as_saved(film)
    yield "film_retouched", [scan.then(edit) for scan in as_saved(film) for edit in RETOUCHES]
    yield "generated", as_saved(recipe.generated(source[:FEWEST], GENERATED_SIDE))
    for kind, packages in debian.HELD_OUT.items():
        yield kind, as_saved(debian.images(packages))


def pasted(pixels: np.ndarray, into: Photo) -> np.ndarray:
    """`pixels` at an arbitrary place in a clean canvas three times their side."""
    side = len(pixels)
    canvas = np.pad(into.pixels(), [(0, 3 * side), (0, 3 * side), (0, 0)], "reflect")
    canvas = canvas[: 3 * side, : 3 * side]
    top, left = np.random.default_rng(int(into.digest, 16)).integers(2 * side, size=2)
    canvas[top : top + side, left : left + side] = pixels
    return canvas


def scaled(factor: float, pixels: np.ndarray, filter: int = Image.Resampling.BICUBIC) -> np.ndarray:
    side = round(factor * len(pixels))
    return np.asarray(Image.fromarray(pixels).resize((side, side), filter))


def _is_fine_jpeg(path: Path) -> bool:
    """Whether it is lossless, or a JPEG of quality 90 or more."""
    return compression_of_file(path) <= Storage("JPEG", 90).compression + 0.01


def _noisy(distribution: str, size: int, pixels: np.ndarray) -> np.ndarray:
    """`size` is a deviation, or a half width."""
    rng = np.random.default_rng(pixels.sum())
    draw = rng.normal if distribution == "normal" else partial(rng.uniform, -1, 1)
    return np.asarray(to_picture(pixels + size * draw(size=pixels.shape)))


def _watermarked(pixels: np.ndarray) -> np.ndarray:
    rng = np.random.default_rng(pixels.sum())
    return np.asarray(to_picture(edits.watermark(rng, pixels.astype(np.float32), 1)))


def _retouched(name: str, pixels: np.ndarray) -> np.ndarray:
    return np.asarray(_RETOUCHES[name](Image.fromarray(pixels)))


def _normalized(pixels: np.ndarray) -> np.ndarray:
    """What torchvision's `save_image` writes of an image that is still normalized for ImageNet."""
    return np.asarray(to_picture(255 * (pixels / 255 - IMAGENET_MEAN) / IMAGENET_DEVIATION))


def _cropped(pixels: np.ndarray) -> np.ndarray:
    return pixels[13:-18, 7:-24]


_RETOUCHES: dict[str, Callable[[Image.Image], Image.Image]] = {
    "unsharp": lambda image: image.filter(ImageFilter.UnsharpMask()),
    "sharpen": lambda image: image.filter(ImageFilter.SHARPEN),
    "sharpness": lambda image: ImageEnhance.Sharpness(image).enhance(3),
    "saturate": lambda image: ImageEnhance.Color(image).enhance(1.6),
    "garish": lambda image: ImageEnhance.Color(image).enhance(2.5),
    "contrast": lambda image: ImageEnhance.Contrast(image).enhance(1.6),
    "levels": lambda image: ImageOps.autocontrast(image, cutoff=2),
    "equalise": ImageOps.equalize,
}
RETOUCHES = [partial(_retouched, name) for name in _RETOUCHES]
ENLARGEMENTS = [
    partial(scaled, factor, filter=filter)
    for filter in (Image.Resampling.NEAREST, Image.Resampling.BILINEAR, Image.Resampling.BICUBIC)
    for factor in (2, 3, 4)
]
EDITS: dict[str, Edit] = {
    **{f"jpeg{quality}": Storage("JPEG", quality) for quality in (95, 90, 75, 50)},
    "webp90": Storage("WEBP", 90),
    **{f"scaled{percent}": partial(scaled, percent / 100) for percent in (50, 80, 150)},
    "cropped": _cropped,
    "contrast": partial(_retouched, "contrast"),
    "sharpened": partial(_retouched, "sharpen"),
    "normalized": _normalized,
}
