"""The classifiers that attacks are aimed at.

A name is a built-in one (`resnet18`, `resnet50`, `vgg16`, `vit`), that of a pretrained model of
timm's (`resnet34.tv_in1k`), or `module:function` for a function that builds a network. Such a
network normalises its own input, and may have the attributes `input_size` and `class_names`.
"""

import functools
from types import ModuleType

import torch
from torch import Tensor, nn

from attack_attribution.victims import own, pretrained
from attack_attribution.victims.preprocessing import Preprocessing
from attack_attribution.victims.tuning import tune
from forensic_core import cache, training

__all__ = ["Preprocessing", "class_names", "identity", "load", "loss_gradient", "preprocessing_of"]


@functools.lru_cache(maxsize=4)
def load(name: str) -> nn.Module:
    """A frozen classifier from (n, 3, height, width) images in [0, 1] to (n, classes) logits.

    Images go in at their own size, except where a model of timm's cannot take it.
    """
    if _is_own(name):
        network = own.build(name)
    elif name in pretrained.SOURCES:
        network = pretrained.load(name).requires_grad_(False)
        if name not in pretrained.TRANSFORMERS:
            network = tune(network, training.device())
        network = pretrained.normalised(name, network)
    else:
        network = _timm().load(name).to(memory_format=torch.channels_last)
    return network.eval().requires_grad_(False).to(training.device())


def identity(name: str) -> str:
    """Tells victims apart in cache keys: retraining one's own network makes it a new victim."""
    if _is_own(name):
        return cache.key(name, training.export_weights(load(name)))
    return name if name in pretrained.SOURCES else _timm().full_name(name)


def preprocessing_of(name: str) -> Preprocessing:
    """The resize and crop that the model's makers put before it."""
    if _is_own(name):
        return own.preprocessing(load(name))
    return (pretrained if name in pretrained.SOURCES else _timm()).preprocessing(name)


def class_names(name: str) -> list[str] | None:
    """A name for each class, where they are known."""
    if _is_own(name):
        return [str(each) for each in getattr(load(name), "class_names", ())] or None
    return _timm().class_names("resnet50" if name in pretrained.SOURCES else name)


def loss_gradient(victim: nn.Module, images: Tensor, labels: Tensor) -> Tensor:
    """The gradient in each image of its cross-entropy against its label."""
    images = images.detach().requires_grad_()
    loss = nn.functional.cross_entropy(victim(images), labels, reduction="sum")
    return torch.autograd.grad(loss, images)[0]


def _is_own(name: str) -> bool:
    return ":" in name


def _timm() -> ModuleType:
    from attack_attribution.victims import timm_models  # importing timm takes seconds

    return timm_models
