"""Robust Fingerprinting (Shen et al., USENIX Security 2023): a network over traffic per slot."""

from dataclasses import dataclass
from itertools import pairwise
from typing import ClassVar

import numpy as np
import torch
from torch import nn

from forensic_core.errors import UserError
from traffic_fingerprinting.attack import fitted_length
from traffic_fingerprinting.attacks._network import NetworkAttack
from traffic_fingerprinting.symbols import LARGEST
from traffic_fingerprinting.traces import TraceSet

_PACKETS = 5000
_MIN_SLOTS, _MAX_SLOTS = 128, 1800
_LONGEST_DURATION = 80.0


@dataclass(kw_only=True)
class RobustFingerprinting(NetworkAttack):
    """Counts packets by direction and time slot, with bytes as a second channel if known.

    Args:
        slots: The number of time slots. By default about one for each packet, up to 1,800.
        duration: The seconds that they span. By default it fits the training traces, up to 80.
    """

    needs_times: ClassVar[bool] = True

    learning_rate: float = 5e-4
    slots: int | None = None
    duration: float | None = None

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.duration is not None and not self.duration > 0:
            raise UserError(f"rf's duration must be positive, not {self.duration}.")
        if self.slots is not None and self.slots < _MIN_SLOTS:
            raise UserError(f"rf needs at least {_MIN_SLOTS} slots, not {self.slots}.")

    def _fit(self, traces: TraceSet, targets: np.ndarray) -> None:
        usual = np.quantile(traces.durations, 0.95)
        self.duration_ = self.duration or float(np.clip(usual, 1e-3, _LONGEST_DURATION))
        self.slots_ = self.slots or int(np.clip(fitted_length(traces), _MIN_SLOTS, _MAX_SLOTS))
        self.channels_ = 1 + traces.has_sizes
        super()._fit(traces, targets)

    def _inputs(self, traces: TraceSet) -> np.ndarray:
        return aggregation_matrices(traces, self.slots_, self.duration_)

    def _optimizer(self, network: nn.Module) -> torch.optim.Optimizer:
        return torch.optim.Adam(network.parameters(), lr=self.learning_rate, weight_decay=1e-3)

    def _rate(self, epoch: int) -> float:
        return self.learning_rate * 0.2 ** (epoch / self.epochs_)

    def _build(self, classes: int) -> nn.Module:
        def convolutions(kernel: tuple[int, int], *channels: int) -> list[nn.Module]:
            layers: list[nn.Module] = []
            for inputs, outputs in pairwise(channels):
                convolution = nn.Conv2d(inputs, outputs, kernel, padding=(kernel[0] // 2, 1))
                nn.init.kaiming_normal_(convolution.weight, mode="fan_out")
                layers += [convolution, nn.BatchNorm2d(outputs), nn.ReLU()]
            return layers

        network = nn.Sequential(
            *convolutions((3, 6), self.channels_, 32, 32),
            nn.MaxPool2d((1, 3)),
            nn.Dropout(0.1),
            *convolutions((3, 6), 32, 64, 64),
            nn.MaxPool2d((2, 2)),
            nn.Dropout(0.1),
            nn.Flatten(),
            nn.Unflatten(1, (32, 1, -1)),  # the source joins each two channels end to end
            *convolutions((1, 3), 32, 128, 128),
            nn.MaxPool2d((1, 3)),
            nn.Dropout(0.3),
            *convolutions((1, 3), 128, 256, 256),
            nn.MaxPool2d((1, 3)),
            nn.Dropout(0.3),
            *convolutions((1, 3), 256, 512, classes),
            nn.AdaptiveAvgPool2d(1),
            nn.Flatten(),
        )
        return network.to(memory_format=torch.channels_last)


def aggregation_matrices(traces: TraceSet, slots: int, duration: float) -> np.ndarray:
    """(n, channels, 2, slots) float32, outgoing first. The last slot takes all that is later."""
    matrices = np.zeros((len(traces), 1 + traces.has_sizes, 2, slots), np.float32)
    for matrix, (sizes, times) in zip(matrices, traces, strict=True):
        assert times is not None
        sizes = sizes[:_PACKETS]
        slot = (np.clip(times[:_PACKETS] / duration, 0, 1) * (slots - 1)).astype(int)
        for channel, weights in zip(matrix, (None, np.abs(sizes) / LARGEST), strict=False):
            channel[:] = np.bincount((sizes < 0) * slots + slot, weights, 2 * slots).reshape(2, -1)
    return matrices
