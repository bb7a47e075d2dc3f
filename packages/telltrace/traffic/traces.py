"""`telltrace traffic convert` and `record`, which make traces and captures."""

from pathlib import Path
from typing import Annotated

import typer

from telltrace.output import (
    ClusterOption,
    Format,
    FormatOption,
    OutputFolder,
    Row,
    ignoring_broken_pipe,
    print_rows,
)
from telltrace.traffic.capture_options import Reader, To, with_reader


@with_reader(retransmissions=True)
def convert(
    reader: Reader,
    paths: Annotated[
        list[Path], typer.Argument(help="Captures, trace files, folders, or a data set's name.")
    ],
    output: Annotated[
        Path, typer.Option("--output", "-o", metavar="OUT", help="A folder, or an npz file.")
    ],
    to: To = None,
    format: FormatOption = Format.table,
    cluster: ClusterOption = None,
) -> None:
    """Write captures or traces as Wang text, Maybenot logs or WFlib's npz."""
    from forensic_core import fanout
    from traffic_fingerprinting.conversion import convert
    from traffic_fingerprinting.formats.notes import FileNotes

    file_notes = FileNotes()

    def collect_warning(row: Row) -> Row:
        if "warning" in row:
            file_notes.add(row["path"], row["warning"])
        return row

    def summarise(row: Row) -> Row:
        first, *rest = row["traces"]
        return {**row, "traces": f"{first} and {len(rest)} more" if rest else first}

    with fanout.cluster(cluster), ignoring_broken_pipe():
        rows = map(collect_warning, convert(paths, output, reader, to))
        failures = print_rows(rows, format, ["path", "packets", "traces"], summarise)
        file_notes.note()
    raise typer.Exit(1 if failures else 0)


def record(
    pages: Annotated[Path, typer.Argument(help="A folder of static HTML pages.")],
    output: OutputFolder,
    tunnel: Annotated[
        list[str] | None,
        typer.Option(help="shadowsocks, ssh or tls. May be repeated.", show_default="all three"),
    ] = None,
    sites: Annotated[
        int | None, typer.Option(min=1, help="Pages to monitor.", show_default="up to 30")
    ] = None,
    visits: Annotated[int, typer.Option(min=1, max=1000, help="Visits to each of them.")] = 20,
    unmonitored: Annotated[
        int, typer.Option(min=0, help="Other pages to visit once, through the first tunnel.")
    ] = 0,
    two_tabs: Annotated[
        int, typer.Option(min=0, max=1000, help="Visits that load two of the sites at once.")
    ] = 0,
    seed: Annotated[int, typer.Option(help="Fixes the pages, their order and the conditions.")] = 0,
) -> None:
    """Record Chromium loading pages through real tunnels, in a lab with no route out.

    The same command continues an interrupted recording.
    """
    from traffic_fingerprinting.lab.record import TUNNELS, record

    tunnels = tunnel or list(TUNNELS)
    count = record(
        pages,
        output,
        tunnels=tunnels,
        sites=sites,
        visits=visits,
        unmonitored=unmonitored,
        two_tabs=two_tabs,
        seed=seed,
    )
    typer.echo(f"Recorded {count} new visits. To learn them, train on {output / tunnels[0]}")
