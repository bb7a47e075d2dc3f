"""A classifier's preprocessing: its resize, crop and normalisation."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import torch
from PIL import Image
from torch import Tensor, nn

#: Past this ratio of sides, the ends of a strip are cut before its short side is enlarged.
_LONGEST = 8


@dataclass(frozen=True)
class Preprocessing:
    """A model's resize and crop, in timm's terms. Call it on (H, W, 3) uint8 pixels."""

    #: Height and width of the result. None leaves every image as it is.
    size: tuple[int, int] | None = None
    #: The share of each side that the crop keeps.
    crop_share: float = 1.0
    #: `center` keeps proportions, `squash` does not, and `border` pads.
    crop_mode: str = "squash"
    interpolation: str = "bilinear"

    def __call__(self, pixels: np.ndarray) -> np.ndarray:
        if self.size is None:
            return pixels
        from timm.data.transforms_factory import transforms_imagenet_eval

        if self.crop_mode == "center":
            excess = [max(0, side - _LONGEST * min(pixels.shape[:2])) // 2 for side in pixels.shape]
            pixels = pixels[tuple(slice(cut, -cut or None) for cut in excess[:2])]
        transform = transforms_imagenet_eval(
            self.size,
            self.crop_share,
            self.crop_mode,
            interpolation=self.interpolation,
            normalize=False,
        )
        return transform(Image.fromarray(pixels)).permute(1, 2, 0).contiguous().numpy()


class Normalise(nn.Module):
    """Normalises each channel inside the victim, so that attacks see pixels in [0, 1]."""

    def __init__(self, mean: Sequence[float], deviation: Sequence[float]) -> None:
        super().__init__()
        self.mean = nn.Buffer(torch.tensor(mean).view(3, 1, 1))
        self.deviation = nn.Buffer(torch.tensor(deviation).view(3, 1, 1))

    def forward(self, images: Tensor) -> Tensor:
        return (images - self.mean) / self.deviation


class Fit(nn.Module):
    """Resizes to `size`, differentiably: all images, or only those with a side under `smallest`."""

    def __init__(self, size: tuple[int, int], smallest: int | None = None) -> None:
        super().__init__()
        self.size, self.smallest = size, smallest

    def forward(self, images: Tensor) -> Tensor:
        sides = images.shape[2:]
        if sides == self.size or (self.smallest and min(sides) >= self.smallest):
            return images
        return nn.functional.interpolate(images, self.size, mode="bilinear", antialias=True)
