"""Scanning a user's images, on this machine's cores or on a cluster."""

import functools
import os
from collections.abc import Iterable, Iterator
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image

from attack_attribution.images import reading
from attack_attribution.scanning.pictures import Pictures, draw
from attack_attribution.scanning.scanner import Scanner
from attack_attribution.scanning.verdict import Verdict
from forensic_core import model_file, progress
from forensic_core.errors import UserError
from forensic_core.fanout import fan_out
from forensic_core.files import find_files

SHIPPED = Path(__file__).with_name("scanner.safetensors")
#: Starting workers takes longer than scanning fewer bytes than this.
FEWEST_BYTES_TO_SHARE = 2_000_000

AnyPath = str | os.PathLike[str]


@dataclass(frozen=True)
class Finding:
    """One file's verdict or, if it could not be read, the error."""

    path: Path
    verdict: Verdict | None = None
    error: str | None = None
    pictures: Pictures | None = None

    def as_row(self) -> dict[str, Any]:
        found = asdict(self.verdict) if self.verdict else {"error": self.error}
        return {"path": str(self.path), **found}


def load_scanner(model: AnyPath | None = None) -> Scanner:
    """The scanner in a model file; by default, the one that comes with Telltrace."""
    path = Path(model or SHIPPED).absolute()
    return _load(path, path.stat().st_mtime_ns if path.is_file() else 0)


def scan(image: AnyPath | Image.Image | np.ndarray, model: AnyPath | None = None) -> Verdict:
    """The verdict on one file, Pillow image or array. Raises `UserError` if it is no image."""
    return load_scanner(model).scan(reading.to_bytes(reading.read_image(image)))


def scan_files(
    paths: Iterable[AnyPath], model: AnyPath | None = None, *, pictures: bool = False
) -> Iterator[Finding]:
    """A finding for each file, and for each image under each folder, in order."""
    load_scanner(model)  # a bad model is one error, and not one for each file
    files = [file for path in paths for file in _images_at(Path(path))]
    small = sum(file.stat().st_size for file in files if file.is_file()) < FEWEST_BYTES_TO_SHARE
    examine = functools.partial(_examine, Path.cwd(), model, pictures)
    return iter(progress.track(fan_out(examine, files, 1 if small else -1), "Scanning", len(files)))


def _images_at(path: Path) -> list[Path]:
    """A folder with no images stands for itself, and so gets an error of its own."""
    return find_files([path], reading.SUFFIXES) or [path]


def _examine(folder: Path, model: AnyPath | None, pictures: bool, path: Path) -> Finding:
    """`folder` is the caller's working directory, which a cluster's worker does not share."""
    try:
        pixels = reading.read_pixels(folder / path)
    except UserError as error:
        return Finding(path, error=str(error))
    verdict, heat = load_scanner(folder / model if model else None).examine(pixels)
    return Finding(path, verdict, pictures=draw(pixels, heat) if pictures else None)


@functools.lru_cache(maxsize=2)
def _load(path: Path, modified: int) -> Scanner:
    return model_file.load(path, Scanner)
