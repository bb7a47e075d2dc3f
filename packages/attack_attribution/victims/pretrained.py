"""The built-in ImageNet classifiers, and fetching weights from the Hugging Face hub."""

import functools
import re
from pathlib import Path

import torch
from huggingface_hub import hf_hub_download
from safetensors import SafetensorError, safe_open
from safetensors.torch import load_file
from torch import Tensor, nn

from attack_attribution.images.reading.scales import IMAGENET_DEVIATION, IMAGENET_MEAN
from attack_attribution.victims.preprocessing import Normalise, Preprocessing
from forensic_core import cache
from forensic_core.errors import UserError

#: Name -> repository and commit. The convolutional ones are torchvision's V1 weights.
SOURCES = {
    "resnet18": ("timm/resnet18.tv_in1k", "bbd144b3e5565108aad885f145491d11bc6ce807"),
    "resnet50": ("timm/resnet50.tv_in1k", "78f3ecfdb38e06d9b8397f662e7ab8fee96026fa"),
    "vgg16": ("timm/vgg16.tv_in1k", "b8d8aa2dd860af9233c8c67385a8097fd6c35d3f"),
    "vit": ("google/vit-base-patch16-224", "3f49326eb077187dfe1c2a2bb15fbd74e6ab91e3"),
}
TRANSFORMERS = {"vit"}

# The hub stores VGG's head as convolutions, which differ from torchvision's away from 224 px.
_VGG_HEAD = {
    "pre_logits.fc1": "classifier.0",
    "pre_logits.fc2": "classifier.3",
    "head.fc": "classifier.6",
}

_LAYER = r"encoder\.layer\.(\d+)\."
_VIT_NAMES = {
    r"embeddings\.cls_token": "cls_token",
    r"embeddings\.position_embeddings": "pos_embed",
    r"embeddings\.patch_embeddings\.projection": "patch_embed.proj",
    _LAYER + r"layernorm_before": r"blocks.\1.norm1",
    _LAYER + r"attention\.attention\.query": r"blocks.\1.attn.qkv",
    _LAYER + r"attention\.output\.dense": r"blocks.\1.attn.proj",
    _LAYER + r"layernorm_after": r"blocks.\1.norm2",
    _LAYER + r"intermediate\.dense": r"blocks.\1.mlp.fc1",
    _LAYER + r"output\.dense": r"blocks.\1.mlp.fc2",
    r"layernorm": "norm",
    r"classifier": "head",
}


def load(name: str) -> nn.Module:
    """Return the stock network in evaluation mode. It takes normalised images."""
    import torchvision  # takes seconds, which a victim of one's own need not wait for

    weights = load_file(fetch(*SOURCES[name]))
    if name in TRANSFORMERS:
        return _vit(weights).eval()
    for stored, ours in _VGG_HEAD.items():
        if f"{stored}.weight" in weights:
            weights[f"{ours}.weight"] = weights.pop(f"{stored}.weight").flatten(1)
            weights[f"{ours}.bias"] = weights.pop(f"{stored}.bias")
    with torch.device("meta"):
        network = torchvision.models.get_model(name)
    network.load_state_dict(weights, assign=True)
    return network.eval()


def normalised(name: str, network: nn.Module) -> nn.Module:
    """Return `network` behind its normalisation, so that it takes pixels in [0, 1]."""
    half = (0.5,) * 3
    statistics = (half, half) if name in TRANSFORMERS else (IMAGENET_MEAN, IMAGENET_DEVIATION)
    return nn.Sequential(Normalise(*statistics), network).eval()


def preprocessing(name: str) -> Preprocessing:
    """Return the resize and crop that were published with the weights."""
    if name in TRANSFORMERS:
        return Preprocessing((224, 224))
    return Preprocessing((224, 224), 224 / 256, "center")


def _vit(stored: dict[str, Tensor]) -> nn.Module:
    """Google's ViT-B/16 weights, as transformers names them, in timm's graph for any size."""
    import timm

    weights = {}
    for name, value in stored.items():
        if ".key." in name or ".value." in name:
            continue
        if ".query." in name:
            parts = (name.replace("query", part) for part in ("query", "key", "value"))
            value = torch.cat([stored[part] for part in parts])
        name = name.removeprefix("vit.")
        for pattern, timms in _VIT_NAMES.items():
            name = re.sub(f"^{pattern}", timms, name)
        weights[name] = value
    with torch.device("meta"):
        network = timm.create_model(
            "vit_base_patch16_224",
            dynamic_img_size=True,
            dynamic_img_pad=True,
            norm_layer=functools.partial(nn.LayerNorm, eps=1e-12),
        )
    network.load_state_dict(weights, assign=True)
    return network


def fetch(repository: str, commit: str | None = None, file: str = "model.safetensors") -> Path:
    """Return a safetensors file in the hub's local cache. A damaged copy is downloaded again."""
    for again in (False, True):
        try:
            path = Path(hf_hub_download(repository, file, revision=commit, force_download=again))
        except Exception as error:  # the hub passes on its HTTP client's errors, whatever they are
            state = "are damaged here, and cannot be fetched" if again else "cannot be fetched"
            raise UserError(
                f"The weights {repository} {state} from the Hugging Face hub ({error}). "
                "Try again when online, or point HF_HOME at a cache that holds them."
            ) from error
        if _is_whole(path):
            return path
    raise UserError(
        f"The weights {repository} arrived damaged from the Hugging Face hub. "
        "Check the connection and any proxy, and try again."
    )


def _is_whole(path: Path) -> bool:
    try:
        with safe_open(path, "numpy"):
            pass
    except SafetensorError:
        return False
    # The cache links to a file named by its SHA-256, wherever the system has links.
    digest = path.resolve().name
    return not re.fullmatch("[0-9a-f]{64}", digest) or cache.sha256(path) == digest
