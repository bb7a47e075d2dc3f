"""The options that `scan` and `evaluate` share."""

from pathlib import Path
from typing import Annotated

import typer

Model = Annotated[
    Path | None,
    typer.Option(help="A detector from `image train` or an experiment, in place of ours."),
]
Fpr = Annotated[
    float,
    typer.Option(help="The share of honest images that may be called adversarial: 0.001 to 0.5."),
]
