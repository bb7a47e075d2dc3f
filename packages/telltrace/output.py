"""Options and printing that the commands share."""

import csv
import json
import os
import sys
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager, redirect_stderr, redirect_stdout
from enum import StrEnum
from pathlib import Path
from typing import Annotated, Any, TextIO, cast

import typer

from forensic_core.text import for_csv, for_terminal

Row = Mapping[str, Any]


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
def outliving_pipe(wanted: object = True) -> Iterator[None]:
    """If `wanted`, go on when the reader of our output leaves, as `head` does: a file is owed."""
    if not wanted:
        yield
        return
    out, err = (cast(TextIO, _Unheard(stream)) for stream in (sys.stdout, sys.stderr))
    with redirect_stdout(out), redirect_stderr(err):
        yield
        out.flush()


class _Unheard:
    """A stream that writes to nowhere once its pipe is broken."""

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


def noting(rows: Iterable[Row]) -> Iterator[Row]:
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
    kept = []
    if format is Format.csv:
        writer = csv.DictWriter(sys.stdout, [*columns, "error"], lineterminator="\n")
        writer.writeheader()
    for row in rows:
        failures += "error" in row
        if format is Format.json:
            print(json.dumps(row), flush=True)
        elif format is Format.csv:
            writer.writerow({name: _csv_cell(row.get(name)) for name in writer.fieldnames})
            sys.stdout.flush()
        else:
            kept.append(row if "error" in row else summarise(row))
    if kept:
        _print_table(kept, [*columns, "error"])
    return failures


def _csv_cell(value: Any) -> object:
    if isinstance(value, dict | list | tuple):
        return json.dumps(value)
    return for_csv(for_terminal(value)) if isinstance(value, str) else value


def _print_table(rows: Sequence[Row], columns: Sequence[str]) -> None:
    from rich.console import Console
    from rich.table import Column, Table

    used = [name for name in columns if any(row.get(name) is not None for row in rows)]
    table = Table(*(Column(name, overflow="fold") for name in used), box=None, pad_edge=False)
    for row in rows:
        table.add_row(*(_table_cell(row.get(name)) for name in used))
    # In a pipe or a file, a row stays on one line.
    width = None if sys.stdout.isatty() else 10_000
    Console(markup=False, emoji=False, highlight=False, width=width).print(table)


def _table_cell(value: Any) -> str:
    if value is None:
        return ""
    return f"{value:.3g}" if isinstance(value, float) else for_terminal(str(value))
