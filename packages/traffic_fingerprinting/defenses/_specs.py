"""Defenses as they are typed: `tamaraw`, `mine:jitter:seconds=0.1`, `padding:probability=0.5,1`."""

import math
import re
from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import MISSING, Field, dataclass, fields
from itertools import product
from typing import Any, Self

from forensic_core.errors import UserError, unknown
from traffic_fingerprinting.defense import Defense
from traffic_fingerprinting.defenses._registry import DEFENSES, as_defense

Spec = str | Defense | Callable[..., Any]
MOST_VARIANTS = 200
_WORDS = {"true": True, "false": False, "none": None, "null": None}


@dataclass(frozen=True)
class Variant:
    """A defense at one choice of settings.

    Attributes:
        family: The defense's own name, which a sweep's variants share.
        settings: Those that were chosen; the rest are at their defaults.
    """

    family: str
    settings: Mapping[str, Any]
    defense: Defense

    @classmethod
    def of(cls, family: str, /, **settings: Any) -> Self:
        return cls(family, settings, DEFENSES.create(family, **settings))

    @property
    def name(self) -> str:
        """The spec that gives this variant."""
        return ":".join([self.family, *(f"{k}={_plain(v)}" for k, v in self.settings.items())])


def variants(spec: Spec) -> list[Variant]:
    """The defenses that a spec stands for: one for each combination of its settings' values.

    A spec is `NAME[:SETTING=VALUE[,VALUE...]]...`, where the name is a built-in defense's or
    `module:name`. A defense or a function stands for itself.
    """
    if not isinstance(spec, str):
        return [_as_given(spec)]
    family, *rest = re.split(r"[\s,:;]+(\w+)\s*=", spec.strip())
    known = {item.name: item for item in fields(DEFENSES.get(family)) if item.init}
    choices: dict[str, list[Any]] = {}
    for setting, values in zip(rest[::2], rest[1::2], strict=True):
        if setting not in known:
            raise unknown(f"{family} setting", setting, known or ["(it has none)"])
        typed = [_value(text.strip(), known[setting]) for text in values.split(",")]
        choices[setting] = list(dict.fromkeys([*choices.get(setting, []), *typed]))
    for name, item in known.items():
        if name not in choices and item.default is MISSING and item.default_factory is MISSING:
            raise UserError(f"{family} has no default for {name}. Write {family}:{name}=VALUE.")
    if (count := math.prod(map(len, choices.values()))) > MOST_VARIANTS:
        raise UserError(
            f"This sweep of {family} has {count:,} points; the most is {MOST_VARIANTS}."
        )
    return [
        Variant.of(family, **dict(zip(choices, point, strict=True)))
        for point in product(*choices.values())
    ]


def _as_given(given: Defense | Callable[..., Any]) -> Variant:
    if not isinstance(given, Defense):
        is_class = isinstance(given, type) and issubclass(given, Defense)
        given = given() if is_class else as_defense(given)()
    assert isinstance(given, Defense)
    kind = type(given)
    package, _, module = kind.__module__.rpartition(".")
    defaults = {item.name: item.default for item in fields(kind)}
    changed = {k: v for k, v in given.get_params().items() if repr(v) != repr(defaults.get(k))}
    return Variant(module if package == __package__ else kind.__name__, changed, given)


def _plain(value: Any) -> Any:
    return int(value) if isinstance(value, float) and value.is_integer() else value


def _value(text: str, setting: Field[Any]) -> Any:
    """The value, which must be a number if the setting's default is one."""
    number: float = math.nan
    with suppress(ValueError):
        number = float(text[:-1]) / 100 if text.endswith("%") else float(text)
    if math.isfinite(number):
        if setting.type is int and not number.is_integer():
            raise UserError(f"The setting {setting.name} takes a whole number, not {text}.")
        return _plain(number)
    if not text or type(setting.default) in (int, float):
        raise UserError(f"The setting {setting.name} takes a number, not {text!r}.")
    return _WORDS.get(text.lower(), text)
