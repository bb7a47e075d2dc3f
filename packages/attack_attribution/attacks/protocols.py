"""The grid of Goebel et al., as their code ran it and as their text describes it."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, fields
from typing import Any, Literal

from attack_attribution.attacks.adapter import Attack, Goal, positive
from forensic_core.errors import UserError, unknown

VICTIMS = ("resnet50", "vgg16")
#: The paper's Table 1. Only the ends of each range are trained on.
TABLE_1: list[dict[str, Any]] = [
    *({"family": "fgsm", "step_size": size, "trained": size != 2} for size in (1, 2, 3)),
    *(
        {"family": "pgd", "step_size": size, "steps": steps, "trained": size != 2 and steps != 12}
        for size in (1, 2, 3)
        for steps in (8, 12, 16)
    ),
]


@dataclass(frozen=True)
class Protocol:
    goal: Goal
    random_start: bool
    truncate: bool
    #: How class scores become a meta-class.
    merging: Literal["sum", "argmax"]
    #: Whether parameters are estimated within the true victim and family, not the predicted ones.
    told_attribution: bool

    def attack(self, setting: Mapping[str, Any]) -> Attack:
        """The attack for one row of a grid: the row's own values, then this protocol's.

        Unless the row names a Foolbox `method`, it is this protocol's PGD, with room for all of
        its steps.
        """
        known = [field.name for field in fields(Attack)]
        for name in setting:
            if name not in known and name != "trained":
                raise unknown("attack setting", name, [*known, "trained"])
        values: dict[str, Any] = {"truncate": self.truncate}
        if "method" not in setting and "step_size" in setting:
            steps = positive("steps", setting.get("steps", 1), int)
            values["steps"] = steps
            values["epsilon"] = steps * positive("step_size", setting["step_size"])
            values["goal"] = self.goal
            values["random_start"] = self.random_start and steps > 1
        values |= {name: value for name, value in setting.items() if name in known}
        if not {"family", "epsilon"} <= values.keys():
            raise UserError(f"The attack {dict(setting)} needs a family and an epsilon.")
        return Attack(**values)


PROTOCOLS = {
    "released": Protocol(
        goal="away", random_start=True, truncate=True, merging="argmax", told_attribution=True
    ),
    "described": Protocol(
        goal="targeted", random_start=False, truncate=False, merging="sum", told_attribution=False
    ),
}


def grid(
    protocol: str, settings: Iterable[Mapping[str, Any]] = TABLE_1, *, trained_only: bool = False
) -> list[Attack]:
    """The attacks of a grid. A row with `trained: false` is seen only at test time."""
    if protocol not in PROTOCOLS:
        raise unknown("protocol", protocol, PROTOCOLS)
    rows = (row for row in settings if row.get("trained", True) or not trained_only)
    return [PROTOCOLS[protocol].attack(row) for row in rows]
