import csv
import json
import re
from dataclasses import replace

import pytest

from experiments import paths, reproduce, runner
from experiments.records import RunRecord, read_records
from experiments.reporting.latex import latex
from experiments.reporting.pages import (
    load_page,
    needs_public_data,
    page_names,
    records_of,
    section,
    write_html,
)
from experiments.reporting.sections import Table, detail, value
from experiments.results import Results
from forensic_core import fanout
from forensic_core.catalogue import CATALOGUE
from forensic_core.errors import UserError

AWKWARD = "=<b>&_|"


def cheap(results):
    records = [results.cell("+exp=pf_closed", "model=lf", f"seed={seed}") for seed in (0, 1)]
    return Table("Cheap", ["name", "accuracy"], [[AWKWARD, value(records, "accuracy")]])


def absent(results):
    record = results.cell("+exp=pf_closed", "data=alexa74")
    return Table("Absent", ["accuracy"], [[value(record, "accuracy")]])


@pytest.fixture
def tables(demo_page, monkeypatch):
    demo_page(cheap, absent)
    monkeypatch.delenv("TELLTRACE_DATA", raising=False)
    return paths.runs_dir() / "tables" / "quick"


def test_finished_runs_are_reused_and_each_figure_leads_to_its_run(tables, browser):
    reproduce.reproduce(only=["demo.cheap"])
    runs = [record.run_id for record in read_records(tables / "records" / "demo.jsonl")]
    with pytest.raises(UserError, match="1 of 3 runs failed or are missing"):
        reproduce.reproduce()

    with (tables / "csv" / "demo.cheap.csv").open(encoding="utf-8") as file:
        (row,) = csv.DictReader(file)
    assert (row["name"], row["accuracy_runs"].split()) == (f"'{AWKWARD}", runs)
    markdown = (tables / "demo.md").read_text(encoding="utf-8")
    for expected in ("| missing |", "TELLTRACE_DATA", "no reproduction"):
        assert expected in markdown
    assert r"\&\_" in (tables / "latex" / "demo.cheap.tex").read_text(encoding="utf-8")

    page = browser.new_page()
    page.goto((tables / "index.html").as_uri())
    assert page.locator("td").first.inner_text() == AWKWARD
    link = page.get_by_role("link", name=f"{float(row['accuracy']):.1f}").get_attribute("href")
    assert re.findall("[0-9a-f]{32}", link.replace("%22", '"')) == runs
    for kind in ("LaTeX", "CSV"):
        assert (tables / page.get_by_role("link", name=kind).first.get_attribute("href")).is_file()
    assert page.locator("nav li").all_inner_texts() == ["Cheap", "Absent"]
    assert "demonstration" in page.locator("p").first.inner_text()


def test_a_result_that_was_not_run_here_links_to_its_record(tables, demo_page, browser, tmp_path):
    missing = Results("quick").cell("+exp=pf_closed", "data=alexa74")
    record = replace(missing, status="finished", metrics={"accuracy": 0.5}, run_id="elsewhere")
    results = Results("quick", [record])
    write_html([demo_page(absent).filled(results)], results, tmp_path / "page.html")
    page = browser.new_page()
    page.goto((tmp_path / "page.html").as_uri())
    page.get_by_role("link", name="50.0").click()
    row = page.locator("tr:target").inner_text()
    assert "elsewhere" in row and '"accuracy": 0.5' in row


def test_a_figure_that_mlflow_does_not_list_links_to_the_file_that_holds_it(demo_page, tmp_path):
    def figures(results):
        run = replace(results.cell("+exp=pf_closed"), status="finished", run_id="r")
        run = replace(run, metrics={"accuracy": 0.1, "rare": 0.2})
        cells = [value(run, "accuracy"), value(run, "rare"), detail(run, {"x": 0.3}, "x")]
        return Table("Figures", ["listed", "not listed", "detail"], [cells])

    results = Results("quick")
    results.logged["r"] = {"accuracy"}
    write_html([demo_page(figures).filled(results)], results, tmp_path / "page.html")
    links = re.findall(r'<td><a href=".*/runs/(.*)\?', (tmp_path / "page.html").read_text())
    assert links == ["r", "r/artifacts/metrics.json", "r/artifacts/record.json"]


@pytest.mark.slow
def test_the_quick_profile_names_each_run_apart_and_has_no_note_on_absent_data():
    results = Results("quick")
    for page in map(load_page, page_names()):
        sections = page.filled(results).sections
        for text in [*page.introduction, *(note for s in sections for note in s.notes)]:
            assert not set(re.findall(r"\w+", text)) & set(CATALOGUE), f"{page.name}: {text}"
    names = {runner.run_name(cell): cell for cell in results.cells.values()}
    assert len(names) == len(results.cells)
    assert all(name.startswith(cell.choices.get("model", "")) for name, cell in names.items())


def test_a_section_takes_its_title_from_its_docstring_and_its_rows_from_what_it_yields():
    @needs_public_data
    @section
    def sizes(results):
        """Sizes

        A first
        note.
        """
        yield from [{"Data": "a"}, "A second.", {"Data": "b", "n": "2"}]

    notes = ["A first note.", "A second."]
    assert sizes(Results("full")) == Table("Sizes", ["Data", "n"], [["a", ""], ["b", "2"]], notes)
    assert sizes(Results("quick")) is None


def test_a_sweep_on_a_cluster_equals_a_local_one(dask_cluster):
    results = Results("quick")
    overrides = ["+exp=pf_closed", "model=total_bytes", "data=lab_ssh", "sweep=[{seed:[5,6]}]"]
    results.sweep(*overrides)
    with fanout.cluster(dask_cluster.scheduler_address):
        results.run(results.asked)
    for record in results.sweep(*overrides).records:
        cell = results.cells[record.key]
        local = cell.task.run(cell).metrics["accuracy"]
        assert record.metrics["accuracy"] == pytest.approx(local, abs=1e-6)


@pytest.mark.slow
@pytest.mark.parametrize("name", page_names())
def test_every_page_is_drawn_from_its_recorded_results(name, monkeypatch, compile_latex):
    monkeypatch.delenv("TELLTRACE_DATA", raising=False)  # the catalogue has each set's digest
    recorded = read_records(paths.RESULTS / "records" / f"{name}.jsonl")
    results = Results("full", recorded)
    sections = load_page(name).filled(results).sections
    assert len(set(map(runner.run_name, results.cells.values()))) == len(results.cells)
    asked = {record.key for record in records_of(sections)}
    assert recorded, "the page has no record"
    assert {record.key for record in recorded} == asked, f"record {name} again, under PROFILE=full"
    tables = [x for x in sections if isinstance(x, Table)]
    assert all(len(row) == len(table.columns) for table in tables for row in table.rows)
    assert all(x.png.startswith(b"\x89PNG") for x in sections if not isinstance(x, Table))
    compile_latex(*map(latex, tables))


def test_the_saved_record_opens_and_a_newer_one_is_refused(samples):
    (record,) = read_records(samples / "record-v1.jsonl")
    assert value(record, "accuracy").text == "50.0 (40.0\N{EN DASH}60.0)"
    with pytest.raises(UserError, match="Upgrade Telltrace"):
        RunRecord.from_dict(json.loads(record.to_json()) | {"format_version": 2})
