"""`telltrace image scan`."""

from collections import Counter
from collections.abc import Iterator
from pathlib import Path
from typing import Annotated

import typer

from telltrace.image.options import Fpr, Model
from telltrace.output import ClusterOption, Format, FormatOption, Row, outliving_pipe, print_rows

ATTRIBUTION = ["attack", "victim", "epsilon", "step_size", "steps"]
TABLE_COLUMNS = ["path", "verdict", "probability", "limit", *ATTRIBUTION, "group", "reason"]
CSV_COLUMNS = [
    *("path", "verdict", "probability", *ATTRIBUTION, "intervals", "reason"),
    *("limit", "group", "shares", "sha256", "member_sha256"),
]
#: The exit statuses. 2 is a mistake on the command line.
UNREADABLE, ADVERSARIAL = 1, 3
#: Fewer rows than this need no summary.
SCREENFUL = 20


def scan(
    paths: Annotated[
        list[Path],
        typer.Argument(
            metavar="PATH...",
            readable=False,
            help="Pictures, batches (npy, npz, safetensors, pt), zip or tar archives, or folders.",
        ),
    ],
    model: Model = None,
    fpr: Fpr = 0.01,
    format: FormatOption = Format.table,
    report: Annotated[
        Path | None,
        typer.Option(metavar="OUT.html", help="Also write a page with residuals and heat maps."),
    ] = None,
    check: Annotated[
        bool, typer.Option("--check", help="Exit with status 3 if any image is adversarial.")
    ] = False,
    group: Annotated[
        bool,
        typer.Option(
            help="First find the images that share a perturbation, patch or source photo."
        ),
    ] = True,
    cluster: ClusterOption = None,
) -> None:
    """Say of each image whether it is clean, adversarial or inconclusive, and name any attack.

    Clean means that no attack of epsilon `limit` or more was found.

    Epsilon and step size are in grey levels, 0 to 255. An unreadable file gives exit status 1.
    """
    from attack_attribution.scanning import scan_files
    from attack_attribution.scanning.report import Report
    from forensic_core import fanout, progress

    page = Report(report, paths) if report else None
    pictures, skipped = (page.pictures, page.skipped) if page else (False, None)
    findings = scan_files(paths, model, fpr=fpr, group=group, pictures=pictures, skipped=skipped)
    counts: Counter[str] = Counter()

    def rows() -> Iterator[Row]:
        for finding in findings:
            counts[finding.outcome] += 1
            if page:
                page.add(finding)
            yield finding.as_row()

    with outliving_pipe(report or check), fanout.cluster(cluster):
        print_rows(rows(), format, TABLE_COLUMNS if format is Format.table else CSV_COLUMNS)
        if counts.total() > SCREENFUL:
            said = ", ".join(f"{count:,} {outcome}" for outcome, count in sorted(counts.items()))
            progress.note(f"Of {counts.total():,} rows: {said}.")
        if page:
            page.write(fpr, model)
            progress.note(f"Wrote {report}.")
    if check and counts["adversarial"]:
        raise typer.Exit(ADVERSARIAL)
    if counts["error"]:
        raise typer.Exit(UNREADABLE)
