"""`telltrace traffic audit` and `defend`."""

import json

import numpy as np
import pytest
from joblib import parallel_config
from toy_pages import visit_pages
from typer.testing import CliRunner

from forensic_core.errors import UserError
from telltrace.traffic import app
from traffic_fingerprinting import datasets
from traffic_fingerprinting.defenses import DEFENSES
from traffic_fingerprinting.formats.text import wang_text

HOSTILE = "<img src=x onerror=alert(1)>[bold]$x$"


def run(*arguments, command="audit"):
    with parallel_config("sequential"):
        return CliRunner(env={"COLUMNS": "200"}).invoke(
            app, [command, *map(str, arguments)], catch_exceptions=False
        )


def defend(*arguments):
    return run(*arguments, command="defend")


def write_sites(folder, traces):
    for i, (trace, label) in enumerate(zip(traces, traces.labels, strict=True)):
        (folder / label).mkdir(parents=True, exist_ok=True)
        (folder / label / f"visit{i}.txt").write_text(wang_text(trace))
    return folder


@pytest.fixture(scope="module")
def audited(tmp_path_factory):
    folder, traces = tmp_path_factory.mktemp("audit"), visit_pages(range(4), 6)
    labels = np.where(traces.labels == "site0", HOSTILE, traces.labels)
    write_sites(folder / "tunnel", traces.labelled(labels))
    (folder / "tunnel/site3/blank.txt").touch()
    return run(folder / "tunnel", "--report", folder / "out.html"), folder / "out.html"


@pytest.mark.slow
def test_terminal_answers_each_question(audited):
    result, _ = audited
    assert result.exit_code == 0
    text = " ".join(result.stdout.split())
    assert "names the site in 100.0%" in text and "24 visits, among 4 sites" in text
    for expected in "tamaraw", "timing", "blank.txt", "[bold]", "size of the load":
        assert expected in text


@pytest.mark.slow
def test_page_works_alone_in_a_browser(audited, browser):
    _, report = audited
    page = browser.new_page(viewport={"width": 375, "height": 700})
    requests, complaints = [], []
    page.on("request", lambda request: requests.append(request.url))
    page.on("console", lambda message: complaints.append(message.text))
    page.goto(report.as_uri())
    assert [url for url in requests if not url.startswith("data:")] == [report.as_uri()]
    assert not complaints
    # No chart is shrunk, so its text keeps the 13 px at which it is drawn.
    scales = page.evaluate("[...document.images].map(i => i.width / i.naturalWidth)")
    assert len(scales) == 2 + 4 and min(scales) >= 1
    assert "constant rate" in page.locator("#defenses dl").inner_text()
    assert page.evaluate("document.documentElement.scrollWidth") <= 375
    hidden = "[...document.querySelectorAll('.scroll')].some(e => e.scrollWidth > e.clientWidth)"
    assert not page.evaluate(hidden)
    assert HOSTILE in page.locator("#sites td:first-child").all_inner_texts()
    assert page.locator("#defenses tbody tr").count() == 12
    page.get_by_role("link", name="Which sites").click()
    assert page.evaluate("scrollY") > 0


@pytest.mark.slow
def test_json_is_one_object_with_simulations_and_recordings(audited, tmp_path):
    tunnel = audited[1].parent / "tunnel"
    options = ["--defense", "padding:probability=0,1", "--defended", tunnel, "--attack", "ngram"]
    result = run(tunnel, *options, "--format", "json", "--report", tmp_path / "out.html")
    found = json.loads(result.stdout, parse_constant=pytest.fail)["defenses"]
    assert [(each["name"], each["recorded"]) for each in found] == [
        ("padding:probability=0", False),
        ("padding:probability=1", False),
        ("tunnel", True),
    ]
    fields = "accuracy", "bandwidth_overhead", "wire_overhead", "time_overhead", "bayes_error"
    assert [[found[row][name] for name in fields] for row in (0, 2)] == [[1, 0, 0, 0, 0]] * 2
    assert 0.1 < found[1]["wire_overhead"] < found[1]["bandwidth_overhead"] < 1


@pytest.mark.slow
def test_the_gate_judges_the_last_defense_and_exits_with_3(audited, tmp_path):
    tunnel = [audited[1].parent / "tunnel", "--attack", "ngram", "--format", "json"]
    strong, weak = ["--defense", "buflo:min_duration=5"], ["--defense", "padding:probability=0"]
    passing = run(*tunnel, *weak, *strong, "--fail-above", "50%")
    assert passing.exit_code == 0 and "Passed: on buflo" in passing.stderr
    assert run(*tunnel, *strong, *weak, "--fail-above", "50%").exit_code == 3

    (tmp_path / "old.json").write_text(passing.stdout)
    rose = run(*tunnel, "--defended", tunnel[0], "--baseline", tmp_path / "old.json")
    assert rose.exit_code == 3 and json.loads(rose.stdout)["gate"]["baseline"]["rose"]


@pytest.mark.parametrize("budget", ["50", "half", "-5%", "nan%"])
def test_an_unclear_budget_is_refused(budget):
    result = run("lab_tls", f"--budget={budget}")
    assert result.exit_code == 2 and "such as 50%" in result.stderr


def test_mistakes_are_named(tmp_path):
    with pytest.raises(UserError, match="alexa23"):
        run("alexa32")
    with pytest.raises(UserError, match="nowhere"):
        run(tmp_path / "nowhere")
    with pytest.raises(UserError, match="html"):
        run("lab_tls", "--report", tmp_path / "trace.txt")


@pytest.fixture
def sites(tmp_path):
    return write_sites(tmp_path / "off", visit_pages(range(2), 3))


def test_traces_are_laid_out_like_the_input_with_their_costs_and_seed(sites, tmp_path):
    result = defend(
        sites, "--defense", "front:client_budget=50", "--seed", 7, "-o", tmp_path / "on"
    )
    before, written = datasets.load(sites), datasets.load(tmp_path / "on")
    expected = DEFENSES.create("front", client_budget=50).apply(before, 7)
    assert written.names.tolist() == before.names.tolist()
    np.testing.assert_array_equal(written.sizes, expected.traces.sizes)
    np.testing.assert_allclose(written.times, expected.traces.times, atol=1e-6)
    about = json.loads((tmp_path / "on/telltrace.json").read_text())
    assert about["seed"] == 7 and about["settings"]["server_budget"] == 1700
    assert about["bandwidth_overhead"] == expected.bandwidth_overhead
    assert f"{expected.bandwidth_overhead:+,.0%}" in result.stdout


@pytest.mark.parametrize(("to", "name"), [("wflib", "on.npz"), ("maybenot", "on")])
def test_other_formats_hold_the_same_packets(sites, tmp_path, to, name):
    defend(sites, "--defense", "tamaraw", "--to", to, "-o", tmp_path / name)
    expected = DEFENSES.create("tamaraw").apply(datasets.load(sites)).traces
    np.testing.assert_array_equal(datasets.load(tmp_path / name).sizes > 0, expected.sizes > 0)


def test_a_sweep_or_the_input_as_output_is_refused(sites, tmp_path):
    before = datasets.load(sites).digest()
    with pytest.raises(UserError, match="one output holds one"):
        defend(sites, "--defense", "padding:probability=0.5,1", "-o", tmp_path / "on")
    with pytest.raises(UserError):
        defend(sites, "--defense", "padding", "-o", sites)
    assert datasets.load(sites).digest() == before and not (tmp_path / "on").exists()
