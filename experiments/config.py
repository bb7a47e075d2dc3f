"""Composing a config from Hydra overrides, and listing the points of its sweep."""

import itertools
import pickle
from collections.abc import Iterable, Mapping, Sequence
from contextlib import nullcontext
from functools import cache
from typing import Any

import hydra
from hydra.core.config_store import ConfigStore
from hydra.core.global_hydra import GlobalHydra
from hydra.core.override_parser.overrides_parser import OverridesParser
from hydra.errors import HydraException
from omegaconf import DictConfig, OmegaConf
from omegaconf.errors import OmegaConfBaseException

from experiments.paths import CONF
from forensic_core.errors import UserError, unknown

GROUPS = ("exp", "data", "model", "defense", "profile")
#: Groups whose choices come from a registry, and so need no file.
METHOD_GROUPS = ("model", "defense")
#: The settings of one run of a sweep, by config key.
Point = dict[str, Any]
_PLACEHOLDER = "_empty"


def options(group: str) -> list[str]:
    """The names of a config group's files."""
    return sorted(path.stem for path in (CONF / group).glob("*.yaml"))


def key_of(override: str) -> str:
    """The key of an override such as `+exp=pf_closed`, without its prefix."""
    return override.partition("=")[0].lstrip("+~")


def by_key(overrides: Iterable[str]) -> dict[str, str]:
    """Return each key's last value, as text.

    `task=NAME` and `+exp=module:Class` are short for setting `task.name`.
    """
    latest = {}
    for override in overrides:
        key, text = key_of(override), override.partition("=")[2]
        if (key == "task" and not text.startswith("{")) or (key == "exp" and ":" in text):
            key = "task.name"
        latest[key] = text
    return latest


def register_method(group: str, name: str) -> None:
    """Let Hydra accept a method that has no config file, such as a plug-in."""
    if group in METHOD_GROUPS and name not in [*options(group), "null"]:
        ConfigStore.instance().store(name, {"name": name}, group)


def compose(overrides: Iterable[str]) -> dict[str, Any]:
    """The resolved config that Hydra would give for these overrides.

    Hydra takes a quarter of a second to compose one, and the tables need thousands. So each
    experiment is composed once, with empty placeholders that the chosen files then fill.
    """
    latest = by_key(overrides)
    parsed = {key: _parse(f"{key}={text}") for key, text in latest.items()}
    chosen = {group: str(name) for group in GROUPS if (name := parsed.pop(group, None)) is not None}
    for group, name in chosen.items():
        if group not in METHOD_GROUPS and name not in options(group):
            raise unknown(group, name, options(group))
    parts = {group: chosen.pop(group) for group in ("data", *METHOD_GROUPS) if group in chosen}
    choices = chosen | dict.fromkeys(parts, _PLACEHOLDER)
    config = _compose("config", *(f"{'+' * (key == 'exp')}{key}={x}" for key, x in choices.items()))
    for group, name in parts.items():
        part = _compose(f"{group}/{name}") if name in options(group) else {group: {"name": name}}
        own = OmegaConf.masked_copy(config, group)  # the experiment's settings win, as in Hydra
        config[group] = OmegaConf.select(OmegaConf.merge(part, own), group)
    for key, setting in parsed.items():
        OmegaConf.update(config, key, setting, force_add=True)
    return resolve(config)


def resolve(config: DictConfig) -> dict[str, Any]:
    """The config as plain values, with its interpolations filled in."""
    try:
        resolved: Any = OmegaConf.to_container(config, resolve=True, throw_on_missing=True)
    except OmegaConfBaseException as error:
        raise UserError(f"The config cannot be resolved: {error}") from error
    return resolved


def sweep_points(grids: Sequence[Mapping[str, Any]], pinned: Iterable[str]) -> list[Point]:
    """Every point of each grid. An axis that an override in `pinned` sets is held at its value."""
    points = [
        dict(zip(grid, values, strict=True))
        for grid in grids
        for values in itertools.product(*(v if isinstance(v, list) else [v] for v in grid.values()))
    ]
    for override in pinned:
        key, value = key_of(override), _parse(override)
        matching = [point for point in points if point.get(key) == value]
        points = matching or [point | {key: value} if key in point else point for point in points]
    return list({repr(point): point for point in points}.values())


def as_overrides(point: Point) -> list[str]:
    """A point's settings as Hydra overrides."""
    return [f"{key}={'null' if value is None else value}" for key, value in point.items()]


def flatten(config: Mapping[str, Any], prefix: str = "") -> Point:
    """Nested settings under dotted keys, such as `model.topics`."""
    flat: Point = {}
    for name, value in config.items():
        key = f"{prefix}{name}"
        flat |= flatten(value, f"{key}.") if isinstance(value, Mapping) else {key: value}
    return flat


@cache
def _parse(override: str) -> Any:
    try:
        return OverridesParser.create().parse_override(override).value()
    except HydraException as error:
        raise UserError(f"{override} is not an override: {error}") from error


def _compose(name: str, *overrides: str) -> DictConfig:
    """A fresh copy. Unpickling one is over twice as fast as `deepcopy`."""
    return pickle.loads(_pickled_config(name, overrides))


@cache
def _pickled_config(name: str, overrides: tuple[str, ...]) -> bytes:
    for group in ("data", *METHOD_GROUPS):
        ConfigStore.instance().store(_PLACEHOLDER, {}, group)
    started = GlobalHydra.instance().is_initialized()
    with nullcontext() if started else hydra.initialize_config_dir(str(CONF), version_base="1.3"):
        config = hydra.compose(name, list(overrides))
    OmegaConf.set_struct(config, False)
    return pickle.dumps(config)
