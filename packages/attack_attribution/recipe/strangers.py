"""Victims that a scanner never names: some teach it to answer `unknown`, and the rest test that."""

import timm
from torch import nn
from torchvision.transforms import Normalize


def mobilenet() -> nn.Module:
    return _from_timm("mobilenetv2_100.ra_in1k")


def inception() -> nn.Module:
    return _from_timm("inception_v3.tv_in1k")


def regnet() -> nn.Module:
    return _from_timm("regnety_002.pycls_in1k")


def convnext() -> nn.Module:
    return _from_timm("convnext_atto.d2_in1k")


def small_mobilenet() -> nn.Module:
    return _from_timm("mobilenetv3_small_100.lamb_in1k")


def densenet() -> nn.Module:
    return _from_timm("densenet121.tv_in1k")


def efficientnet() -> nn.Module:
    return _from_timm("efficientnet_b0.ra_in1k")


def _from_timm(name: str) -> nn.Module:
    network = timm.create_model(name, pretrained=True)
    statistics = timm.data.resolve_model_data_config(network)
    return nn.Sequential(Normalize(statistics["mean"], statistics["std"]), network)
