"""Clean images to test a scanner on, and what befalls attacked ones after they are made."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import partial

import numpy as np
from PIL import Image

from attack_attribution.images import photos
from attack_attribution.images.photos import Photo, View
from attack_attribution.recipe import debian, harmless
from forensic_core import catalogue

#: Gives an image when a worker calls it.
Maker = Callable[[], np.ndarray]
#: Each image's maker, and the digest of the photo that it comes from.
Makers = list[tuple[Maker, str]]
Edit = Callable[[np.ndarray], np.ndarray]
CLASSIFIER_SIZE = 224
NOISY_IMAGES = 150


def as_saved(source: Iterable[Photo]) -> Makers:
    return [(photo.pixels, photo.digest) for photo in source]


def resized(source: Iterable[Photo]) -> Makers:
    views = (View(photo, CLASSIFIER_SIZE, resize=CLASSIFIER_SIZE) for photo in source)
    return [(view.pixels, view.photo.digest) for view in views]


def other_sources() -> Iterator[tuple[str, Makers]]:
    """Whole sources that no training sees."""
    jpegs, film = (photos.find(catalogue.locate(name)) for name in ("bsds", "kodak"))
    kinds = {
        kind: [photo for package in packages.items() for photo in debian.images(*package)]
        for kind, packages in debian.HELD_OUT.items()
    }
    yield "jpegs", as_saved(jpegs)
    yield "film", as_saved(film)
    yield "others_resized", resized([*film, *kinds["full_size"], *jpegs[:50]])
    for kind, source in kinds.items():
        yield kind, as_saved(source)


def noisy(source: Sequence[Photo], distribution: str) -> Makers:
    """Resized photos with noise of 1 to 16 grey levels: a deviation, or a half width."""
    return [
        (partial(_add_noise, make, distribution, 1 + index % 16, digest), digest)
        for index, (make, digest) in enumerate(resized(source[:NOISY_IMAGES]))
    ]


def pasted(pixels: np.ndarray, into: Photo) -> np.ndarray:
    """`pixels` at an arbitrary place in a clean canvas four times their side."""
    side = len(pixels)
    canvas = np.pad(into.pixels(), [(0, 4 * side), (0, 4 * side), (0, 0)], "reflect")
    canvas = canvas[: 4 * side, : 4 * side]
    top, left = np.random.default_rng(int(into.digest, 16)).integers(3 * side, size=2)
    canvas[top : top + side, left : left + side] = pixels
    return canvas


def _add_noise(make: Maker, distribution: str, size: int, digest: str) -> np.ndarray:
    pixels, rng = make(), np.random.default_rng(int(digest, 16))
    unit = (
        rng.normal(size=pixels.shape)
        if distribution == "gaussian"
        else rng.uniform(-1, 1, pixels.shape)
    )
    return np.asarray(harmless.to_picture(pixels + size * unit))


def _compressed(format: str, quality: int, pixels: np.ndarray) -> np.ndarray:
    return harmless.saved_as(pixels, format, quality=quality).astype(np.uint8)


def _scaled(factor: float, pixels: np.ndarray) -> np.ndarray:
    side = round(factor * len(pixels))
    return np.asarray(Image.fromarray(pixels).resize((side, side), Image.Resampling.BICUBIC))


def _cropped(pixels: np.ndarray) -> np.ndarray:
    return pixels[13:-18, 7:-24]


def _corner(pixels: np.ndarray) -> np.ndarray:
    return pixels[21:85, 35:99]


EDITS: dict[str, Edit] = {
    **{f"jpeg{q}": partial(_compressed, "JPEG", q) for q in (95, 90, 75, 50)},
    **{f"webp{q}": partial(_compressed, "WEBP", q) for q in (90, 50)},
    **{f"scaled{percent}": partial(_scaled, percent / 100) for percent in (50, 90, 150)},
    "cropped": _cropped,
    "cropped64": _corner,
    "turned": np.rot90,
}
