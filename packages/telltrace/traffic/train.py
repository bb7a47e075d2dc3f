"""`telltrace traffic train`."""

from pathlib import Path
from typing import Annotated

import typer

from telltrace.traffic.capture_options import (
    Clients,
    Columns,
    Hosts,
    Ports,
    Retransmissions,
    Split,
    make_reader,
)


def train(
    data: Annotated[
        str,
        typer.Argument(
            help="A folder per site of single visits, of which `unmonitored` is optional; "
            "or a data set's name."
        ),
    ],
    output: Annotated[
        Path, typer.Option("--output", "-o", metavar="MODEL", help="The model file to write.")
    ],
    attack: Annotated[
        str,
        typer.Option(metavar="NAME", help="ngram, pf, kfp, df, another attack, or module:Class."),
    ] = "ngram",
    folds: Annotated[int, typer.Option(min=3, help="Folds of the cross-validation.")] = 5,
    seed: Annotated[int, typer.Option(min=0)] = 0,
    client: Clients = None,
    host: Hosts = None,
    port: Ports = None,
    retransmissions: Retransmissions = False,
    split: Split = None,
    column: Columns = None,
) -> None:
    """Learn to tell sites apart, estimate how well that works, and write one model file."""
    from forensic_core.errors import using_flags
    from forensic_core.text import for_terminal
    from traffic_fingerprinting.attacks import ATTACKS
    from traffic_fingerprinting.identification import train

    reader = make_reader(client, host, port, retransmissions, split, column)
    model = train(data, output, ATTACKS.create(attack, seed=seed), reader, folds)
    with using_flags({"fpr": "--fpr"}):  # as `identify` spells it
        typer.echo("\n".join(map(for_terminal, [*model.summary(), f"Wrote {output}"])))
