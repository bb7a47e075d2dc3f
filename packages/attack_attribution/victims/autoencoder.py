"""Stable Diffusion's autoencoder, as a victim of cloaks on art and as a generator of images."""

import functools
import warnings
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from attack_attribution.victims.preprocessing import Preprocessing
from forensic_core import training
from forensic_core.errors import UserError

NAME = "sd_vae"
REPOSITORY, COMMIT = "stabilityai/sd-vae-ft-mse", "31f26fdeee1355a5c34592e401dd41e45d25a493"


class VaeEncoder(nn.Module):
    """Maps (n, 3, height, width) images in [0, 1] to their mean latent codes, an eighth as wide."""

    is_encoder = True

    def __init__(self, repository: str = REPOSITORY) -> None:
        super().__init__()
        whole = _autoencoder(repository)
        side = whole.config.sample_size
        self.preprocessing = Preprocessing((side, side), crop_mode="center")
        self.layers = nn.Sequential(whole.encoder, whole.quant_conv)

    def forward(self, images: Tensor) -> Tensor:
        return self.layers(2 * images - 1).chunk(2, dim=1)[0]


#: The experiments' plug-in attacks use this name, and their text is part of their images' keys.
Encoder = VaeEncoder


def redrawn(pixels: np.ndarray, noise: float = 0, seed: int = 0) -> np.ndarray:
    """Return (height, width, 3) uint8 pixels encoded and decoded, with `noise` in the code."""
    images = torch.tensor(pixels, device=training.device()).permute(2, 0, 1)[None] / 255
    with torch.inference_mode(), training.seeded(seed), training.mixed_precision():
        code = VaeEncoder()(images)
        noisy = code + noise * code.std() * torch.randn_like(code)
        drawn = _autoencoder(REPOSITORY).decode(noisy).sample
    levels = 127.5 * (drawn[0].float().permute(1, 2, 0) + 1)
    return levels.round().clamp(0, 255).byte().cpu().numpy()


@functools.cache
def _autoencoder(repository: str) -> Any:
    try:
        from diffusers import AutoencoderKL
    except ImportError as error:
        raise UserError("An autoencoder needs Telltrace's `diffusion` extra.") from error
    commit = COMMIT if repository == REPOSITORY else None
    with warnings.catch_warnings(action="ignore"):  # diffusers gives the hub a retired argument
        network = AutoencoderKL.from_pretrained(
            repository, revision=commit, use_safetensors=True, low_cpu_mem_usage=False
        )
    return network.eval().requires_grad_(False).to(training.device())
