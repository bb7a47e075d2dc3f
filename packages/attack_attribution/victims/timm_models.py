"""Any pretrained model that timm knows, by its name there."""

from typing import Any

import timm
import torch
from timm.data import ImageNetInfo, infer_imagenet_subset
from torch import nn

from attack_attribution.victims import pretrained
from attack_attribution.victims.preprocessing import Fit, Normalise, Preprocessing
from forensic_core.errors import UserError

#: Networks that pad nothing, as Inception's, shrink a smaller image to no pixels at all.
_SMALLEST_SIDE = 80


def full_name(name: str) -> str:
    """Return the name with the tag of its training, since timm's default tag can change."""
    if _is_encoder(name, settings := _settings(name)):
        raise UserError(f"{name} gives embeddings and no classes. Choose a classifier.")
    return f"{settings['architecture']}.{settings['tag']}" if settings.get("tag") else name


def load(name: str) -> nn.Module:
    """Return the network behind its normalisation, and a resize for sizes that it cannot take."""
    settings = _settings(name)
    overlay, is_encoder = {}, _is_encoder(name, settings)
    # An encoder's repository may name its file otherwise, and timm knows the alternatives.
    if settings.get("hf_hub_id") and not settings.get("hf_hub_filename") and not is_encoder:
        overlay = {"file": str(pretrained.fetch(settings["hf_hub_id"])), "custom_load": False}
    try:
        network = timm.create_model(
            name.removeprefix("timm/"), pretrained=True, pretrained_cfg_overlay=overlay
        )
    except Exception as error:  # timm fetches the few that lie elsewhere, by several clients
        raise UserError(f"timm cannot load the weights of {name} ({error}).") from error
    smallest = max(_SMALLEST_SIDE, *(settings.get("min_input_size") or [0]))
    fit = Fit(settings["input_size"][1:], None if settings["fixed_input_size"] else smallest)
    for layer in network.modules():
        if isinstance(layer, nn.Conv2d):  # a 3-D convolution has no such layout
            layer.to(memory_format=torch.channels_last)
    whole = nn.Sequential(fit, Normalise(settings["mean"], settings["std"]), network)
    crop = (settings[key] for key in ("crop_pct", "crop_mode", "interpolation"))
    preprocessing = Preprocessing(settings["input_size"][1:], *crop)
    vars(whole).update(preprocessing=preprocessing, is_encoder=is_encoder)
    return whole


def class_names(name: str) -> list[str] | None:
    """Return a name for each class, where timm knows them."""
    settings = _settings(name)
    if subset := infer_imagenet_subset(settings):
        descriptions = ImageNetInfo(subset).label_descriptions()
        return [description.split(",")[0] for description in descriptions]
    return settings.get("label_names")


def _is_encoder(name: str, settings: dict[str, Any]) -> bool:
    """CLIP's projection counts in timm as a head, unless it was replaced by one for ImageNet."""
    projects = "clip" in name and not infer_imagenet_subset(settings)
    return projects or not settings["num_classes"]


def _settings(name: str) -> dict[str, Any]:
    name = name.removeprefix("timm/")
    try:
        found = timm.models.get_pretrained_cfg(name)
    except RuntimeError:  # a known architecture, with an unknown tag
        found = None
    if found is None or not found.has_weights:
        near = timm.list_pretrained(f"{name.partition('.')[0]}*")[:4] or ["resnet34.tv_in1k"]
        raise UserError(
            f"Unknown network {name!r}. Choose from: {', '.join(pretrained.SOURCES)}; "
            f"a pretrained model of timm's, such as {', '.join(near)}; a repository on the "
            "Hugging Face hub; an ONNX, torch.export or TorchScript file; or module:function."
        )
    return found.to_dict()
