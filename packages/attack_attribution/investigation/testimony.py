"""What a scan with a classifier adds to a verdict."""

from dataclasses import dataclass
from typing import Literal

#: What can raise an alarm: the file's pixels, those that the classifier receives, and its answers.
PIXELS, RECEIVED, CLASSIFIER = "pixels", "received", "classifier"


@dataclass(frozen=True, kw_only=True)
class Testimony:
    """Classes are indices. A name is None where the classifier has none."""

    #: On the image as it is.
    prediction: int
    prediction_name: str | None = None
    #: With the attack undone. It is the prediction, unless the image is adversarial.
    restored_prediction: int
    restored_prediction_name: str | None = None
    #: The class that an attack led to, where that is not the restored one.
    target: int | None = None
    target_name: str | None = None
    #: What raised the alarm.
    evidence: tuple[str, ...] = ()
    #: Whether an adversarial image was made for this very network.
    own_network: Literal["yes", "cannot tell"] | None = None
