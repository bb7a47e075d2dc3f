"""`telltrace traffic audit` and `defend`."""

import json
import math
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import asdict
from enum import StrEnum
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from forensic_core.text import for_terminal
from telltrace.output import ClusterOption, ignoring_broken_pipe
from telltrace.traffic.capture_options import Reader, To, with_reader

if TYPE_CHECKING:
    from traffic_fingerprinting.audit.report import Section

_ROWS_SHOWN = 12
_SHORTENED = ("sites", "tried")
_GATE_FAILED = 3  # the exit status


class TableOrJson(StrEnum):
    table = "table"
    json = "json"


def _share(given: str | float) -> float:
    """Parse `50%` or `0.5` as a fraction. A bare 50 could be either 50% or 5,000%."""
    text = str(given).strip()
    number, percent = math.nan, text.endswith("%")
    with suppress(ValueError):
        number = float(text.removesuffix("%"))
    if not 0 <= number < math.inf or (number > 1 and not percent):
        raise typer.BadParameter(f"write a percentage such as 50%, not {text!r}.")
    return number / 100 if percent else number


def _percent(help: str, **options: Any) -> Any:
    return typer.Option(parser=_share, metavar="PERCENT", help=help, **options)


OneObjectFormat = Annotated[
    TableOrJson, typer.Option(case_sensitive=False, help="json prints one object.")
]
HeaderBytes = Annotated[
    int | None,
    typer.Option(
        min=0,
        metavar="N",
        show_default="52 for payloads, 57 for TLS records, 0 for frames",
        help="The bytes that headers add to each packet on the wire. Over UDP and IPv4, 28.",
    ),
]


@with_reader(retransmissions=True)
def audit(
    reader: Reader,
    data: Annotated[
        str, typer.Argument(help="A folder per site of captures or traces, or a data set's name.")
    ],
    defense: Annotated[
        list[str] | None,
        typer.Option(
            metavar="SPEC",
            help="Simulate this in place of the built-in list: a name such as tamaraw, or "
            "module:name for your own. Settings follow, and several values are swept: "
            "padding:probability=0.5,1, or a range, block:sent=32..512. Join defenses with + to "
            "combine them. May be repeated.",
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
        _percent(
            "Search the built-in defenses, and any --defense, for the best within this many extra "
            "bytes on the wire, such as 30%."
        ),
    ] = None,
    max_delay: Annotated[
        float | None,
        _percent("The most extra time that the advice may cost.", show_default="the budget"),
    ] = None,
    header_bytes: HeaderBytes = None,
    fail_above: Annotated[
        float | None,
        _percent(
            "Exit with status 3 if the strongest attack scores above this on the last --defended, "
            "else the last --defense, else the undefended traces."
        ),
    ] = None,
    baseline: Annotated[
        Path | None,
        typer.Option(
            metavar="OLD.json",
            help="An earlier audit's JSON. Exit with status 3 if that accuracy rose significantly.",
        ),
    ] = None,
    base_rate: Annotated[
        float,
        _percent(
            "In the open world, the share of all visits that go to a monitored site.",
            show_default="1%",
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
    format: OneObjectFormat = TableOrJson.table,
    max_traces: Annotated[
        int, typer.Option(min=30, help="Attack a sample of about this many, if there are more.")
    ] = 3000,
    seed: Annotated[int, typer.Option(min=0, help="Fixes the folds, sample and defenses.")] = 0,
    cluster: ClusterOption = None,
) -> None:
    """Measure how much a tunnel leaks and why, what defenses cost, and flaws in the data."""
    from forensic_core import fanout, html
    from traffic_fingerprinting import audit as auditing
    from traffic_fingerprinting import datasets
    from traffic_fingerprinting.attacks import ATTACKS
    from traffic_fingerprinting.audit.gate import StoredAudit, gate
    from traffic_fingerprinting.audit.report import TITLE, sections, write_page
    from traffic_fingerprinting.audit.summary import summarise
    from traffic_fingerprinting.defenses import variants

    if fail_above is not None and fail_above > 1:
        raise typer.BadParameter("no accuracy exceeds 100%.", param_hint="--fail-above")
    earlier = StoredAudit.read(baseline) if baseline else None
    recordings = defended or []
    if report:
        html.check_destination(report, TITLE, [data, *recordings])
    attackers = [ATTACKS.create(name, seed=seed) for name in attack or []]
    for spec in defense or []:
        variants(spec)  # a mistake in one shows before any file is read
    with ignoring_broken_pipe(report or earlier or fail_above is not None), fanout.cluster(cluster):
        found = auditing.audit(
            datasets.load(data, reader),
            attackers,
            defenses=defense or None,
            defended={
                name: datasets.load(source, reader) for name, source in _named(recordings).items()
            },
            budget=budget,
            max_delay=max_delay,
            header_bytes=header_bytes,
            base_rate=base_rate,
            max_traces=max_traces,
            seed=seed,
        )
        summary: dict[str, Any] = {"data": data} | summarise(found)
        if fail_above is not None or earlier:
            summary["gate"] = gate(summary, fail_above, earlier)
        if format is TableOrJson.json:
            print(json.dumps(summary))
            if summary["gate"]:
                typer.echo(sections(summary)["gate"].paragraphs[0], err=True)
        else:
            _print(sections(summary))
        if report:
            write_page(summary, Path(data).resolve().name, report)
            typer.echo(for_terminal(f"Wrote {report}"), err=format is TableOrJson.json)
    if summary["gate"] and not summary["gate"]["passed"]:
        raise typer.Exit(_GATE_FAILED)


def _named(sources: Sequence[str]) -> dict[str, str]:
    """Name each recording by the last part of its path, unless two would share that."""
    short = {Path(source).resolve().name: source for source in sources}
    return short if len(short) == len(set(sources)) else {source: source for source in sources}


def _print(sections: dict[str, "Section"]) -> None:
    from rich.console import Console
    from rich.table import Column, Table

    console = Console(markup=False, emoji=False, highlight=False)
    for key, section in sections.items():
        console.print(section.title, style="bold underline")
        for paragraph in section.paragraphs:
            console.print(paragraph)
        shown = section.rows[:_ROWS_SHOWN] if key in _SHORTENED else section.rows
        if shown:
            columns = (Column(name, overflow="fold") for name in section.columns)
            table = Table(*columns, box=None, padding=(0, 1))
            for row in shown:
                table.add_row(*row)
            console.print(table)
        if hidden := len(section.rows) - len(shown):
            console.print(f" ... and {hidden:,} more, which --report lists.")
        console.print()


@with_reader(retransmissions=True)
def defend(
    reader: Reader,
    data: Annotated[str, typer.Argument(help="Captures, traces, or a data set's name.")],
    defense: Annotated[
        list[str],
        typer.Option(
            metavar="SPEC",
            help="A name such as tamaraw, or module:name for your own. Settings follow, as in "
            "tamaraw:multiple=100.",
        ),
    ],
    output: Annotated[
        Path, typer.Option("--output", "-o", metavar="OUT", help="A new folder, or a .npz file.")
    ],
    to: To = None,
    header_bytes: HeaderBytes = None,
    seed: Annotated[int, typer.Option(min=0, help="Fixes the defense's random draws.")] = 0,
    format: OneObjectFormat = TableOrJson.table,
) -> None:
    """Simulate a defense and write the defended traces, with the overheads and the seed."""
    from forensic_core.errors import NotApplicable, UserError
    from traffic_fingerprinting import datasets, formats
    from traffic_fingerprinting.defenses import Overheads, format_overhead, simulate, variants

    variant, *others = (each for spec in defense for each in variants(spec))
    if others:
        raise UserError(
            f"That is {1 + len(others)} defenses, and one output holds one. Give one defense and "
            "one value for each setting; `audit` compares several."
        )
    formats.check_destination(output, to)
    traces = datasets.load(data, reader)
    try:
        defended = simulate(variant.defense, traces, seed)
    except NotApplicable as error:
        raise UserError(f"The defense {variant.name} {error}.") from None
    costs = Overheads.simulated(traces, defended, header_bytes)
    stages = [
        {"settings": stage.get_params(), "version": stage.version}
        for stage in variant.defense.stages
    ]
    made_by = stages[0] if len(stages) == 1 else {"stages": stages}
    about = {
        "defense": variant.name,
        **json.loads(json.dumps(made_by, default=repr)),
        "seed": seed,
        "traces": len(traces),
        **asdict(costs),
    }
    formats.export(defended.traces, output, to, about)
    if format is TableOrJson.json:
        print(json.dumps({"output": str(output)} | about))
        return
    typer.echo(
        for_terminal(
            f"Wrote {len(traces):,} traces to {output}, defended by {variant.name} with seed "
            f"{seed}. Extra bytes: {format_overhead(costs.bandwidth_overhead)}, or "
            f"{format_overhead(costs.wire_overhead)} on the wire, in {costs.packets:,} packets "
            f"({format_overhead(costs.packet_overhead)}). "
            f"Extra time: {format_overhead(costs.time_overhead)}."
        )
    )
