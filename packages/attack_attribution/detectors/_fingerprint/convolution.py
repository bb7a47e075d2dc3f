"""A small convolutional network, which sees what JPEG leaves of an attack better than fixed
statistics do. Only training needs torch."""

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import ClassVar, Self

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from attack_attribution.detectors._fingerprint.features import CHUNK, opponent_planes
from attack_attribution.detectors._fingerprint.kernels import box_mean, tamed
from forensic_core.estimator import Method, State

#: Each layer's channels, kernel and stride. The first reads the eight planes of `front_end`.
LAYERS = ((32, 4, 2), (48, 3, 2), (48, 3, 1), (80, 3, 2), (80, 3, 1), (112, 3, 2), (112, 3, 1))
PLANES = 8
BATCH = 128
#: The share of tiles that are inverted, and that are transposed. Unlike mirroring, both keep the
#: phase of a victim's strides. They make a perturbation harder to learn by heart.
VARIED = 0.35


@dataclass(kw_only=True)
class Convolution(Method):
    version: ClassVar[int] = 2

    epochs: int = 6
    learning_rate: float = 4e-3
    weight_decay: float = 0.05
    seed: int = 0

    @classmethod
    def migrate(cls, version: int, settings: State, learned: State) -> tuple[State, State]:
        return settings, {"strides_": [2, 2, 1, 2, 1, 1], **learned}

    def fit(
        self,
        tiles: Sequence[np.ndarray],
        targets: Mapping[str, np.ndarray],
        everywhere: np.ndarray,
        checkpoint: Path | None = None,
    ) -> Self:
        """Learn to answer each (n, answers) target from uint8 tiles, and keep all but the answers.

        Where `everywhere` is true, each place in the tile is also asked whether it is attacked.
        """
        import torch

        from attack_attribution.detectors._fingerprint.muon import Muon
        from attack_attribution.detectors._fingerprint.trainable import Trainable, heads_loss
        from forensic_core import training

        sizes = [target.shape[1] for target in targets.values()]
        wanted = np.concatenate(list(targets.values()), axis=1, dtype=np.float32)
        attacked, shapes = targets["attacked"][:, 1], np.array([tile.shape[0] for tile in tiles])
        # Rates change and checkpoints are written once a round, so each is a part of an epoch.
        parts = math.ceil(len(tiles) / (200 * BATCH))
        rounds = self.epochs * parts

        def batches(rng: np.random.Generator) -> Iterator[training.Batch]:
            chosen = rng.permutation(len(tiles))[::parts]
            alike = (chosen[shapes[chosen] == side] for side in np.unique(shapes[chosen]))
            groups = [
                x for rows in alike for x in np.array_split(rows, math.ceil(len(rows) / BATCH))
            ]
            for rows in map(groups.__getitem__, rng.permutation(len(groups))):
                planes = torch.from_numpy(
                    front_end(np.stack([_varied(rng, tiles[x]) for x in rows]))
                )
                yield planes.permute(0, 3, 1, 2), wanted[rows], attacked[rows], everywhere[rows]

        def loss(
            outputs: torch.Tensor, answers: torch.Tensor, truth: torch.Tensor, asked: torch.Tensor
        ) -> torch.Tensor:
            logits, places = outputs[:, : sum(sizes)], outputs[:, sum(sizes) :]
            wrong = torch.nn.functional.softplus(places * (1 - 2 * truth[:, None])).mean(1)
            detection = heads_loss(logits[:, :2], answers[:, :2], [2])
            return 2 * detection + (wrong * asked).mean() + 0.3 * heads_loss(logits, answers, sizes)

        def rate(round_: int) -> float:
            return self.learning_rate * min((round_ + 1) / 3, 1, 1.5 * (1 - round_ / rounds))

        with training.seeded(self.seed):
            network = Trainable(PLANES, LAYERS, sum(sizes))
        training.train(
            network,
            Muon(network.parameters(), self.weight_decay),
            batches=batches,
            epochs=rounds,
            loss=loss,
            rate=rate,
            checkpoint=checkpoint,
            seed=self.seed,
        )
        self.layers_, self.strides_ = network.folded(), [stride for *_, stride in LAYERS]
        return self

    def describe(self, tiles: Sequence[np.ndarray]) -> np.ndarray:
        """(n, features) the last layer's mean and maximum, for uint8 tiles of one shape."""
        return np.concatenate(
            [self._describe(np.stack(tiles[i : i + CHUNK])) for i in range(0, len(tiles), CHUNK)]
        )

    def describe_many(self, tiles: Sequence[np.ndarray]) -> np.ndarray:
        """As `describe`, but through torch, which training has at hand and is quicker."""
        shards = (tiles[first : first + BATCH] for first in range(0, len(tiles), BATCH))
        return np.concatenate([*map(self._describe_in_torch, shards)])

    def _describe_in_torch(self, tiles: Sequence[np.ndarray]) -> np.ndarray:
        import torch

        from forensic_core import training

        values = torch.from_numpy(front_end(np.stack(tiles))).permute(0, 3, 1, 2)
        with training.mixed_precision():
            for (weight, bias), stride in zip(self.layers_, self.strides_, strict=True):
                filters = torch.tensor(weight).permute(3, 2, 0, 1)
                values = torch.conv2d(values, filters, torch.tensor(bias), stride, 1).relu_()
        return torch.cat([values.float().mean((2, 3)), values.float().amax((2, 3))], 1).numpy()

    def _describe(self, chunk: np.ndarray) -> np.ndarray:
        values = front_end(chunk)
        for (weight, bias), stride in zip(self.layers_, self.strides_, strict=True):
            values = np.maximum(convolve(values, weight, stride) + bias, 0)
        return np.concatenate([values.mean(axis=(1, 2)), values.max(axis=(1, 2))], axis=1)


def front_end(tiles: np.ndarray) -> np.ndarray:
    """(n, H, W, 3) uint8 to (n, H, W, 8): fine and medium detail with edges tamed, and colour."""
    planes = opponent_planes(tiles)
    near = box_mean(planes, 1)
    return tamed(planes, near, box_mean(near, 3))


def _varied(rng: np.random.Generator, tile: np.ndarray) -> np.ndarray:
    tile = 255 - tile if rng.random() < VARIED else tile
    return tile.swapaxes(0, 1) if rng.random() < VARIED else tile


def convolve(values: np.ndarray, weight: np.ndarray, stride: int) -> np.ndarray:
    """(n, H, W, C) by (kernel, kernel, C, channels), with a border of one zero."""
    padded = np.pad(values, [(0, 0), (1, 1), (1, 1), (0, 0)])
    windows = sliding_window_view(padded, weight.shape[:3], axis=(1, 2, 3))[
        :, ::stride, ::stride, 0
    ]
    columns = windows.reshape(-1, weight[..., 0].size)
    return (columns @ weight.reshape(-1, weight.shape[-1])).reshape(*windows.shape[:3], -1)
