"""Validating a config, and building its cell. The schema is the methods' dataclass fields."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, fields
from functools import cache
from pathlib import Path
from typing import Any, TypeVar, get_type_hints

from pydantic import TypeAdapter, ValidationError, conint

from experiments import config as configs
from experiments.cell import TASKS, Cell, Data
from experiments.records import NO_DATA
from forensic_core.errors import UserError, unknown
from forensic_core.registry import Registry

T = TypeVar("T")
Section = dict[str, Any]
Seed: Any = conint(ge=0, lt=2**32)


@dataclass
class Root:
    """The top-level keys of a config."""

    profile: Section
    data: Section
    task: Section | None
    default_data: str | None
    sweep: list[Section]
    seed: Seed
    cluster: str | None
    model: Section | None = None
    defense: Section | None = None


@dataclass
class DataChoice:
    """The keys under `data`."""

    name: str | None
    path: Path | None


def check(config: Mapping[str, Any]) -> Root:
    """The config's top level, after refusing unknown keys there and under `profile`."""
    root = _build(Root, config, "")
    if root.task is None:
        raise UserError(f"Choose an experiment: +exp={'|'.join(configs.options('exp'))}")
    _check_keys(root.profile, _profile_keys(), "profile")
    return root


def build_cell(
    config: Mapping[str, Any],
    fingerprints: dict[str, str] | None = None,
    overrides: Iterable[str] = (),
) -> Cell:
    """The cell that a resolved config describes.

    Args:
        config: As `experiments.config.compose` gives it.
        fingerprints: A cache of the data's digests, to share between the cells of a sweep.
        overrides: Those that made the config, for the run's name.
    """
    root = check(config)
    task, task_config = _method("task", TASKS, root.task, root.seed)
    model, model_config = _method("model", task.models, root.model, root.seed)
    defense, defense_config = _method("defense", task.defenses, root.defense, root.seed)
    if task.models and model is None:
        raise UserError(f"Choose a model: model={'|'.join(task.models.names())}")
    data = _data(_build(DataChoice, root.data, "data."))
    described = {
        "task": task_config,
        "data": {"name": data.name},
        "model": model_config,
        "defense": defense_config,
        "seed": root.seed,
    }
    known, key = {} if fingerprints is None else fingerprints, repr((task, data))
    digest = known[key] = known.get(key) or task.fingerprint(data)
    return Cell(task, data, model, defense, root.seed, described, digest, configs.by_key(overrides))


def _data(choice: DataChoice) -> Data:
    if choice.path is not None:
        path = choice.path.expanduser().resolve()
        if not path.exists():
            raise UserError(f"data.path names {choice.path}, which does not exist.")
        return Data(f"./{path.name}", path)  # never taken for a catalogued set
    if choice.name is None:  # a task of one's own may need none
        return Data(NO_DATA)
    names = [name for name in configs.options("data") if name != "default"]
    if choice.name not in names:
        raise unknown("data set", choice.name, names)
    return Data(choice.name)


def _method(
    part: str, registry: Registry[Any] | None, section: Section | None, seed: int
) -> tuple[Any, Section | None]:
    """The method that a section of the config names, and its name and settings for the key."""
    if section is None:
        return None, None
    if registry is None:
        raise UserError(f"This experiment takes no {part}. Leave `{part}` out.")
    settings = dict(section)
    if (name := settings.pop("name", None)) is None:
        raise UserError(f"Choose a {part} for those settings: {part}={'|'.join(registry.names())}")
    kind = registry.get(name)
    if "seed" in _field_types(kind):
        settings.setdefault("seed", seed)
    method = _build(kind, settings, f"{part}.")
    settings = _adapter(Any).dump_python(method.get_params(deep=False), mode="json", fallback=repr)
    before = kind.added_settings()
    keyed = {key: x for key, x in settings.items() if key not in before or x != before[key]}
    return method, {"name": name} | keyed


def _build(kind: type[T], values: Mapping[str, Any], prefix: str) -> T:
    """An instance of a dataclass, with each value checked against its field's type."""
    types = _field_types(kind)
    checked = {}
    for name, value in values.items():
        if name not in types:
            raise unknown("config key", prefix + name, [prefix + known for known in types])
        try:
            checked[name] = _adapter(types[name]).validate_python(value)
        except ValidationError as error:
            problem = error.errors()[0]["msg"]
            raise UserError(f"{prefix}{name} cannot be {value!r}. {problem}.") from error
    return kind(**checked)


def _check_keys(given: Any, known: Any, path: str) -> None:
    if isinstance(given, dict) and isinstance(known, dict) and known:  # `{}` takes any keys
        for name in given:
            if name not in known:
                raise unknown("config key", f"{path}.{name}", [f"{path}.{key}" for key in known])
            _check_keys(given[name], known[name], f"{path}.{name}")


@cache
def _profile_keys() -> Section:
    """Every profile has the keys of the default one."""
    return configs.compose([])["profile"]


def _field_types(kind: Any) -> dict[str, Any]:
    hints = get_type_hints(kind, include_extras=True)
    return {field.name: hints[field.name] for field in fields(kind) if field.init}


@cache
def _adapter(hint: Any) -> TypeAdapter[Any]:
    return TypeAdapter(hint)
