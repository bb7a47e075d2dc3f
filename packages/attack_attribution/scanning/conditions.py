"""What makes an attack hard to see in an image: compression, small size and texture."""

import math
from dataclasses import dataclass
from typing import Self

import numpy as np

BLOCK, MOST_BLOCKS_A_SIDE = 16, 32
#: Texture is that of the calmer blocks, where an attack shows first.
CALM = 0.35


@dataclass(frozen=True)
class Conditions:
    #: As `images.storage.Storage.loss`: 0 is lossless, 3 about JPEG 90, and 4 about JPEG 75.
    loss: float
    #: The base-2 logarithm of the side of a square with as many pixels.
    size: float
    #: Logarithms of the finest detail's strength, in brightness and in colour.
    texture: float
    colour_texture: float
    grey: bool

    @classmethod
    def of(cls, pixels: np.ndarray, loss: float) -> Self:
        rows, columns = (length // BLOCK for length in pixels.shape[:2])
        blocks = pixels[: rows * BLOCK, : columns * BLOCK].reshape(rows, BLOCK, columns, BLOCK, 3)
        down, across = (math.ceil(count / MOST_BLOCKS_A_SIDE) for count in (rows, columns))
        detail = np.diff(np.diff(blocks[::down, :, ::across].astype(np.float32), axis=1), axis=3)
        brightness = detail.mean(axis=4, keepdims=True)
        luma, colour = (np.abs(x).mean(axis=(1, 3, 4)) for x in (brightness, detail - brightness))
        texture = (math.log(0.5 + np.quantile(x, CALM)) for x in (luma, colour))
        size = math.log2(pixels.shape[0] * pixels.shape[1]) / 2
        return cls(float(loss), size, next(texture), next(texture), not colour.any())
