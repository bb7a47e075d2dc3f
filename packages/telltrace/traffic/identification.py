"""`telltrace traffic train`, `update`, `identify` and `evaluate`."""

from collections import Counter
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from telltrace.output import (
    Format,
    FormatOption,
    Row,
    ignoring_broken_pipe,
    print_rows,
    showing_warnings,
)
from telltrace.traffic.capture_options import Reader, with_reader

if TYPE_CHECKING:
    from traffic_fingerprinting.identification import Identifier, VerdictMetrics

Output = Annotated[
    Path, typer.Option("--output", "-o", metavar="MODEL", help="The model file to write.")
]

Model = Annotated[Path, typer.Argument(help="A file that `train` or `update` wrote.")]
Fpr = Annotated[
    float,
    typer.Option(help="The share of visits to unknown sites that may be given a name or a group."),
]

#: Those of the first release come first, where a reader by position expects them.
CSV_COLUMNS = ["path", "visit", "label", "score", "candidates"]
CSV_COLUMNS += ["verdict", "evidence", "threshold", "start", "end", "reason", "sites"]
TABLE_COLUMNS = ["path", "visit", "verdict", "site", "evidence", "others", "reason"]


#: The recalls at which the table gives the curve.
SHOWN_RECALLS = (0.25, 0.5, 0.75, 0.9, 0.95, 0.99, 1)


@with_reader(retransmissions=True)
def train(
    reader: Reader,
    data: Annotated[
        str,
        typer.Argument(
            help="A folder per site of single visits, of which `unmonitored` is optional; "
            "or a data set's name."
        ),
    ],
    output: Output,
    attack: Annotated[
        str,
        typer.Option(metavar="NAME", help="ngram, pf, kfp, df, another attack, or module:Class."),
    ] = "ngram",
    folds: Annotated[
        int,
        typer.Option(
            min=3, help="The periods into which cross-validation divides each site's visits."
        ),
    ] = 5,
    seed: Annotated[int, typer.Option(min=0, help="Makes training repeatable.")] = 0,
) -> None:
    """Learn to tell sites apart, estimate how well that works, and write one model file."""
    from traffic_fingerprinting.attacks import ATTACKS
    from traffic_fingerprinting.identification import train

    _print_training(train(data, output, ATTACKS.create(attack, seed=seed), reader, folds), output)


@with_reader(retransmissions=False)
def update(
    reader: Reader,
    model: Model,
    new: Annotated[
        str,
        typer.Argument(
            help="New visits, laid out as for `train`: a few to each site that has changed, "
            "and any to further sites or to unmonitored ones."
        ),
    ],
    output: Output,
) -> None:
    """Refresh a model with new visits, add sites, and calibrate it again.

    It needs none of the old recordings, and leaves MODEL as it is.
    """
    from traffic_fingerprinting.identification import update

    _print_training(update(model, new, output, reader), output)


def _print_training(model: "Identifier", output: Path) -> None:
    """Print each site's reliability, and then the summary, which so stays on the screen."""
    from forensic_core.errors import using_flags
    from forensic_core.text import for_terminal

    sites = model.reliability() if model.calibration_.unknown_sites else []
    rows = [
        {
            "site": site.site,
            "visits": site.visits,
            "named": None if site.named is None else f"{site.named:.0%}",
            "one_of": f"{site.one_of:.0%}" if site.one_of else None,
        }
        for site in sites
    ]
    print_rows(rows, Format.table, ["site", "visits", "named", "one_of"])
    with using_flags({"fpr": "--fpr"}):  # as `identify` spells it
        typer.echo("\n".join(map(for_terminal, [*model.summary(), f"Wrote {output}"])))


@with_reader(retransmissions=False)
def identify(
    reader: Reader,
    model: Model,
    paths: Annotated[list[Path], typer.Argument(help="Captures, trace files, or folders.")],
    fpr: Fpr = 0.01,
    top: Annotated[int, typer.Option(min=1, help="How many candidates to rank.")] = 5,
    format: FormatOption = Format.table,
    report: Annotated[
        Path | None,
        typer.Option(metavar="OUT.html", help="Also draw each capture as a timeline of its loads."),
    ] = None,
    whole: Annotated[
        bool, typer.Option("--whole", help="Take each trace as one visit, whatever it holds.")
    ] = False,
) -> None:
    """Find the page loads in captures, and name the site of each.

    Each is `named`, `one_of` a few look-alike sites, `unsure`, or `unmonitored`.
    """
    from forensic_core import progress
    from traffic_fingerprinting.identification.pipeline import flatten, identify_files
    from traffic_fingerprinting.identification.verdict import VERDICTS, Load, Unreadable

    if report:
        from forensic_core import html
        from traffic_fingerprinting.identification import report as reports

        html.check_destination(report, reports.TIMELINE_TITLE, [model, *paths])
        page = reports.TimelineReport()
    files = identify_files(model, paths, fpr, top, reader, whole)
    verdicts = Counter[str]()

    def as_row(result: Load | Unreadable) -> Row:
        verdicts[result.get("verdict", "unreadable")] += 1
        if isinstance(result, Load) and format is Format.table:
            return {**result.as_row(), "site": result.answer}
        return result.as_row()

    rows = map(as_row, flatten(map(page.add, files) if report else files))
    columns = CSV_COLUMNS if format is Format.csv else TABLE_COLUMNS
    with ignoring_broken_pipe(report):
        failures = print_rows(showing_warnings(rows), format, columns, _table_row)
        counts = (f"{verdicts[x]:,} {x}" for x in [*VERDICTS, *["unreadable"] * bool(failures)])
        progress.note(f"Verdicts: {', '.join(counts)}.")
        if report:
            page.write(report)
            progress.note(f"Wrote {report}.")
    raise typer.Exit(1 if failures else 0)


def _table_row(row: Row) -> Row:
    _, *others = (candidate["label"] for candidate in row["candidates"][:3])
    sign = ">" if row["evidence"] > row["threshold"] else "<"
    return {
        **row,
        "evidence": f"{row['evidence']:.2f} {sign} {row['threshold']:.2f}",
        "others": ", ".join(others) if row["verdict"] == "unsure" else None,
    }


@with_reader(retransmissions=False)
def evaluate(
    reader: Reader,
    model: Model,
    data: Annotated[
        str,
        typer.Argument(
            help="Labelled visits, laid out as for `train`, or a data set's name. "
            "A folder named A+B holds loads of both sites."
        ),
    ],
    fpr: Fpr = 0.01,
    base_rate: Annotated[
        float | None,
        typer.Option(
            help="Give precision where this share of all visits go to monitored sites, "
            "such as 0.01. By default, their share of DATA."
        ),
    ] = None,
    format: FormatOption = Format.table,
    report: Annotated[
        Path | None, typer.Option(metavar="OUT.html", help="Also write a page with the curve.")
    ] = None,
) -> None:
    """Score a model on labelled visits: each verdict's rate, precision and recall, and mix-ups.

    Sites that the model lacks count as unknown. Visits that it was trained on are left out.
    """
    from forensic_core import html, progress
    from traffic_fingerprinting.identification import evaluate
    from traffic_fingerprinting.identification import report as reports

    if report:
        html.check_destination(report, reports.EVALUATION_TITLE, [model, data])
    with ignoring_broken_pipe(report):
        result = evaluate(model, data, fpr=fpr, base_rate=base_rate, reader=reader)
        if format is Format.table:
            for number, rows in enumerate(filter(None, _tables(result))):
                typer.echo(nl=number > 0)
                print_rows(rows, format, list(rows[0]))
        else:
            print_rows([row := result.as_row()], format, list(row))
        if report:
            reports.write_evaluation(result, report)
            progress.note(f"Wrote {report}.")


def _tables(result: "VerdictMetrics") -> list[list[Row]]:
    curve = result.curve
    best = curve["recall"].max(initial=0)
    points = {curve["recall"].searchsorted(min(x, best)) for x in SHOWN_RECALLS if best}
    return [
        [*result.rates()],
        [
            {
                "evidence from": f"{curve['threshold'][at]:.2f}",
                "recall": f"{curve['recall'][at]:.1%}",
                "precision": f"{curve['precision'][at]:.1%}",
                "false positives": f"{curve['fpr'][at]:.1%}" if "fpr" in result.metrics else None,
            }
            for at in sorted(points)
        ],
        [
            dict(zip(("site", "taken for", "visits", "named"), confusion, strict=True))
            for confusion in result.confusions
        ],
    ]
