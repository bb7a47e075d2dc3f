"""A clean photo and real attacks on it, made once for all tests."""

import functools

import numpy as np
from PIL import Image
from skimage import data


@functools.cache
def clean():
    return np.array(Image.fromarray(data.chelsea()).resize((160, 160)))


@functools.cache
def attacked(epsilon=4):
    """FGSM on ResNet50."""
    return (clean() + epsilon * _gradient_signs()).clip(0, 255).astype(np.uint8)


@functools.cache
def _gradient_signs():
    import torch

    from attack_attribution import victims
    from attack_attribution.attacks import as_tensor

    images = as_tensor(clean()[None])
    label = torch.tensor([7], device=images.device)
    gradient = victims.loss_gradient(victims.load("resnet50"), images, label)
    return -gradient[0].permute(1, 2, 0).sign().cpu().numpy()
