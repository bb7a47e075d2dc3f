"""One training example: a crop with a past, attacked or harmlessly noisy, and then saved."""

from dataclasses import dataclass

import numpy as np
from numpy.random import Generator
from PIL import Image

from attack_attribution.classes import AttackClass
from attack_attribution.fingerprint.tiles import PERIOD
from attack_attribution.recipe import harmless, transplanting
from attack_attribution.recipe.climbing import draw
from attack_attribution.recipe.harmless import log_uniform
from attack_attribution.recipe.transplanting import Donors

ATTACKED_SHARE = 0.5
#: Of attacked examples, those on the photo that the attack was made for; of the rest, noisy ones.
OWN_PHOTO_SHARE, NOISY_SHARE = 0.25, 0.55
#: How an example is stored. After `strong` compression, an attack is past finding.
STORAGE = {
    "lossless": 0.7,
    "jpeg": 0.15,
    "webp": 0.02,
    "strong": 0.06,
    "resized": 0.05,
    "grey": 0.02,
}
#: The qualities of light compression, and of strong. In between, either verdict would do.
LIGHT, STRONG = {"JPEG": (75, 100), "WEBP": (80, 100)}, {"JPEG": (10, 60), "WEBP": (5, 60)}


@dataclass(frozen=True)
class Example:
    pixels: np.ndarray
    #: None where too little of an attack is left to ask about it.
    meaning: AttackClass | None
    compressed: bool
    #: Whether the attack is as it was made, so that its victim and parameters can be asked too.
    legible: bool = True


def make(
    rng: Generator, picture: Image.Image, side: int, donors: Donors, requantised: bool = False
) -> Example:
    """An example of `side` px from somewhere in `picture`."""
    values = _host(rng, picture, side + PERIOD)
    if requantised:
        values = harmless.requantise(rng, values)
    meaning, strength, legible = AttackClass(), 0.0, True
    if rng.random() < ATTACKED_SHARE:
        donor = donors.draw(rng)
        meaning, change, strength = donor.meaning, donor.change, float(donor.change.std())
        if rng.random() < OWN_PHOTO_SHARE and side <= len(donor.clean):
            values = np.pad(donor.clean, [(0, PERIOD), (0, PERIOD), (0, 0)], "reflect").astype("f4")
        elif rng.random() < 0.05:  # as from a victim with other first filters
            change, legible = change[..., rng.permutation(3)], False
        if rng.random() < 0.12:
            values = harmless.grain(rng, values, strength * log_uniform(rng, 0.1, 0.7))
        values = _partly(rng, values, transplanting.apply(rng, values, change))
    elif rng.random() < NOISY_SHARE and not requantised:
        values = _partly(rng, values, _noisy(rng, values, log_uniform(rng, 0.5, 30)))

    storage = draw(rng, STORAGE)
    if strength and storage != "strong" and strength < (2 if storage == "jpeg" else 3):
        storage = "lossless"
    values = _stored(rng, values, storage, strength)
    lost = storage == "strong" and strength > 0
    legible &= storage not in ("resized", "grey")
    return Example(
        _framed(rng, values, side), None if lost else meaning, storage == "strong", legible
    )


def _host(rng: Generator, picture: Image.Image, side: int) -> np.ndarray:
    """A crop at the picture's own scale or another, as an editor or a codec might leave it."""
    shortest = min(picture.size)
    span = side if rng.random() < 0.4 else round(side * log_uniform(rng, 0.8, 3.5))
    span = min(span, shortest)
    left, top = (8 * int(rng.integers((length - span) // 8 + 1)) for length in picture.size)
    crop = picture.crop((left, top, left + span, top + span))
    values = harmless.to_values(crop.resize((side, side), draw(rng, harmless.FILTERS)))
    if rng.random() < 0.08:
        values = harmless.saved_as(values, "JPEG", quality=int(rng.integers(75, 98)))
    return harmless.retouch(rng, values) if rng.random() < 0.5 else values


def _noisy(rng: Generator, values: np.ndarray, strength: float) -> np.ndarray:
    noisy = draw(rng, harmless.NOISES)(rng, values, strength).clip(0, 255)
    if rng.random() < 0.12:
        return harmless.retouch(rng, noisy)
    return np.floor(noisy) if rng.random() < 0.3 else noisy


def _partly(rng: Generator, before: np.ndarray, after: np.ndarray) -> np.ndarray:
    """Now and then, leave a margin untouched, as at the edge of a pasted region."""
    if rng.random() < 0.92:
        return after
    changed = np.zeros((*after.shape[:2], 1), bool)
    top, left = rng.integers(len(after) // 3, size=2)
    changed[top:, left:] = True
    return np.where(np.rot90(changed, int(rng.integers(4))), after, before)


def _stored(rng: Generator, values: np.ndarray, storage: str, strength: float) -> np.ndarray:
    picture = harmless.to_picture(values)
    if storage == "lossless":
        return values
    if storage == "grey":
        return harmless.to_values(picture.convert("L"))
    if storage == "resized":
        side = round(len(values) * log_uniform(rng, 1 - PERIOD / len(values), 1.6))
        return harmless.to_values(picture.resize((side, side), draw(rng, harmless.FILTERS)))
    if storage == "strong":
        codec = "JPEG" if rng.random() < 0.7 else "WEBP"
        low, high = STRONG[codec]
    else:
        codec = storage.upper()
        low, high = LIGHT[codec]
        if strength:  # a weak attack survives only the highest qualities
            low = max(low, min(high, round(104 - 4 * strength)))
    options = {"subsampling": int(rng.choice([0, 2, 2]))} if codec == "JPEG" else {"method": 2}
    return harmless.saved_as(values, codec, quality=int(rng.integers(low, high + 1)), **options)


def _framed(rng: Generator, values: np.ndarray, side: int) -> np.ndarray:
    """Mostly as it lies, and sometimes cropped off its grid, turned or mirrored."""
    top, left = rng.integers(min(PERIOD, len(values) - side) + 1, size=2) * (rng.random() < 0.25)
    pixels = values[top : top + side, left : left + side].round().clip(0, 255).astype(np.uint8)
    if rng.random() < 0.2:
        pixels = np.rot90(pixels, int(rng.integers(4)))[:, :: rng.choice([1, -1])]
    return pixels
