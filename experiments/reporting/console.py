"""Tables on the terminal."""

import sys
from collections.abc import Sequence

from rich import box
from rich.console import Console
from rich.table import Column
from rich.table import Table as Grid

from experiments.records import Record
from experiments.reporting.provenance import provenance
from experiments.reporting.sections import Section, Table


def show(section: Section, records: Sequence[Record] = ()) -> None:
    width = None if sys.stdout.isatty() else 400
    console = Console(markup=False, emoji=False, highlight=False, width=width)
    console.print(f"\n{section.title}", style="bold")
    if isinstance(section, Table):
        grid = Grid(*(Column(name, overflow="fold") for name in section.columns), box=box.SIMPLE)
        for row in section.rows:
            grid.add_row(*map(str, row))
        console.print(grid)
    for line in [*section.notes, *provenance(records)]:
        console.print(line, soft_wrap=True)
