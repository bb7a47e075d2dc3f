"""The detector of Goebel et al.: a fixed front end, then a network that is trained throughout."""

import math
from abc import abstractmethod
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from itertools import islice
from pathlib import Path
from typing import Any, ClassVar, Self, TypeVar

import numpy as np
import torch
from scipy.special import softmax
from torch import Tensor, nn

from attack_attribution.classes import CLEAN
from attack_attribution.corpus import Corpus, pasting
from attack_attribution.detector import Detector, Images
from attack_attribution.detectors._networks import backbones
from attack_attribution.images.cropping import random_box
from forensic_core import cache, progress, training
from forensic_core.estimator import as_labels

SETTLING_BATCHES, WHITENING_BATCHES = 5, 20
ImageT = TypeVar("ImageT", np.ndarray, Tensor)


@dataclass(kw_only=True)
class FrontEndNetwork(Detector):
    """Scores a large image as tiles of the size that it learned from, averaging their logits.

    A co-occurrence matrix grows smoother with the pixels counted, and the other front ends are
    scaled by a maximum that grows with them, so no other size would look familiar.

    Settings:
        backbone: `resnet50` or `resnet18`, which start from ImageNet's weights, or `small`
            or `energy`, which start from scratch.
        examples: How many crops an epoch has. Each is a clean view of a `Corpus`, or its twin under
            a perturbation from another photo, and the learning rate then falls to zero. None
            follows the paper: every image once, as it is, and one rate throughout.
        crop: The side of the random squares to train on; None takes the smallest image's.
        validation_share: The last photos are held out, and the epoch with their lowest loss is
            kept.
    """

    version: ClassVar[int] = 2

    backbone: str = "resnet50"
    epochs: int = 20
    batch_size: int = 32
    learning_rate: float = 1e-3
    examples: int | None = None
    crop: int | None = None
    validation_share: float = 0.1

    @property
    def transplants(self) -> bool:
        return bool(self.examples)

    @property
    def cyclic(self) -> bool:
        """Whether the front end's largest value is next to its smallest."""
        return False

    @abstractmethod
    def front_end(self, pixels: np.ndarray) -> np.ndarray:
        """Convert (height, width, 3) uint8 to (channels, rows, columns), at any scale."""

    def fit(self, inputs: Images, labels: np.ndarray) -> Self:
        labels = as_labels(labels)
        self.classes_ = np.unique(labels)
        corpus = inputs if self.transplants and isinstance(inputs, Corpus) else None
        smallest = min(min(image.shape[:2]) for image in inputs)
        self.tile_ = (self.crop or smallest) if corpus else min(self.crop or smallest, smallest)
        self.channels_ = len(self.front_end(inputs[0]))
        held_out = self._held_out(inputs)
        if corpus and not corpus.column("linf")[held_out].any():
            held_out[:] = False  # clean photos alone make no twins

        def plain_batches(rows: np.ndarray, rng: np.random.Generator) -> Iterator[training.Batch]:
            with ThreadPoolExecutor() as threads:  # one thread would leave a GPU waiting
                for part in self._in_batches(rng.permutation(np.flatnonzero(rows))):
                    images, sides = threads.map(inputs.__getitem__, part), (self.tile_,) * 2
                    crops = [image[random_box(rng, image.shape, sides)] for image in images]
                    yield self._prepare(crops, threads.map), self._codes(labels[part])

        def twin_batches(rows: np.ndarray, rng: np.random.Generator) -> Iterator[training.Batch]:
            assert corpus and self.examples
            drawn = pasting.twins(rng, corpus.where(rows), labels[rows], self.tile_)
            whole_groups = self.batch_size + -self.batch_size % (1 + pasting.TWINS)
            for _ in range(math.ceil(self.examples * rows.mean() / whole_groups)):
                crops, names = zip(*islice(drawn, whole_groups), strict=True)
                yield self._prepare(crops), self._codes(names)

        def cosine_rate(epoch: int) -> float:
            return self.learning_rate * math.cos(math.pi / 2 * epoch / self.epochs) ** 2

        batches = twin_batches if corpus else plain_batches

        def validation() -> Iterator[training.Batch]:
            return batches(held_out, np.random.default_rng(self.seed))

        with training.seeded(self.seed):
            network = self._network(imagenet=True)
        if isinstance(network, backbones.EnergyNetwork):
            first = islice(batches(~held_out, np.random.default_rng(self.seed)), WHITENING_BATCHES)
            network.whiten(torch.as_tensor(batch[0]) for batch in first)
        training.train(
            network,
            torch.optim.Adam(network.parameters(), self.learning_rate, fused=True),
            batches=lambda rng: batches(~held_out, rng),
            epochs=self.epochs,
            validation=validation if held_out.any() else None,
            rate=cosine_rate if corpus else None,
            settling_batches=SETTLING_BATCHES,
            checkpoint=self._checkpoint(inputs, labels),
            seed=self.seed,
        )
        self.weights_ = training.export_weights(network)
        return self

    def embed(self, inputs: Images) -> np.ndarray:
        """Return (n, features): the last layer's input, averaged over tiles."""
        network = training.import_weights(self._network(imagenet=False), self.weights_)
        network.fc = nn.Identity()
        features = np.empty((len(inputs), self.weights_["fc.weight"].shape[1]))
        with training.mixed_precision():
            for row, image in enumerate(progress.track(inputs, "Scoring images")):
                batches = map(self._prepare, self._in_batches(_tiles(image, self.tile_)))
                features[row] = training.outputs(network, batches).mean(axis=0)
        return features

    def predict_proba(self, inputs: Images) -> np.ndarray:
        logits = self.embed(inputs) @ self.weights_["fc.weight"].T + self.weights_["fc.bias"]
        return softmax(logits, axis=1)

    def _score_through(self, front_end: Callable[[Tensor], Tensor]) -> Callable[[Tensor], Tensor]:
        """A `differentiable_score`, given the front end for (n, 3, height, width) grey levels."""
        network = training.import_weights(self._network(imagenet=False), self.weights_)
        network.requires_grad_(False).to(training.device())
        clean = torch.tensor(self.classes_ == CLEAN)

        def score(image: Tensor) -> Tensor:
            tiles = torch.stack(_tiles(255 * image.permute(1, 2, 0), self.tile_))
            planes = front_end(tiles.permute(0, 3, 1, 2))
            scaled = planes / planes.abs().amax(dim=(1, 2, 3), keepdim=True).clamp(min=1)
            logits = network(scaled).mean(dim=0)
            return logits[~clean].logsumexp(dim=0) - logits[clean].logsumexp(dim=0)

        return score

    def _network(self, *, imagenet: bool) -> nn.Module:
        sizes = self.channels_, len(self.classes_)
        return backbones.build(self.backbone, *sizes, imagenet=imagenet, cyclic=self.cyclic)

    def _prepare(self, crops: Sequence[np.ndarray], mapper: Callable[..., Any] = map) -> Tensor:
        planes = list(mapper(self.front_end, crops))
        batch = torch.empty((len(planes), *planes[0].shape), memory_format=torch.channels_last)
        for scaled, plane in zip(batch, planes, strict=True):
            values = plane.astype(np.float32)  # a copy, since torch takes no mirrored view
            scaled.copy_(torch.from_numpy(values)).div_(max(int(np.abs(plane).max()), 1))
        return batch

    def _in_batches(self, items: np.ndarray | list[np.ndarray]) -> Iterator[Sequence]:
        """Evenly sized, as batch norm cannot learn from a last batch of one."""
        count = math.ceil(len(items) / self.batch_size)
        return (list(items[first::count]) for first in range(count))

    def _held_out(self, inputs: Images) -> np.ndarray:
        """(n,) whether each image is for validation. Without a corpus, each is its own source."""
        if isinstance(inputs, Corpus):
            sources = inputs.column("photo")
            attacked = np.isin(sources, sources[inputs.column("linf") > 0])
            orders = [list(dict.fromkeys(sources[kind])) for kind in (attacked, ~attacked)]
        else:
            sources = np.arange(len(inputs))
            orders = [list(np.random.default_rng(self.seed).permutation(sources))]
        last = (order[len(order) - round(self.validation_share * len(order)) :] for order in orders)
        return np.isin(sources, [source for part in last for source in part])

    def _codes(self, labels: np.ndarray | Sequence[str]) -> np.ndarray:
        return np.searchsorted(self.classes_, labels)

    def _checkpoint(self, inputs: Images, labels: np.ndarray) -> Path | None:
        if not isinstance(inputs, Corpus):
            return None
        recipe = (type(self).__name__, self.revision(), self.get_params())
        return (
            cache.cache_dir("checkpoints") / f"{cache.key(recipe, inputs.fingerprint, labels)}.pt"
        )


def _tiles(image: ImageT, size: int) -> list[ImageT]:
    """The whole tiles that fit; an image smaller than one is taken as it is."""
    tops, lefts = (range(0, max(side - size, 0) + 1, size) for side in image.shape[:2])
    return [image[top : top + size, left : left + size] for top in tops for left in lefts]
