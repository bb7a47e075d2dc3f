"""A user's classifier, asked about images in grey levels."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import torch
from torch import Tensor

from attack_attribution import victims
from attack_attribution.images.reading import to_bytes
from forensic_core import training
from forensic_core.errors import UserError

#: A network that states no input size gets images of up to this many pixels.
MOST_PIXELS = 2048**2
#: Copies go through the network together, up to so many pixels.
BATCH_PIXELS = 2**19


@dataclass(frozen=True)
class Classifier:
    #: Any name that `victims.load` takes.
    name: str

    @cached_property
    def class_names(self) -> list[str]:
        return victims.class_names(self.name) or []

    def receive(self, pixels: np.ndarray) -> np.ndarray:
        """After the model's own resize and crop, which an image of its input size has had."""
        preprocess = victims.preprocessing_of(self.name)
        if preprocess.size not in (None, pixels.shape[:2]):
            return preprocess(to_bytes(pixels))
        if not preprocess.size and pixels.shape[0] * pixels.shape[1] > MOST_PIXELS:
            raise UserError(
                f"The image has over {MOST_PIXELS:,} pixels, and {self.name} states no input size. "
                "Give the network an attribute `input_size`, so that images are resized for it."
            )
        return pixels

    def logits(self, images: Sequence[np.ndarray]) -> np.ndarray:
        """(n, classes) for images of one size."""
        together = max(1, 3 * BATCH_PIXELS // images[0].size)
        with torch.no_grad():
            batches = (
                _tensor(images[at : at + together]) for at in range(0, len(images), together)
            )
            return torch.cat([self._ask(batch) for batch in batches]).cpu().numpy()

    def slope(
        self, image: np.ndarray, objective: Callable[[Tensor], Tensor]
    ) -> tuple[np.ndarray, np.ndarray]:
        """The logits, and the (H, W, 3) gradient of a function of them: zeros if there is none."""
        given = _tensor([image]).requires_grad_()
        try:
            with torch.enable_grad():
                logits = self._ask(given)[0]
                (gradient,) = torch.autograd.grad(objective(logits), given)
        except (UserError, RuntimeError):  # as when it is quantised, or wraps another runtime
            return self.logits([image])[0], np.zeros(image.shape, np.float32)
        slope = gradient[0].nan_to_num(0, 0, 0).permute(1, 2, 0)
        return logits.detach().cpu().numpy(), slope.cpu().numpy()

    def _ask(self, images: Tensor) -> Tensor:
        network = victims.load(self.name)
        try:
            output = network(images)
        except Exception as error:  # a user's code may raise anything
            height, width = images.shape[2:]
            raise UserError(
                f"{self.name} fails on an image of {width} x {height} pixels ({error}). "
                "If it needs one size, give the network an attribute `input_size`."
            ) from error
        output = getattr(output, "logits", output)
        shape = tuple(output.shape) if isinstance(output, Tensor) else ()
        if len(shape) != 2 or shape[0] != len(images) or shape[1] < 2 or output.isnan().any():
            raise UserError(
                f"{self.name} must return a tensor of (images, classes) logits, with two classes "
                f"or more and no NaN. It returned {shape or type(output).__name__}."
            )
        output = output.float()
        are_shares = output.min() >= 0 and (output.sum(1) - 1).abs().max() < 1e-3
        return output.clamp_min(1e-30).log() if are_shares else output


def _tensor(images: Sequence[np.ndarray]) -> Tensor:
    levels = torch.tensor(np.stack(images), dtype=torch.float32, device=training.device())
    return (levels.permute(0, 3, 1, 2) / 255).contiguous()
