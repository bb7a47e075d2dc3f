"""Finding defenses by name, and parsing specs such as `dummies:probability=0.1,0.2+block`.

A user's plain function or callable class is wrapped as a `Defense`.
"""

import inspect
import math
import re
from collections.abc import Callable, Iterator, Mapping
from contextlib import suppress
from dataclasses import MISSING, Field, dataclass, field, fields, make_dataclass
from itertools import product
from typing import Any

import numpy as np

from forensic_core.errors import UserError, unknown
from forensic_core.estimator import Method
from forensic_core.registry import Registry
from traffic_fingerprinting.defense import Defense
from traffic_fingerprinting.traces import Trace, Unit

#: The parameters that are filled in for each trace. All others are settings.
INPUTS = ("trace", "sizes", "times", "unit", "rng")

Spec = str | Defense | Callable[..., Any]
MAX_VARIANTS = 200
RANGE_POINTS = 5  # the values that stand for a range, outside a search
_NUMBER = r"-?(?:\d+(?:\.\d+)?|\.\d+)(?:e[-+]?\d+)?%?"
_RANGE = re.compile(rf"(?<=[=,\s])({_NUMBER})\.\.({_NUMBER})(?![\w.])")
_WORDS = {"true": True, "false": False, "none": None, "null": None}


class DefenseRegistry(Registry[Defense]):
    """Finds defenses by name, and wraps those that are plain functions."""

    def find(self, name: str) -> Any:
        found = super().find(name)
        ours = isinstance(found, type) and issubclass(found, Method)
        return as_defense(found) if callable(found) and not ours else found


DEFENSES: Registry[Defense] = DefenseRegistry("defense", __package__, Defense)


def as_defense(plain: Callable[..., Any]) -> type[Defense]:
    """Wrap a function or a callable class as a `Defense`, with its parameters as the settings."""
    name, is_class = getattr(plain, "__name__", type(plain).__name__), isinstance(plain, type)
    called = inspect.getattr_static(plain, "__call__", None) if is_class else plain
    taken = _parameters(called) if not is_class or inspect.isfunction(called) else {}
    inputs = [each for each in taken if each in INPUTS]
    if not {"trace", "sizes"} & set(inputs):
        raise UserError(
            f"{name} is no defense. Write a function, or a class's __call__, with the parameters "
            "(sizes, times) or (trace), and rng for random draws; or subclass Defense."
        )
    settings = _parameters(plain) if is_class else {k: taken[k] for k in taken if k not in INPUTS}

    def prepare(self: Defense) -> None:
        if is_class:
            vars(self)["_instance"] = plain(**self.get_params())

    def defend(self: Defense, trace: Trace, unit: Unit, rng: np.random.Generator) -> Any:
        known = dict(zip(INPUTS, (trace, *trace, unit, rng), strict=True))
        given = {each: known[each] for each in inputs}
        return vars(self)["_instance"](**given) if is_class else plain(**given, **self.get_params())

    namespace = {"_defend": defend, "__post_init__": prepare, "__doc__": plain.__doc__}
    fields = [(each, Any, _field(parameter)) for each, parameter in settings.items()]
    made = make_dataclass(name, fields, bases=(Defense,), namespace=namespace, kw_only=True)
    made.__module__ = plain.__module__
    return made


def _parameters(function: Any) -> dict[str, inspect.Parameter]:
    """Return the parameters that can be passed by name."""
    try:
        found = inspect.signature(function).parameters
    except ValueError:  # compiled code may have no signature
        return {}
    return {k: p for k, p in found.items() if p.kind in (p.POSITIONAL_OR_KEYWORD, p.KEYWORD_ONLY)}


def _field(parameter: inspect.Parameter) -> Any:
    if parameter.default is parameter.empty:
        return field()
    if isinstance(parameter.default, list | dict | set | np.ndarray):
        return field(default_factory=parameter.default.copy)
    return field(default=parameter.default)


@dataclass(frozen=True)
class Variant:
    """A defense with one value for each setting.

    Attributes:
        name: The spec that gives this variant.
        family: The name without its settings, which the variants of a sweep share.
        settings: Those that were chosen. In a combination, each is named `defense.setting`.
    """

    name: str
    family: str
    settings: Mapping[str, Any]
    defense: Defense


@dataclass(kw_only=True)
class Combination(Defense):
    """Several defenses, each applied to the output of the one before."""

    defenses: list[Defense]

    @property
    def stages(self) -> list[Defense]:
        return self.defenses

    def summary(self) -> str:
        return " Then: ".join(stage.summary() for stage in self.stages)

    def _defend(
        self, trace: Trace, unit: Unit, rng: np.random.Generator
    ) -> tuple[Trace, np.ndarray]:
        real = np.ones(len(trace.sizes), bool)
        for stage in self.stages:
            trace, carried = stage._defend_checked(trace, unit, rng)
            # Once packets are cut or merged, earlier dummies count as data, which overstates delay.
            if carried.sum() == len(real):
                np.place(carried, carried.copy(), real)
            real = carried
        return trace, real


def variants(spec: Spec) -> list[Variant]:
    """Return the defenses that a spec stands for, one for each combination of its values.

    A spec is `NAME[:SETTING=VALUE[,VALUE...]]...`, or several of those joined by `+`. The name is
    a built-in defense's or `module:name`, and a value may be a range, `LOW..HIGH`. A defense or a
    function stands for itself.
    """
    if not isinstance(spec, str):
        return [_from_object(spec)]
    listed = _RANGE.sub(lambda found: ",".join(_range_values(found, RANGE_POINTS)), spec)
    stages = [_parse(stage) for stage in re.split(r"\+(?=\s*[^\W\d])", listed)]
    count = math.prod(len(values) for _, choices in stages for values in choices.values())
    if count > MAX_VARIANTS:
        raise UserError(f"This sweep has {count:,} points; the most is {MAX_VARIANTS}.")
    swept = (
        [
            _variant(family, dict(zip(choices, point, strict=True)))
            for point in product(*choices.values())
        ]
        for family, choices in stages
    )
    return [chosen[0] if len(chosen) == 1 else _combine(chosen) for chosen in product(*swept)]


def range_sweeps(spec: Spec, points: int) -> Iterator[list[str]]:
    """Yield lists of specs, in each of which one range of `spec` takes up to `points` values."""
    for found in _RANGE.finditer(spec if isinstance(spec, str) else ""):
        before, after = found.string[: found.start()], found.string[found.end() :]
        rows = (variants(before + value + after) for value in _range_values(found, points))
        yield from ([each.name for each in column] for column in zip(*rows, strict=False))


def _range_values(found: re.Match[str], points: int) -> list[str]:
    """Return values across a range: whole numbers if its ends are, except for `0..1`."""
    low, high = map(_number, found.groups())
    values = (np.geomspace if min(low, high) > 0 else np.linspace)(low, high, points)
    if all(end.lstrip("-").isdecimal() for end in found.groups()) and abs(high - low) > 1:
        return list(dict.fromkeys(str(round(value)) for value in values))
    return list(dict.fromkeys([found[1], *(f"{value:.3g}" for value in values[1:-1]), found[2]]))


def _parse(spec: str) -> tuple[str, dict[str, list[Any]]]:
    """Return one defense's name, and the values listed for each of its settings."""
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
    return family, choices


def _variant(family: str, settings: Mapping[str, Any], defense: Defense | None = None) -> Variant:
    name = ":".join([family, *(f"{key}={_int_if_whole(x)}" for key, x in settings.items())])
    return Variant(name, family, settings, defense or DEFENSES.create(family, **settings))


def _combine(stages: tuple[Variant, ...]) -> Variant:
    return Variant(
        name="+".join(each.name for each in stages),
        family="+".join(each.family for each in stages),
        settings={f"{e.family}.{key}": x for e in stages for key, x in e.settings.items()},
        defense=Combination(defenses=[each.defense for each in stages]),
    )


def _from_object(given: Defense | Callable[..., Any]) -> Variant:
    if not isinstance(given, Defense):
        is_class = isinstance(given, type) and issubclass(given, Defense)
        given = given() if is_class else as_defense(given)()
    assert isinstance(given, Defense)
    kind = type(given)
    package, _, module = kind.__module__.rpartition(".")
    defaults = {item.name: item.default for item in fields(kind)}
    changed = {k: v for k, v in given.get_params().items() if repr(v) != repr(defaults.get(k))}
    return _variant(module if package == __package__ else kind.__name__, changed, given)


def _int_if_whole(value: Any) -> Any:
    return int(value) if isinstance(value, float) and value.is_integer() else value


def _number(text: str) -> float:
    with suppress(ValueError):
        return float(text[:-1]) / 100 if text.endswith("%") else float(text)
    return math.nan


def _value(text: str, setting: Field[Any]) -> Any:
    """Return a setting's value, which must be a number if its default is one."""
    if math.isfinite(number := _number(text)):
        if setting.type is int and not number.is_integer():
            raise UserError(f"The setting {setting.name} takes a whole number, not {text}.")
        return _int_if_whole(number)
    if not text or type(setting.default) in (int, float):
        raise UserError(f"The setting {setting.name} takes a number, not {text!r}.")
    return _WORDS.get(text.lower(), text)
