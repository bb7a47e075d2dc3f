"""Multiple-instance learning: an image's answers from the features of its tiles.

Only fitting imports torch.
"""

import math
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import ClassVar, Self

import numpy as np
from scipy.special import logsumexp, softmax

from attack_attribution.detector import Reading, log_odds
from attack_attribution.detectors._networks.perceptron import Layers, Perceptron, Targets

#: An epoch has about this many steps, of at least this many images each.
STEPS, SMALLEST_BATCH = 180, 32
#: A larger image counts as this many tiles, since training has none with more.
MOST_COUNTED = 49
#: Tiles' log-odds are divided by this, to be of the size of the other pooled features.
ODDS_SCALE = 8
#: The share of the learning rate for a network that starts from another.
FINE_TUNING = 0.2


@dataclass(frozen=True)
class Bags:
    """Training images as the features of their tiles.

    Attributes:
        features: (tiles, features), with each image's tiles together, and each benign image
            next to its attacked copy if it has one.
        counts: (images,) how many tiles each image has.
        uniform: (images,) whether an image's targets hold for each of its tiles too.
    """

    features: np.ndarray
    counts: np.ndarray
    uniform: np.ndarray


@dataclass(kw_only=True)
class TilePooling(Perceptron):
    """The perceptron reads each tile, and a second one reads what `pooled` makes of them all."""

    version: ClassVar[int] = 1

    learning_rate: float = 6e-3
    weight_decay: float = 0.1

    def fit_bags(
        self,
        bags: Bags,
        targets: Targets,
        start: "TilePooling | None" = None,
        kept_heads: Mapping[str, bool] | None = None,
    ) -> Self:
        """Learn one head for each (images, answers) target.

        Args:
            start: A fitted network of the same width to go on from.
            kept_heads: Whether each head has the same answers as in `start`, and keeps its weights.
        """
        import torch

        from attack_attribution.detectors._networks import modules
        from attack_attribution.detectors._networks.muon import Muon
        from forensic_core import training

        self.heads_ = {name: target.shape[1] for name, target in targets.items()}
        sample = bags.features[:: math.ceil(len(bags.features) / 50_000)].astype(np.float32)
        self.mean_ = start.mean_ if start else sample.mean(axis=0)
        self.scale_ = start.scale_ if start else sample.std(axis=0) + np.float32(1e-3)
        wanted = np.concatenate(list(targets.values()), axis=1, dtype=np.float32)
        tiles_of = np.split(np.arange(len(bags.features)), np.cumsum(bags.counts)[:-1])

        def batches(rng: np.random.Generator) -> Iterator[training.Batch]:
            steps = min(STEPS, math.ceil(len(wanted) / SMALLEST_BATCH))
            # A pair differs only by its attack, so in one batch the photos' gradients cancel.
            order = np.argsort(rng.random(len(wanted))[np.arange(len(wanted)) // 2], kind="stable")
            for rows in np.array_split(order, steps):
                tiles = bags.features[np.concatenate([tiles_of[row] for row in rows])]
                features = self.standardized(torch.from_numpy(tiles).float().numpy())
                yield features, bags.counts[rows], wanted[rows], bags.uniform[rows]

        def rate(epoch: int) -> float:
            return (
                self.learning_rate
                * (1 - epoch / self.epochs) ** 1.5
                * (FINE_TUNING if start else 1)
            )

        with training.seeded(self.seed):
            sizes = list(self.heads_.values())
            network = modules.Pooling(len(self.mean_), self.width, sizes, self.dropout)
        if start:
            modules.load_linear_layers(network, start._layers_for(self.heads_, kept_heads or {}))
        training.train(
            network,
            Muon(network.parameters(), self.weight_decay),
            batches=batches,
            epochs=self.epochs,
            loss=network.loss,
            rate=rate,
            seed=self.seed,
        )
        layers = modules.linear_layers(network)
        self.layers_, self.image_layers_ = layers[:3], layers[3:]
        return self

    def read(self, hidden: np.ndarray) -> Reading:
        """Return an image's reading from the (rows, columns, width) `hidden` of its tiles."""
        odds = log_odds(self.answer(self.layers_[-1:], hidden)["attacked"])
        features = pooled(hidden.reshape(odds.size, -1), odds.ravel())
        return Reading(self.answer(self.image_layers_, features), odds)

    def _layers_for(self, heads: Mapping[str, int], kept: Mapping[str, bool]) -> Layers:
        """Its layers, with rows of zeros for the heads that are not kept."""
        firsts = dict(zip(self.heads_, np.cumsum([0, *self.heads_.values()]), strict=False))
        rows = np.concatenate(
            [firsts[q] + np.arange(n) if kept.get(q) else np.full(n, -1) for q, n in heads.items()]
        )
        return [
            layer
            for *body, last in (self.layers_, self.image_layers_)
            for layer in (*body, [np.concatenate([x, 0 * x[:1]])[rows] for x in last])
        ]


def pooled(hidden: np.ndarray, odds: np.ndarray) -> np.ndarray:
    """Return (2 * width + 3,) features of an image, from its tiles' hidden layers and log-odds.

    The mean gathers a faint attack that covers the image. Attention by the odds finds one that
    lies in a few tiles. Both are discounted by the number of tiles, so a large image is no more
    suspect than a small one.
    """
    summaries = np.array([odds.mean(), logsumexp(odds) - math.log(len(odds))]) / ODDS_SCALE
    count = math.log(min(len(odds), MOST_COUNTED)) / 2
    parts = hidden.mean(axis=0), softmax(odds) @ hidden, summaries, [count]
    return np.concatenate(parts, dtype=np.float32)
