"""Rewrite a frozen network so that its input gradient is cheaper and otherwise the same."""

import torch
from torch import fx, nn
from torch.fx.experimental.optimization import fuse

from attack_attribution.victims.winograd import WinogradConvReLU


def tune(network: nn.Module, device: torch.device) -> nn.Module:
    """Fold batch norm, store channels last and, on the CPU, convolve by Winograd's method.

    `network` must be frozen, in evaluation mode and traceable by `torch.fx`; it is consumed.
    """
    graph = fuse(network, inplace=True)
    assert isinstance(graph, fx.GraphModule)
    if device.type == "cpu":
        _use_winograd(graph)
    return graph.requires_grad_(False).to(device).to(memory_format=torch.channels_last)


def _use_winograd(network: fx.GraphModule) -> None:
    def layer(node: fx.Node) -> nn.Module:
        is_layer = node.op == "call_module"
        return network.get_submodule(str(node.target)) if is_layer else nn.Identity()

    for node in list(network.graph.nodes):
        conv, users = layer(node), list(node.users)
        if WinogradConvReLU.suits(conv) and [type(layer(user)) for user in users] == [nn.ReLU]:
            assert isinstance(conv, nn.Conv2d)
            pooled = any(isinstance(layer(user), nn.MaxPool2d) for user in users[0].users)
            node.target = f"winograd_{node.name}"
            network.add_module(node.target, WinogradConvReLU(conv, pooled=pooled))
            users[0].replace_all_uses_with(node)
            network.graph.erase_node(users[0])
    network.delete_all_unused_submodules()
    network.recompile()
