"""The scanner's detector: statistics and a convolutional network, for many kinds of attack."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import chain
from pathlib import Path
from typing import ClassVar, Self

import numpy as np
from scipy.special import log_softmax, softmax

from attack_attribution.classes import CLEAN, PATCH
from attack_attribution.corpus import scenes
from attack_attribution.corpus.store import Corpus
from attack_attribution.detector import (
    HIDDEN,
    Answers,
    Detector,
    Images,
    Reading,
    answers_for,
    meanings_of,
    targets,
)
from attack_attribution.detectors._fingerprint import lessons, tiles
from attack_attribution.detectors._fingerprint.convolution import Convolution
from attack_attribution.detectors._fingerprint.described import Described
from attack_attribution.detectors._fingerprint.features import by_shape, describe
from attack_attribution.detectors._fingerprint.lessons import Course, Lessons
from attack_attribution.detectors._fingerprint.network import Network
from attack_attribution.estimates import SCALES, shared_between
from attack_attribution.images.photos import Photo
from attack_attribution.images.storage import MOST_LOSS
from forensic_core import cache, progress
from forensic_core.estimator import as_labels

#: An image with more tiles than this is sampled evenly.
MOST_TILES = 1100
#: Whether a tile is attacked counts so many times as much as each other question.
DETECTION_WEIGHT = 3
#: A square's family weighs as its frequency to minus this power, or rare ones would go unnamed.
FAMILY_BALANCE = 0.8


@dataclass(kw_only=True)
class Wide(Detector):
    """It answers each question apart: attacked, family, victim, each parameter, and compression.

    Given a `Corpus`, it learns from its perturbations moved onto edited, noisy and compressed
    photos. Given plain images, it learns from tiles of them as they are.

    Settings:
        examples: Tiles to train on.
        convolution_examples: Further tiles, for the convolutional network alone.
        fresh_examples: Further tiles, for the network that answers alone. It needs some that the
            convolutional network has not seen, or it trusts that one too much.
        thumbnails: Yet more for it, each most of a photo shrunk to a tile or less.
        squares: Examples of four tiles, from which it learns to judge an image's tiles together.
        epochs: Passes over them for the network that answers.
        convolution_epochs: Passes for the convolutional network.
        width: The hidden layers of the network that answers.
        tile: A tile's side in pixels, a multiple of 32.
        victims: The victims to name; None for all. The others teach it to say `unknown`.
    """

    version: ClassVar[int] = 2

    examples: int = 20_000
    convolution_examples: int = 0
    fresh_examples: int = 0
    thumbnails: int = 0
    squares: int = 0
    epochs: int = 14
    convolution_epochs: int = 6
    width: int = 384
    tile: int = 64
    victims: list[str] | None = None

    @property
    def transplants(self) -> bool:
        return True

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
        further: Sequence[Corpus] = (),
        as_they_are: tuple[Images, Sequence[str]] = ((), ()),
        teacher: "Wide | None" = None,
    ) -> Self:
        """Learn from a corpus, or from plain images.

        `hosts` are sources of honest photos to receive the perturbations, the first of them the
        most; by default, the corpus's clean images. `further` holds more perturbations,
        and `as_they_are` more labelled images. A `teacher` lends its convolutional network, and
        the other starts from the teacher's.
        """
        self.classes_ = np.unique(as_labels(labels))
        corpus = inputs if isinstance(inputs, Corpus) else None
        if corpus is None:
            as_they_are = inputs, [str(label) for label in labels]
        sources = hosts or ([corpus.clean_photos()] if corpus else [])
        donors = corpus and Corpus.join([corpus, *further]).without_failures()

        def made(course: Course, count: int, turn: int = 0) -> list[Path]:
            if not (donors and count):
                return []
            chosen = scenes.spread(sources, count)
            return lessons.transplanted(donors, chosen, self.tile, course, self.seed + turn)

        count, (images, names) = self.examples // (4 if corpus else 1), as_they_are
        crops = [lessons.cropped(images, names, count, self.tile, self.seed)] if len(images) else []
        shared: list[Path | Lessons] = [*crops, *made(lessons.TILES, self.examples)]
        meanings = meanings_of(np.concatenate([lessons.read(each).labels for each in shared]))
        self.answers_ = {**answers_for(meanings, self.victims), "loss": np.arange(MOST_LOSS + 1.0)}
        practice = (
            made(x, round(share * self.convolution_examples)) for x, share in lessons.PRACTICE
        )
        self.convolution_: Convolution | None = (
            teacher and teacher.convolution_
        ) or self._convolution([*shared, *chain(*practice)])

        fresh = made(lessons.TILES, self.fresh_examples, 1)
        fresh += made(lessons.THUMBNAILS, self.thumbnails)
        squares: list[Path | Lessons] = [*crops, *made(lessons.SQUARES, self.squares)]
        self.network_ = self._network(
            Described.of([*shared, *fresh], self.convolution_, 1),
            Described.of(squares, self.convolution_, lessons.SQUARE) if self.squares else None,
            teacher,
        )
        return self

    def read(self, images: Images) -> list[Reading]:
        for image in images:
            tiles.require_size(image, self.smallest)
        grids = [tiles.cut(image, self.tile, MOST_TILES) for image in images]
        flat = [tile for grid in grids for row in grid for tile in row]
        parts = [describe, *([self.convolution_.describe] if self.convolution_ else [])]
        hidden = self.network_.hidden(np.hstack([by_shape(part, flat) for part in parts]))
        logits = {**self.network_.separately(hidden), HIDDEN: hidden}
        shapes = [(len(grid), len(grid[0])) for grid in grids]
        ends = np.cumsum([rows * columns for rows, columns in shapes])
        return [
            {q: x[end - rows * columns : end].reshape(rows, columns, -1) for q, x in logits.items()}
            for end, (rows, columns) in zip(ends, shapes, strict=True)
        ]

    def overall(self, reading: Reading) -> Reading | None:
        hidden = np.concatenate(reading[HIDDEN])
        enough = self.network_.joint_layers_ and len(hidden) >= lessons.SQUARE
        return self.network_.jointly(hidden) if enough else None

    def predict_proba(self, inputs: Images) -> np.ndarray:
        """A class's score is the product of the answers that make it up."""
        wanted = targets(meanings_of(self.classes_), self.answers_)
        scores = np.zeros((len(inputs), len(self.classes_)))
        attacks = self.classes_.astype(str) != CLEAN
        for row, image in enumerate(progress.track(inputs, "Classifying")):
            (reading,) = self.read([image])
            logits = self.overall(reading) or {q: reading[q].mean(axis=(0, 1)) for q in wanted}
            shares = {q: softmax(logits[q]) for q in wanted}
            details = sum(
                np.log(
                    np.where(wanted[q].any(axis=1), wanted[q] @ shares[q], shares[q].max()) + 1e-30
                )
                for q in ("family", "victim", *SCALES)
            )
            scores[row] = np.log(wanted["attacked"] @ shares["attacked"] + 1e-30)
            scores[row, attacks] += log_softmax(np.asarray(details)[attacks])
        return softmax(scores, axis=1)

    def _convolution(self, sources: Sequence[Path | Lessons]) -> Convolution:
        convolution = Convolution(epochs=self.convolution_epochs, seed=self.seed)
        parts = [lessons.read(source) for source in sources]
        labels = np.concatenate([part.labels for part in parts])
        wanted = self._targets(labels, np.concatenate([part.losses for part in parts]))
        wanted["family"] = _balanced(wanted["family"])
        files = [source.name for source in sources if isinstance(source, Path)]
        recipe = files, convolution.revision(), convolution.get_params(), self.victims, labels
        return convolution.fit(
            [tile for part in parts for tile in part.tiles],
            wanted,
            np.array([meaning.family != PATCH for meaning in meanings_of(labels)]),
            cache.cache_dir("checkpoints") / f"{cache.key(recipe)}.pt" if files else None,
        )

    def _network(
        self, singles: Described, squares: Described | None, teacher: "Wide | None"
    ) -> Network:
        wanted, grouped = self._targets(singles.labels, singles.losses, DETECTION_WEIGHT), None
        if squares:
            grouped = (
                squares.features,
                self._targets(squares.labels, squares.losses, DETECTION_WEIGHT),
            )
            grouped[1]["family"] = _balanced(grouped[1]["family"])
        network = Network(width=self.width, epochs=self.epochs, dropout=0.15, seed=self.seed)
        features = singles.features[:, 0].astype(np.float32)
        return network.fit(features, wanted, teacher.network_ if teacher else None, grouped)

    def _targets(
        self, labels: np.ndarray, losses: np.ndarray, detection: float = 1
    ) -> dict[str, np.ndarray]:
        wanted = targets(meanings_of(labels), self.answers_)
        wanted["attacked"] *= detection
        return wanted | {"loss": shared_between(self.answers_["loss"], losses)}


def _balanced(shares: np.ndarray) -> np.ndarray:
    """(n, answers) with the rare answers weighed up, and the same sum."""
    counts = shares.sum(axis=0) + 1
    weights = counts**-FAMILY_BALANCE
    return shares * weights * counts.sum() / (weights @ counts)
