"""`telltrace traffic defend`."""

import json
from pathlib import Path
from typing import Annotated

import typer

from forensic_core.text import for_terminal
from telltrace.traffic.audit import Format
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


def defend(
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
    seed: Annotated[int, typer.Option(min=0, help="Fixes the defense's random draws.")] = 0,
    format: Annotated[
        Format, typer.Option(case_sensitive=False, help="json prints one object.")
    ] = Format.table,
    client: Clients = None,
    host: Hosts = None,
    port: Ports = None,
    retransmissions: Retransmissions = False,
    split: Split = None,
    column: Columns = None,
) -> None:
    """Simulate a defense and write the defended traces, with the overheads and the seed."""
    from forensic_core.errors import NotApplicable, UserError
    from traffic_fingerprinting import datasets, formats
    from traffic_fingerprinting.audit.wording import overhead
    from traffic_fingerprinting.defenses import simulate, variants

    variant, *others = (each for spec in defense for each in variants(spec))
    if others:
        raise UserError(
            f"That is {1 + len(others)} defenses, and one output holds one. Give one defense and "
            "one value for each setting; `audit` compares several."
        )
    formats.check_destination(output, to)
    reader = make_reader(client, host, port, retransmissions, split, column)
    traces = datasets.load(data, reader)
    try:
        defended = simulate(variant.defense, traces, seed)
    except NotApplicable as error:
        raise UserError(f"The defense {variant.name} {error}.") from None
    delay = defended.time_overhead if traces.has_times else None
    about = {
        "defense": variant.name,
        "settings": json.loads(json.dumps(variant.defense.get_params(), default=repr)),
        "version": variant.defense.version,
        "seed": seed,
        "traces": len(traces),
        "bandwidth_overhead": defended.bandwidth_overhead,
        "time_overhead": delay,
    }
    formats.export(defended.traces, output, to, about)
    if format is Format.json:
        print(json.dumps({"output": str(output)} | about))
        return
    typer.echo(
        for_terminal(
            f"Wrote {len(traces):,} traces to {output}, defended by {variant.name} with seed "
            f"{seed}. Extra bytes: {overhead(defended.bandwidth_overhead)}. "
            f"Extra time: {overhead(delay)}."
        )
    )
