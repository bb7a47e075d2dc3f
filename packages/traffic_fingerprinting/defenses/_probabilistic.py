"""The settings that Zhuo et al.'s two defenses share."""

from dataclasses import dataclass

from forensic_core.errors import UserError
from traffic_fingerprinting.defense import Defense


@dataclass(kw_only=True)
class ProbabilisticDefense(Defense):
    """A defense that tosses a coin for each packet."""

    probability: float = 0.5
    mtu: int = 1448  # bytes in a full packet

    def __post_init__(self) -> None:
        if not 0 <= self.probability <= 1:
            raise UserError(f"probability must lie between 0 and 1, not {self.probability}.")
        if self.mtu < 1:
            raise UserError(f"mtu must be a positive number of bytes, not {self.mtu}.")
