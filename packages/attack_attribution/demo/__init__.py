"""Images to try the scanner on: photos that come with scikit-image, and real attacks on them.

The attacks were made once by `recording`, so that writing them needs no network and no download.
"""

from importlib.resources import files
from pathlib import Path

import numpy as np
from PIL import Image, ImageOps

PERTURBATIONS = Path(__file__).with_name("perturbations.npz")
PHOTOS = {"cat": "chelsea.png", "coffee": "coffee.png", "astronaut": "astronaut.png"}
SIDE = 224


def clean(name: str) -> Image.Image:
    with Image.open(str(files("skimage") / "data" / PHOTOS[name])) as photo:
        return ImageOps.fit(photo.convert("RGB"), (SIDE, SIDE), Image.Resampling.BILINEAR)


def attacked(name: str) -> Image.Image:
    with np.load(PERTURBATIONS) as changes:
        pixels = np.asarray(clean(name), np.int16) + changes[name]
    return Image.fromarray(pixels.clip(0, 255).astype(np.uint8))


def write(folder: Path) -> None:
    """Write each photo, clean and attacked, to a new folder."""
    folder.mkdir()
    for name, suffix in ("cat", "png"), ("coffee", "png"), ("astronaut", "jpg"):
        clean(name).save(folder / f"{name}.{suffix}")
        attacked(name).save(folder / f"{name}-attacked.{suffix}")
    doubled = attacked("cat").resize((2 * SIDE, 2 * SIDE), Image.Resampling.BICUBIC)
    doubled.save(folder / "cat-attacked-enlarged.png")
