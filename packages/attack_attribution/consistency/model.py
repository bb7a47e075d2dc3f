"""The user's classifier or encoder, called on images in grey levels."""

import functools
import os
import threading
from collections.abc import Callable, Sequence
from itertools import chain
from typing import Any, TypeAlias

import numpy as np
import torch
from torch import Tensor, nn
from torch.export import ExportedProgram

from attack_attribution import victims
from attack_attribution.images.reading import to_bytes
from attack_attribution.victims import hub, own
from forensic_core.errors import UserError, parameter
from forensic_core.files import AnyPath
from forensic_core.time_limit import check_time

#: Any name that `victims.load` takes, or a loaded network for pixels from 0 to 1.
ModelSource: TypeAlias = AnyPath | nn.Module | ExportedProgram
#: A network that states no input size gets images of up to this many pixels.
MOST_PIXELS = 2048**2


class ProtectedModel:
    """The model that images are sent to. It may be called from several threads.

    A loaded network is never changed: one in training mode is copied.

    Args:
        input_size: The side, or the height and width, that images are squashed to. By default it
            is the model's own resize and crop.
        encoder: Whether its outputs are embeddings, where the model does not say so itself.
    """

    def __init__(
        self,
        source: ModelSource,
        input_size: int | tuple[int, int] | None = None,
        encoder: bool = False,
    ) -> None:
        #: The name that it was loaded by, or None for a network that came loaded.
        self.name = os.fspath(source) if isinstance(source, str | os.PathLike) else None
        self._arguments = self.name or source, input_size, encoder
        if self.name is not None:
            self._network = victims.load(self.name, encoders=True)
            self.preprocessing = victims.preprocessing_of(self.name)
            self.class_names = victims.class_names(self.name) or []
        elif isinstance(source, nn.Module | ExportedProgram):
            self._network = own.in_evaluation_mode(source, in_place=False)
            self.preprocessing = own.preprocessing(self._network)
            self.class_names = own.class_names(self._network) or []
        else:
            raise UserError(
                f"{parameter('classifier')} must be a model's name or a torch.nn.Module, "
                f"not a {type(source).__name__}."
            )
        if input_size is not None:
            self.preprocessing = own.squashing(input_size)
        self.label = self.name or "your model"
        self.is_encoder = encoder or bool(getattr(self._network, "is_encoder", False))
        self._batch = (own.input_shape(self._network) or (1,))[0] or 1
        self._lock = threading.Lock()

    def __reduce__(self) -> tuple[Any, ...]:
        return open_model, self._arguments

    def receive(self, pixels: np.ndarray) -> np.ndarray:
        """Return the image after the model's resize and crop, unless it already has that size."""
        if self.preprocessing.size not in (None, pixels.shape[:2]):
            return self.preprocessing(to_bytes(pixels))
        if not self.preprocessing.size and pixels.shape[0] * pixels.shape[1] > MOST_PIXELS:
            raise UserError(
                f"The image has over {MOST_PIXELS:,} pixels, and {self.label} states no input "
                f"size. Give {parameter('input_size')}, so that images are resized for it."
            )
        return pixels

    def outputs(self, images: Sequence[np.ndarray]) -> np.ndarray:
        """Return (n, d) logits or embeddings, or (n, d, h, w) maps, for (H, W, 3) images."""
        with torch.no_grad():
            return np.stack([self._call(_tensor(image)).cpu().numpy() for image in images])

    def gradient(self, image: np.ndarray, objective: Callable[[Tensor], Tensor]) -> np.ndarray:
        """Return the (H, W, 3) gradient of a function of the output, or zeros if there is none."""
        with torch.inference_mode(False), torch.enable_grad():
            given = _tensor(image).requires_grad_()
            try:
                (gradient,) = torch.autograd.grad(objective(self._call(given)), given)
            except (UserError, RuntimeError):  # as when it is quantised, or wraps another runtime
                check_time()
                return np.zeros(image.shape, np.float32)
        return gradient[0].nan_to_num(0, 0, 0).permute(1, 2, 0).numpy()

    def _call(self, image: Tensor) -> Tensor:
        """Run the network on one image, so that no output depends on the rest of a batch."""
        check_time()
        tensors = chain(self._network.parameters(), self._network.buffers())
        like = next((each for each in tensors if each.is_floating_point()), image)
        try:
            with self._lock:
                returned = self._network(image.to(like).repeat(self._batch, 1, 1, 1))
        except Exception as error:  # a user's code may raise anything
            height, width = image.shape[2:]
            raise UserError(
                f"{self.label} fails on an image of {width} x {height} pixels ({error}). "
                f"If it needs one size, give {parameter('input_size')}."
            ) from error
        return self._checked(hub.output_of(returned))

    def _checked(self, output: object) -> Tensor:
        shape = tuple(output.shape) if isinstance(output, Tensor) else ()
        if isinstance(output, Tensor) and 2 <= len(shape) <= 4 and shape[0] == self._batch:
            values = (output.dequantize() if output.is_quantized else output)[0].float()
            if values.ndim == 3 and values[0].numel() == 1:  # pooled, and not yet flattened
                values = values.flatten()
            if values.ndim == 2:  # a transformer's tokens
                values, self.is_encoder = values.mean(dim=0), True
            if values.ndim == 3:
                self.is_encoder = True
            if values.numel() > 1 and values.isfinite().all():
                are_probabilities = values.min() >= 0 and abs(values.sum() - 1) < 0.02
                return values.clamp_min(1e-30).log() if are_probabilities else values
        raise UserError(
            f"{self.label} must return a tensor of logits or an embedding for each image, with "
            f"two finite values or more. It returned {shape or type(output).__name__}."
        )


def open_model(
    source: ModelSource, input_size: int | tuple[int, int] | None = None, encoder: bool = False
) -> ProtectedModel:
    """Return a `ProtectedModel`. A named one is opened once in each process, and then shared."""
    if isinstance(source, str | os.PathLike):
        # A saved guard gives its size as a list, which cannot be a key.
        size = tuple(input_size) if isinstance(input_size, list) else input_size
        return _open_named(os.fspath(source), size, encoder)
    return ProtectedModel(source, input_size, encoder)


_open_named = functools.lru_cache(maxsize=2)(ProtectedModel)


def _tensor(image: np.ndarray) -> Tensor:
    levels = torch.from_numpy(np.array(image, np.float32, order="C"))
    return (levels.permute(2, 0, 1)[None] / 255).contiguous()
