"""Options and printing that the commands share."""

import csv
import json
import os
import sys
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager, redirect_stderr, redirect_stdout
from enum import StrEnum
from pathlib import Path
from textwrap import TextWrapper
from typing import Annotated, Any, TextIO, cast

import typer

from forensic_core.text import for_csv, for_terminal

Row = Mapping[str, Any]
TABLE_PAGE = 1000
#: On a terminal, only a column wider than this is folded.
FOLD_FROM = 24
#: The columns that hold whole sentences.
PROSE = ("reason", "error")


class Format(StrEnum):
    table = "table"
    json = "json"
    csv = "csv"


FormatOption = Annotated[
    Format, typer.Option(case_sensitive=False, help="json prints one object a line.")
]
ClusterOption = Annotated[
    str | None,
    typer.Option(
        "--cluster", metavar="ADDRESS", help="A Dask scheduler whose workers see the same files."
    ),
]
OutputFolder = Annotated[
    Path, typer.Option("--output", "-o", metavar="DIR", help="Where to write.")
]


@contextmanager
def ignoring_broken_pipe(wanted: object = True) -> Iterator[None]:
    """If `wanted`, ignore a broken pipe, as after `| head`, so that files are still written."""
    if not wanted:
        yield
        return
    out, err = (cast(TextIO, _PipeSafeStream(stream)) for stream in (sys.stdout, sys.stderr))
    with redirect_stdout(out), redirect_stderr(err):
        yield
        out.flush()


class _PipeSafeStream:
    """A stream that discards what is written once its pipe is broken."""

    def __init__(self, stream: TextIO) -> None:
        self._stream = stream

    def __getattr__(self, name: str) -> Any:
        return getattr(self._stream, name)

    def write(self, text: str) -> int:
        self._attempt(self._stream.write, text)
        return len(text)

    def flush(self) -> None:
        self._attempt(self._stream.flush)

    def _attempt(self, action: Callable[..., object], *arguments: str) -> None:
        try:
            action(*arguments)
        except BrokenPipeError:
            os.dup2(os.open(os.devnull, os.O_WRONLY), self._stream.fileno())


def showing_warnings(rows: Iterable[Row]) -> Iterator[Row]:
    """Repeat each row's warning on standard error, where it is seen in any format."""
    from forensic_core import progress

    for row in rows:
        if "warning" in row:
            progress.note(for_terminal(f"{row['path']}: {row['warning']}"))
        yield row


def print_rows(
    rows: Iterable[Row],
    format: Format,
    columns: Sequence[str],
    summarise: Callable[[Row], Row] = dict,
) -> int:
    """Print rows, and return how many of them hold an `error`.

    JSON gives each row whole and CSV its `columns`, with nested values as JSON; both print a row
    as soon as it comes. The table shows the `columns` of `summarise(row)`.
    """
    failures = 0
    table = _Table([*columns, "error"])
    if format is Format.csv:
        writer = csv.DictWriter(sys.stdout, [*columns, "error"], lineterminator="\n")
        writer.writeheader()
    try:
        for row in rows:
            failures += "error" in row
            if format is Format.json:
                print(json.dumps(row), flush=True)
            elif format is Format.csv:
                writer.writerow({name: _csv_cell(row.get(name)) for name in writer.fieldnames})
                sys.stdout.flush()
            else:
                table.add(row if "error" in row else summarise(row))
    finally:  # an interrupted command still shows what it found
        table.flush()
    return failures


def _csv_cell(value: Any) -> object:
    if isinstance(value, dict | list | tuple):
        return json.dumps(value)
    return for_csv(for_terminal(value)) if isinstance(value, str) else value


class _Table:
    """A table without its empty columns, printed a page at a time to bound memory."""

    def __init__(self, columns: Sequence[str]) -> None:
        self._widths = dict.fromkeys(columns, 0)
        self._heading = ""
        self._rows: list[dict[str, str]] = []

    def add(self, row: Row) -> None:
        self._rows.append({name: _table_cell(row.get(name)) for name in self._widths})
        if len(self._rows) == TABLE_PAGE:
            self.flush()

    def flush(self) -> None:
        rows, self._rows = self._rows, []
        if not rows:
            return
        for name, width in self._widths.items():
            self._widths[name] = max(width, *(len(row[name]) for row in rows))
        used = {name: max(width, len(name)) for name, width in self._widths.items() if width}
        if sys.stdout.isatty():
            _print_folded(list(used), rows)
            return
        cells = [[row[name] for name in used] for row in rows]
        # In a pipe or a file, a row stays on one line.
        heading, *lines = (
            "  ".join(map(str.ljust, row, used.values())).rstrip() for row in [list(used), *cells]
        )
        print(*[heading] * (heading != self._heading), *lines, sep="\n", flush=True)
        self._heading = heading


def _print_folded(columns: Sequence[str], rows: Sequence[Mapping[str, str]]) -> None:
    """Print a table that fits the terminal's width, with its sentences as footnotes."""
    from rich.console import Console
    from rich.table import Column, Table

    console = Console(markup=False, emoji=False, highlight=False)
    notes: dict[str, str] = {}

    def shown(name: str, text: str) -> str:
        return notes.setdefault(text, f"[{len(notes) + 1}]") if text and name in PROSE else text

    cells = [[shown(name, row[name]) for name in columns] for row in rows]
    widths = [max(map(len, column)) for column in zip(columns, *cells, strict=True)]
    if sum(min(width, FOLD_FROM) + 2 for width in widths) - 2 > console.width:
        _print_stacked(columns, rows, console.width)
        return
    headings = (
        Column(name, overflow="fold", no_wrap=width <= FOLD_FROM)
        for name, width in zip(columns, widths, strict=True)
    )
    table = Table(*headings, box=None, pad_edge=False)
    for row in cells:
        table.add_row(*row)
    console.print(table)
    for text, mark in notes.items():
        console.print(mark, text)


def _print_stacked(columns: Sequence[str], rows: Sequence[Mapping[str, str]], width: int) -> None:
    """Print each row as its first cell, with the others below it, for a narrow terminal."""
    first, *others = columns
    wrapper = TextWrapper(width, "  ", "  ", break_on_hyphens=False)
    for row in rows:
        # A line never breaks at a no-break space, which keeps a name with its value.
        named = (f"{name}:\xa0{row[name]}" for name in others if row[name])
        print(row[first], wrapper.fill("  ".join(named)).replace("\xa0", " "), sep="\n")


def _table_cell(value: Any) -> str:
    if value is None:
        return ""
    if isinstance(value, float):
        return f"{value:.3g}" if abs(value) < 100 else f"{value:.0f}"
    return for_terminal(str(value))
