"""A table on the terminal, and as Markdown, CSV and LaTeX."""

import re
import sys
from collections.abc import Iterable
from pathlib import Path

import pandas as pd
import rich.box
import rich.console
import rich.table

from experiments.reporting.latex import latex
from experiments.reporting.sections import Entry, Section, Table, legend
from forensic_core.files import write_text
from forensic_core.text import for_csv, for_markdown

#: A signed number, which a spreadsheet reads as one and not as a formula.
_NUMBER = re.compile(r"[+-]?\d+(\.\d+)?")


def show(section: Section) -> None:
    """Print a section's title, rows and notes."""
    width = None if sys.stdout.isatty() else 400
    console = rich.console.Console(markup=False, emoji=False, highlight=False, width=width)
    console.print(f"\n{section.title}", style="bold")
    if isinstance(section, Table):
        columns = (rich.table.Column(name, overflow="fold") for name in section.columns)
        grid = rich.table.Table(*columns, box=rich.box.SIMPLE)
        for row in section.rows:
            grid.add_row(*map(str, row))
        console.print(grid)
    for line in section.notes:
        console.print(line, soft_wrap=True)


def write(table: Table, folder: Path) -> None:
    """Write the table to `NAME.md`, `NAME.csv` and `NAME.tex`."""
    for suffix, render in ("md", captioned_markdown), ("csv", csv), ("tex", latex):
        write_text(folder / f"{table.name}.{suffix}", render(table))


def markdown(table: Table) -> str:
    """Return the table's grid, without its title or notes."""

    def line(cells: Iterable[object]) -> str:
        return "| " + " | ".join(for_markdown(str(cell)) for cell in cells) + " |"

    rule = "|---" * len(table.columns) + "|"
    return "\n".join([line(table.columns), rule, *map(line, table.rows)])


def captioned_markdown(table: Table) -> str:
    """Return the table's grid, followed by its title and notes."""
    paragraphs = [f"{table.title}. {legend(table)}", *table.notes]
    return "\n\n".join([markdown(table), *map(for_markdown, paragraphs)]) + "\n"


def csv(table: Table) -> str:
    """Return the table as CSV, with numbers as numbers.

    A column `x` is followed by those of `x_low`, `x_high`, `x_sd`, `x_n`, `x_note` (the text of a
    cell that has no number) and `x_runs` (MLflow's run ids) that hold anything.
    """
    grid = pd.DataFrame(table.rows, columns=range(len(table.columns)), dtype=object)
    parts = [_csv_columns(name or "row", grid[place]) for place, name in enumerate(table.columns)]
    return pd.concat(parts, axis="columns").to_csv(
        index=False, float_format="%.8g", lineterminator="\n"
    )


def _csv_columns(name: str, cells: pd.Series) -> pd.DataFrame:
    entries = [cell if isinstance(cell, Entry) else Entry(cell) for cell in cells]
    numbers = pd.DataFrame(
        [(entry.value, entry.low, entry.high, entry.sd, entry.n) for entry in entries],
        columns=["", "_low", "_high", "_sd", "_n"],
        dtype=float,
    )
    texts = [_as_text(entry.text) if entry.value is None else None for entry in entries]
    runs = [" ".join(r.run_id for r in entry.records if r.run_id) for entry in entries]
    numbers["_note" if numbers[""].notna().any() else ""] = texts
    numbers["_runs"] = runs
    filled = numbers.replace("", None).notna().any() | (numbers.columns == "")
    return numbers.loc[:, filled].rename(columns=lambda suffix: _as_text(name + suffix))


def _as_text(text: str) -> object:
    return text if _NUMBER.fullmatch(text) else for_csv(text)
