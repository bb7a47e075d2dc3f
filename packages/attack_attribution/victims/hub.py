"""Models on the Hugging Face hub, through transformers or, for an autoencoder, diffusers.

Only weights are read, and no code from a repository is run.
"""

import json
import os
from pathlib import Path
from typing import Any

from huggingface_hub import hf_hub_download
from torch import Tensor, nn

from attack_attribution.victims import autoencoder
from attack_attribution.victims.preprocessing import Normalise, Preprocessing
from forensic_core.errors import UserError

#: timm's names for Pillow's filters, by their number.
_FILTERS = ("nearest", "lanczos", "bilinear", "bicubic", "box", "hamming")


def load(repository: str) -> nn.Module:
    """Return the repository's image classifier or encoder, for pixels in [0, 1]."""
    try:
        config = json.loads(Path(hf_hub_download(repository, "config.json")).read_bytes())
        if config.get("_class_name") == "AutoencoderKL":
            return autoencoder.VaeEncoder(repository)
        return TransformersNetwork(repository, config.get("architectures") or [""])
    except UserError:
        raise
    except Exception as error:  # the hub passes on its HTTP client's errors, whatever they are
        raise UserError(
            f"{repository} cannot be loaded from the Hugging Face hub as an image model ({error}). "
            "Check its name and your connection, or point HF_HOME at a cache that holds it."
        ) from error


class TransformersNetwork(nn.Module):
    """A model of transformers. It returns logits if it is a classifier, or else an embedding."""

    def __init__(self, repository: str, architectures: list[str]) -> None:
        import transformers

        super().__init__()
        transformers.logging.disable_progress_bar()
        # Or else, for weights in torch's format, it sends the user's token to a converter.
        os.environ.setdefault("DISABLE_SAFETENSORS_CONVERSION", "1")
        self.is_encoder = "ForImageClassification" not in architectures[0]
        kind: Any = transformers.AutoModelForImageClassification
        if self.is_encoder:
            kind = transformers.AutoModel
        self.model = kind.from_pretrained(repository, weights_only=True, trust_remote_code=False)
        processor = transformers.AutoImageProcessor.from_pretrained(
            repository, trust_remote_code=False
        )
        self.normalise = Normalise(processor.image_mean, processor.image_std)
        self.preprocessing = _preprocessing(processor.to_dict())
        labels = {} if self.is_encoder else self.model.config.id2label
        self.class_names = [labels[index].split(",")[0] for index in sorted(labels)]

    def forward(self, images: Tensor) -> Tensor:
        # A model of images and text, such as CLIP, has a method for the image alone.
        run = getattr(self.model, "get_image_features", self.model)
        return output_of(run(pixel_values=self.normalise(images).to(self.model.dtype)))


def output_of(returned: Any) -> Any:
    """Return the logits or the embedding in what a network returned, which may hold more."""
    for name in ("logits", "image_embeds", "pooler_output", "last_hidden_state"):
        found = returned.get(name) if isinstance(returned, dict) else getattr(returned, name, None)
        if found is not None:
            return found
    return returned[0] if isinstance(returned, tuple | list) and returned else returned


def _preprocessing(settings: dict[str, Any]) -> Preprocessing:
    """The resize and crop that an image processor's settings describe."""
    resized = settings["size"]
    final = settings["crop_size"] if settings.get("do_center_crop") else resized
    short = resized.get("shortest_edge")
    size = final.get("height") or short, final.get("width") or short
    share = settings.get("crop_pct") or size[0] / (short or resized["height"])
    mode = "center" if short else "squash"
    return Preprocessing(size, share, mode, _FILTERS[settings.get("resample", 2)])
