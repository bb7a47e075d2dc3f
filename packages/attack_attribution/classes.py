"""What a detector's class labels mean: `clean`, or such as `resnet50 pgd eps=8 ss=1 ns=8`.

Any other single word is a family, on an unknown victim.
"""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Self

from forensic_core.predictions import ClassTable

CLEAN = "clean"
ADVERSARIAL = "adversarial"
#: A family or victim that cannot be named.
UNKNOWN = "unknown"
#: The families that replace pixels, all over or in one region. The others add to them.
UNBOUNDED, PATCH = "unbounded", "patch"
#: Each parameter's short name in a label. Sizes are in grey levels, 0 to 255.
PARAMETERS = {"epsilon": "eps", "step_size": "ss", "steps": "ns"}
#: The assumed shares of benign images that carry no added noise, an attack's shuffled twin, and
#: noise of another kind, such as grain, dither or a watermark.
NOISE_SHARES = {"none": 0.92, "twin": 0.03, "other": 0.05}


@dataclass(frozen=True)
class AttackClass:
    """The victim, family and parameters that a label names. A clean image has only defaults."""

    victim: str = CLEAN
    family: str = CLEAN
    epsilon: float | None = None
    step_size: float | None = None
    steps: float | None = None

    @classmethod
    def parse(cls, label: str) -> Self:
        if label == CLEAN:
            return cls()
        words = str(label).split()
        victim, family, *settings = [UNKNOWN, *words] if len(words) == 1 else words
        given = {short: float(value) for short, value in (item.split("=") for item in settings)}
        return cls(victim, family, *(given.get(short) for short in PARAMETERS.values()))

    @property
    def attribution(self) -> str:
        return CLEAN if self.family == CLEAN else f"{self.victim} {self.family}"

    @property
    def verdict(self) -> str:
        return CLEAN if self.family == CLEAN else ADVERSARIAL

    @property
    def label(self) -> str:
        values = {short: getattr(self, name) for name, short in PARAMETERS.items()}
        settings = (f"{short}={value:g}" for short, value in values.items() if value is not None)
        return " ".join([self.attribution, *settings])


def in_reading_order(labels: Iterable[str]) -> list[str]:
    """Return the distinct labels in the paper's order: clean, then by victim, family, strength."""

    def place(label: str) -> tuple[object, ...]:
        meaning = AttackClass.parse(label)
        strength = (meaning.steps or 0, meaning.step_size or 0, meaning.epsilon or 0)
        return label != CLEAN, meaning.attribution, *strength

    return sorted({str(label) for label in labels}, key=place)


def class_table(labels: Iterable[str]) -> ClassTable:
    """Return a table of the labels, with a column for each meta-class and each parameter."""
    meanings = [AttackClass.parse(label) for label in labels]
    columns = ("label", "verdict", "attribution", "victim", "family", *PARAMETERS)
    values = {name: [getattr(meaning, name) for meaning in meanings] for name in columns}
    return ClassTable.of(values["label"], **values)
