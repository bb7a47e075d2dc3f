"""Our detector: fixed statistics of each tile's residual, read by a small network."""

from dataclasses import dataclass, replace
from typing import ClassVar, Self

import numpy as np
from scipy.special import softmax

from attack_attribution.classes import AttackClass
from attack_attribution.corpus import pasting
from attack_attribution.corpus.store import Corpus
from attack_attribution.detector import Detector, Images
from attack_attribution.detectors._features.statistics import describe
from attack_attribution.detectors._networks.perceptron import Perceptron
from attack_attribution.estimates import shared_between
from attack_attribution.images.cropping import random_box, require_size, tile_grid, tile_side
from forensic_core import progress
from forensic_core.estimator import as_labels
from forensic_core.fanout import fan_out
from forensic_core.predictions import ClassTable, Predictions

ESTIMATED = ("step_size", "steps")
#: The share of a corpus image's tiles whose perturbation is scaled down to a smaller step.
WEAKENED = 0.3
TILE, SMALLEST = 96, 64


@dataclass(kw_only=True)
class Residual(Detector):
    """A perceptron on residual statistics. Given a `Corpus`, it also estimates attacks' steps.

    Settings:
        copies: Training tiles cut from each image, on average.
        epochs: Passes over those tiles.
        width: Of the two hidden layers.
    """

    version: ClassVar[int] = 2

    copies: int = 16
    epochs: int = 20
    width: int = 256

    @property
    def transplants(self) -> bool:
        return True

    @property
    def smallest(self) -> int:
        return SMALLEST

    def fit(self, inputs: Images, labels: np.ndarray) -> Self:
        labels = as_labels(labels)
        self.classes_ = np.unique(labels)
        rng = np.random.default_rng(self.seed)
        known = isinstance(inputs, Corpus)
        meanings = [AttackClass.parse(label) for label in self.classes_] if known else []
        self.points_ = {
            name: np.array(values, dtype=float)
            for name in ESTIMATED
            if (values := sorted({getattr(meaning, name) for meaning in meanings} - {None}))
        }
        groups = [meaning.attribution for meaning in meanings] or self.classes_
        self.groups_ = np.unique(groups, return_inverse=True)[1]

        # As many tiles of clean images as of each family on each victim.
        group_of = self.groups_[np.searchsorted(self.classes_, labels)]
        sizes = np.bincount(group_of)
        counts = np.ceil(self.copies * sizes.mean() / sizes[group_of]).astype(int)
        gains = [self._gains(rng, *item) for item in zip(labels, counts, strict=True)]

        def tile(image: np.ndarray) -> np.ndarray:
            require_size(image, SMALLEST)
            sides = tuple(tile_side(length, TILE) for length in image.shape[:2])
            return image[random_box(rng, image.shape, sides)]

        if isinstance(inputs, Corpus):
            batches = pasting.transplants(rng, inputs, gains, tile)
        else:
            batches = ([tile(inputs[row]) for _ in range(n)] for row, n in enumerate(counts))
        features = list(progress.track(fan_out(describe, batches), "Describing", len(inputs)))
        targets = self._targets(np.repeat(labels, counts), np.concatenate(gains))
        network = Perceptron(width=self.width, epochs=self.epochs, dropout=0.2, seed=self.seed)
        self.network_ = network.fit(np.concatenate(features), targets)
        return self

    def predict_proba(self, inputs: Images) -> np.ndarray:
        return self.predict_record(inputs).scores

    def predict_record(self, inputs: Images) -> Predictions:
        scores = np.zeros((len(inputs), len(self.classes_)))
        estimates = {name: np.zeros(len(inputs)) for name in self.points_}
        for row, image in enumerate(progress.track(inputs, "Classifying")):
            require_size(image, SMALLEST)
            tiles = [tile for line in tile_grid(image, TILE) for tile in line]
            logits = self.network_.logits(describe(tiles))
            of_class, of_group = (logits[head].mean(axis=0) for head in ("class", "group"))
            scores[row] = softmax((of_class + of_group[self.groups_]) / 2)
            for name, points in self.points_.items():
                estimates[name][row] = np.mean(softmax(logits[name], axis=-1) @ points)
        predictions = Predictions.from_scores(ClassTable.of(self.classes_), scores)
        return replace(predictions, estimates=estimates)

    def _gains(self, rng: np.random.Generator, label: str, count: int) -> np.ndarray:
        """Return a factor for each tile, some of which scale the attack to a smaller whole step."""
        step = AttackClass.parse(label).step_size if "step_size" in self.points_ else None
        smaller = np.arange(np.ceil(self.points_["step_size"][0]), step) if step else np.empty(0)
        if not (step and len(smaller)):
            return np.ones(count)
        weakened = rng.random(count) < WEAKENED
        return np.where(weakened, rng.choice(smaller, count) / step, 1)

    def _targets(self, labels: np.ndarray, gains: np.ndarray) -> dict[str, np.ndarray]:
        classes = np.searchsorted(self.classes_, labels)
        targets = {
            "class": np.eye(len(self.classes_))[classes] * (gains == 1)[:, None],
            "group": np.eye(self.groups_.max() + 1)[self.groups_[classes]],
        }
        for name, points in self.points_.items():
            values = np.array([getattr(AttackClass.parse(c), name) for c in self.classes_], float)
            values = values[classes] * (gains if name == "step_size" else 1)
            targets[name] = shared_between(points, values)
        return targets
