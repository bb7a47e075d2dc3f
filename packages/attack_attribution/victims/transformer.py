"""Google's ViT-B/16 weights in timm's graph, which takes images of any size."""

import functools
import re

import timm
import torch
from torch import Tensor, nn

_LAYER = r"encoder\.layer\.(\d+)\."
_RENAMED = {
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


def from_hub(stored: dict[str, Tensor]) -> nn.Module:
    """The network for weights named as the transformers library names them."""
    weights = {}
    for name, value in stored.items():
        if ".key." in name or ".value." in name:
            continue
        if ".query." in name:
            parts = (name.replace("query", part) for part in ("query", "key", "value"))
            value = torch.cat([stored[part] for part in parts])
        name = name.removeprefix("vit.")
        for pattern, timms in _RENAMED.items():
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
