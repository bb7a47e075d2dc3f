"""Comparing a suspect with its original, for the exact perturbation and its attack."""

from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image
from scipy import ndimage

from attack_attribution.classes import UNKNOWN
from attack_attribution.consistency.attributor import shipped_attributor
from attack_attribution.defaults import MAX_PIXELS
from attack_attribution.images.reading import Frame, ImageLike, ReadOptions, read_frame
from attack_attribution.scanning import Verdict, load_scanner
from attack_attribution.scanning.scanner import FPR
from forensic_core.errors import UserError
from forensic_core.files import AnyPath, atomic, check_writable

#: The shortest side, in pixels, that the attributor and the scanner are given.
SMALLEST_SIDE, SMALLEST_SCAN = 16, 32
#: A smaller difference, in grey levels, is the error of floating point.
NO_CHANGE = 1e-3
#: A region leaves at least this share of the image unchanged.
UNCHANGED_SHARE = 0.1
#: At most this share of the changed pixels lie scattered outside regions.
STRAY = 0.01
#: A patch replaces pixels, and so changes them by more than this many grey levels on average.
PATCH_CHANGE = 24
SAME = "The two images have the same pixels."
TOO_SMALL = f"The images are under {SMALLEST_SIDE} pixels on a side, too small to attribute."
NOT_AN_ATTACK = (
    "The difference looks like compression, noise, an edit or another picture, which could hide an "
    "attack."
)
FOUND_BY_SCAN = (
    "The suspect was also resized, compressed or edited, so the attack is estimated from a scan of "
    "the part that changed."
)

Box = tuple[int, int, int, int]


@dataclass(frozen=True)
class Comparison:
    """The difference between two images, and the verdict on it."""

    #: The suspect less the original: (H, W, 3) float32 grey levels.
    perturbation: np.ndarray
    verdict: Verdict
    #: The scale that the suspect's values were on; None if they were 8-bit.
    scale: str | None = None

    @property
    def box(self) -> Box | None:
        """The left, top, right and bottom that enclose the change, as for Pillow's `crop`.

        It is None if nothing changed, or if the change reaches all four edges.
        """
        return _box(self.perturbation)

    @property
    def norms(self) -> dict[str, float]:
        """The perturbation's norms in grey levels. `l0` counts the values that changed."""
        sizes = np.abs(self.perturbation[self.perturbation != 0], dtype=float)
        l2 = np.linalg.norm(sizes)
        found = {"linf": sizes.max(initial=0), "l2": l2, "l1": sizes.sum()}
        found["rms"] = l2 / np.sqrt(self.perturbation.size)
        return {name: round(float(x), 4) for name, x in found.items()} | {"l0": len(sizes)}

    def as_row(self) -> dict[str, Any]:
        said = {name: value for name, value in vars(self.verdict).items() if name != "limit"}
        return said | self.norms | {"box": self.box, "scale": self.scale}

    def save(self, path: AnyPath) -> None:
        """Write the perturbation: exact as `.npy`, or stretched about mid grey as `.png`."""
        check_destination(path := Path(path))
        with atomic(path) as draft, draft.open("wb") as file:
            if path.suffix.lower() == ".npy":
                np.save(file, self.perturbation)
            else:
                levels = 128 + 127 * self.perturbation / (self.norms["linf"] or 1)
                Image.fromarray(levels.round().astype(np.uint8)).save(file, "png")


def compare(
    original: ImageLike,
    suspect: ImageLike,
    model: AnyPath | None = None,
    *,
    fpr: float = FPR,
    scale: str | None = None,
    max_pixels: int = MAX_PIXELS,
) -> Comparison:
    """Return the exact perturbation of `suspect`, and the attack that made it.

    The scanner in `model` names the victim, and at `fpr` judges a suspect that was edited or
    compressed. `scale` is that of any values that are not 8-bit; by default it is found.
    """
    options = ReadOptions(scale=scale, max_pixels=max_pixels)
    source, target = _read(original, "original", options), _read(suspect, "suspect", options)
    before, after = _closest_reading(source, target.pixels), target.pixels
    change = after.astype(np.float32) - before
    change[np.abs(change) < NO_CHANGE] = 0
    if not change.any():
        verdict = Verdict("clean", 0.0, reason=SAME)
    elif min(change.shape[:2]) < SMALLEST_SIDE:
        verdict = Verdict("inconclusive", reason=TOO_SMALL)
    else:
        scanned = load_scanner(model).scan(_changed_part(after, change), fpr)
        if found := _attribute(before, change):
            verdict = Verdict("adversarial", victim=scanned.victim or UNKNOWN, **found)
        elif scanned.verdict == "adversarial":
            verdict = replace(scanned, reason=FOUND_BY_SCAN)
        else:
            verdict = Verdict("inconclusive", scanned.probability, reason=NOT_AN_ATTACK)
    return Comparison(change, verdict, target.scale)


def check_destination(path: Path) -> None:
    """Raise `UserError` unless `Comparison.save` may write `path`."""
    check_writable(path)
    if path.suffix.lower() not in (".npy", ".png"):
        raise UserError(f"{path} must end in .npy, for the exact values, or .png, for a picture.")
    if path.exists():
        raise UserError(f"{path} exists. Choose another name, or remove it.")


def _read(image: ImageLike, role: str, options: ReadOptions) -> Frame:
    try:
        return read_frame(image, options)
    except UserError as error:
        raise UserError(f"The {role} cannot be read. {error}") from error


def _closest_reading(original: Frame, suspect: np.ndarray) -> np.ndarray:
    """The original as the attacker loaded it, with or without its EXIF rotation and so on."""
    alike = (pixels for _, pixels in original.readings() if pixels.shape == suspect.shape)
    closest = min(alike, key=lambda x: np.abs(x.astype(np.float32) - suspect).sum(), default=None)
    if closest is None:
        sizes = (f"{x.shape[1]} x {x.shape[0]}" for x in (original.pixels, suspect))
        raise UserError(
            f"The original is {next(sizes)} pixels and the suspect {next(sizes)}. Resize and crop "
            "the original exactly as the attacker did, or scan the suspect alone."
        )
    return closest


def _box(change: np.ndarray) -> Box | None:
    changed = Image.fromarray(change.any(axis=2))
    box = changed.getbbox()
    return None if box == (0, 0, *changed.size) else box


def _changed_part(suspect: np.ndarray, change: np.ndarray) -> np.ndarray:
    """The suspect without the unchanged margins, which would dilute a scan's evidence."""
    if box := _box(change):
        left, top, right, bottom = box
        if min(right - left, bottom - top) >= SMALLEST_SCAN:
            return suspect[top:bottom, left:right].copy()
    return suspect


def _attribute(original: np.ndarray, change: np.ndarray) -> dict[str, Any] | None:
    """The fields of a `Verdict` for a change, or None if it is not that of an attack.

    The attributor learned from attacks on whole images and from patches, so it takes any change to
    a region for a patch. Unless that change is as large as a patch's, the region is judged alone.
    """
    inside = _inside_region(np.abs(change).max(axis=2) > 0)
    if inside is None or not change[inside].any() or np.abs(change[inside]).mean() > PATCH_CHANGE:
        return shipped_attributor().attribute(original, change)
    return shipped_attributor().attribute(original[inside], change[inside])


def _inside_region(changed: np.ndarray) -> tuple[slice, ...] | None:
    """The largest square within the (H, W) changed pixels, if they form regions of any shape."""
    filled = ndimage.minimum_filter(ndimage.maximum_filter(changed, 5), 5)
    solid = ndimage.maximum_filter(ndimage.minimum_filter(filled, 5), 5)
    if filled.mean() > 1 - UNCHANGED_SHARE or (changed & ~solid).sum() > STRAY * changed.sum():
        return None
    depth = ndimage.distance_transform_cdt(np.pad(filled, 1))[1:-1, 1:-1]
    radius, centre = int(depth.max()) - 1, np.unravel_index(depth.argmax(), depth.shape)
    if 2 * radius + 1 < SMALLEST_SIDE:
        return None
    return tuple(slice(middle - radius, middle + radius + 1) for middle in centre)
