"""`telltrace traffic identify`."""

from pathlib import Path
from typing import Annotated

import typer

from telltrace.output import Format, FormatOption, Row, noting, print_rows
from telltrace.traffic.capture_options import Clients, Hosts, Ports, Split, make_reader


def identify(
    model: Annotated[Path, typer.Argument(help="A file that `train` wrote.")],
    paths: Annotated[list[Path], typer.Argument(help="Captures, trace files, or folders.")],
    fpr: Annotated[
        float,
        typer.Option(help="The share of visits to unknown sites that may be given a site's name."),
    ] = 0.01,
    top: Annotated[int, typer.Option(min=1, help="How many candidates to rank.")] = 5,
    format: FormatOption = Format.table,
    client: Clients = None,
    host: Hosts = None,
    port: Ports = None,
    split: Split = None,
    whole: Annotated[
        bool, typer.Option("--whole", help="Take each file as one visit, however long it pauses.")
    ] = False,
) -> None:
    """Name the site behind each capture, or answer "unmonitored"."""
    from traffic_fingerprinting.identification import identify

    def summarise(row: Row) -> Row:
        ranked = ", ".join(f"{each['label']} {each['score']:.3f}" for each in row["candidates"][:3])
        return {**row, "label": row["label"] or "unmonitored", "score": None, "candidates": ranked}

    reader = make_reader(client, host, port, False, split)
    rows = identify(model, paths, fpr=fpr, top=top, reader=reader, whole=whole)
    columns = ["path", "visit", "label", "score", "candidates"]
    raise typer.Exit(1 if print_rows(noting(rows), format, columns, summarise) else 0)
