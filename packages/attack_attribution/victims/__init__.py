"""The networks that attacks are aimed at, behind one loader.

A name is a built-in one (`resnet18`, `resnet50`, `vgg16`, `vit`), that of a pretrained model of
timm's (`resnet34.tv_in1k`), a repository on the Hugging Face hub (`facebook/dinov2-small`), an
exported file (`model.onnx`), or `module:function` for a function that builds a network. A user's
network normalises its own input, and may have the attributes `input_size`, `class_names` and
`is_encoder`.
"""

import functools
from pathlib import Path
from types import ModuleType

import torch
from torch import Tensor, nn

from attack_attribution.victims import hub, own, pretrained
from attack_attribution.victims.preprocessing import Preprocessing
from attack_attribution.victims.tuning import tune
from forensic_core import cache, training
from forensic_core.errors import UserError

__all__ = [
    "Preprocessing",
    "class_names",
    "identity",
    "is_public",
    "load",
    "loss_gradient",
    "preprocessing_of",
    "unload",
]


def load(name: str, encoders: bool = False) -> nn.Module:
    """Return a frozen network from (n, 3, height, width) images in [0, 1] to (n, classes) logits.

    Images go in at their own size, except where a model of timm's cannot take it. With
    `encoders`, a network that returns embeddings is accepted too.
    """
    network = _load(name)
    if getattr(network, "is_encoder", False) and not encoders:
        raise UserError(f"{name} gives embeddings and no classes. Choose a classifier.")
    return network


def unload() -> None:
    """Free the networks that `load` keeps in memory."""
    _load.cache_clear()


@functools.lru_cache(maxsize=4)
def _load(name: str) -> nn.Module:
    if own.is_file(name):
        network = own.load_file(Path(name))
    elif ":" in name:
        network = own.build(name)
    elif name in pretrained.SOURCES:
        network = pretrained.load(name).requires_grad_(False)
        if name not in pretrained.TRANSFORMERS:
            network = tune(network, training.device())
        network = pretrained.normalised(name, network)
    else:
        network = _timm().load(name) if _is_timms(name) else hub.load(name)
    for parameter in network.parameters():  # TorchScript has no `requires_grad_`
        parameter.requires_grad = False
    return own.in_evaluation_mode(network).to(training.device())


def is_public(name: str) -> bool:
    """Return whether the name is that of published weights, and not of a user's code or file."""
    return ":" not in name and not own.is_file(name)


def identity(name: str) -> str:
    """Return what tells victims apart in cache keys. A retrained network is a new victim."""
    if name in pretrained.SOURCES:
        return name
    if _is_timms(name):
        return _timm().full_name(name)
    if own.is_file(name):
        return cache.sha256(Path(name))
    return cache.key(name, training.export_weights(load(name)))


def preprocessing_of(name: str) -> Preprocessing:
    """Return the resize and crop that the model's makers put before it."""
    if name in pretrained.SOURCES:
        return pretrained.preprocessing(name)
    return own.preprocessing(load(name, encoders=True))


def class_names(name: str) -> list[str] | None:
    """Return a name for each class, where they are known."""
    if name in pretrained.SOURCES or _is_timms(name):
        return _timm().class_names("resnet50" if name in pretrained.SOURCES else name)
    return own.class_names(load(name, encoders=True))


def loss_gradient(victim: nn.Module, images: Tensor, labels: Tensor) -> Tensor:
    """Return the gradient in each image of its cross-entropy against its label."""
    images = images.detach().requires_grad_()
    loss = nn.functional.cross_entropy(victim(images), labels, reduction="sum")
    return torch.autograd.grad(loss, images)[0]


def _is_timms(name: str) -> bool:
    return is_public(name) and "/" not in name.removeprefix("timm/")


def _timm() -> ModuleType:
    from attack_attribution.victims import timm_models  # importing timm takes seconds

    return timm_models
