"""`telltrace image train`."""

from pathlib import Path
from typing import Annotated

import typer

from telltrace.output import ClusterOption


def train(
    photos: Annotated[Path, typer.Argument(help="A folder of clean photos, to be attacked.")],
    output: Annotated[Path, typer.Option("--output", "-o", help="The model file to write.")],
    victims: Annotated[
        list[str] | None,
        typer.Option(
            "--victim",
            show_default="resnet50, vgg16, vit",
            help="resnet18, resnet50, vgg16, vit, a model of timm's such as resnet34.tv_in1k, "
            "or module:function for your own. Repeatable.",
        ),
    ] = None,
    clean: Annotated[
        list[Path] | None,
        typer.Option(help="A folder of other honest images, such as screenshots. Repeatable."),
    ] = None,
    attacked: Annotated[
        list[Path] | None,
        typer.Option(help="A folder of images that you attacked in your own way. Repeatable."),
    ] = None,
    attacks: Annotated[int, typer.Option(min=1, help="Attacks to run on each victim.")] = 64,
    examples: Annotated[int, typer.Option(min=100, help="Tiles to train on.")] = 20_000,
    seed: Annotated[int, typer.Option(min=0, help="Makes the training repeatable.")] = 0,
    cluster: ClusterOption = None,
) -> None:
    """Train a scanner on your own photos, victims and attacks, for `image scan --model`.

    An interrupted run goes on where it stopped, and a larger one reuses the attacks of a smaller.
    """
    from attack_attribution.images.photos import find
    from attack_attribution.scanning import Scanner
    from forensic_core import fanout, model_file, progress

    model_file.check_destination(output, Scanner)
    source, honest = find(photos), [find(folder) for folder in clean or []]
    own = [photo for folder in attacked or [] for photo in find(folder)]

    from attack_attribution import training

    counts = dict.fromkeys(victims or ["resnet50", "vgg16", "vit"], attacks)
    with fanout.cluster(cluster):
        scanner = training.train(
            source, counts, clean=honest, attacked=own, examples=examples, seed=seed
        )
    model_file.save(output, scanner)
    progress.note(f"Wrote {output}. Give it to `telltrace image scan` as --model.")
