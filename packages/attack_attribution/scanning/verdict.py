"""What a scan says of one image."""

from dataclasses import dataclass
from typing import Literal


@dataclass(frozen=True)
class Verdict:
    """What does not apply, or what the image does not determine, is None."""

    #: `clean` means that no attack of epsilon `limit` or more was found, and that `limit` is low.
    verdict: Literal["clean", "adversarial", "inconclusive"]
    #: That the image is adversarial, were attacked and clean images equally common.
    probability: float | None = None
    attack: str | None = None
    victim: str | None = None
    #: The L-infinity size of the perturbation and of one step, in grey levels from 0 to 255.
    epsilon: float | None = None
    step_size: float | None = None
    steps: int | None = None
    #: 90 % intervals for those three.
    intervals: dict[str, tuple[float, float] | None] | None = None
    #: Why the verdict is `inconclusive`.
    reason: str | None = None
    #: The smallest epsilon that would be caught nine times in ten in an image like this one.
    limit: float | None = None
