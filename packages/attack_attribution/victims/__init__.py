"""The classifiers that attacks are aimed at."""

import functools
import pkgutil

import torch
from torch import Tensor, nn

from attack_attribution.victims import pretrained
from attack_attribution.victims.tuning import tune
from forensic_core import cache, training
from forensic_core.errors import UserError


@functools.lru_cache(maxsize=4)
def load(name: str) -> nn.Module:
    """A frozen classifier from (n, 3, height, width) images in [0, 1] to (n, classes) logits.

    `name` is one of `pretrained.SOURCES`, or `module:function` for a function that builds one.
    """
    if _is_own(name):
        return _build_own(name).eval().requires_grad_(False).to(training.device())
    network = pretrained.load(name).requires_grad_(False)
    if name not in pretrained.TRANSFORMERS:
        network = tune(network, training.device())
    return pretrained.normalised(name, network).to(training.device())


def identity(name: str) -> str:
    """Tells victims apart in cache keys: retraining one's own network makes it a new victim."""
    if not _is_own(name):
        pretrained.source(name)
        return name
    return cache.key(name, training.export_weights(load(name)))


def loss_gradient(victim: nn.Module, images: Tensor, labels: Tensor) -> Tensor:
    """The gradient in each image of its cross-entropy against its label."""
    images = images.detach().requires_grad_()
    loss = nn.functional.cross_entropy(victim(images), labels, reduction="sum")
    return torch.autograd.grad(loss, images)[0]


def _is_own(name: str) -> bool:
    return ":" in name


def _build_own(name: str) -> nn.Module:
    try:
        build = pkgutil.resolve_name(name)
    except (ImportError, AttributeError, ValueError) as error:
        raise UserError(
            f"Cannot import the victim {name!r} ({error}). Its module must be on PYTHONPATH."
        ) from error
    network = build()
    if not isinstance(network, nn.Module):
        raise UserError(f"The victim {name!r} must be a function that returns a torch.nn.Module.")
    return network
