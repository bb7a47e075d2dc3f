"""Foolbox's attacks on photos as classifiers receive them, made once and kept as PNG files."""

import functools
from collections.abc import Sequence
from dataclasses import astuple, dataclass
from itertools import cycle
from pathlib import Path
from typing import Any

import foolbox
import numpy as np
import torch
from PIL import Image
from torch import Tensor, nn

from attack_attribution import victims
from attack_attribution.images.photos import Photo
from attack_attribution.images.reading import read_pixels
from forensic_core import cache, progress, training
from forensic_core.files import atomic

#: These seek the least perturbation, and the others spend all of an epsilon.
MINIMAL, BOUNDED = ("cw", "deepfool"), ("fgsm", "pgd", "momentum")
EPSILONS = (4, 8, 2, 16, 4, 8)
_BATCH = 4
#: Each family begins at another photo.
_FIRST_PHOTO = {"deepfool": 0, "fgsm": 36, "momentum": 84, "pgd": 132, "cw": 180}
#: Rounding to 8 bits undoes most minimal attacks, so each is enlarged by these until it fools.
_ENLARGEMENTS = 1.25 ** np.arange(12)


@dataclass(frozen=True)
class Setting:
    family: str
    #: In grey levels.
    epsilon: int | None = None
    targeted: bool = False

    def build(self) -> foolbox.attacks.Attack:
        attacks = foolbox.attacks
        return {
            "cw": attacks.L2CarliniWagnerAttack(1, 25, 0.004, initial_const=0.5, abort_early=False),
            "deepfool": attacks.L2DeepFoolAttack(steps=10, candidates=3),
            "fgsm": attacks.LinfPGD(rel_stepsize=1, steps=1, random_start=False),
            "pgd": attacks.LinfPGD(rel_stepsize=0.25, steps=10),
            "momentum": attacks.LinfMomentumIterativeFastGradientMethod(rel_stepsize=0.2, steps=5),
        }[self.family]


@dataclass(frozen=True)
class Attacked:
    photo: Photo
    setting: Setting
    file: Path

    def pixels(self) -> np.ndarray:
        return read_pixels(self.file)


@functools.cache
def view(photo: Photo) -> np.ndarray:
    """ImageNet's usual crop of 224 px, for every network, so that several can judge one attack."""
    return victims.preprocessing_of("resnet18")(photo.pixels())


def make(test: Sequence[Photo], victim: str, family: str, count: int) -> list[Attacked]:
    """One attack on each of `count` photos. Settings take turns, batch by batch."""
    first = _FIRST_PHOTO[family] % len(test)
    photos = [*test[first:], *test[:first]][:count]
    settings = [Setting(family)]
    if family in BOUNDED:
        aims = (False, True) if family != "fgsm" else (False,)
        settings = [Setting(family, epsilon, aim) for epsilon in EPSILONS for aim in aims]
    made = []
    starts = progress.track(range(0, len(photos), _BATCH), f"{family} on {victim}")
    for start, setting in zip(starts, cycle(settings)):
        batch = photos[start : start + _BATCH]
        views = np.stack([view(photo) for photo in batch])
        key = cache.key(views, victims.identity(victim), astuple(setting))
        files = [
            cache.cache_dir("incident", "attacks") / f"{key}-{n}.png" for n in range(len(batch))
        ]
        if not all(file.exists() for file in files):
            with training.seeded(int(key, 16) % 2**32):
                results = _attack(victims.load(victim), views, setting)
            for file, pixels in zip(files, results, strict=True):
                with atomic(file) as partial:
                    Image.fromarray(pixels).save(partial, "png", compress_level=1)
        made += [Attacked(photo, setting, file) for photo, file in zip(batch, files, strict=True)]
    return made


def _attack(network: nn.Module, views: np.ndarray, setting: Setting) -> np.ndarray:
    clean = torch.tensor(views, device=training.device()).permute(0, 3, 1, 2) / 255
    logits = network(clean)
    labels, classes = logits.argmax(1), logits.shape[1]
    criterion: foolbox.Criterion = foolbox.Misclassification(labels)
    if setting.targeted:
        others = (labels + torch.randint_like(labels, 1, classes)) % classes
        criterion = foolbox.TargetedMisclassification(others)
    model = foolbox.PyTorchModel(network, bounds=(0, 1), device=training.device())
    budget = {"epsilon": setting.epsilon / 255} if setting.epsilon else {}
    method: Any = setting.build()  # every one of them has `run`
    attacked = method.run(model, clean, criterion, **budget).detach()
    if setting.family in MINIMAL:
        failed = attacked.flatten(1).amax(1) == 0  # C&W then gives a black image
        changes = (attacked - clean) * ~failed[:, None, None, None]
        attacked = torch.cat(
            [_enlarged(network, *each) for each in zip(clean, changes, labels, strict=True)]
        )
    return attacked.mul(255).round().byte().permute(0, 2, 3, 1).cpu().numpy()


def _enlarged(network: nn.Module, clean: Tensor, change: Tensor, label: Tensor) -> Tensor:
    for factor in _ENLARGEMENTS:
        saved = (clean + factor * change)[None].clamp(0, 1).mul(255).round() / 255
        if network(saved).argmax() != label:
            break
    return saved
