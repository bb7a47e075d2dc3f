"""`telltrace traffic`: from packet captures to verdicts, and the lab that records them."""

from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Annotated

import typer

from telltrace.audit import audit
from telltrace.capture_options import Clients, Hosts, Ports, Retransmissions, Split, make_reader
from telltrace.output import ClusterOption, Format, FormatOption, Row, print_rows

app = typer.Typer(help="Tell which site an encrypted page load went to.", no_args_is_help=True)

OutputFolder = Annotated[
    Path, typer.Option("--output", "-o", metavar="DIR", help="Where to write.")
]


@app.command()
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
        failures = print_rows(_noting(rows), format, ["path", "packets", "traces"], summarise)
    raise typer.Exit(1 if failures else 0)


@app.command()
def train(
    data: Annotated[
        Path,
        typer.Argument(help="A folder per site of captures or traces; `unmonitored` is optional."),
    ],
    output: Annotated[
        Path, typer.Option("--output", "-o", metavar="MODEL", help="The model file to write.")
    ],
    attack: Annotated[
        str, typer.Option(metavar="NAME", help="ngram, pf, kfp, df or any other attack.")
    ] = "ngram",
    folds: Annotated[int, typer.Option(min=3, help="Folds of the cross-validation.")] = 5,
    seed: Annotated[int, typer.Option(min=0)] = 0,
    client: Clients = None,
    host: Hosts = None,
    port: Ports = None,
    retransmissions: Retransmissions = False,
    split: Split = None,
) -> None:
    """Learn to tell sites apart, estimate how well that works, and write one model file."""
    from forensic_core.text import for_terminal
    from traffic_fingerprinting.attacks import ATTACKS
    from traffic_fingerprinting.identification import train

    reader = make_reader(client, host, port, retransmissions, split)
    model = train(data, output, ATTACKS.create(attack, seed=seed), reader, folds)
    typer.echo("\n".join(map(for_terminal, [*model.summary(), f"Wrote {output}"])))


@app.command()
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
    raise typer.Exit(1 if print_rows(_noting(rows), format, columns, summarise) else 0)


app.command()(audit)


@app.command()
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
        seed=seed,
    )
    typer.echo(f"Recorded {count} new visits. To learn them, train on {output / tunnels[0]}")


def _noting(rows: Iterable[Row]) -> Iterator[Row]:
    """Repeat each row's warning on standard error, where it is seen in any format."""
    from forensic_core import progress
    from forensic_core.text import for_terminal

    for row in rows:
        if "warning" in row:
            progress.note(for_terminal(f"{row['path']}: {row['warning']}"))
        yield row
