"""`make reproduce-tables`: run what is missing, then print and write every table and figure."""

from collections.abc import Sequence
from typing import Annotated

import typer

from experiments import config, paths, ui
from experiments.cell import Cell
from experiments.records import RunRecord, read_records
from experiments.reporting import formats, writing
from experiments.reporting.pages import Filled, Page, load_page, page_names
from experiments.results import Results
from forensic_core import fanout, progress, terminal
from forensic_core.errors import UserError, unknown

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
    filters = _parse_filters(where or [])
    pages = _pages(only or page_names())
    published = (
        paths.RESULTS if recorded and profile == RECORDED_PROFILE and paths.CHECKOUT else None
    )
    files = sorted(published.glob("records/*.jsonl")) if published else []
    results = Results(profile, (record for file in files for record in read_records(file)))

    def chosen(sections: Sequence[Filled]) -> list[Filled]:
        return [s for s in sections if not only or {s.name, s.name.partition(".")[0]} & set(only)]

    if run:
        wanted = _records([filled for page in pages for filled in chosen(page.fill(results))])
        with fanout.cluster(cluster):
            results.run(key for key in wanted if _matches(results.cells[key], filters))

    folder = paths.runs_dir() / "tables" / profile
    filled_pages = [(page, sections) for page in pages if (sections := page.fill(results))]
    for page, sections in filled_pages:
        for destination in filter(None, [folder, published]):
            writing.write_markdown(page, sections, destination)
        writing.write_exports(sections, folder)
    shown = [filled for _, sections in filled_pages for filled in chosen(sections)]
    for filled in shown:
        formats.show(filled.section, formats.provenance(filled.records))
    report = folder / ("selection.html" if only else "index.html")
    writing.write_html(filled_pages, results, ui.links(), report)
    progress.note(f"Wrote {report}, with Markdown, CSV and LaTeX beside it.")

    records = _records(shown).values()
    if unsettled := sum(not record.settled for record in records):
        raise UserError(f"{unsettled} of {len(records)} runs failed or are missing; see above.")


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


def _records(sections: Sequence[Filled]) -> dict[str, RunRecord]:
    return {record.key: record for filled in sections for record in filled.records}


def _parse_filters(where: Sequence[str]) -> dict[str, list[str]]:
    filters = {config.key_of(text): text.partition("=")[2].split(",") for text in where}
    for name in filters.keys() - FILTERS:
        raise unknown("filter", name, FILTERS)
    return filters


def _matches(cell: Cell, filters: dict[str, list[str]]) -> bool:
    return all(cell.choices.get(name, "none") in values for name, values in filters.items())


if __name__ == "__main__":
    with terminal.command():
        typer.run(reproduce)
