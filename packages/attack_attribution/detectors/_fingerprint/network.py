"""A small perceptron that answers several questions about a tile. Only training needs torch."""

import math
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Self

import numpy as np

from forensic_core.estimator import Method

#: Standardised features are cut here, so that an image unlike any other cannot shout.
LARGEST_FEATURE = 5.0
BATCH = 256
#: The share of the learning rate for a network that starts from another.
GENTLY = 0.15


@dataclass(kw_only=True)
class Network(Method):
    width: int = 256
    epochs: int = 20
    learning_rate: float = 3e-3
    weight_decay: float = 0.3
    dropout: float = 0.1
    seed: int = 0

    def fit(
        self,
        features: np.ndarray,
        targets: Mapping[str, np.ndarray],
        start: "Network | None" = None,
    ) -> Self:
        """Learn one softmax head for each (n, answers) target. A row of zeros teaches nothing.

        With `start`, a network of this width, it goes on gently from that one's weights.
        """
        import torch
        from torch import nn

        from attack_attribution.detectors._fingerprint.trainable import heads_loss
        from forensic_core import training

        self.layers_: list[list[np.ndarray]]
        self.heads_ = {name: target.shape[1] for name, target in targets.items()}
        self.mean_, self.scale_ = features.mean(axis=0), features.std(axis=0) + np.float32(1e-3)
        if start:
            self.mean_, self.scale_ = start.mean_, start.scale_
        inputs, sizes = self._standardise(features), list(self.heads_.values())
        wanted = np.concatenate(list(targets.values()), axis=1, dtype=np.float32)

        def batches(rng: np.random.Generator) -> Iterator[training.Batch]:
            for rows in np.array_split(rng.permutation(len(inputs)), -(-len(inputs) // BATCH)):
                yield inputs[rows], wanted[rows]

        def rate(epoch: int) -> float:
            decay = math.cos(math.pi / 2 * epoch / self.epochs) ** 2
            return self.learning_rate * min(decay, (epoch + 1) / 3) * (GENTLY if start else 1)

        with training.seeded(self.seed):
            widths = [inputs.shape[1], self.width, self.width, sum(sizes)]
            first, second, last = map(nn.Linear, widths, widths[1:])
        if start:
            kept = [*start.layers_[:2], start._last_layer_for(self.heads_)]
            for layer, (weight, bias) in zip((first, second, last), kept, strict=True):
                training.import_weights(layer, {"weight": weight, "bias": bias})
        between = nn.Sequential(nn.ReLU(), nn.Dropout(self.dropout))
        layers = nn.Sequential(first, between, second, between, last)
        optimizer = torch.optim.AdamW(
            layers.parameters(), weight_decay=self.weight_decay, fused=True
        )
        training.train(
            layers,
            optimizer,
            batches=batches,
            epochs=self.epochs,
            loss=lambda logits, answers: heads_loss(logits, answers, sizes),
            rate=rate,
            seed=self.seed,
        )
        self.layers_ = [list(training.export_weights(x).values()) for x in (first, second, last)]
        return self

    def logits(self, features: np.ndarray) -> dict[str, np.ndarray]:
        """Each head's (..., answers) logits for (..., features)."""
        values = self._standardise(features).reshape(-1, features.shape[-1])
        for weight, bias in self.layers_[:-1]:
            values = np.maximum(values @ weight.T + bias, 0)
        weight, bias = self.layers_[-1]
        values = (values @ weight.T + bias).reshape(*features.shape[:-1], -1).astype(float)
        ends = np.cumsum(list(self.heads_.values()))
        return dict(zip(self.heads_, np.split(values, ends[:-1], axis=-1), strict=True))

    def _last_layer_for(self, heads: Mapping[str, int]) -> list[np.ndarray]:
        """Its own rows for the heads that are as its own, and zeros for the others."""
        starts = dict(zip(self.heads_, np.cumsum([0, *self.heads_.values()]), strict=False))
        rows = np.concatenate(
            [
                starts[name] + np.arange(size)
                if self.heads_.get(name) == size and name != "victim"
                else np.full(size, -1)
                for name, size in heads.items()
            ]
        )
        return [np.concatenate([part, 0 * part[:1]])[rows] for part in self.layers_[-1]]

    def _standardise(self, features: np.ndarray) -> np.ndarray:
        return ((features - self.mean_) / self.scale_).clip(-LARGEST_FEATURE, LARGEST_FEATURE)
