"""Base classes of the neural attacks: batching, training, and weights as plain arrays."""

import math
from abc import abstractmethod
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor, nn

from forensic_core import cache, training
from traffic_fingerprinting.attack import Attack, fitted_length
from traffic_fingerprinting.datasets.splitting import held_out
from traffic_fingerprinting.symbols import LARGEST
from traffic_fingerprinting.traces import TraceSet

_USUAL_EPOCHS = 30
_MAX_EPOCHS = 100
_MIN_UPDATES = 1200
_VALIDATION_SHARE = 0.1
_PREDICTION_BATCH = 128


@dataclass(kw_only=True)
class NetworkAttack(Attack):
    """An attack that trains a network. Subclasses write `_build` and `_inputs`.

    Args:
        epochs: By default 30, and up to 100 where that would give too few updates.
        batch_size: By default 128, and down to 16 on small sets.
        learning_rate: The optimiser's, in the first epoch.
        patience: If set, a tenth of the traces is held out, and training stops after this many
            epochs without a lower loss on them.
    """

    epochs: int | None = None
    batch_size: int | None = None
    learning_rate: float = 0.001
    patience: int | None = None

    @abstractmethod
    def _build(self, classes: int) -> nn.Module:
        """An untrained network from a batch of `_inputs` to class logits."""

    @abstractmethod
    def _inputs(self, traces: TraceSet) -> np.ndarray:
        """The float32 inputs for one batch of traces."""

    def _optimizer(self, network: nn.Module) -> torch.optim.Optimizer:
        return torch.optim.Adam(network.parameters(), lr=self.learning_rate)

    def _rate(self, epoch: int) -> float:
        """The learning rate in this one of `self.epochs_` epochs: half a cosine."""
        return self.learning_rate * (1 + math.cos(math.pi * epoch / self.epochs_)) / 2

    def _loss(self, outputs: Tensor, targets: Tensor) -> Tensor:
        return nn.functional.cross_entropy(outputs, targets)

    def _order(self, targets: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        """The order in which one epoch meets the training traces."""
        return rng.permutation(len(targets))

    def _fit(self, traces: TraceSet, targets: np.ndarray) -> None:
        labelled = traces.labelled(self.classes_[targets])
        held = np.zeros(len(traces), bool)
        if self.patience:
            held = held_out(labelled, _VALIDATION_SHARE, self.seed)
        rows = np.flatnonzero(~held)
        size = self.batch_size_ = self.batch_size or int(np.clip(len(rows) // 40, 16, 128))
        steps = max(len(rows) // max(size, 2), 1)  # batch norm cannot learn from one trace
        needed = np.clip(math.ceil(_MIN_UPDATES / steps), _USUAL_EPOCHS, _MAX_EPOCHS)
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
            batches=lambda rng: batches(rows[self._order(targets[rows], rng)], steps),
            epochs=self.epochs_,
            loss=self._loss,
            validation=validation if held.any() else None,
            rate=self._rate,
            patience=self.patience,
            exact=self.has_times_,  # bfloat16 would round 8.01 seconds to 8
            checkpoint=checkpoint,
            seed=self.seed,
        )
        self.weights_ = training.export_weights(network)
        checkpoint.unlink(missing_ok=True)

    def _outputs(self, traces: TraceSet) -> np.ndarray:
        with training.seeded(self.seed):
            network = training.import_weights(self._build(len(self.classes_)), self.weights_)
        batches = np.array_split(np.arange(len(traces)), math.ceil(len(traces) / _PREDICTION_BATCH))
        return training.outputs(network, (self._inputs(traces.take(rows)) for rows in batches))

    def _scores(self, traces: TraceSet) -> np.ndarray:
        logits = self._outputs(traces)
        return np.exp(logits.astype(np.float64) - logits.max(axis=1, keepdims=True))


@dataclass(kw_only=True)
class PacketNetwork(NetworkAttack):
    """A network over a trace's first packets: their directions, and their sizes if known.

    Args:
        length: The packets read. By default, enough for nine training traces in ten, up to 5,000.
    """

    length: int | None = None

    def _values(self, traces: TraceSet) -> np.ndarray:
        """What the network sees of each packet: (packets,) or (channels, packets)."""
        directions = np.sign(traces.sizes)
        if not traces.has_sizes:
            return directions
        # The root keeps small requests apart, and offloaded frames within reach.
        return np.array([directions, directions * np.sqrt(np.abs(traces.sizes) / LARGEST)])

    def _fit(self, traces: TraceSet, targets: np.ndarray) -> None:
        self.length_ = self.length or fitted_length(traces)
        self.channels_ = len(np.atleast_2d(self._values(traces.take([0]))))
        super()._fit(traces, targets)

    def _inputs(self, traces: TraceSet) -> np.ndarray:
        """(n, channels, 1, length): torch's 2-D kernels, channels last, are quickest on a CPU."""
        channels = [traces.head(row, self.length_) for row in np.atleast_2d(self._values(traces))]
        return np.stack(channels, axis=-1)[:, None].transpose(0, 3, 1, 2)
