"""`telltrace image scan`."""

from collections.abc import Iterator
from pathlib import Path
from typing import Annotated

import typer

from telltrace.output import ClusterOption, Format, FormatOption, Row, print_rows

COLUMNS = ["path", "verdict", "probability", "attack", "victim", "epsilon", "step_size", "steps"]


def scan(
    paths: Annotated[
        list[Path],
        typer.Argument(
            metavar="PATH...",
            readable=False,
            help="PNG, JPEG, WebP, TIFF, BMP or npy files, or folders of them.",
        ),
    ],
    model: Annotated[
        Path | None,
        typer.Option(help="A detector from `image train`, in place of the shipped one."),
    ] = None,
    format: FormatOption = Format.table,
    report: Annotated[
        Path | None,
        typer.Option(metavar="OUT.html", help="Also write a page with residuals and heat maps."),
    ] = None,
    cluster: ClusterOption = None,
) -> None:
    """Say of each image whether it is clean, adversarial or inconclusive, and name any attack.

    Epsilon and step size are in grey levels, 0 to 255. An unreadable file gives exit status 1.
    """
    from attack_attribution.scanning import scan_files
    from attack_attribution.scanning.report import Report
    from forensic_core import fanout

    page = Report(report) if report else None

    def rows() -> Iterator[Row]:
        for finding in scan_files(paths, model, pictures=page is not None):
            if page:
                page.add(finding)
            yield finding.as_row()

    details = ["reason"] if format is Format.table else ["intervals", "reason"]
    with fanout.cluster(cluster):
        failures = print_rows(rows(), format, [*COLUMNS, *details])
    if page:
        page.write()
    if failures:
        raise typer.Exit(1)
