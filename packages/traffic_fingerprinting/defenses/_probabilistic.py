"""The settings that Zhuo et al.'s two defenses share."""

from dataclasses import dataclass

from forensic_core.errors import UserError
from traffic_fingerprinting.defense import Defense

MAX_MTU = 1_000_000


@dataclass(kw_only=True)
class ProbabilisticDefense(Defense):
    """A defense that tosses a coin for each packet."""

    probability: float = 0.5
    mtu: int = 1448

    def __post_init__(self) -> None:
        if not 0 <= self.probability <= 1:
            raise UserError(f"probability must lie between 0 and 1, not {self.probability}.")
        if not 1 <= self.mtu <= MAX_MTU:
            raise UserError(f"mtu must be from 1 to {MAX_MTU:,} bytes, not {self.mtu}.")
