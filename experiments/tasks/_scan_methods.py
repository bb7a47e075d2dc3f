"""Kinds of attack that no library has as such, made of Foolbox's PGD and a wrapped network."""

from collections.abc import Callable

import foolbox
import torch
from torch import Tensor, nn
from torch.nn import functional

from attack_attribution.victims import autoencoder

CLASSIFIER_SIZE = 224
#: A patch's side, as a share of the image's: from 2 to 9 % of its area.
PATCH_SIDES = (0.15, 0.3)


def through_resize(
    network: nn.Module, images: Tensor, labels: Tensor, epsilon: float, steps: int
) -> Tensor:
    def shown(large: Tensor) -> Tensor:
        return functional.interpolate(large, CLASSIFIER_SIZE, mode="bilinear", antialias=True)

    answers = network(shown(images)).argmax(dim=1)
    return _pgd(lambda x: network(shown(x)), images, answers, epsilon, epsilon / 4, steps)


def patch(network: nn.Module, images: Tensor, labels: Tensor, steps: int, targeted: bool) -> Tensor:
    size = images.shape[-1]
    side = round(size * torch.empty(1).uniform_(*PATCH_SIDES).item())
    top, left = torch.randint(size - side + 1, (2,)).tolist()
    mask = torch.zeros_like(images, dtype=torch.bool)
    mask[..., top : top + side, left : left + side] = True
    found = _pgd(
        lambda x: network(x.where(mask, images)), images, labels, 1, 1 / steps, steps, targeted
    )
    return found.where(mask, images)


def unbounded(
    network: nn.Module, images: Tensor, labels: Tensor, steps: int, targeted: bool
) -> Tensor:
    """From noise, in place of the photo."""
    return _pgd(network, torch.rand_like(images), labels, 1, 0.5 / steps, steps, targeted)


class Encoder(nn.Module):
    """Stable Diffusion's encoder as a victim: to fool it is to draw an image's code to zero."""

    def __init__(self) -> None:
        super().__init__()
        self.encoder = autoencoder.Encoder()

    def forward(self, images: Tensor) -> Tensor:
        size = self.encoder(images).square().mean(dim=(1, 2, 3)) / 100
        return torch.stack([size, -size], dim=1)


def _pgd(
    network: Callable[[Tensor], Tensor],
    images: Tensor,
    labels: Tensor,
    epsilon: float,
    step_size: float,
    steps: int,
    targeted: bool = False,
) -> Tensor:
    model = foolbox.PyTorchModel(_Module(network).eval(), bounds=(0, 1), device=images.device)
    aim = foolbox.TargetedMisclassification if targeted else foolbox.Misclassification
    method = foolbox.attacks.LinfPGD(abs_stepsize=step_size, steps=steps, random_start=False)
    return method.run(model, images, aim(labels), epsilon=epsilon)


class _Module(nn.Module):
    def __init__(self, function: Callable[[Tensor], Tensor]) -> None:
        super().__init__()
        self.function = function

    def forward(self, images: Tensor) -> Tensor:
        return self.function(images)
