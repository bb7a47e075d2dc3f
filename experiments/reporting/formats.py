"""A table on the terminal, as Markdown and as CSV, and the notes that explain its figures."""

import re
import sys
from collections import Counter
from collections.abc import Iterable, Sequence

import pandas as pd
import rich.box
import rich.console
import rich.table

from experiments.cell import NO_DATA
from experiments.records import RunRecord
from experiments.reporting.sections import Entry, Section, Table
from forensic_core.catalogue import CATALOGUE
from forensic_core.text import for_csv, for_markdown

#: A signed number, which a spreadsheet reads as one and not as a formula.
NUMBER = re.compile(r"[+-]?\d+(\.\d+)?")
_BUNDLED = {
    "samples": "a small demonstration on the photos that come with scikit-image and scikit-learn",
    "lab_shadowsocks": "lab-recorded",
    "lab_ssh": "lab-recorded",
    "lab_tls": "lab-recorded",
}


def show(section: Section, notes: Sequence[str] = ()) -> None:
    """Print a section, with these notes after its own."""
    width = None if sys.stdout.isatty() else 400
    console = rich.console.Console(markup=False, emoji=False, highlight=False, width=width)
    console.print(f"\n{section.title}", style="bold")
    if isinstance(section, Table):
        columns = (rich.table.Column(name, overflow="fold") for name in section.columns)
        grid = rich.table.Table(*columns, box=rich.box.SIMPLE)
        for row in section.rows:
            grid.add_row(*map(str, row))
        console.print(grid)
    for line in [*section.notes, *notes]:
        console.print(line, soft_wrap=True)


def markdown(table: Table) -> str:
    """The table's grid, without its title or notes."""

    def line(cells: Iterable[object]) -> str:
        return "| " + " | ".join(for_markdown(str(cell)) for cell in cells) + " |"

    rule = "|---" * len(table.columns) + "|"
    return "\n".join([line(table.columns), rule, *map(line, table.rows)])


def csv(table: Table) -> str:
    """The table with numbers as numbers.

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
    texts = [_guarded(entry.text) if entry.value is None else None for entry in entries]
    runs = [" ".join(r.run_id for r in entry.records if r.run_id) for entry in entries]
    numbers["_note" if numbers[""].notna().any() else ""] = texts
    numbers["_runs"] = runs
    filled = numbers.replace("", None).notna().any() | (numbers.columns == "")
    return numbers.loc[:, filled].rename(columns=lambda suffix: _guarded(name + suffix))


def _guarded(text: str) -> object:
    return text if NUMBER.fullmatch(text) else for_csv(text)


def legend(entries: Sequence[Entry]) -> str:
    """Sentences that explain the units and signs that these entries use."""
    texts = {entry.text for entry in entries}
    sentences = {
        "Rates are in per cent.": any(entry.percent for entry in entries),
        "Brackets hold a 95 % interval.": any(entry.low is not None for entry in entries),
        "\N{MULTIPLICATION SIGN}n marks a mean over n seeds, whose interval is Student's t over "
        "the seeds, widened to that of the test sample where it is narrower.": any(
            entry.value is not None and len(entry.records) > 1 for entry in entries
        ),
        "n/a means that the method cannot use the data.": "n/a" in texts,
        "missing means that the cell has not been run.": "missing" in texts,
    }
    return " ".join(sentence for sentence, applies in sentences.items() if applies)


def provenance(records: Sequence[RunRecord]) -> list[str]:
    """Lines that credit the data of these runs, and say why any of them has no result."""
    names = dict.fromkeys(record.config["data"]["name"] for record in records)
    names.pop(NO_DATA, None)
    lines = [f"Run on: {', '.join(map(_credit, names))}."] if names else []
    if names and names.keys() <= _BUNDLED.keys():
        lines[0] += " This shows the method at work, and is no reproduction of a paper."
    gaps = Counter((record.status, record.reason) for record in records if not record.finished)
    for (status, reason), count in gaps.items():
        lines.append(f"{status.capitalize()}, {count} of {len(records)} runs: {reason}")
    return lines


def _credit(name: str) -> str:
    about = CATALOGUE[name].credit if name in CATALOGUE else _BUNDLED.get(name, "your own files")
    return f"{name} ({about})"
