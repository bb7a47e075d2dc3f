"""A user's own network, named as `module:function`."""

import pkgutil

from torch import nn

from attack_attribution.victims.preprocessing import Preprocessing
from forensic_core.errors import UserError


def build(name: str) -> nn.Module:
    try:
        function = pkgutil.resolve_name(name)
    except (ImportError, AttributeError, ValueError) as error:
        raise UserError(
            f"Cannot import the network {name!r} ({error}). Its module must be on PYTHONPATH."
        ) from error
    is_function = callable(function) and not isinstance(function, nn.Module)
    network = function() if is_function else None
    if not isinstance(network, nn.Module):
        raise UserError(f"{name!r} must be a function that returns a torch.nn.Module.")
    return network


def preprocessing(network: nn.Module) -> Preprocessing:
    match getattr(network, "input_size", None):
        case None:
            return Preprocessing()
        case int(side):
            return Preprocessing((side, side))
        case [*_, int(height), int(width)]:
            return Preprocessing((height, width))
        case other:
            raise UserError(f"A network's input_size must be (height, width), not {other!r}.")
