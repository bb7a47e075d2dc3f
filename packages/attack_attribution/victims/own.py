"""A user's own network: from a function, or from an ONNX, `torch.export` or TorchScript file.

It describes itself by attributes, which the other loaders set too.
"""

import copy
import pkgutil
import warnings
from contextlib import suppress
from pathlib import Path

import torch
from torch import Tensor, fx, nn
from torch.export import ExportedProgram

from attack_attribution.victims.preprocessing import Preprocessing
from forensic_core.errors import UserError

SUFFIXES = (".onnx", ".pt2", ".pt", ".pth", ".ts", ".torchscript")
_ONNX_TYPES = {"tensor(float16)": torch.float16, "tensor(double)": torch.float64}

#: (n, 3, height, width), with None for a length that may vary.
Shape = tuple[int | None, ...]


def build(name: str) -> nn.Module:
    """Return what the function `module:function` builds."""
    try:
        function = pkgutil.resolve_name(name)
    except (ImportError, AttributeError, ValueError) as error:
        raise UserError(
            f"Cannot import the network {name!r} ({error}). Its module must be on PYTHONPATH."
        ) from error
    is_function = callable(function) and not isinstance(function, nn.Module)
    network = function() if is_function else None
    if not isinstance(network, nn.Module | ExportedProgram):
        raise UserError(f"{name!r} must be a function that returns a torch.nn.Module.")
    return in_evaluation_mode(network)


def in_evaluation_mode(network: nn.Module | ExportedProgram, in_place: bool = True) -> nn.Module:
    """Return the network in evaluation mode: a copy, if it must change and is not `in_place`."""
    if isinstance(network, ExportedProgram):
        return network.module()
    if any(getattr(layer, "training", False) for layer in network.modules()):
        with suppress(NotImplementedError):  # `torch.export` fixed the mode
            return (network if in_place else copy.deepcopy(network)).eval()
    return network


def preprocessing(network: nn.Module) -> Preprocessing:
    """Return the network's resize and crop."""
    if isinstance(stated := getattr(network, "preprocessing", None), Preprocessing):
        return stated
    return squashing(getattr(network, "input_size", None) or input_shape(network))


def squashing(input_size: object) -> Preprocessing:
    """Return the resize of a whole image to a side, or to a shape that ends in height and width."""
    match input_size:
        case int(side) if side > 0:
            return Preprocessing((side, side))
        case [*_, int(height), int(width)] if min(height, width) > 0:
            return Preprocessing((height, width))
        case None | [*_, None] | [*_, None, _]:
            return Preprocessing()
        case other:
            raise UserError(f"A network's input_size must be (height, width), not {other!r}.")


def class_names(network: nn.Module) -> list[str] | None:
    """Return the names that the network gives its classes, if any."""
    return [str(each) for each in getattr(network, "class_names", ())] or None


def is_file(name: str) -> bool:
    """Return whether a network's name is that of a file."""
    return name.lower().endswith(SUFFIXES)


def load_file(path: Path) -> nn.Module:
    """Return the network in a file. Loading one of torch's formats can run code from it."""
    if not path.is_file():
        raise UserError(f"There is no network at {path}.")
    try:
        if path.suffix.lower() == ".onnx":
            return OnnxNetwork(path)
        if path.suffix.lower() == ".pt2":
            return torch.export.load(path).module()
        with warnings.catch_warnings(action="ignore"):  # torch has deprecated TorchScript
            return torch.jit.load(path, map_location="cpu")
    except Exception as error:  # each loader fails in its own way
        raise UserError(
            f"{path} is no ONNX, torch.export (.pt2) or TorchScript file ({error}). For a "
            "checkpoint of weights, write a function that builds the network: module:function."
        ) from error


def input_shape(network: nn.Module) -> Shape | None:
    """Return the shape that an exported network was exported for, or None for any other."""
    if isinstance(network, OnnxNetwork):
        return network.shape
    if isinstance(network, fx.GraphModule):
        inputs = network.graph.find_nodes(op="placeholder")
        if inputs and isinstance(example := inputs[0].meta.get("val"), Tensor):
            return _fixed(example.shape)
    return None


class OnnxNetwork(nn.Module):
    """An ONNX file's first output, run on the CPU. It has no gradient."""

    def __init__(self, path: Path) -> None:
        import onnxruntime

        super().__init__()
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = torch.get_num_threads()
        onnxruntime.disable_telemetry_events()
        self._session = onnxruntime.InferenceSession(path, options, ["CPUExecutionProvider"])
        (self._input,) = self._session.get_inputs()
        shape = _fixed(self._input.shape) or (None, 3, None, None)
        self._channels_last = shape[3] == 3 != shape[1]
        self.shape = (shape[0], 3, *shape[1:3]) if self._channels_last else shape

    def forward(self, images: Tensor) -> Tensor:
        given = images.permute(0, 2, 3, 1) if self._channels_last else images
        if self._input.type == "tensor(uint8)":
            given = given.mul(255).round().byte()
        else:
            given = given.to(_ONNX_TYPES.get(self._input.type, torch.float32))
        outputs = self._session.run(None, {self._input.name: given.numpy(force=True)})
        return torch.as_tensor(outputs[0], device=images.device)


def _fixed(lengths: tuple[object, ...]) -> Shape:
    return tuple(length if isinstance(length, int) else None for length in lengths)
