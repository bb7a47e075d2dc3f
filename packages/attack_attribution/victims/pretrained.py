"""The built-in ImageNet classifiers, at pinned commits of the Hugging Face hub."""

import torch
from safetensors.torch import load_file
from torch import nn

from attack_attribution.victims.preprocessing import Normalise, Preprocessing
from attack_attribution.victims.weights import fetch

#: Name -> repository and commit. The convolutional ones are torchvision's V1 weights.
SOURCES = {
    "resnet18": ("timm/resnet18.tv_in1k", "bbd144b3e5565108aad885f145491d11bc6ce807"),
    "resnet50": ("timm/resnet50.tv_in1k", "78f3ecfdb38e06d9b8397f662e7ab8fee96026fa"),
    "vgg16": ("timm/vgg16.tv_in1k", "b8d8aa2dd860af9233c8c67385a8097fd6c35d3f"),
    "vit": ("google/vit-base-patch16-224", "3f49326eb077187dfe1c2a2bb15fbd74e6ab91e3"),
}
TRANSFORMERS = {"vit"}
IMAGENET_MEAN, IMAGENET_DEVIATION = (0.485, 0.456, 0.406), (0.229, 0.224, 0.225)

# The hub stores VGG's head as convolutions, which differ from torchvision's away from 224 px.
_VGG_HEAD = {
    "pre_logits.fc1": "classifier.0",
    "pre_logits.fc2": "classifier.3",
    "head.fc": "classifier.6",
}


def load(name: str) -> nn.Module:
    """The stock network in evaluation mode. It takes normalised images."""
    import torchvision  # takes seconds, which a victim of one's own need not wait for

    weights = load_file(fetch(*SOURCES[name]))
    if name in TRANSFORMERS:
        from attack_attribution.victims import transformer

        return transformer.from_hub(weights).eval()
    for stored, ours in _VGG_HEAD.items():
        if f"{stored}.weight" in weights:
            weights[f"{ours}.weight"] = weights.pop(f"{stored}.weight").flatten(1)
            weights[f"{ours}.bias"] = weights.pop(f"{stored}.bias")
    with torch.device("meta"):
        network = torchvision.models.get_model(name)
    network.load_state_dict(weights, assign=True)
    return network.eval()


def normalised(name: str, network: nn.Module) -> nn.Module:
    """`network` behind its own normalisation, so that attacks see plain pixels in [0, 1]."""
    half = (0.5,) * 3
    statistics = (half, half) if name in TRANSFORMERS else (IMAGENET_MEAN, IMAGENET_DEVIATION)
    return nn.Sequential(Normalise(*statistics), network).eval()


def preprocessing(name: str) -> Preprocessing:
    """As published with the weights."""
    if name in TRANSFORMERS:
        return Preprocessing((224, 224))
    return Preprocessing((224, 224), 224 / 256, "center")
