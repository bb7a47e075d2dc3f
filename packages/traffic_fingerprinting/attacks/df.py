"""Deep Fingerprinting (Sirinam et al., CCS 2018)."""

import math
from dataclasses import dataclass
from typing import ClassVar

import numpy as np
import torch
from torch import nn

from traffic_fingerprinting.attacks._network import NetworkAttack
from traffic_fingerprinting.attacks._settings import fitted_length, require_positive
from traffic_fingerprinting.symbols import LARGEST
from traffic_fingerprinting.traces import TraceSet

_FILTERS = (32, 64, 128, 256)
_WIDTH, _STRIDE = 8, 4
_HIDDEN = 512


@dataclass(kw_only=True)
class DF(NetworkAttack):
    """A 1-D convolutional network over directions, with sizes as a second channel if known."""

    version: ClassVar[int] = 1

    length: int | None = None  # packets read; None fits it to the training traces
    block_dropout: float = 0.1

    def __post_init__(self) -> None:
        super().__post_init__()
        require_positive(self, "length")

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
        # Rows one pixel high: torch's 2-D kernels, channels last, are its quickest on a CPU.
        channels = [traces.head(row, self.length_) for row in np.atleast_2d(self._values(traces))]
        return np.stack(channels, axis=-1)[:, None].transpose(0, 3, 1, 2)

    def _build(self, classes: int) -> nn.Module:
        layers: list[nn.Module] = []
        channels, length = self.channels_, self.length_
        for filters in _FILTERS:
            for _ in range(2):
                layers += [
                    nn.ZeroPad2d((_WIDTH // 2 - 1, _WIDTH // 2, 0, 0)),
                    nn.Conv2d(channels, filters, (1, _WIDTH), bias=False),
                    nn.BatchNorm2d(filters),
                    nn.ELU() if filters == _FILTERS[0] else nn.ReLU(),
                ]
                channels = filters
            # Keras's "same" pooling.
            pooled = math.ceil(length / _STRIDE)
            spare = (pooled - 1) * _STRIDE + _WIDTH - length
            layers += [
                nn.ConstantPad2d((spare // 2, spare - spare // 2, 0, 0), -math.inf),
                nn.MaxPool2d((1, _WIDTH), (1, _STRIDE)),
                nn.Dropout(self.block_dropout),
            ]
            length = pooled
        layers.append(nn.Flatten())
        for inputs, dropout in (channels * length, 0.7), (_HIDDEN, 0.5):
            layers += [nn.Linear(inputs, _HIDDEN), nn.BatchNorm1d(_HIDDEN), nn.ReLU()]
            layers.append(nn.Dropout(dropout))
        network = nn.Sequential(*layers, nn.Linear(_HIDDEN, classes))
        for layer in network:
            if isinstance(layer, nn.Linear | nn.Conv2d):
                nn.init.xavier_uniform_(layer.weight)
        return network.to(memory_format=torch.channels_last)
