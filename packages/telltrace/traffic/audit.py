"""`telltrace traffic audit`."""

import json
import math
from collections.abc import Sequence
from contextlib import suppress
from enum import StrEnum
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from forensic_core.text import for_terminal
from telltrace.output import ClusterOption, outliving_pipe
from telltrace.traffic.capture_options import (
    Clients,
    Columns,
    Hosts,
    Ports,
    Retransmissions,
    Split,
    make_reader,
)

if TYPE_CHECKING:
    from traffic_fingerprinting.audit.wording import Section

_ROWS_SHOWN = 12
_SHORTENED = ("sites", "advice")


class Format(StrEnum):
    table = "table"
    json = "json"


def _share(given: str | float) -> float:
    """`50%` or `0.5`. A bare 50 could be either 50% or 5,000%."""
    text = str(given).strip()
    number, percent = math.nan, text.endswith("%")
    with suppress(ValueError):
        number = float(text.removesuffix("%"))
    if not 0 <= number < math.inf or (number > 1 and not percent):
        raise typer.BadParameter(f"write a percentage such as 50%, not {text!r}.")
    return number / 100 if percent else number


def audit(
    data: Annotated[
        str, typer.Argument(help="A folder per site of captures or traces, or a data set's name.")
    ],
    defense: Annotated[
        list[str] | None,
        typer.Option(
            metavar="SPEC",
            help="Simulate this in place of the built-in list: a name such as tamaraw, or "
            "module:name for your own. Settings follow, and several values are swept: "
            "padding:probability=0.5,1. May be repeated.",
        ),
    ] = None,
    defended: Annotated[
        list[str] | None,
        typer.Option(
            metavar="DATA", help="The same sites, recorded with a defense on. May be repeated."
        ),
    ] = None,
    budget: Annotated[
        float | None,
        typer.Option(
            parser=_share,
            metavar="PERCENT",
            help="Search the built-in defenses for the best within this many extra bytes, as 50%.",
        ),
    ] = None,
    base_rate: Annotated[
        float,
        typer.Option(
            parser=_share,
            metavar="PERCENT",
            show_default="1%",
            help="In the open world, the share of all visits that go to a monitored site.",
        ),
    ] = 0.01,
    attack: Annotated[
        list[str] | None,
        typer.Option(
            metavar="NAME",
            show_default="ngram, kfp, cumul_directions and total_bytes",
            help="The attacker. May be repeated, and then the strongest counts.",
        ),
    ] = None,
    report: Annotated[
        Path | None, typer.Option(metavar="OUT.html", help="Also write a page with charts.")
    ] = None,
    format: Annotated[
        Format, typer.Option(case_sensitive=False, help="json prints one object.")
    ] = Format.table,
    max_traces: Annotated[
        int, typer.Option(min=30, help="Attack a sample of about this many, if there are more.")
    ] = 3000,
    seed: Annotated[int, typer.Option(min=0, help="Fixes the folds, sample and defenses.")] = 0,
    client: Clients = None,
    host: Hosts = None,
    port: Ports = None,
    retransmissions: Retransmissions = False,
    split: Split = None,
    column: Columns = None,
    cluster: ClusterOption = None,
) -> None:
    """Measure how much a tunnel leaks, what each defense would cost, and flaws in the data."""
    from forensic_core import fanout, html
    from traffic_fingerprinting import audit as auditing
    from traffic_fingerprinting import datasets
    from traffic_fingerprinting.attacks import ATTACKS
    from traffic_fingerprinting.audit.findings import sections
    from traffic_fingerprinting.audit.report import TITLE, write_report
    from traffic_fingerprinting.audit.summary import summary
    from traffic_fingerprinting.defenses import variants

    recordings = defended or []
    if report:
        html.check_destination(report, TITLE, [data, *recordings])
    attackers = [ATTACKS.create(name, seed=seed) for name in attack or []]
    for spec in defense or []:
        variants(spec)  # a mistake in one shows before any file is read
    reader = make_reader(client, host, port, retransmissions, split, column)
    with outliving_pipe(report), fanout.cluster(cluster):
        found = auditing.audit(
            datasets.load(data, reader),
            attackers,
            defenses=defense or None,
            defended={
                name: datasets.load(source, reader) for name, source in _named(recordings).items()
            },
            budget=budget,
            base_rate=base_rate,
            max_traces=max_traces,
            seed=seed,
        )
        if format is Format.json:
            print(json.dumps({"data": data} | summary(found)))
        else:
            _print(sections(found))
        if report:
            write_report(found, Path(data).resolve().name, report)
            typer.echo(for_terminal(f"Wrote {report}"), err=format is Format.json)


def _named(sources: Sequence[str]) -> dict[str, str]:
    """Each recording by the last part of its path, unless two would share that."""
    short = {Path(source).resolve().name: source for source in sources}
    return short if len(short) == len(set(sources)) else {source: source for source in sources}


def _print(sections: Sequence["Section"]) -> None:
    from rich.console import Console
    from rich.table import Column, Table

    console = Console(markup=False, emoji=False, highlight=False)
    for section in sections:
        console.print(section.title, style="bold underline")
        for paragraph in section.paragraphs:
            console.print(for_terminal(paragraph))
        shown = section.rows[:_ROWS_SHOWN] if section.key in _SHORTENED else section.rows
        if shown:
            columns = (Column(name, overflow="fold") for name in section.columns)
            table = Table(*columns, box=None, padding=(0, 1))
            for row in shown:
                table.add_row(*map(for_terminal, row))
            console.print(table)
        if hidden := len(section.rows) - len(shown):
            console.print(f" ... and {hidden:,} more, which --report lists.")
        console.print()
