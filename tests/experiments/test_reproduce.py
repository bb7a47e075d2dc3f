import csv
import json

import pytest

from experiments import places, reproduce
from experiments.records import Record, read_records
from experiments.reporting.pages import Page, load_page, page_names
from experiments.reporting.sections import Table, value
from experiments.results import Results
from forensic_core import fanout
from forensic_core.errors import UserError

AWKWARD = "=<b>&_|"


def cheap(results):
    records = [results.cell("+exp=pf_closed", "model=lf", f"seed={seed}") for seed in (0, 1)]
    return Table("Cheap", ["name", "accuracy"], [[AWKWARD, value(records, "accuracy")]])


def absent(results):
    record = results.cell("+exp=pf_closed", "data=alexa74")
    return Table("Absent", ["accuracy"], [[value(record, "accuracy")]])


@pytest.fixture
def tables(monkeypatch):
    page = Page("demo", "Demo", [], {"demo.cheap": cheap, "demo.absent": absent})
    monkeypatch.setattr(reproduce, "page_names", lambda: ["demo"])
    monkeypatch.setattr(reproduce, "load_page", lambda name: page)
    monkeypatch.delenv("TELLTRACE_DATA", raising=False)
    return places.runs_dir() / "tables" / "quick"


def test_finished_runs_are_reused_and_each_figure_leads_to_its_run(tables, browser):
    reproduce.reproduce(only=["demo.cheap"])
    runs = [record.run_id for record in read_records(tables / "records" / "demo.jsonl")]
    with pytest.raises(UserError, match="1 of 3 runs failed or are missing"):
        reproduce.reproduce()

    with (tables / "csv" / "demo.cheap.csv").open(encoding="utf-8") as file:
        (row,) = csv.DictReader(file)
    assert (row["name"], row["runs"].split()) == (f"'{AWKWARD}", runs)
    markdown = (tables / "demo.md").read_text(encoding="utf-8")
    for expected in ("| missing |", "TELLTRACE_DATA", "no reproduction"):
        assert expected in markdown
    assert r"\&\_" in (tables / "latex" / "demo.cheap.tex").read_text(encoding="utf-8")

    page = browser.new_page()
    page.goto((tables / "index.html").as_uri())
    assert page.locator("td").first.inner_text() == AWKWARD
    page.get_by_role("link", name=row["accuracy"]).click()
    assert runs[0] in page.locator("tr:target").inner_text()


def test_a_sweep_on_a_cluster_equals_a_local_one(dask_cluster):
    results = Results("quick")
    overrides = ["+exp=pf_closed", "model=total_bytes", "data=lab_ssh", "sweep=[{seed:[5,6]}]"]
    results.sweep(*overrides)
    with fanout.cluster(dask_cluster.scheduler_address):
        results.run(results.asked)
    for _, record in results.sweep(*overrides):
        cell = results.cells[record.key]
        local = cell.task.run(cell).metrics["accuracy"]
        assert record.metrics["accuracy"] == pytest.approx(local, abs=1e-6)


@pytest.mark.parametrize("name", page_names())
def test_every_page_is_drawn_from_its_recorded_results(name):
    recorded = read_records(places.RESULTS / "records" / f"{name}.jsonl")
    sections = load_page(name).fill(Results("full", recorded))
    asked = {record.key for filled in sections for record in filled.records}
    assert {record.key for record in recorded} <= asked, "a method changed: record it again"
    for filled in sections:
        if filled.table:
            assert {len(row) for row in filled.table.rows} <= {len(filled.table.columns)}
        elif any(record.finished for record in filled.records):
            assert filled.png.startswith(b"\x89PNG")


def test_the_saved_record_opens_and_a_newer_one_is_refused(samples):
    (record,) = read_records(samples / "record-v1.jsonl")
    assert value(record, "accuracy").text == "50.0 (40.0\N{EN DASH}60.0)"
    with pytest.raises(UserError, match="Upgrade Telltrace"):
        Record.from_dict(json.loads(record.to_json()) | {"format_version": 2})
