"""An attack's settings, and running it through Foolbox."""

import hashlib
import inspect
import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any, Literal, get_args

import eagerpy as ep
import foolbox
import numpy as np
import torch
from foolbox.attacks.base import FixedEpsilonAttack
from foolbox.attacks.gradient_descent_base import BaseGradientDescent
from torch import Tensor, nn

from attack_attribution.classes import CLEAN, AttackClass
from forensic_core import training
from forensic_core.errors import UserError, unknown

#: Away from the victim's answer, towards a random wrong class, or away from a random wrong class.
Goal = Literal["untargeted", "targeted", "away"]
METHODS: dict[str, Any] = {
    name: method
    for name, method in inspect.getmembers(foolbox.attacks, inspect.isclass)
    if issubclass(method, foolbox.attacks.Attack) and not inspect.isabstract(method)
}
MOST_SHARED_GRADIENTS = 64


@dataclass(frozen=True, kw_only=True)
class Attack:
    """Sizes are in grey levels, 0 to 255. A setting left at None keeps Foolbox's default."""

    #: The name that detectors learn, such as `pgd`.
    family: str
    #: A class in `foolbox.attacks`. It refuses targeted FGSM, so that is one step of this one.
    method: str = "LinfPGD"
    #: The budget, in the method's own norm.
    epsilon: float
    step_size: float | None = None
    steps: int | None = None
    random_start: bool | None = None
    goal: Goal = "untargeted"
    #: Cut to 8 bits by truncating, not rounding.
    truncate: bool = False
    #: Further arguments for the Foolbox class.
    options: dict[str, Any] = field(default_factory=dict, hash=False)

    def __post_init__(self) -> None:
        if str(self.family).split() != [self.family] or self.family == CLEAN:
            raise UserError(f"An attack's family must be one word, and cannot be {self.family!r}.")
        if self.method not in METHODS:
            raise unknown("Foolbox attack", self.method, METHODS)
        if self.goal not in get_args(Goal):
            raise unknown("goal", self.goal, get_args(Goal))
        for name, kind in (("epsilon", float), ("step_size", float), ("steps", int)):
            if (value := getattr(self, name)) is not None:
                # Converted, so that 8 and 8.0 are one attack.
                object.__setattr__(self, name, positive(name, value, kind))
        self.build()

    @property
    def follows_gradient(self) -> bool:
        """Whether this is gradient descent, which treats the images of a batch apart."""
        return issubclass(METHODS[self.method], BaseGradientDescent)

    def label(self, victim: str) -> str:
        return AttackClass(victim, self.family, self.epsilon, self.step_size, self.steps).label

    def build(self) -> foolbox.attacks.Attack:
        step = self.step_size and self.step_size / 255
        named = {"abs_stepsize": step, "steps": self.steps, "random_start": self.random_start}
        arguments = {name: value for name, value in named.items() if value is not None}
        try:
            return METHODS[self.method](**arguments, **self.options)
        except TypeError as error:
            raise UserError(f"Foolbox's {self.method} refuses these settings: {error}.") from error


class Attacker:
    """Attacks one batch of images in several ways, computing no gradient twice.

    Without a random start, all attacks begin with the same gradient, and a short attack is the
    beginning of a longer one with the same step.
    """

    def __init__(self, victim: nn.Module, pixels: np.ndarray) -> None:
        """`pixels` is (n, height, width, 3) uint8."""
        self._model = foolbox.PyTorchModel(victim, bounds=(0, 1), device=training.device())
        self._images = as_tensor(pixels)
        self._gradients: dict[tuple[object, ...], tuple[ep.Tensor, ep.Tensor]] = {}

    def run(self, attack: Attack, classes: Sequence[int], seeds: Sequence[int]) -> np.ndarray:
        """The attacked pixels. `classes` are the ones to reach or to leave, by `attack.goal`."""
        labels = torch.tensor(classes, device=training.device())
        aim = foolbox.criteria.Misclassification
        criterion = (foolbox.TargetedMisclassification if attack.goal == "targeted" else aim)(
            labels
        )
        method: Any = attack.build()
        if attack.follows_gradient:
            method.get_random_start = _seeded_apart(method.get_random_start, seeds)
            if not method.random_start:
                method.value_and_grad = self._shared(method.value_and_grad, attack.method, *classes)
        epsilon = attack.epsilon / 255
        try:
            with training.seeded(seeds[0]):
                if isinstance(method, FixedEpsilonAttack):  # spares a pass that checks success
                    images = method.run(self._model, self._images, criterion, epsilon=epsilon)
                else:
                    _, images, _ = method(self._model, self._images, criterion, epsilons=epsilon)
        except ValueError as error:
            raise UserError(f"Foolbox's {attack.method} cannot run this attack: {error}") from error
        levels = images.detach().mul(255).clamp(0, 255).permute(0, 2, 3, 1)
        return (levels if attack.truncate else levels.round()).byte().cpu().numpy()

    def _shared(self, value_and_grad: Callable[..., Any], *loss_identity: object) -> Any:
        def remembered(loss: Callable[..., Any], images: ep.Tensor) -> Any:
            key = (hashlib.sha256(images.numpy().tobytes()).digest(), *loss_identity)
            result = self._gradients.get(key) or value_and_grad(loss, images)
            if len(self._gradients) < MOST_SHARED_GRADIENTS:
                self._gradients[key] = result
            return result

        return remembered


def positive(name: str, value: Any, kind: type = float) -> Any:
    if not (
        isinstance(value, int | float | np.number) and 0 < value < math.inf and kind(value) == value
    ):
        wanted = "a whole number" if kind is int else "a number"
        raise UserError(f"An attack's {name} must be {wanted} above 0, not {value!r}.")
    return kind(value)


def as_tensor(pixels: np.ndarray) -> Tensor:
    """(n, height, width, 3) uint8 to a victim's input."""
    return torch.tensor(pixels, device=training.device()).permute(0, 3, 1, 2) / 255


def _seeded_apart(random_start: Callable[..., Any], seeds: Sequence[int]) -> Any:
    """Give each image its own random start, whatever else is in the batch."""

    def start(images: ep.Tensor, epsilon: float) -> ep.Tensor:
        starts = []
        for row, seed in enumerate(seeds):
            with training.seeded(seed):
                starts.append(random_start(images[row : row + 1], epsilon).raw)
        return ep.astensor(torch.cat(starts).contiguous(memory_format=torch.channels_last))

    return start
