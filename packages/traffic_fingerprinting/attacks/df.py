"""Deep Fingerprinting (Sirinam et al., CCS 2018)."""

import math
from dataclasses import dataclass

import torch
from torch import nn

from traffic_fingerprinting.attacks._network import PacketNetwork

_FILTERS = (32, 64, 128, 256)
_WIDTH, _STRIDE = 8, 4
_HIDDEN = 512


@dataclass(kw_only=True)
class DF(PacketNetwork):
    """A 1-D convolutional network over directions, with sizes as a second channel if known.

    Args:
        block_dropout: The share of activations dropped after each block of convolutions.
    """

    learning_rate: float = 0.002
    block_dropout: float = 0.1

    def _optimizer(self, network: nn.Module) -> torch.optim.Optimizer:
        return torch.optim.Adamax(network.parameters(), lr=self.learning_rate)

    def _rate(self, epoch: int) -> float:
        return self.learning_rate

    def _build(self, classes: int) -> nn.Module:
        layers, features = convolutional_blocks(self.channels_, self.length_, self.block_dropout)
        for inputs, dropout in (features, 0.7), (_HIDDEN, 0.5):
            layers += [nn.Linear(inputs, _HIDDEN), nn.BatchNorm1d(_HIDDEN), nn.ReLU()]
            layers.append(nn.Dropout(dropout))
        network = nn.Sequential(*layers, nn.Linear(_HIDDEN, classes))
        for layer in network:
            if isinstance(layer, nn.Linear | nn.Conv2d):
                nn.init.xavier_uniform_(layer.weight)
        return network.to(memory_format=torch.channels_last)


def convolutional_blocks(channels: int, length: int, dropout: float) -> tuple[list[nn.Module], int]:
    """DF's layers from (n, channels, 1, length) to (n, features), and the number of features."""
    layers: list[nn.Module] = []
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
            nn.Dropout(dropout),
        ]
        length = pooled
    return [*layers, nn.Flatten()], channels * length
