"""`telltrace traffic convert`."""

from pathlib import Path
from typing import Annotated

import typer

from telltrace.output import (
    ClusterOption,
    Format,
    FormatOption,
    Row,
    noting,
    print_rows,
)
from telltrace.traffic.capture_options import (
    Clients,
    Columns,
    Hosts,
    Ports,
    Retransmissions,
    Split,
    To,
    make_reader,
)


def convert(
    paths: Annotated[list[Path], typer.Argument(help="Captures, trace files, or folders.")],
    output: Annotated[
        Path, typer.Option("--output", "-o", metavar="OUT", help="A folder, or an npz file.")
    ],
    to: To = None,
    client: Clients = None,
    host: Hosts = None,
    port: Ports = None,
    retransmissions: Retransmissions = False,
    split: Split = None,
    column: Columns = None,
    format: FormatOption = Format.table,
    cluster: ClusterOption = None,
) -> None:
    """Write captures or traces as Wang text, Maybenot logs or WFlib's npz."""
    from forensic_core import fanout
    from traffic_fingerprinting.capture.convert import convert

    def summarise(row: Row) -> Row:
        first, *rest = row["traces"]
        return {**row, "traces": f"{first} and {len(rest)} more" if rest else first}

    reader = make_reader(client, host, port, retransmissions, split, column)
    with fanout.cluster(cluster):
        rows = convert(paths, output, reader, to)
        failures = print_rows(noting(rows), format, ["path", "packets", "traces"], summarise)
    raise typer.Exit(1 if failures else 0)
