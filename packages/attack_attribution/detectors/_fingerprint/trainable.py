"""The torch side of the two small networks, which only training imports."""

from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor, nn

#: How much a square's tiles count one by one, beside the square.
TILES_IN_SQUARES = 0.3


class Trainable(nn.Module):
    """Gives the heads' logits, and after them the odds of an attack at each place."""

    def __init__(self, planes: int, layers: Sequence[tuple[int, int, int]], answers: int) -> None:
        super().__init__()
        blocks = []
        for channels, kernel, stride in layers:
            convolution = nn.Conv2d(planes, channels, kernel, stride, 1, bias=False)
            blocks.append(nn.Sequential(convolution, nn.BatchNorm2d(channels), nn.ReLU(True)))
            planes = channels
        self.blocks = nn.Sequential(*blocks).to(memory_format=torch.channels_last)
        self.heads, self.places = nn.Linear(2 * planes, answers), nn.Linear(planes, 1)

    def forward(self, planes: Tensor) -> Tensor:
        values = self.blocks(planes).flatten(2).transpose(1, 2)
        pooled = torch.cat([values.mean(1), values.amax(1)], 1)
        return torch.cat([self.heads(pooled), self.places(values)[..., 0]], 1)

    def folded(self) -> list[list[np.ndarray]]:
        """Each layer's (kernel, kernel, planes, channels) weights and bias, batch norm included."""
        layers = []
        for block in self.blocks.eval().cpu():
            fused = nn.utils.fuse_conv_bn_eval(block[0], block[1])  # type: ignore[index]
            weight, bias = (value.detach().numpy() for value in fused.parameters())
            layers.append([np.ascontiguousarray(weight.transpose(2, 3, 1, 0)), bias])
        return layers


class Perceptron(nn.Module):
    """Gives each tile's hidden layer. Its `loss` asks the heads, of tiles and of their squares."""

    def __init__(self, features: int, width: int, sizes: list[int], dropout: float) -> None:
        super().__init__()
        inputs, outputs = [features, *[width] * 4], [width, width, sum(sizes), width, sum(sizes)]
        #: Two hidden layers and the heads for a tile, then one and the heads for a square.
        self.linear = nn.ModuleList(map(nn.Linear, inputs, outputs))
        self.sizes, self.dropout, self.less = sizes, nn.Dropout(dropout), nn.Dropout(dropout / 2)

    def forward(self, features: Tensor) -> Tensor:
        return self.linear[1](self.dropout(self.linear[0](features).relu())).relu()

    def loss(self, hidden: Tensor, answers: Tensor, of_squares: Tensor) -> Tensor:
        """The first rows are single tiles with `answers`, and the others the squares' tiles."""
        logits, singles = self.linear[2](self.dropout(hidden)), len(answers)
        total = heads_loss(logits[:singles], answers, self.sizes)
        if not len(of_squares):
            return total
        squares = hidden[singles:].unflatten(0, (len(of_squares), -1))
        joint = self.linear[4](self.linear[3](self.less(squares.mean(1))).relu())
        of_tiles = of_squares.repeat_interleave(squares.shape[1], 0)
        apart = heads_loss(logits[singles:], of_tiles, self.sizes)
        return total + heads_loss(joint, of_squares, self.sizes) + TILES_IN_SQUARES * apart


def heads_loss(logits: Tensor, answers: Tensor, sizes: list[int]) -> Tensor:
    """The summed cross-entropy of several softmax heads that lie side by side."""
    logs = torch.cat([head.log_softmax(1) for head in logits.split(sizes, 1)], 1)
    return -(answers * logs).sum(1).mean()
