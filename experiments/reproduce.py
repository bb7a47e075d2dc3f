"""`make reproduce-tables`: run what is missing, then print and write every table and figure."""

from collections.abc import Sequence
from typing import Annotated

import typer

from experiments import config, paths
from experiments.records import read_records
from experiments.reporting import formats
from experiments.reporting.pages import Page, load_page, page_names, records_of, write_html
from experiments.reporting.sections import Section
from experiments.results import Results, require_settled
from forensic_core import fanout, progress, terminal
from forensic_core.errors import unknown

#: The profile whose results the repository keeps.
RECORDED_PROFILE = "full"
FILTERS = ("task", "data", "model", "defense", "seed")


def reproduce(
    profile: Annotated[str, typer.Option(help="quick, full or paper.")] = "quick",
    only: Annotated[
        list[str] | None, typer.Option(metavar="PAGE[.SECTION]", help="One page, or one table.")
    ] = None,
    where: Annotated[
        list[str] | None,
        typer.Option(metavar="KEY=A,B", help=f"Run only matching cells; by {', '.join(FILTERS)}."),
    ] = None,
    run: Annotated[bool, typer.Option(help="Run the cells that have no result.")] = True,
    recorded: Annotated[
        bool, typer.Option(help="Under `full`, reuse and update the records in docs/results.")
    ] = True,
    cluster: Annotated[str | None, typer.Option(help="A Dask scheduler's address.")] = None,
) -> None:
    """Regenerate the tables and figures from MLflow runs, running those that are missing."""
    if profile not in config.options("profile"):
        raise unknown("profile", profile, config.options("profile"))
    filters = {config.key_of(text): text.partition("=")[2].split(",") for text in where or []}
    for name in filters.keys() - FILTERS:
        raise unknown("filter", name, FILTERS)
    pages = _pages(only or page_names())
    publishing = recorded and profile == RECORDED_PROFILE and paths.CHECKOUT
    files = sorted(paths.RESULTS.glob("records/*.jsonl")) if publishing else []
    results = Results(profile, (record for file in files for record in read_records(file)))

    def matches(key: str) -> bool:
        choices = results.cells[key].choices
        return all(choices.get(name, "none") in values for name, values in filters.items())

    if run:
        wanted = records_of(_chosen([page.filled(results) for page in pages], only))
        with fanout.cluster(cluster):
            results.run(record.key for record in wanted if matches(record.key))

    folder = paths.runs_dir() / "tables" / profile
    pages = [filled for page in pages if (filled := page.filled(results)).sections]
    for page in pages:
        page.write_markdown(folder)
        page.write_tables(folder)
        if publishing:
            page.write_markdown(paths.RESULTS)
    for section in _chosen(pages, only):
        formats.show(section)
    report = folder / ("selection.html" if only else "index.html")
    write_html(pages, results, report)
    progress.note(f"Wrote {report}, with Markdown, CSV and LaTeX beside it.")
    require_settled(records_of(_chosen(pages, only)))


def _pages(names: Sequence[str]) -> list[Page]:
    pages: dict[str, Page] = {}
    for name in names:
        page, dot, _ = name.partition(".")
        if page not in page_names():
            raise unknown("page", page, page_names())
        pages[page] = load_page(page)
        if dot and name not in pages[page].builders:
            raise unknown("table", name, pages[page].builders)
    return list(pages.values())


def _chosen(pages: Sequence[Page], only: Sequence[str] | None) -> list[Section]:
    """The sections that `only` names, by themselves or by their page."""
    return [x for page in pages for x in page.sections if not only or {page.name, x.name} & {*only}]


if __name__ == "__main__":
    with terminal.command():
        typer.run(reproduce)
