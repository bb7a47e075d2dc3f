"""The start of an ImageNet ResNet18, fine-tuned to see attacks in a tile.

It is trained in torch, as `resnet.TrunkModule`. Scanning runs it in ONNX Runtime, which starts far
sooner than torch. The graph is built here from plain arrays, so a model file holds no graph.
"""

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any, Self, TypeVar

import numpy as np

from attack_attribution.detectors._features.statistics import residual_planes
from attack_attribution.images.reading.scales import IMAGENET_DEVIATION, IMAGENET_MEAN
from forensic_core.estimator import Method
from forensic_core.fanout import fan_out

S = TypeVar("S")

BATCH = 128
#: The learning rate is set, and a checkpoint written, after so many shards.
SHARDS_IN_ROUND = 3
_MEAN = 255 * np.array(IMAGENET_MEAN, np.float32)
_DEVIATION = 255 * np.array(IMAGENET_DEVIATION, np.float32)


@dataclass(kw_only=True)
class Trunk(Method):
    """The first block of each of ResNet18's first three stages, behind two stems.

    The pretrained stem reads RGB. A new one reads the residual planes, whose fine detail the
    pretrained stem's pooling would lose.

    Settings:
        learning_rate: Muon's peak rate for the pretrained layers.
    """

    learning_rate: float = 1e-3
    weight_decay: float = 0.03
    seed: int = 0

    def fit(
        self,
        shards: Sequence[S],
        load: Callable[[S], tuple[list[np.ndarray], np.ndarray]],
        sizes: list[int],
        checkpoint: Path | None = None,
    ) -> Self:
        """Fine-tune in one pass over the shards, and keep all but the heads.

        Args:
            load: Returns a shard's uint8 tiles, and their (n, answers) soft labels.
            sizes: The number of answers of each softmax head.
        """
        import torch

        from attack_attribution.detectors._networks import modules, resnet
        from attack_attribution.detectors._networks.muon import Muon
        from forensic_core import training

        rounds = math.ceil(len(shards) / SHARDS_IN_ROUND)

        def batches(rng: np.random.Generator) -> Iterator[training.Batch]:
            chosen = shards[training.epoch_of(rng) * SHARDS_IN_ROUND :][:SHARDS_IN_ROUND]
            for tiles, wanted in fan_out(load, chosen):
                sides = np.array([len(tile) for tile in tiles])
                for side in np.unique(sides):
                    alike = np.flatnonzero(sides == side)
                    for rows in np.array_split(alike, math.ceil(len(alike) / BATCH)):
                        planes = np.concatenate(inputs(np.stack([tiles[x] for x in rows])), axis=3)
                        yield torch.from_numpy(planes).permute(0, 3, 1, 2), wanted[rows]

        def rate(round_: int) -> float:
            return self.learning_rate * min((round_ + 1) / 2, 1, 1.4 * (1 - round_ / rounds))

        with training.seeded(self.seed):
            network = resnet.TrunkModule(sum(sizes))
        training.train(
            network,
            Muon(network.parameter_groups(), self.weight_decay),
            batches=batches,
            epochs=rounds,
            loss=lambda logits, wanted: modules.cross_entropy(logits, wanted, sizes).mean(),
            rate=rate,
            checkpoint=checkpoint,
            seed=self.seed,
        )
        #: Each convolution's weight and bias, with its batch norm folded in.
        self.layers_ = network.folded()
        return self

    def describe(self, tiles: np.ndarray) -> np.ndarray:
        """Return (n, features), the mean of each stage, for (n, height, width, 3) uint8 tiles."""
        rgb, residual = inputs(tiles)
        return self._session.run(None, {"rgb": rgb, "residual": residual})[0][..., 0, 0]

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if name != "_session"}

    @cached_property
    def _session(self) -> Any:
        import onnxruntime

        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = 1  # images are shared among processes instead
        onnxruntime.disable_telemetry_events()
        return onnxruntime.InferenceSession(_graph(self.layers_), options, ["CPUExecutionProvider"])


def inputs(tiles: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the normalized RGB and the residual planes of uint8 tiles, with channels last."""
    return (tiles - _MEAN) / _DEVIATION, residual_planes(tiles)


def _graph(layers: dict[str, list[np.ndarray]]) -> bytes:
    """`resnet.TrunkModule.features` as a serialized ONNX model."""
    from onnx import TensorProto, helper, numpy_helper

    nodes: list[Any] = []
    constants: list[Any] = []

    def node(kind: str, *operands: str, **attributes: Any) -> str:
        nodes.append(helper.make_node(kind, operands, [f"node{len(nodes)}"], **attributes))
        return nodes[-1].output[0]

    def convolve(x: str, name: str, stride: int = 1) -> str:
        names = f"{name}.weight", f"{name}.bias"
        weight, bias = (array.astype(np.float32) for array in layers[name])
        constants.extend(map(numpy_helper.from_array, (weight, bias), names))
        return node("Conv", x, *names, strides=[stride] * 2, pads=[(weight.shape[2] - 1) // 2] * 4)

    rgb, residual = (node("Transpose", name, perm=[0, 3, 1, 2]) for name in ("rgb", "residual"))
    pooling = {"kernel_shape": [3, 3], "strides": [2, 2], "pads": [1] * 4}
    detail = convolve(node("Relu", convolve(residual, "detail.0", 2)), "detail.2", 2)
    x = node("Relu", node("Add", node("MaxPool", convolve(rgb, "stem", 2), **pooling), detail))
    means = []
    for stage, stride in enumerate([1, 2, 2]):
        block = f"blocks.{stage}"
        inner = convolve(node("Relu", convolve(x, f"{block}.first", stride)), f"{block}.second")
        x = node("Relu", node("Add", inner, convolve(x, f"{block}.skip", 2) if stage else x))
        means.append(node("GlobalAveragePool", x))

    given, output = (
        [helper.make_tensor_value_info(name, TensorProto.FLOAT, [None] * 4) for name in names]
        for names in (["rgb", "residual"], [node("Concat", *means, axis=1)])
    )
    graph = helper.make_graph(nodes, "trunk", given, output, constants)
    versions = [helper.make_opsetid("", 17)]
    return helper.make_model_gen_version(graph, opset_imports=versions).SerializeToString()
