"""An adversarial patch (Brown et al., 2017; Karmon et al., 2018): one region, with no bound."""

from dataclasses import dataclass, field
from typing import ClassVar, Self

import numpy as np
from numpy.random import Generator
from scipy.ndimage import gaussian_filter

from attack_attribution.attacks.family import Family, Position
from attack_attribution.chance import log_uniform, pick
from attack_attribution.classes import PATCH

#: A patch's side, as a share of the view's.
SIDES = (0.22, 0.6)


@dataclass(kw_only=True)
class Patch(Family):
    """Settings:
    blur: The deviation of a blur on the gradient, such as turning and scaling a patch gives.
    """

    called: ClassVar[str] = PATCH
    weight: ClassVar[float] = 2.5

    blur: float = 0
    mask: np.ndarray | float = field(default=0.0, init=False)

    @classmethod
    def sample(cls, rng: Generator, steps: int) -> Self:
        size = min(64, log_uniform(rng, 60, 800) / steps)
        return cls(steps=steps, step_size=size, blur=pick(rng, [0, 0, 0, 0.6, 1, 1.5]))

    def start(self, rng: Generator, clean: np.ndarray) -> np.ndarray:
        radius = len(clean) * rng.uniform(*SIDES) / 2
        centre = rng.uniform(radius, len(clean) - radius, (2, 1, 1))
        distance = np.linalg.norm(np.indices(clean.shape[:2]) - centre, pick(rng, [2, np.inf]), 0)
        self.mask = (distance <= radius)[..., None]
        ground = pick(rng, [clean, 127.5, rng.uniform(0, 255, clean.shape)])
        return (ground - clean) * self.mask

    def step(self, rng: Generator, at: Position) -> np.ndarray:
        gradient = gaussian_filter(at.gradient, (self.blur, self.blur, 0))
        return at.change + self.step_size * np.sign(gradient) * self.mask
