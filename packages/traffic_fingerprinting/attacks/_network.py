"""What the neural attacks share: batching, training, resuming, and weights as plain arrays."""

import math
from abc import abstractmethod
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import torch
from torch import nn

from forensic_core import cache, training
from traffic_fingerprinting.attack import Attack
from traffic_fingerprinting.attacks._settings import require_positive
from traffic_fingerprinting.datasets.splitting import held_out
from traffic_fingerprinting.traces import TraceSet

_USUAL_EPOCHS = 30
_MOST_EPOCHS = 100
_FEWEST_UPDATES = 1200
_VALIDATION_SHARE = 0.1
_PREDICTION_BATCH = 128


@dataclass(kw_only=True)
class NetworkAttack(Attack):
    """Subclasses write `_build` and `_inputs`, and may change `_optimizer` and `_rate`."""

    epochs: int | None = None  # None: 30, and up to 100 where that gives too few updates
    batch_size: int | None = None  # None: 128, and down to 16 on small sets
    learning_rate: float = 0.002
    patience: int | None = None  # if set, stop early on a tenth of the training traces

    def __post_init__(self) -> None:
        require_positive(self, "epochs", "batch_size", "patience")

    @abstractmethod
    def _build(self, classes: int) -> nn.Module:
        """An untrained network from a batch of `_inputs` to class logits."""

    @abstractmethod
    def _inputs(self, traces: TraceSet) -> np.ndarray:
        """The float32 inputs for one batch of traces."""

    def _optimizer(self, network: nn.Module) -> torch.optim.Optimizer:
        return torch.optim.Adamax(network.parameters(), lr=self.learning_rate)

    def _rate(self, epoch: int) -> float:
        """The learning rate in this one of `self.epochs_` epochs."""
        return self.learning_rate

    def _fit(self, traces: TraceSet, targets: np.ndarray) -> None:
        labelled = traces.labelled(self.classes_[targets])
        held = np.zeros(len(traces), bool)
        if self.patience:
            held = held_out(labelled, _VALIDATION_SHARE, self.seed)
        rows = np.flatnonzero(~held)
        size = self.batch_size_ = self.batch_size or int(np.clip(len(rows) // 40, 16, 128))
        steps = max(len(rows) // max(size, 2), 1)  # batch norm cannot learn from one trace
        needed = np.clip(math.ceil(_FEWEST_UPDATES / steps), _USUAL_EPOCHS, _MOST_EPOCHS)
        self.epochs_ = self.epochs or int(needed)

        def batches(rows: np.ndarray, count: int) -> Iterator[training.Batch]:
            for batch in np.array_split(rows, count):
                yield self._inputs(traces.take(batch)), targets[batch]

        def validation() -> Iterator[training.Batch]:
            return batches(np.flatnonzero(held), math.ceil(held.sum() / size))

        with training.seeded(self.seed):
            network = self._build(len(self.classes_)).to(training.device())
        checkpoint = cache.cache_dir("checkpoints") / f"{self.fit_key(labelled)}.pt"
        training.train(
            network,
            self._optimizer(network),
            batches=lambda rng: batches(rng.permutation(rows), steps),
            epochs=self.epochs_,
            validation=validation if held.any() else None,
            rate=self._rate,
            patience=self.patience,
            exact=self.has_times_,  # bfloat16 would round 8.01 seconds to 8
            checkpoint=checkpoint,
            seed=self.seed,
        )
        self.weights_ = training.export_weights(network)
        checkpoint.unlink(missing_ok=True)

    def _scores(self, traces: TraceSet) -> np.ndarray:
        with training.seeded(self.seed):
            network = training.import_weights(self._build(len(self.classes_)), self.weights_)
        batches = np.array_split(np.arange(len(traces)), math.ceil(len(traces) / _PREDICTION_BATCH))
        logits = training.outputs(network, (self._inputs(traces.take(rows)) for rows in batches))
        return np.exp(logits.astype(np.float64) - logits.max(axis=1, keepdims=True))
