"""`telltrace traffic record`."""

from pathlib import Path
from typing import Annotated

import typer

from telltrace.output import OutputFolder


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
    from traffic_fingerprinting.lab.programs import TUNNELS
    from traffic_fingerprinting.lab.record import record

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
