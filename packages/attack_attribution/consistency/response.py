"""A model's outputs on an image and on edited copies of it, and the features of their change."""

from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Self

import numpy as np
from scipy import ndimage

from attack_attribution.consistency import edits, gradients
from attack_attribution.images.reading import to_bytes

if TYPE_CHECKING:  # these import torch
    from torch import Tensor

    from attack_attribution.consistency.model import ProtectedModel

#: The copies that every image gets. The others are made only where these leave doubt.
FIRST_COPIES = 2
#: Edits undo only part of an attack, so this share of the image's logits is taken off theirs.
EXTRAPOLATION = 0.5
#: A map of features, such as an autoencoder's code, is compared at these shares of each side.
_MAP_PLACES = np.linspace(0.2, 0.8, 6)
#: Feature maps vary less among copies than embeddings do, by about this factor.
_MAP_SPREAD = 1.3


@dataclass(frozen=True)
class Response:
    """What a model returned for one image.

    Attributes:
        output: (d,) logits or an embedding.
        copies: (copies, d), the same for each edited copy.
        alignment: The match of the image's detail with the gradient of `objective`. It is 0 until
            measured, and for a model without a gradient.
        is_map: Whether the embedding was read from a map of features.
    """

    output: np.ndarray
    copies: np.ndarray
    is_embedding: bool = False
    alignment: float = 0
    is_map: bool = False

    @classmethod
    def measure(cls, model: "ProtectedModel", pixels: np.ndarray) -> Self:
        """Run the model on an image, already preprocessed, and on its first edited copies."""
        outputs = model.outputs([pixels])
        (output,) = _vectors(outputs, [edits.Edit()], pixels.shape)
        copies = _on_copies(model, pixels, slice(FIRST_COPIES))
        return cls(output, copies, model.is_encoder, is_map=outputs.ndim > 2)

    def completed(self, model: "ProtectedModel", pixels: np.ndarray) -> Self:
        """Return it with all copies and, if they overturn the prediction, with the alignment."""
        if len(self.copies) == len(edits.PROBES):
            return self
        more = _on_copies(model, pixels, slice(len(self.copies), None))
        whole = replace(self, copies=np.concatenate([self.copies, more]))
        # JPEG's blocks can fall in step with a network's strides, and align a benign image.
        if self.is_embedding or whole.copies.mean(axis=0).argmax() == self.prediction:
            return whole
        gradient = model.gradient(pixels, whole.objective)
        return replace(whole, alignment=gradients.alignment(pixels, gradient))

    @property
    def prediction(self) -> int:
        return int(self.output.argmax())

    @property
    def restored(self) -> int:
        """The class that the image would have without its attack, if it has one."""
        return int(self._extrapolated.argmax())

    @property
    def runner_up(self) -> int:
        """The class, other than the prediction, with the highest mean logit on the copies."""
        return self._best_other(self.copies.mean(axis=0))

    def objective(self, output: "Tensor") -> "Tensor":
        """Return the loss that an attack would have raised to move `output` from the copies'."""
        if output.ndim > 1:  # a map, which is compared only at some places
            return output.square().sum()
        if self.is_embedding:
            return output @ output.new_tensor(self.output - self.copies.mean(axis=0))
        return output[self.prediction] - output[self.runner_up]

    def features(self) -> list[float]:
        """Return the fusion's features, which do not depend on the scale of the outputs.

        A benign image's output is distributed like its copies', so each change is measured in units
        of their standard deviation.
        """
        output, copies = self.output.astype(float), self.copies.astype(float)
        if not self.is_embedding:  # a softmax ignores the mean
            output, copies = output - output.mean(), copies - copies.mean(axis=1, keepdims=True)
        usual = copies.mean(axis=0)
        spread = np.sqrt(copies.var(axis=0, ddof=1).mean()) + 1e-3 * output.std() + 1e-12
        change = (output - usual) / (spread * _MAP_SPREAD if self.is_map else spread)
        distance = np.log(np.sqrt(np.mean(change**2)).clip(0.3))
        if self.is_embedding:
            return [distance]
        top, risen = self.prediction, self._best_other(self._extrapolated)
        margins = [
            output[top] - output[self._best_other(output)],
            usual[top] - usual[self.runner_up],
        ]
        drop, rise, margin, margin_left = np.arcsinh(
            [change[top], -change[risen], *(np.array(margins) / spread)]
        )
        aligned = np.clip(self.alignment - 2, 0, 10)
        return [distance, drop, rise, abs(rise), margin, margin_left, aligned]

    @property
    def _extrapolated(self) -> np.ndarray:
        return self.copies.mean(axis=0) - EXTRAPOLATION * self.output

    def _best_other(self, scores: np.ndarray) -> int:
        return int(np.where(np.arange(len(scores)) == self.prediction, -np.inf, scores).argmax())


def output_on(model: "ProtectedModel", pixels: np.ndarray) -> np.ndarray:
    """Return the (d,) logits or embedding of an image as the model receives it."""
    return _vectors(model.outputs([pixels]), [edits.Edit()], pixels.shape)[0]


def _on_copies(model: "ProtectedModel", pixels: np.ndarray, which: slice) -> np.ndarray:
    whole = to_bytes(pixels)
    chosen = edits.probes_for(whole)[which]
    return _vectors(model.outputs([edit(whole) for edit in chosen]), chosen, pixels.shape)


def _vectors(outputs: np.ndarray, made_by: list[edits.Edit], shape: tuple[int, ...]) -> np.ndarray:
    """(n, d) outputs. Maps move with the picture, so each is read where its edit put the places."""
    if outputs.ndim == 2:
        return outputs
    places = np.reshape(np.meshgrid(_MAP_PLACES, _MAP_PLACES), (2, -1))
    sides = np.array(outputs.shape[2:])
    blurred = ndimage.gaussian_filter(outputs, sides / 20, axes=(2, 3))
    vectors = []
    for maps, edit in zip(blurred, made_by, strict=True):
        cells = edit.locate(places, shape)[::-1] * sides[:, None] - 0.5
        vectors.append([ndimage.map_coordinates(x, cells, order=1, mode="nearest") for x in maps])
    return np.reshape(vectors, (len(outputs), -1))
