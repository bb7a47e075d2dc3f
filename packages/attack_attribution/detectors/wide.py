"""The scanner's detector: statistics and a convolutional network, for many kinds of attack."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import ClassVar, Self

import numpy as np
from scipy.special import log_softmax, softmax

from attack_attribution.classes import CLEAN, PATCH
from attack_attribution.corpus import scenes
from attack_attribution.corpus.store import Corpus
from attack_attribution.corpus.transplanting import somewhere
from attack_attribution.detector import (
    Answers,
    Detector,
    Images,
    Reading,
    answers_for,
    meanings_of,
    targets,
)
from attack_attribution.detectors._fingerprint import lessons, tiles
from attack_attribution.detectors._fingerprint.convolution import BATCH, Convolution
from attack_attribution.detectors._fingerprint.features import by_shape, describe
from attack_attribution.detectors._fingerprint.lessons import Lessons
from attack_attribution.detectors._fingerprint.network import Network
from attack_attribution.estimates import SCALES, shared_between
from attack_attribution.images.photos import Photo
from attack_attribution.images.storage import MOST_LOSS
from forensic_core import cache, progress
from forensic_core.estimator import as_labels

#: An image with more tiles than this is sampled evenly.
MOST_TILES = 1100
#: The most tiles that are cut from an image to learn from as it is.
MOST_CROPS = 32
#: Whether a tile is attacked counts so many times as much as each other question.
DETECTION_WEIGHT = 3


@dataclass(kw_only=True)
class Wide(Detector):
    """It answers each question apart: attacked, family, victim, each parameter, and compression.

    Given a `Corpus`, it learns from its perturbations moved onto edited, noisy and compressed
    photos. Given plain images, it learns from tiles of them as they are.

    Settings:
        examples: Tiles to train on.
        fresh_examples: Further tiles, for the network that answers alone. It needs some that the
            convolutional network has not seen, or it trusts that one too much.
        epochs: Passes over them for the network that answers.
        convolution_epochs: Passes for the convolutional network.
        width: The hidden layers of the network that answers.
        tile: A tile's side in pixels, a multiple of 32.
        victims: The victims to name; None for all. The others teach it to say `unknown`.
    """

    transplants: ClassVar[bool] = True

    examples: int = 20_000
    fresh_examples: int = 0
    epochs: int = 14
    convolution_epochs: int = 6
    width: int = 384
    tile: int = 64
    victims: list[str] | None = None

    @property
    def smallest(self) -> int:
        return 32 if self.convolution_ else 64

    @property
    def answers(self) -> Answers:
        return self.answers_

    def fit(
        self,
        inputs: Images,
        labels: np.ndarray,
        hosts: Sequence[Sequence[Photo]] = (),
        as_they_are: tuple[Images, Sequence[str]] = ((), ()),
        teacher: "Wide | None" = None,
    ) -> Self:
        """Learn from a corpus, or from plain images.

        `hosts` are sources of honest photos to receive the perturbations, the first of them the
        most; by default, the corpus's clean images. `as_they_are` holds further labelled images.
        A `teacher` lends its convolutional network, and the other starts from the teacher's.
        """
        self.classes_ = np.unique(as_labels(labels))
        files, fresh = [], []
        if isinstance(inputs, Corpus):
            sources = hosts or [inputs.clean_photos()]
            files, fresh = (
                lessons.transplanted(inputs, scenes.spread(sources, count), self.tile, seed)
                for seed, count in enumerate((self.examples, self.fresh_examples), self.seed)
            )
        else:
            as_they_are = inputs, [str(label) for label in labels]
        parts = [*map(lessons.read, files)]
        if len(as_they_are[0]):
            parts.append(self._cropped(*as_they_are, self.examples // (4 if parts else 1)))
        first = slice(sum(len(part.labels) for part in parts))
        material = Lessons.join([*parts, *map(lessons.read, fresh)])
        del parts

        meanings = meanings_of(material.labels)
        self.answers_ = {**answers_for(meanings, self.victims), "loss": np.arange(MOST_LOSS + 1.0)}
        wanted = targets(meanings, self.answers_)
        wanted["loss"] = shared_between(self.answers_["loss"], material.losses)
        self.convolution_: Convolution | None = teacher.convolution_ if teacher else None
        if not self.convolution_:
            convolution = Convolution(epochs=self.convolution_epochs, seed=self.seed)
            names = [file.name for file in files]
            recipe = cache.key(
                names, convolution.get_params(), self.victims, material.labels[first]
            )
            self.convolution_ = convolution.fit(
                material.tiles[first],
                {question: shares[first] for question, shares in wanted.items()},
                np.array([meaning.family != PATCH for meaning in meanings[first]]),
                cache.cache_dir("checkpoints") / f"{recipe}.pt" if files else None,
            )
        seen = self._seen(material.tiles)
        network = Network(width=self.width, epochs=self.epochs, dropout=0.15, seed=self.seed)
        wanted["attacked"] = DETECTION_WEIGHT * wanted["attacked"]
        features = np.concatenate([material.statistics, seen], axis=1, dtype=np.float32)
        self.network_: Network = network.fit(
            features, wanted, teacher.network_ if teacher else None
        )
        return self

    def read(self, images: Images) -> list[Reading]:
        for image in images:
            tiles.require_size(image, self.smallest)
        grids = [tiles.cut(image, self.tile, MOST_TILES) for image in images]
        flat = [tile for grid in grids for row in grid for tile in row]
        parts = [describe, *([self.convolution_.describe] if self.convolution_ else [])]
        logits = self.network_.logits(np.hstack([by_shape(part, flat) for part in parts]))
        shapes = [(len(grid), len(grid[0])) for grid in grids]
        ends = np.cumsum([rows * columns for rows, columns in shapes])
        return [
            {q: x[end - rows * columns : end].reshape(rows, columns, -1) for q, x in logits.items()}
            for end, (rows, columns) in zip(ends, shapes, strict=True)
        ]

    def predict_proba(self, inputs: Images) -> np.ndarray:
        """A class's score is the product of the answers that make it up."""
        wanted = targets(meanings_of(self.classes_), self.answers_)
        scores = np.zeros((len(inputs), len(self.classes_)))
        attacks = self.classes_.astype(str) != CLEAN
        for row, image in enumerate(progress.track(inputs, "Classifying")):
            (reading,) = self.read([image])
            shares = {q: softmax(reading[q].mean(axis=(0, 1))) for q in wanted}
            details = sum(
                np.log(
                    np.where(wanted[q].any(axis=1), wanted[q] @ shares[q], shares[q].max()) + 1e-30
                )
                for q in ("family", "victim", *SCALES)
            )
            scores[row] = np.log(wanted["attacked"] @ shares["attacked"] + 1e-30)
            scores[row, attacks] += log_softmax(np.asarray(details)[attacks])
        return softmax(scores, axis=1)

    def _seen(self, cut: Sequence[np.ndarray]) -> np.ndarray:
        assert self.convolution_
        shards = [cut[first : first + BATCH] for first in range(0, len(cut), BATCH)]
        described = (by_shape(self.convolution_.describe_many, shard) for shard in shards)
        return np.concatenate(list(progress.track(described, "Describing", len(shards))))

    def _cropped(self, images: Images, labels: Sequence[str], count: int) -> Lessons:
        rng, copies = np.random.default_rng(self.seed), min(MOST_CROPS, -(-count // len(images)))
        cut = []
        for image in progress.track(images, "Cutting tiles"):
            tiles.require_size(image, 32)
            side = tiles.tile_side(min(image.shape[:2]), self.tile)
            cut += [image[somewhere(rng, image.shape, (side, side))].copy() for _ in range(copies)]
        return Lessons.of(cut, np.repeat(labels, copies).tolist(), [None] * len(cut), self.tile)
