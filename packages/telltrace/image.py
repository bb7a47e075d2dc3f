"""`telltrace image`: scan images for adversarial perturbations, and train a detector."""

from collections.abc import Iterator
from pathlib import Path
from typing import Annotated

import typer

from telltrace.output import ClusterOption, Format, FormatOption, Row, print_rows

app = typer.Typer(help="Find and attribute adversarial attacks on images.", no_args_is_help=True)

COLUMNS = ["path", "verdict", "probability", "attack", "victim", "epsilon", "step_size", "steps"]


@app.command()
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


@app.command()
def train(
    photos: Annotated[Path, typer.Argument(help="A folder of clean photos, to be attacked.")],
    output: Annotated[Path, typer.Option("--output", "-o", help="The model file to write.")],
    victims: Annotated[
        list[str] | None,
        typer.Option(
            "--victim",
            show_default="resnet50, vgg16, vit",
            help="resnet18, resnet50, vgg16, vit, or module:function for your own. Repeatable.",
        ),
    ] = None,
    clean: Annotated[
        list[Path] | None,
        typer.Option(help="A folder of other honest images, such as screenshots. Repeatable."),
    ] = None,
    attacks: Annotated[int, typer.Option(min=1, help="Attacks to run on each victim.")] = 64,
    examples: Annotated[int, typer.Option(min=100, help="Tiles to train on.")] = 20_000,
    seed: Annotated[int, typer.Option(min=0)] = 0,
    cluster: ClusterOption = None,
) -> None:
    """Train a detector on your own photos and victims, for `image scan --model`.

    An interrupted run goes on where it stopped, and a larger one reuses the attacks of a smaller.
    """
    from forensic_core import fanout, model_file, progress

    model_file.check_destination(output)

    from attack_attribution.photos import find
    from attack_attribution.recipe.training import Recipe, hold_back

    recipe = Recipe(
        victims=dict.fromkeys(victims or ["resnet50", "vgg16", "vit"], attacks),
        examples=examples,
        seed=seed,
    )
    with fanout.cluster(cluster):
        scanner = recipe.train(hold_back(find(photos)), [find(folder) for folder in clean or []])
    model_file.save(output, scanner)
    progress.note(f"Wrote {output}. It calls an image adversarial from {scanner.threshold:.2f} up.")
