"""Any pretrained classifier that timm knows, by its name there."""

from typing import Any

import timm
from timm.data import ImageNetInfo, infer_imagenet_subset
from torch import nn

from attack_attribution.victims import pretrained, weights
from attack_attribution.victims.preprocessing import Fit, Normalise, Preprocessing
from forensic_core.errors import UserError

#: Networks that pad nothing, as Inception's, shrink a smaller image to no pixels at all.
_SMALLEST_SIDE = 80


def full_name(name: str) -> str:
    """With the tag that says which training, since timm's default tag can change."""
    settings = _settings(name)
    return f"{settings['architecture']}.{settings['tag']}" if settings.get("tag") else name


def load(name: str) -> nn.Module:
    """The network behind its normalisation, and behind a resize for the sizes it cannot take."""
    settings = _settings(name)
    overlay = {}
    if settings.get("hf_hub_id") and not settings.get("hf_hub_filename"):
        overlay = {"file": str(weights.fetch(settings["hf_hub_id"])), "custom_load": False}
    try:
        network = timm.create_model(name, pretrained=True, pretrained_cfg_overlay=overlay)
    except Exception as error:  # timm fetches the few that lie elsewhere, by several clients
        raise UserError(f"timm cannot load the weights of {name} ({error}).") from error
    smallest = max(_SMALLEST_SIDE, *(settings.get("min_input_size") or [0]))
    fit = Fit(settings["input_size"][1:], None if settings["fixed_input_size"] else smallest)
    return nn.Sequential(fit, Normalise(settings["mean"], settings["std"]), network)


def preprocessing(name: str) -> Preprocessing:
    settings = _settings(name)
    return Preprocessing(
        settings["input_size"][1:],
        settings["crop_pct"],
        settings["crop_mode"],
        settings["interpolation"],
    )


def class_names(name: str) -> list[str] | None:
    settings = _settings(name)
    if subset := infer_imagenet_subset(settings):
        descriptions = ImageNetInfo(subset).label_descriptions()
        return [description.split(",")[0] for description in descriptions]
    return settings.get("label_names")


def _settings(name: str) -> dict[str, Any]:
    try:
        found = timm.models.get_pretrained_cfg(name)
    except RuntimeError:  # a known architecture, with an unknown tag
        found = None
    if found is None or not found.has_weights:
        near = timm.list_pretrained(f"{name.partition('.')[0]}*")[:4] or ["resnet34.tv_in1k"]
        raise UserError(
            f"Unknown network {name!r}. Choose from: {', '.join(pretrained.SOURCES)}; "
            f"a pretrained model of timm's, such as {', '.join(near)}; or module:function."
        )
    if not found.num_classes:
        raise UserError(f"{name} gives features and no classes. Choose a model with a classifier.")
    return found.to_dict()
