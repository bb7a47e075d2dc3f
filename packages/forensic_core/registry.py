"""Methods by name: each public module of a package is one method, imported when it is asked for."""

import importlib
import pkgutil
from dataclasses import dataclass, fields
from typing import Any, Generic, TypeVar

from forensic_core.errors import unknown
from forensic_core.estimator import Method

M = TypeVar("M", bound=Method)


@dataclass(frozen=True)
class Registry(Generic[M]):
    kind: str
    package: str
    #: Typed loosely because mypy takes no abstract class for `type[M]`.
    base: Any

    def names(self) -> list[str]:
        modules = pkgutil.iter_modules(importlib.import_module(self.package).__path__)
        return sorted(module.name for module in modules if not module.name.startswith("_"))

    def get(self, name: str) -> type[M]:
        if name not in self.names():
            raise unknown(self.kind, name, self.names())
        module = importlib.import_module(f"{self.package}.{name}")
        (method,) = (
            value
            for value in vars(module).values()
            if isinstance(value, type)
            and issubclass(value, self.base)
            and value.__module__ == module.__name__
        )
        return method

    def create(self, name: str, /, **settings: Any) -> M:
        method = self.get(name)
        known = [field.name for field in fields(method) if field.init]
        for setting in settings:
            if setting not in known:
                raise unknown(f"{name} setting", setting, known)
        return method(**settings)
