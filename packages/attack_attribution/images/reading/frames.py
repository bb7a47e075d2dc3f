"""A decoded image, and the different pixels that common loaders would give for it."""

import hashlib
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property
from io import BytesIO
from typing import Self

import numpy as np
from PIL import Image, ImageCms

from attack_attribution.images.reading import scales
from attack_attribution.images.reading.scales import Scale, to_bytes

#: One reading: the steps of a loader, such as ("on white", "rotated"), and the pixels they give.
Variant = tuple[tuple[str, ...], np.ndarray]


@dataclass(frozen=True, eq=False)
class Frame:
    """One picture, one frame of an animation, or one image of an array."""

    #: (H, W, 3) grey levels, before any rotation. Alpha is dropped.
    stored: np.ndarray
    #: The scale that its values were on, such as "imagenet"; None if they were 8-bit.
    scale: str | None = None
    #: (H, W) uint8.
    alpha: np.ndarray | None = None
    #: The EXIF tag, from 1 to 8, and the ICC colour profile.
    orientation: object = None
    profile: bytes | None = None
    #: Gives Pillow's pixels, where a more exact decoder gave `stored`.
    by_pillow: Callable[[], np.ndarray] | None = None
    #: (H, W, 1 or 3) values of more than 8 bits, which may use fewer than their file declares.
    deep: np.ndarray | None = None

    @classmethod
    def of(
        cls,
        values: np.ndarray,
        stated: str | None = None,
        *,
        bits: int | None = None,
        likely: Scale | None = None,
    ) -> Self:
        """Return a frame of (H, W, C) values of any type. A second or fourth channel is alpha.

        Their scale is the `stated` one, or else that of the `bits` a sample that their file
        declares, or else it is found as by `scales.to_levels`.
        """
        has_alpha = values.shape[2] in (2, 4)
        if values.dtype == bool:
            values = values * np.uint8(255)
        colour, alpha = (values[..., :-1], values[..., -1]) if has_alpha else (values, None)
        if values.dtype == np.uint8:
            return cls(_as_rgb(colour), alpha=alpha)
        if bits and not stated and values.dtype.kind == "u":
            levels = (values >> bits - 8).astype(np.uint8)
            return replace(cls.of(levels), scale=Scale.of_depth(bits).name, deep=colour)
        levels, scale = scales.to_levels(
            colour, scales.parse_scale(stated) if stated else None, likely
        )
        if alpha is not None:
            alpha = to_bytes(scale.levels(alpha[..., None])[..., 0].clip(0, 255))
        return cls(_as_rgb(levels), scale.name, alpha)

    @cached_property
    def pixels(self) -> np.ndarray:
        """(H, W, 3) grey levels, turned upright by the EXIF tag."""
        return _upright(self.stored, self.orientation)

    def readings(self) -> Iterator[Variant]:
        """Yield each distinct (H, W, 3) image that a common loader would give a model.

        The first has no steps. It is `Image.open(file).convert("RGB")`, which torchvision and timm
        use. The others combine "exact", "stretched", "colour profile", "on white", "on black" and
        "rotated". Most images have only the first.
        """
        seen = set()
        for steps, pixels in self._all_readings():
            pixels = np.ascontiguousarray(pixels)
            if (key := (pixels.shape, hashlib.sha256(pixels.data).digest())) not in seen:
                seen.add(key)
                yield steps, pixels

    def _all_readings(self) -> Iterator[Variant]:
        first: tuple[str, ...] = ()
        if self.by_pillow:
            with suppress(Exception):  # what Pillow cannot decode reaches no model through it
                yield first, self.by_pillow()
                first = ("exact",)
        for colour_steps, colour in self._colours():
            for alpha_steps, pixels in self._backgrounds(colour):
                steps = colour_steps + alpha_steps
                yield steps or first, pixels
                if self.orientation in range(2, 9):
                    yield (*steps, "rotated"), _upright(pixels, self.orientation)

    def _colours(self) -> Iterator[Variant]:
        yield (), self.stored
        if self.deep is not None and self.deep.itemsize == 2:
            yield ("stretched",), Frame.of(self.deep).stored
        if self.profile and (converted := _in_srgb(self.stored, self.profile)) is not None:
            yield ("colour profile",), converted

    def _backgrounds(self, colour: np.ndarray) -> Iterator[Variant]:
        yield (), colour
        if self.alpha is not None and self.alpha.min() < 255:
            front, mask = Image.fromarray(to_bytes(colour)), Image.fromarray(self.alpha)
            for name in ("white", "black"):
                back = Image.new("RGB", front.size, name)
                yield (f"on {name}",), np.asarray(Image.composite(front, back, mask))


def _as_rgb(levels: np.ndarray) -> np.ndarray:
    return np.ascontiguousarray(levels) if levels.shape[2] == 3 else levels.repeat(3, axis=2)


def _upright(pixels: np.ndarray, orientation: object) -> np.ndarray:
    if orientation in (5, 6, 7, 8):
        pixels = pixels.transpose(1, 0, 2)
    if orientation in (2, 3, 6, 7):
        pixels = pixels[:, ::-1]
    return np.ascontiguousarray(pixels[::-1] if orientation in (3, 4, 7, 8) else pixels)


def _in_srgb(pixels: np.ndarray, profile: bytes) -> np.ndarray | None:
    """The pixels converted from their profile, or None if it is sRGB, not for RGB, or damaged."""
    before = to_bytes(pixels)
    try:
        srgb = ImageCms.createProfile("sRGB")
        after = np.asarray(
            ImageCms.profileToProfile(Image.fromarray(before), BytesIO(profile), srgb)
        )
    except ImageCms.PyCMSError:
        return None
    # Two profiles of sRGB itself differ by rounding.
    return after if np.abs(after.astype(np.int16) - before).max() > 1 else None
