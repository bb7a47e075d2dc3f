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

    from attack_attribution.images.photos import find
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
