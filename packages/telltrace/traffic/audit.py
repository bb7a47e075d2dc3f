"""`telltrace traffic audit`."""

from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from forensic_core.text import for_terminal
from telltrace.output import ClusterOption
from telltrace.traffic.capture_options import (
    Clients,
    Hosts,
    Ports,
    Retransmissions,
    Split,
    make_reader,
)

if TYPE_CHECKING:
    from traffic_fingerprinting.audit.findings import Section

_ROWS_SHOWN = 12


def audit(
    data: Annotated[
        str, typer.Argument(help="A folder per site of captures or traces, or a data set's name.")
    ],
    report: Annotated[
        Path | None, typer.Option(metavar="OUT.html", help="Also write a page with charts.")
    ] = None,
    attack: Annotated[str, typer.Option(metavar="NAME", help="The attacker.")] = "ngram",
    max_traces: Annotated[
        int, typer.Option(min=30, help="Attack a sample of about this many, if there are more.")
    ] = 3000,
    seed: Annotated[int, typer.Option(min=0, help="Fixes the folds, sample and defenses.")] = 0,
    client: Clients = None,
    host: Hosts = None,
    port: Ports = None,
    retransmissions: Retransmissions = False,
    split: Split = None,
    cluster: ClusterOption = None,
) -> None:
    """Measure how much a tunnel leaks, what each defense would cost, and flaws in the data."""
    from forensic_core import fanout, html
    from traffic_fingerprinting import audit as auditing
    from traffic_fingerprinting import datasets
    from traffic_fingerprinting.attacks import ATTACKS
    from traffic_fingerprinting.audit.findings import sections
    from traffic_fingerprinting.audit.report import write_report

    if report:
        html.check_destination(report)
    attacker = ATTACKS.create(attack, seed=seed)
    reader = make_reader(client, host, port, retransmissions, split)
    path = Path(data)
    named = data == path.name and not path.exists()
    traces = datasets.load(data) if named else reader.load(path)
    with fanout.cluster(cluster):
        found = auditing.audit(traces, attacker, max_traces=max_traces, seed=seed)
    _print(sections(found))
    if report:
        write_report(found, path.resolve().name, report)
        typer.echo(for_terminal(f"Wrote {report}"))


def _print(sections: Sequence["Section"]) -> None:
    from rich.console import Console
    from rich.table import Column, Table

    console = Console(markup=False, emoji=False, highlight=False)
    for section in sections:
        console.print(section.title, style="bold underline")
        for paragraph in section.paragraphs:
            console.print(paragraph)
        if section.rows:
            columns = (Column(name, overflow="fold") for name in section.columns)
            table = Table(*columns, box=None, padding=(0, 1))
            for row in section.rows[:_ROWS_SHOWN]:
                table.add_row(*map(for_terminal, row))
            console.print(table)
        if len(section.rows) > _ROWS_SHOWN:
            console.print(
                f" ... and {len(section.rows) - _ROWS_SHOWN:,} more, which --report lists."
            )
        console.print()
