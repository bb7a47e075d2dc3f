"""The base classes of the defenses that pad packets or add dummies, and leave times alone."""

from abc import abstractmethod
from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from forensic_core.errors import UserError
from traffic_fingerprinting.defense import Defense
from traffic_fingerprinting.traces import Trace, Unit

MAX_BYTES = 1_000_000


@dataclass(kw_only=True)
class ProbabilisticDefense(Defense):
    """A defense that acts on each packet with some probability, as Zhuo et al.'s two do."""

    probability: float = 0.5
    mtu: int = 1448

    def __post_init__(self) -> None:
        if not 0 <= self.probability <= 1:
            raise UserError(f"probability must lie between 0 and 1, not {self.probability}.")
        if not 1 <= self.mtu <= MAX_BYTES:
            raise UserError(f"mtu must be from 1 to {MAX_BYTES:,} bytes, not {self.mtu}.")


@dataclass(kw_only=True)
class DirectionalPadding(Defense):
    """A defense that pads every packet, by one setting for each direction."""

    needs_sizes: ClassVar[bool] = True

    sent: int
    received: int
    mtu: int = 0

    def __post_init__(self) -> None:
        for name, value in self.get_params().items():
            if not 0 <= value <= MAX_BYTES:
                raise UserError(f"{name} must be from 0 to {MAX_BYTES:,} bytes, not {value}.")

    @abstractmethod
    def _padding(
        self, sizes: np.ndarray, settings: np.ndarray, rng: np.random.Generator
    ) -> np.ndarray:
        """Return the bytes to add to each packet, given its size and its direction's setting."""

    def _defend(
        self, trace: Trace, unit: Unit, rng: np.random.Generator
    ) -> tuple[Trace, np.ndarray]:
        sizes = np.abs(trace.sizes)
        settings = np.where(trace.sizes > 0, self.sent, self.received)
        padded = sizes + self._padding(sizes, settings, rng)
        if self.mtu:
            padded = np.minimum(padded, np.maximum(sizes, self.mtu))
        return Trace(np.sign(trace.sizes) * padded, trace.times), np.ones(len(sizes), bool)
