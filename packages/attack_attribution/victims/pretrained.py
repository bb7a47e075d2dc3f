"""ImageNet classifiers in torchvision's graphs, with weights from the Hugging Face hub."""

from collections.abc import Sequence

import torch
from huggingface_hub import hf_hub_download
from safetensors.torch import load_file
from torch import Tensor, nn

from forensic_core.errors import UserError, unknown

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


def source(name: str) -> tuple[str, str]:
    if name not in SOURCES:
        raise unknown("network", name, SOURCES)
    return SOURCES[name]


def load(name: str) -> nn.Module:
    """The stock network in evaluation mode. It takes normalised images."""
    import torchvision  # takes seconds, which a victim of one's own need not wait for

    from attack_attribution.victims import transformer

    weights = _download(name)
    if name in TRANSFORMERS:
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
    return nn.Sequential(_Normalise(*statistics), network).eval()


class _Normalise(nn.Module):
    def __init__(self, mean: Sequence[float], deviation: Sequence[float]) -> None:
        super().__init__()
        self.mean = nn.Buffer(torch.tensor(mean).view(3, 1, 1))
        self.deviation = nn.Buffer(torch.tensor(deviation).view(3, 1, 1))

    def forward(self, images: Tensor) -> Tensor:
        return (images - self.mean) / self.deviation


def _download(name: str) -> dict[str, Tensor]:
    repository, commit = source(name)
    try:
        return load_file(hf_hub_download(repository, "model.safetensors", revision=commit))
    except OSError as error:
        raise UserError(
            f"Cannot fetch the weights of {name} from {repository} on the Hugging Face hub "
            f"({error}). Go online once, or point HF_HOME at a cache that holds them."
        ) from error
