"""A suspect beside its original."""

import functools
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image

from attack_attribution.classes import UNKNOWN
from attack_attribution.images.reading import ImageLike, read_image
from attack_attribution.investigation.comparing.attributor import Attributor
from attack_attribution.scanning import Verdict, load_scanner
from attack_attribution.scanning.scanner import FPR
from forensic_core import model_file
from forensic_core.errors import UserError
from forensic_core.files import AnyPath, atomic

SHIPPED = Path(__file__).with_name("attributor.safetensors")
SMALLEST_SIDE = 16
#: A smaller difference, in grey levels, is the error of floating point.
NO_CHANGE = 1e-3
SAME = "The two images have the same pixels."
TOO_SMALL = f"The images are under {SMALLEST_SIDE} pixels on a side, too small to attribute."
NO_BARE_ATTACK = (
    "The difference looks like compression, noise, an edit or another picture, which could hide an "
    "attack."
)
FOUND_BLIND = f"{NO_BARE_ATTACK} The attack was found by a scan of the suspect alone."


@dataclass(frozen=True)
class Comparison:
    #: The suspect less the original: (H, W, 3) float32 grey levels.
    perturbation: np.ndarray
    verdict: Verdict

    @property
    def norms(self) -> dict[str, float]:
        """In grey levels, over all values. `l0` counts the values that changed."""
        sizes = np.abs(self.perturbation[self.perturbation != 0], dtype=float)
        l2 = np.linalg.norm(sizes)
        found = {"linf": sizes.max(initial=0), "l2": l2, "l1": sizes.sum()}
        found["rms"] = l2 / np.sqrt(self.perturbation.size)
        return {name: round(float(x), 4) for name, x in found.items()} | {"l0": len(sizes)}

    def as_row(self) -> dict[str, Any]:
        said = {name: value for name, value in vars(self.verdict).items() if name != "limit"}
        return said | self.norms

    def save(self, path: AnyPath) -> None:
        """The perturbation: exact as `.npy` or, as `.png`, stretched about mid grey to be seen."""
        check_destination(path := Path(path))
        with atomic(path) as draft, draft.open("wb") as file:
            if path.suffix.lower() == ".npy":
                np.save(file, self.perturbation)
            else:
                levels = 128 + 127 * self.perturbation / (self.norms["linf"] or 1)
                Image.fromarray(levels.round().astype(np.uint8)).save(file, "png")


def compare(
    original: ImageLike, suspect: ImageLike, model: AnyPath | None = None, *, fpr: float = FPR
) -> Comparison:
    """The exact perturbation of `suspect`, and the attack that made it.

    The scanner in `model` names the victim, and judges a suspect that was edited or compressed.
    """
    before, after = _read(original, "original"), _read(suspect, "suspect")
    if before.shape != after.shape:
        sizes = (f"{pixels.shape[1]} x {pixels.shape[0]}" for pixels in (before, after))
        raise UserError(
            f"The original is {next(sizes)} pixels and the suspect {next(sizes)}. Resize and crop "
            "the original exactly as the attacker did, or scan the suspect alone."
        )
    change = after.astype(np.float32) - before
    change[np.abs(change) < NO_CHANGE] = 0
    if not change.any():
        return Comparison(change, Verdict("clean", 0.0, reason=SAME))
    if min(change.shape[:2]) < SMALLEST_SIDE:
        return Comparison(change, Verdict("inconclusive", reason=TOO_SMALL))
    blind = load_scanner(model).scan(after, fpr)
    if found := _attributor().attribute(before, change):
        return Comparison(change, Verdict("adversarial", victim=blind.victim or UNKNOWN, **found))
    if blind.verdict == "adversarial":
        return Comparison(change, replace(blind, reason=FOUND_BLIND))
    return Comparison(change, Verdict("inconclusive", blind.probability, reason=NO_BARE_ATTACK))


def check_destination(path: Path) -> None:
    if path.suffix.lower() not in (".npy", ".png"):
        raise UserError(f"{path} must end in .npy, for the exact values, or .png, for a picture.")
    if path.exists():
        raise UserError(f"{path} exists. Choose another name, or remove it.")


def _read(image: ImageLike, role: str) -> np.ndarray:
    try:
        return read_image(image)
    except UserError as error:
        raise UserError(f"The {role} cannot be read. {error}") from error


@functools.cache
def _attributor() -> Attributor:
    return model_file.load(SHIPPED, Attributor)
