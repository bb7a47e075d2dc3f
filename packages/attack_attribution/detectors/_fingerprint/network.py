"""A small perceptron that answers several questions about a tile. Only training needs torch."""

import math
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import ClassVar, Self, TypeAlias

import numpy as np

from forensic_core.estimator import Method, State

#: Standardised features are cut here, so that an image unlike any other cannot shout.
LARGEST_FEATURE = 5.0
BATCH = 256
#: The share of the learning rate for a network that starts from another.
GENTLY = 0.15

#: For each head, (n, answers) shares. A row of zeros teaches nothing.
Targets: TypeAlias = Mapping[str, np.ndarray]
#: A weight and a bias for each.
Layers: TypeAlias = list[list[np.ndarray]]


@dataclass(kw_only=True)
class Network(Method):
    version: ClassVar[int] = 2

    width: int = 256
    epochs: int = 20
    learning_rate: float = 3e-3
    weight_decay: float = 0.3
    dropout: float = 0.1
    seed: int = 0

    @classmethod
    def migrate(cls, version: int, settings: State, learned: State) -> tuple[State, State]:
        return settings, {"joint_layers_": [], **learned}

    def fit(
        self,
        features: np.ndarray,
        targets: Targets,
        start: "Network | None" = None,
        squares: tuple[np.ndarray, Targets] | None = None,
    ) -> Self:
        """Learn one softmax head for each target, from (n, features).

        `squares` holds (m, tiles, features) and their targets, from which it learns `jointly`.
        With `start`, a network of this width, it goes on gently from that one's weights.
        """
        import torch

        from attack_attribution.detectors._fingerprint.trainable import Perceptron
        from forensic_core import training

        self.heads_ = {name: target.shape[1] for name, target in targets.items()}
        self.mean_: np.ndarray = start.mean_ if start else features.mean(axis=0)
        self.scale_: np.ndarray = start.scale_ if start else features.std(axis=0) + np.float32(1e-3)
        grouped, their_targets = squares or (features[:0, None], {"": features[:0]})
        wanted, group_wanted = (
            np.concatenate(list(each.values()), axis=1, dtype=np.float32)
            for each in (targets, their_targets)
        )

        def batches(rng: np.random.Generator) -> Iterator[training.Batch]:
            count = math.ceil(len(features) / BATCH)
            orders = (np.array_split(rng.permutation(len(x)), count) for x in (features, grouped))
            for rows, groups in zip(*orders, strict=True):
                tiles = np.vstack([features[rows], grouped[groups].reshape(-1, len(self.mean_))])
                yield self._standardise(tiles), wanted[rows], group_wanted[groups]

        def rate(epoch: int) -> float:
            decay = math.cos(math.pi / 2 * epoch / self.epochs) ** 2
            return self.learning_rate * min(decay, (epoch + 1) / 3) * (GENTLY if start else 1)

        with training.seeded(self.seed):
            network = Perceptron(len(self.mean_), self.width, [*self.heads_.values()], self.dropout)
        if start:
            kept = [*start._layers_for(self.heads_, start.layers_)]
            kept += start._layers_for(self.heads_, start.joint_layers_)
            for layer, (weight, bias) in zip(network.linear, kept, strict=False):
                training.import_weights(layer, {"weight": weight, "bias": bias})
        training.train(
            network,
            torch.optim.AdamW(network.parameters(), weight_decay=self.weight_decay, fused=True),
            batches=batches,
            epochs=self.epochs,
            loss=network.loss,
            rate=rate,
            seed=self.seed,
        )
        layers = [list(training.export_weights(layer).values()) for layer in network.linear]
        self.layers_: Layers = layers[:3]
        self.joint_layers_: Layers = layers[3:] if squares else []
        return self

    def logits(self, features: np.ndarray) -> dict[str, np.ndarray]:
        """Each head's (..., answers) logits for (..., features)."""
        return self.separately(self.hidden(features))

    def hidden(self, features: np.ndarray) -> np.ndarray:
        """(..., width) what the heads read."""
        values = self._standardise(features).reshape(-1, features.shape[-1])
        return _through(self.layers_[:-1], values).reshape(*features.shape[:-1], -1)

    def separately(self, hidden: np.ndarray) -> dict[str, np.ndarray]:
        return self._heads(self.layers_[-1], hidden)

    def jointly(self, hidden: np.ndarray) -> dict[str, np.ndarray]:
        """Each head's (answers,) logits for the (tiles, width) of one image.

        A faint attack leaves every tile in doubt, and so the mean of their logits too. The mean of
        what they saw holds less noise, and can settle the matter.
        """
        seen = _through(self.joint_layers_[:-1], hidden.mean(axis=0))
        return self._heads(self.joint_layers_[-1], seen)

    def _heads(self, layer: list[np.ndarray], values: np.ndarray) -> dict[str, np.ndarray]:
        weight, bias = layer
        logits, ends = (values @ weight.T + bias).astype(float), np.cumsum([*self.heads_.values()])
        return dict(zip(self.heads_, np.split(logits, ends[:-1], axis=-1), strict=True))

    def _layers_for(self, heads: Mapping[str, int], layers: Layers) -> Layers:
        """In the last, its own rows for the heads that are as its own, and zeros for the others."""
        starts = dict(zip(self.heads_, np.cumsum([0, *self.heads_.values()]), strict=False))
        rows = np.concatenate(
            [
                starts[name] + np.arange(size)
                if self.heads_.get(name) == size and name != "victim"
                else np.full(size, -1)
                for name, size in heads.items()
            ]
        )
        last = ([np.concatenate([x, 0 * x[:1]])[rows] for x in layer] for layer in layers[-1:])
        return [*layers[:-1], *last]

    def _standardise(self, features: np.ndarray) -> np.ndarray:
        return ((features - self.mean_) / self.scale_).clip(-LARGEST_FEATURE, LARGEST_FEATURE)


def _through(layers: Layers, values: np.ndarray) -> np.ndarray:
    for weight, bias in layers:
        values = np.maximum(values @ weight.T + bias, 0)
    return values
