"""How pipelines report. They are silent until a front end listens."""

from collections.abc import Iterable, Iterator, Sized
from contextlib import contextmanager
from contextvars import ContextVar
from typing import TypeVar

T = TypeVar("T")


class Listener:
    """Hears nothing; front ends override what they show."""

    def track(self, items: Iterable[T], description: str, total: int | None) -> Iterable[T]:
        return items

    def record(self, step: int, values: dict[str, float]) -> None:
        pass

    def note(self, text: str) -> None:
        pass


_SILENT = Listener()
_listener: ContextVar[Listener] = ContextVar("listener", default=_SILENT)


def listener() -> Listener:
    return _listener.get()


@contextmanager
def listening(front_end: Listener) -> Iterator[None]:
    token = _listener.set(front_end)
    try:
        yield
    finally:
        _listener.reset(token)


def track(items: Iterable[T], description: str, total: int | None = None) -> Iterable[T]:
    """The same items, counted as they are used."""
    if total is None and isinstance(items, Sized):
        total = len(items)
    return listener().track(items, description, total)


def record(step: int, **values: float) -> None:
    """One point on each named curve."""
    listener().record(step, values)


def note(text: str) -> None:
    """Something that the user should know, and that does not stop the work."""
    listener().note(text)
