"""`telltrace data`: the catalogue of public data sets."""

from typing import Annotated

import typer

from telltrace.output import Format, FormatOption, print_rows

app = typer.Typer(help="List and download the public data sets.", no_args_is_help=True)


@app.command("list")
def list_sets(format: FormatOption = Format.table) -> None:
    """Show each data set, whom to credit, and whether it is on this machine."""
    from forensic_core import catalogue

    rows = (
        vars(data)
        | {"status": "here" if catalogue.find(name) else "fetch" if data.source else "see origin"}
        for name, data in catalogue.CATALOGUE.items()
    )
    brief = ["name", "status", "content", "credit"]
    print_rows(rows, format, brief if format is Format.table else [*brief, "terms", "origin"])


@app.command()
def fetch(
    name: Annotated[str, typer.Argument(help="A name from `telltrace data list`.")],
    mirror: Annotated[
        str | None, typer.Option(metavar="URL", help="Another address that holds the set's files.")
    ] = None,
) -> None:
    """Download a data set, check it and unpack it. Prints its folder."""
    from forensic_core import catalogue, progress
    from forensic_core.catalogue import download

    typer.echo(download.fetch(name, mirror))
    data = catalogue.entry(name)
    progress.note(f"Credit: {data.credit}. Terms: {data.terms}.")
