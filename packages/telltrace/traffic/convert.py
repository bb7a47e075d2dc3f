"""`telltrace traffic convert`."""

from pathlib import Path
from typing import Annotated

import typer

from telltrace.output import (
    ClusterOption,
    Format,
    FormatOption,
    OutputFolder,
    Row,
    noting,
    print_rows,
)
from telltrace.traffic.capture_options import (
    Clients,
    Hosts,
    Ports,
    Retransmissions,
    Split,
    make_reader,
)


def convert(
    captures: Annotated[list[Path], typer.Argument(help="pcap or pcapng files, or folders.")],
    output: OutputFolder,
    client: Clients = None,
    host: Hosts = None,
    port: Ports = None,
    retransmissions: Retransmissions = False,
    split: Split = None,
    format: FormatOption = Format.table,
    cluster: ClusterOption = None,
) -> None:
    """Turn captures into Wang text: seconds, a tab, and payload bytes, positive when outgoing."""
    from forensic_core import fanout
    from traffic_fingerprinting.capture.convert import convert

    def summarise(row: Row) -> Row:
        first, *rest = row["traces"]
        return {**row, "traces": f"{first} and {len(rest)} more" if rest else first}

    with fanout.cluster(cluster):
        rows = convert(captures, output, make_reader(client, host, port, retransmissions, split))
        failures = print_rows(noting(rows), format, ["path", "packets", "traces"], summarise)
    raise typer.Exit(1 if failures else 0)
