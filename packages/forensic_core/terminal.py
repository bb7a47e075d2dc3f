"""Progress, notes and errors on standard error, for every command."""

import sys
import time
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from datetime import timedelta
from typing import TypeVar

from rich.console import Console
from rich.markup import escape
from rich.progress import MofNCompleteColumn, Progress

from forensic_core import progress
from forensic_core.errors import UserError
from forensic_core.text import for_terminal

T = TypeVar("T")
SECONDS_BETWEEN_LOG_LINES = 30


class Terminal(progress.Listener):
    """Bars on a terminal; an occasional line in a log."""

    def __init__(self) -> None:
        self.console = Console(stderr=True, highlight=False)
        self.bars = Progress(
            *Progress.get_default_columns(),
            MofNCompleteColumn(),
            console=self.console,
            transient=True,
            redirect_stdout=sys.stdout.isatty(),
            speed_estimate_period=600,
        )
        self.said: set[str] = set()

    def track(self, items: Iterable[T], description: str, total: int | None) -> Iterable[T]:
        show = self._as_bar if self.console.is_terminal else self._as_lines
        return show(items, description, total)

    def note(self, text: str) -> None:
        if text not in self.said:  # every run of a sweep may have the same thing to say
            self.said.add(text)
            plain = "\n".join(map(for_terminal, text.split("\n")))
            self.console.print(plain, markup=False, emoji=False, soft_wrap=True)

    def _as_bar(self, items: Iterable[T], description: str, total: int | None) -> Iterator[T]:
        self.bars.start()
        bar = self.bars.add_task(escape(description), total=total)
        try:
            for item in items:
                yield item
                self.bars.advance(bar)
        finally:
            self.bars.remove_task(bar)
            if not self.bars.tasks:
                self.bars.stop()

    def _as_lines(self, items: Iterable[T], description: str, total: int | None) -> Iterator[T]:
        started = shown = time.monotonic()
        for done, item in enumerate(items, start=1):
            yield item
            now = time.monotonic()
            if now - shown > SECONDS_BETWEEN_LOG_LINES:
                shown = now
                left = timedelta(seconds=round((now - started) * ((total or 0) / done - 1)))
                self.note(f"{description}: {done}" + (f" of {total}, {left} left" if total else ""))


@contextmanager
def command() -> Iterator[None]:
    """Show progress while a command runs, and end on a user's mistake with one line."""
    terminal = Terminal()
    try:
        with progress.listening(terminal):
            yield
    except BrokenPipeError:
        raise SystemExit(141) from None
    except (UserError, OSError) as error:
        terminal.note(f"Error: {error}")
        raise SystemExit(1) from None
    except KeyboardInterrupt:
        terminal.note("Interrupted.")
        raise SystemExit(130) from None
    finally:
        if terminal.bars.live.is_started:
            terminal.bars.stop()
