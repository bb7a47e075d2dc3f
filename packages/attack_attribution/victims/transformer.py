"""ViT-B/16 for images of any size."""

import re

import torch
from torch import Tensor, nn
from torchvision.models import VisionTransformer

_LAYER = r"encoder\.layer\.(\d+)\."
_OURS = r"encoder.layers.encoder_layer_\1."
_RENAMED = {
    r"embeddings\.cls_token": "class_token",
    r"embeddings\.position_embeddings": "encoder.pos_embedding",
    r"embeddings\.patch_embeddings\.projection": "conv_proj",
    _LAYER + r"layernorm_before": _OURS + "ln_1",
    _LAYER + r"attention\.attention\.query\.": _OURS + "self_attention.in_proj_",
    _LAYER + r"attention\.output\.dense": _OURS + "self_attention.out_proj",
    _LAYER + r"layernorm_after": _OURS + "ln_2",
    _LAYER + r"intermediate\.dense": _OURS + "mlp.0",
    _LAYER + r"output\.dense": _OURS + "mlp.3",
    r"layernorm": "encoder.ln",
    r"classifier": "heads.head",
}


class AnySizeTransformer(VisionTransformer):
    """Stretches its position embeddings over however many patches the image has."""

    def forward(self, images: Tensor) -> Tensor:
        patches = self.conv_proj(images)
        side = self.image_size // self.patch_size
        first, positions = self.encoder.pos_embedding.split([1, side * side], dim=1)
        grid = positions.transpose(1, 2).unflatten(2, (side, side))
        patches = patches + nn.functional.interpolate(grid, patches.shape[2:], mode="bicubic")
        summary = (self.class_token + first).expand(len(images), -1, -1)
        tokens = torch.cat([summary, patches.flatten(2).transpose(1, 2)], dim=1)
        return self.heads(self.encoder.ln(self.encoder.layers(tokens))[:, 0])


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
        for pattern, ours in _RENAMED.items():
            name = re.sub(f"^{pattern}", ours, name)
        weights[name] = value
    with torch.device("meta"):
        network = AnySizeTransformer(
            image_size=224,
            patch_size=16,
            num_layers=12,
            num_heads=12,
            hidden_dim=768,
            mlp_dim=3072,
            norm_layer=lambda width, eps=1e-12: nn.LayerNorm(width, eps),
        )
    network.load_state_dict(weights, assign=True)
    return network
