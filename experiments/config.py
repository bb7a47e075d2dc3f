"""From Hydra overrides to a config, and from a config to the points of its sweep."""

import itertools
import pickle
from collections.abc import Iterable, Mapping, Sequence
from functools import cache
from typing import Any

import hydra
from hydra.core.config_store import ConfigStore
from hydra.core.global_hydra import GlobalHydra
from hydra.core.override_parser.overrides_parser import OverridesParser
from hydra.errors import HydraException
from omegaconf import DictConfig, OmegaConf
from omegaconf.errors import OmegaConfBaseException

from experiments.places import CONF
from forensic_core.errors import UserError, unknown

GROUPS = ("exp", "data", "model", "defense", "profile")
#: Groups whose choices are a registry's, and so need no file.
METHOD_GROUPS = ("model", "defense")
Point = dict[str, Any]


def options(group: str) -> list[str]:
    return sorted(path.stem for path in (CONF / group).glob("*.yaml"))


def key_of(override: str) -> str:
    return override.partition("=")[0].lstrip("+~")


def by_key(overrides: Iterable[str]) -> dict[str, str]:
    """Of two overrides of one key, the later holds. `task=NAME` stands for `task.name=NAME`."""
    latest = {}
    for override in overrides:
        key, text = key_of(override), override.partition("=")[2]
        if (key == "task" and not text.startswith("{")) or (key == "exp" and ":" in text):
            key = "task.name"
        latest[key] = text
    return latest


def offer(group: str, name: str) -> None:
    """Let Hydra choose a method that has no file, such as a plug-in. Its registry will judge it."""
    if group in METHOD_GROUPS and name not in [*options(group), "null"]:
        ConfigStore.instance().store(name, {"name": name}, group)


def compose(overrides: Iterable[str]) -> dict[str, Any]:
    """The resolved config."""
    latest = by_key(overrides)
    chosen = {key: _parse(f"{key}={latest[key]}") for key in GROUPS if key in latest}
    choices = tuple((key, "null" if name is None else str(name)) for key, name in chosen.items())
    config = pickle.loads(_compose_groups(choices))
    for key, text in latest.items():
        if key not in GROUPS:
            OmegaConf.update(config, key, _parse(f"{key}={text}"), force_add=True)
    return resolve(config)


def resolve(config: DictConfig) -> dict[str, Any]:
    try:
        resolved: Any = OmegaConf.to_container(config, resolve=True, throw_on_missing=True)
    except OmegaConfBaseException as error:
        raise UserError(f"The config cannot be resolved: {error}") from error
    return resolved


def sweep_points(grids: Sequence[Mapping[str, Any]], pinned: Iterable[str]) -> list[Point]:
    """Every point of each grid. An axis that the user set is held at the user's value."""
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
    return [f"{key}={'null' if value is None else value}" for key, value in point.items()]


@cache
def _parse(override: str) -> Any:
    try:
        return OverridesParser.create().parse_override(override).value()
    except HydraException as error:
        raise UserError(f"{override} is not an override: {error}") from error


@cache
def _compose_groups(choices: tuple[tuple[str, str], ...]) -> bytes:
    """Composing takes a third of a second, so it is done once for each choice of files.

    The config is kept pickled, since that copies over twice as fast as `deepcopy`.
    """
    for group, name in choices:
        offer(group, name)
        if group not in METHOD_GROUPS and name not in [*options(group), "null"]:
            raise unknown(group, name, options(group))
    overrides = [f"{'+' * (group == 'exp')}{group}={n}" for group, n in choices if n != "null"]
    if GlobalHydra.instance().is_initialized():
        return pickle.dumps(hydra.compose("config", overrides))
    with hydra.initialize_config_dir(str(CONF), version_base="1.3"):
        return pickle.dumps(hydra.compose("config", overrides))
