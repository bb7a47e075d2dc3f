"""The networks behind the paper's front ends. Each ends in a linear layer called `fc`."""

import math
from collections import OrderedDict
from collections.abc import Iterable
from itertools import pairwise

import torch
from torch import Tensor, nn
from torch.nn import functional

from attack_attribution.victims import pretrained
from forensic_core.errors import unknown

BACKBONES = ("resnet50", "resnet18", "small", "energy")
_SMALL_WIDTHS = (16, 32, 48, 64)

FILTERS, KERNEL, STRIDE, HIDDEN = 64, 6, 2, 128
#: Added to the variances of patches before whitening, and to each place's energy.
_VARIANCE_FLOOR, _ENERGY_FLOOR = 1e-5, 1e-4
#: The patches of each batch that whitening uses.
_MOST_PATCHES = 4096


def build(
    name: str, channels: int, classes: int, *, imagenet: bool, cyclic: bool = False
) -> nn.Module:
    """Return one of `BACKBONES`.

    Args:
        imagenet: A ResNet starts from ImageNet's weights, repeated over extra channels.
        cyclic: As for `EnergyNetwork`. The others take their inputs as they are.
    """
    if name not in BACKBONES:
        raise unknown("backbone", name, BACKBONES)
    if name == "energy":
        return EnergyNetwork(channels, classes, cyclic=cyclic)
    if name == "small":
        return _small(channels, classes).to(memory_format=torch.channels_last)
    import torchvision

    network = pretrained.load(name) if imagenet else torchvision.models.get_model(name)
    stem, head = network.get_submodule("conv1"), network.get_submodule("fc")
    stem.weight = nn.Parameter(stem.get_parameter("weight").repeat(1, channels // 3, 1, 1))
    network.fc = nn.Linear(head.get_parameter("weight").shape[1], classes)
    return network.to(memory_format=torch.channels_last)


def _small(channels: int, classes: int) -> nn.Module:
    layers = [
        layer
        for inputs, outputs in pairwise((channels, *_SMALL_WIDTHS))
        for layer in (
            nn.Conv2d(inputs, outputs, 3, stride=2, padding=1, bias=False),
            nn.BatchNorm2d(outputs),
            nn.ReLU(inplace=True),
        )
    ]
    body = nn.Sequential(*layers, nn.AdaptiveAvgPool2d(1), nn.Flatten())
    return nn.Sequential(OrderedDict(body=body, fc=nn.Linear(_SMALL_WIDTHS[-1], classes)))


class EnergyNetwork(nn.Module):
    """One convolution of whitened patches, squared and averaged, and then a perceptron.

    Two victims' perturbations differ in weak correlations between nearby values. A filter's mean
    square is linear in those correlations, so it has a useful gradient from the first step.

    Args:
        cyclic: Whether the inputs wrap around from 1 to 0. They are then read as angles.
    """

    whitening: Tensor
    centre: Tensor

    def __init__(self, channels: int, classes: int, *, cyclic: bool = False) -> None:
        super().__init__()
        self.cyclic = cyclic
        planes = channels * (2 if cyclic else 1)
        size = planes * KERNEL**2
        self.register_buffer("whitening", torch.eye(size))
        self.register_buffer("centre", torch.zeros(size))
        self.filters = nn.Parameter(nn.init.orthogonal_(torch.empty(FILTERS, size)))
        features = 2 * FILTERS + 3 + planes
        self.head = nn.Sequential(
            nn.BatchNorm1d(features), nn.Linear(features, HIDDEN), nn.ReLU(inplace=True)
        )
        self.fc = nn.Linear(HIDDEN, classes)

    def whiten(self, batches: Iterable[Tensor]) -> None:
        """Decorrelate these inputs' patches, so that fine detail is learned as fast as coarse."""
        unfolded = (functional.unfold(self._planes(x), KERNEL, stride=KERNEL) for x in batches)
        rows = (each.mT.flatten(0, 1) for each in unfolded)
        patches = torch.cat([x[:: math.ceil(len(x) / _MOST_PATCHES)].double() for x in rows])
        variances, directions = torch.linalg.eigh(torch.cov(patches.T, correction=0))
        self.whitening.copy_((directions / (variances + _VARIANCE_FLOOR).sqrt()).T)
        self.centre.copy_(patches.mean(dim=0))

    def forward(self, inputs: Tensor) -> Tensor:
        with torch.autocast("cpu", enabled=False):  # bfloat16 would round the attack away
            return self.fc(self.head(self._energies(self._planes(inputs))))

    def _planes(self, inputs: Tensor) -> Tensor:
        if not self.cyclic:
            return inputs
        return torch.cat([torch.sin(math.tau * inputs), torch.cos(math.tau * inputs)], dim=1)

    def _energies(self, planes: Tensor) -> Tensor:
        """Each filter's share of the energy, overall and in smooth places, and the total."""
        filters = self.filters @ self.whitening
        kernels = filters.view(FILTERS, -1, KERNEL, KERNEL)
        responses = functional.conv2d(planes, kernels, -filters @ self.centre, STRIDE)
        squares = responses.permute(0, 2, 3, 1).flatten(1, 2).square()  # (n, places, filters)
        energy = squares.mean(dim=2) + _ENERGY_FLOOR
        smoothness = (1 / energy).mean(dim=1, keepdim=True)
        weights = torch.stack([1 / energy, 1 / (energy**2 * smoothness)], dim=1) / energy.shape[1]
        spread, level = torch.std_mean(energy.log(), dim=1, keepdim=True, correction=0)
        parts = [(weights @ squares).flatten(1), level, spread, smoothness.log()]
        return torch.cat([*parts, planes.mean(dim=(2, 3))], dim=1)
