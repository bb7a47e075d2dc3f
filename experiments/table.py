"""`python -m experiments.table SWEEP_DIR`: a table, and any curves, from a sweep's runs."""

import json
from collections.abc import Sequence
from enum import StrEnum
from pathlib import Path
from typing import Annotated

import typer

from experiments.records import RECORD_FILE, SWEEP_FILE, RunRecord, read_records
from experiments.reporting import formats
from experiments.reporting.sections import with_sources
from experiments.reporting.sweep import Summary
from forensic_core import progress, terminal
from forensic_core.errors import UserError
from forensic_core.files import atomic


class TableFormat(StrEnum):
    markdown = "markdown"
    latex = "latex"
    csv = "csv"


def table(
    folders: Annotated[
        list[Path],
        typer.Argument(
            metavar="SWEEP_DIR...",
            exists=True,
            file_okay=False,
            help="Folders of runs, such as multirun/DATE/TIME. They are searched to any depth.",
        ),
    ],
    format: Annotated[
        TableFormat, typer.Option(help="How to print the table.")
    ] = TableFormat.markdown,
    metric: Annotated[
        list[str] | None,
        typer.Option(help="A metric to show; repeat for more. By default, the task's main ones."),
    ] = None,
    columns: Annotated[
        str | None, typer.Option(metavar="KEY", help="The swept key to lay across the columns.")
    ] = None,
    label: Annotated[
        str | None, typer.Option(help="LaTeX's label, after tab:. By default, the folder's name.")
    ] = None,
    curves: Annotated[
        Path | None,
        typer.Option(
            file_okay=False, help="The folder for curves. By default, the first SWEEP_DIR."
        ),
    ] = None,
) -> None:
    """Print the mean and 95 % interval over seeds of each setting of a sweep.

    Each key that was swept over numbers also gets a curve, as curve-KEY.pdf and curve-KEY.png.
    """
    records = _latest_records(folders)
    summary = Summary(records, metric or [])
    result = with_sources(summary.table(columns), label or folders[0].resolve().name, records)
    renderers = {"markdown": formats.captioned_markdown, "latex": formats.latex, "csv": formats.csv}
    print(renderers[format](result), end="")
    for key, figure in summary.figures().items():
        for suffix in ("png", "pdf"):
            path = (curves or folders[0]) / f"curve-{key.replace('/', '-')}.{suffix}"
            with atomic(path) as draft:
                figure.savefig(draft, format=suffix, dpi=200)
        progress.note(f"Wrote {path}, and a PNG beside it.")


def _latest_records(folders: Sequence[Path]) -> list[RunRecord]:
    """One record for each config and data, so that a repeated run is not taken for a seed."""
    found = []
    for folder in folders:
        files = [path for name in (RECORD_FILE, SWEEP_FILE) for path in folder.rglob(name)]
        started = {path.parent for path in folder.rglob(".hydra")}
        if lost := sorted(started - {path.parent for path in files}):
            progress.note(f"Left out {len(lost)} runs that did not finish, such as {lost[0]}.")
        for path in sorted(files, key=lambda path: (path.stat().st_mtime, path)):
            found += read_records(path)
    if not found:
        raise UserError(
            f"There is no finished run in {', '.join(map(str, folders))}. Give the folder that "
            "`python -m experiments.run` wrote, under multirun/ or outputs/."
        )
    runs = {(json.dumps(r.config, sort_keys=True), r.data_fingerprint): r for r in found}
    if len(runs) < len(found):
        progress.note(f"{len(found) - len(runs)} runs were repeated. The latest of each is used.")
    return list(runs.values())


if __name__ == "__main__":
    with terminal.command():
        typer.run(table)
