"""A table as Markdown, CSV and LaTeX."""

import csv
import io
from collections.abc import Iterable, Sequence

from experiments.reporting.sections import Entry, Table
from forensic_core.text import for_csv, for_latex, for_markdown


def markdown(table: Table) -> str:
    def line(cells: Iterable[object]) -> str:
        return "| " + " | ".join(for_markdown(str(cell)) for cell in cells) + " |"

    return "\n".join(
        [line(table.columns), "|---" * len(table.columns) + "|", *map(line, table.rows)]
    )


def as_csv(table: Table) -> str:
    """The table, with each row's MLflow run ids in a last column: `;` between cells."""
    buffer = io.StringIO()
    writer = csv.writer(buffer, lineterminator="\n")
    writer.writerow([*map(for_csv, table.columns), "runs"])
    for row in table.rows:
        entries = [cell for cell in row if isinstance(cell, Entry)]
        runs = ";".join(" ".join(record.run_id for record in cell.records) for cell in entries)
        writer.writerow([*(for_csv(str(cell)) for cell in row), runs])
    return buffer.getvalue()


def latex(table: Table, notes: Sequence[str]) -> str:
    def line(cells: Iterable[object]) -> str:
        return " & ".join(for_latex(str(cell)) for cell in cells) + r" \\"

    lines = [
        r"\begin{table}",
        r"\centering",
        rf"\caption{{{for_latex(table.title)}}}",
        rf"\begin{{tabular}}{{{'l' * len(table.columns)}}}",
        line(table.columns),
        r"\hline",
        *map(line, table.rows),
        r"\end{tabular}",
        rf"\par\footnotesize {for_latex(' '.join(notes))}",
        r"\end{table}",
    ]
    return "\n".join(lines) + "\n"
