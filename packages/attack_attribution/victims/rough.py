"""Victims for the attacks that a detector learns from, where speed is worth the last digits."""

import copy
import functools

import torch
from torch import Tensor, nn

from attack_attribution import victims
from attack_attribution.victims import autoencoder
from attack_attribution.victims.preprocessing import Fit
from forensic_core import training

#: An encoder costs far more for each pixel than a classifier, and looks at less around it.
ENCODER_SIDE = 80


def identity(name: str) -> str:
    return name if name == autoencoder.NAME else victims.identity(name)


@functools.lru_cache(maxsize=1)
def load(name: str, side: int) -> tuple[nn.Module, int]:
    """The network, in bfloat16 where that is quicker, and the side of the images to show it."""
    if name == autoencoder.NAME:
        return _MixedPrecision(autoencoder.VaeEncoder()), ENCODER_SIDE
    network = victims.load(name)
    if ":" in name:  # a user's code may not bear copying or casting
        return network, side
    fixed = [
        min(fit.size) for fit in network.modules() if isinstance(fit, Fit) and not fit.smallest
    ]
    return _MixedPrecision(network), max(fixed, default=side)


class _MixedPrecision(nn.Module):
    def __init__(self, network: nn.Module) -> None:
        super().__init__()
        self.network = copy.deepcopy(network).to(memory_format=torch.channels_last)
        with training.mixed_precision():
            if torch.is_autocast_enabled("cpu"):  # else frozen weights are cast in every pass
                for layer in self.network.modules():
                    if isinstance(layer, nn.Conv2d | nn.Linear):
                        layer.bfloat16()

    def forward(self, images: Tensor) -> Tensor:
        with training.mixed_precision():
            return self.network(images)
