import copy

import pytest
import torch
from torch import nn

from attack_attribution import victims
from attack_attribution.victims.tuning import tune
from attack_attribution.victims.winograd import WinogradConvReLU
from forensic_core.training import seeded


@pytest.mark.parametrize("shape", [(1, 1, 1), (2, 4, 4), (1, 5, 7), (3, 30, 33)])
def test_winograd_matches_a_direct_convolution_both_ways(shape):
    count, height, width = shape
    with seeded(0):
        conv = nn.Conv2d(32, 40, 3, padding=1)
        images = torch.randn(count, 32, height, width, requires_grad=True)
        upstream = torch.randn(count, 40, height, width)
    ours = WinogradConvReLU(conv)(images)
    torch.testing.assert_close(ours, conv(images).relu(), atol=1e-4, rtol=0)
    (gradient,) = torch.autograd.grad(ours, images, upstream)
    (expected,) = torch.autograd.grad(conv(images), images, upstream * (ours > 0))
    torch.testing.assert_close(gradient, expected, atol=1e-4, rtol=0)


def test_a_tuned_network_keeps_its_gradient_signs_where_flat_regions_tie_in_pooling():
    with seeded(0):
        stock = nn.Sequential(
            *(nn.Conv2d(3, 32, 3, padding=1), nn.BatchNorm2d(32), nn.ReLU()),
            *(nn.Conv2d(32, 32, 3, padding=1), nn.ReLU(), nn.MaxPool2d(2)),
            *(nn.Conv2d(32, 32, 3, stride=2, padding=1), nn.ReLU()),
            *(nn.Flatten(), nn.Linear(32 * 8 * 8, 5)),
        )
        stock(torch.rand(4, 3, 32, 32))  # gives batch norm statistics to fold
        images = torch.rand(2, 3, 32, 32)
    images[..., 5:27, 3:22] = 1
    tuned = tune(copy.deepcopy(stock.eval()), torch.device("cpu"))
    kinds = [type(layer) for layer in tuned.modules()]
    assert kinds.count(WinogradConvReLU) == 1
    assert nn.BatchNorm2d not in kinds
    ours, theirs = (victims.loss_gradient(n, images, torch.tensor([0, 3])) for n in (tuned, stock))
    assert (ours.sign() == theirs.sign()).float().mean() >= 0.999
    with torch.autocast("cpu", torch.bfloat16):
        quick = tuned(images).float()
    torch.testing.assert_close(quick, stock(images), atol=0.02, rtol=0)
