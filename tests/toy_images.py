"""Tiny victims and photos for the image tests."""

import numpy as np
import torch
from PIL import Image
from torch import nn

from attack_attribution.images import photos
from forensic_core.training import seeded

VICTIM = "toy_images:victim"
BLIND = "toy_images:blind"


def victim():
    with seeded(0):
        layers = [nn.Conv2d(3, 8, 3), nn.Tanh(), nn.AdaptiveAvgPool2d(2), nn.Flatten()]
        return nn.Sequential(*layers, nn.Linear(32, 5))


def blind():
    """Its gradient is zero everywhere."""
    network = victim()
    with torch.no_grad():
        network[0].weight.zero_()
    return network


def smooth_pixels(seed, size=32):
    corners = np.random.default_rng(seed).integers(60, 200, (2, 2, 3), dtype=np.uint8)
    return np.array(Image.fromarray(corners).resize((size, size), Image.Resampling.BILINEAR))


def write_photos(folder, count):
    folder.mkdir(parents=True, exist_ok=True)
    for seed in range(count):
        Image.fromarray(smooth_pixels(seed)).save(folder / f"{seed}.png")
    return photos.find(folder)
