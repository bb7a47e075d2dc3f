"""Var-CNN (Bhat et al., PETS 2019): dilated causal ResNets over directions and over times."""

from dataclasses import dataclass
from typing import ClassVar

import numpy as np
import torch
from torch import Tensor, nn

from traffic_fingerprinting.attacks._network import PacketNetwork
from traffic_fingerprinting.traces import TraceSet

_METADATA_UNITS, _HIDDEN_UNITS = 32, 1024


@dataclass(kw_only=True)
class VarCNN(PacketNetwork):
    """The mean answer of two networks: one reads directions, and one the gaps between packets.

    Both also read the trace's totals. Without times there is only the first.

    Args:
        width: The channels of the first stage, which double in each of the next three.
    """

    uses_times: ClassVar[bool] = True

    width: int = 64

    def _fit(self, traces: TraceSet, targets: np.ndarray) -> None:
        totals = metadata(traces)
        self.mean_, self.scale_ = totals.mean(axis=0), np.maximum(totals.std(axis=0), 1e-6)
        super()._fit(traces, targets)

    def _values(self, traces: TraceSet) -> np.ndarray:
        channels = np.atleast_2d(super()._values(traces))
        if traces.times is None:
            return channels
        gaps = np.diff(traces.times, prepend=0)
        gaps[traces.offsets[:-1]] = 0
        return np.vstack([channels, gaps])

    def _inputs(self, traces: TraceSet) -> np.ndarray:
        """(n, totals + channels * length): the training loop takes a single array."""
        totals = (metadata(traces) - self.mean_) / self.scale_
        packets = super()._inputs(traces).reshape(len(traces), -1)
        return np.hstack([totals, packets], dtype=np.float32)

    def _build(self, classes: int) -> nn.Module:
        groups = [self.channels_ - 1, 1] if self.has_times_ else [self.channels_]
        ensemble = _Ensemble(groups, len(self.mean_), self.width, classes)
        return ensemble.to(memory_format=torch.channels_last)

    def _loss(self, outputs: Tensor, targets: Tensor) -> Tensor:
        """Each network has its own loss, as if they were trained apart."""
        return nn.functional.cross_entropy(outputs, targets[:, None].expand(-1, outputs.shape[2]))

    def _scores(self, traces: TraceSet) -> np.ndarray:
        return torch.from_numpy(self._outputs(traces)).double().softmax(dim=1).mean(dim=2).numpy()


def metadata(traces: TraceSet) -> np.ndarray:
    """(n, 7) packets in all, in and out, the two shares, seconds, and seconds for each packet.

    Traces without times lack the last two.
    """
    packets, outgoing = traces.lengths, traces.sums(traces.sizes > 0)
    columns = [packets, packets - outgoing, outgoing, 1 - outgoing / packets, outgoing / packets]
    if traces.times is not None:
        seconds = traces.durations
        columns += [seconds, seconds / packets]
    return np.column_stack(columns)


class _Ensemble(nn.Module):
    """A network for each group of input channels. Gives (n, classes, networks) logits."""

    def __init__(self, groups: list[int], totals: int, width: int, classes: int) -> None:
        super().__init__()
        self.groups, self.totals = groups, totals
        self.members = nn.ModuleList(_Member(group, totals, width, classes) for group in groups)

    def forward(self, inputs: Tensor) -> Tensor:
        totals, packets = inputs[:, : self.totals], inputs[:, self.totals :]
        parts = packets.reshape(len(inputs), sum(self.groups), 1, -1).split(self.groups, dim=1)
        logits = [member(part, totals) for member, part in zip(self.members, parts, strict=True)]
        return torch.stack(logits, dim=2)


class _Member(nn.Module):
    """ResNet-18 over packets, joined with a dense layer over the totals."""

    def __init__(self, channels: int, totals: int, width: int, classes: int) -> None:
        super().__init__()
        stem = nn.Conv2d(channels, width, (1, 7), (1, 2), (0, 3), bias=False)
        layers = [stem, nn.BatchNorm2d(width), nn.ReLU(), nn.MaxPool2d((1, 3), (1, 2), (0, 1))]
        features = width
        for stage in range(4):
            inputs, features = features, width * 2**stage
            layers.append(
                _CausalBlock(inputs, features, (1, 2), stride=2 if stage else 1, project=True)
            )
            layers.append(_CausalBlock(features, features, (4, 8), stride=1, project=False))
        self.packets = nn.Sequential(*layers, nn.AdaptiveAvgPool2d(1), nn.Flatten())
        self.totals = nn.Sequential(*_dense(totals, _METADATA_UNITS))
        hidden = _dense(features + _METADATA_UNITS, _HIDDEN_UNITS)
        self.head = nn.Sequential(*hidden, nn.Dropout(0.5), nn.Linear(_HIDDEN_UNITS, classes))

    def forward(self, packets: Tensor, totals: Tensor) -> Tensor:
        return self.head(torch.cat([self.packets(packets), self.totals(totals)], dim=1))


class _CausalBlock(nn.Module):
    """A residual block of two causal convolutions of width 3."""

    def __init__(
        self, inputs: int, outputs: int, dilations: tuple[int, int], stride: int, project: bool
    ) -> None:
        super().__init__()
        self.residual = nn.Sequential(
            *_causal(inputs, outputs, 3, stride, dilations[0]),
            nn.ReLU(),
            *_causal(outputs, outputs, 3, 1, dilations[1]),
        )
        self.shortcut = nn.Sequential(*(_causal(inputs, outputs, 1, stride, 1) if project else []))

    def forward(self, inputs: Tensor) -> Tensor:
        return torch.relu(self.residual(inputs) + self.shortcut(inputs))


def _causal(inputs: int, outputs: int, width: int, stride: int, dilation: int) -> list[nn.Module]:
    return [
        nn.ZeroPad2d((dilation * (width - 1), 0, 0, 0)),
        nn.Conv2d(inputs, outputs, (1, width), (1, stride), dilation=(1, dilation), bias=False),
        nn.BatchNorm2d(outputs),
    ]


def _dense(inputs: int, outputs: int) -> list[nn.Module]:
    return [nn.Linear(inputs, outputs), nn.BatchNorm1d(outputs), nn.ReLU()]
