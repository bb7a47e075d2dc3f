"""`ModelVerdict`, the verdict of a scan with a model, and `Finding`, one row of a scan of files."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal

from attack_attribution.images.reading import Origin
from attack_attribution.scanning.grouping import Group
from attack_attribution.scanning.pictures import Pictures
from attack_attribution.scanning.verdict import Verdict

#: What can raise an alarm: the file's pixels, those that the model receives, and its answers.
PIXELS, RECEIVED, CLASSIFIER = "pixels", "received", "classifier"
#: The fields of a row that describe a repair.
REPAIR_FIELDS = ("repaired", "recovered", "repaired_prediction")


@dataclass(frozen=True)
class ModelVerdict(Verdict):
    """The verdict of a scan with the user's model. `clean` means "not an attack on this model".

    Classes are indices, and are None for an encoder. A name is None where the model has none.
    """

    #: The class of the image as it is.
    prediction: int | None = None
    prediction_name: str | None = None
    #: The class with the attack undone. It is the prediction, unless the image is adversarial.
    restored_prediction: int | None = None
    restored_prediction_name: str | None = None
    #: The class that an attack led to, where that is not the restored one.
    target: int | None = None
    target_name: str | None = None
    #: What raised the alarm.
    evidence: tuple[str, ...] = ()
    #: Whether an adversarial image was made for this very classifier.
    own_network: Literal["yes", "cannot tell"] | None = None


@dataclass(frozen=True)
class Finding:
    """One image's verdict or, if it could not be read, the error."""

    origin: Origin
    verdict: Verdict | None = None
    error: str | None = None
    pictures: Pictures | None = None
    group: Group | None = None
    #: The scale that the image's values were on, such as "imagenet"; None if they were 8-bit.
    scale: str | None = None
    #: The steps of the reading that the verdict describes, such as ("rotated",).
    reading: tuple[str, ...] = ()
    #: For a frame or page of a picture, the path without its index.
    frame_of: str | None = None
    #: The path of a purified copy, and the `recovered` and `prediction` of its `Repair`.
    repaired: str | None = None
    recovered: bool | None = None
    repaired_prediction: int | None = None

    @property
    def path(self) -> Path:
        """The file, and after it any member and index: `set.npz#x.npy[3]`."""
        return Path(self.origin.path)

    @property
    def sha256(self) -> str | None:
        """The digest of the file on disk."""
        return self.origin.sha256

    @property
    def outcome(self) -> str:
        """The verdict, or "error"."""
        return self.verdict.verdict if self.verdict else "error"

    @property
    def testimony(self) -> ModelVerdict | None:
        """The verdict, if it holds a model's answers."""
        return self.verdict if isinstance(self.verdict, ModelVerdict) else None

    def as_row(self) -> dict[str, Any]:
        """Return the JSON row."""
        if not self.verdict:
            return {"path": self.origin.path, "error": self.error}
        return {
            "path": self.origin.path,
            **vars(self.verdict),
            "group": self.group and self.group.number,
            "shares": self.group and list(self.group.shares),
            "sha256": self.origin.sha256,
            "member_sha256": self.origin.member_sha256,
            "scale": self.scale,
            "reading": list(self.reading),
            **{name: getattr(self, name) for name in REPAIR_FIELDS},
        }
