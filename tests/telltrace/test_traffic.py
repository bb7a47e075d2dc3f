import csv
import json
import subprocess
import sys

import pytest
from pcaps import exchange, pcap, visit, visit_capture, write_visits
from typer.testing import CliRunner

from forensic_core.errors import UserError
from telltrace.traffic import app


def run(*arguments):
    return CliRunner().invoke(app, list(map(str, arguments)), catch_exceptions=False)


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    """Captures, their traces, and a model of those."""
    folder = tmp_path_factory.mktemp("traffic")
    for site in range(3):
        write_visits(folder / "captures", site, range(4))
    assert run("convert", folder / "captures", "-o", folder / "traces").exit_code == 0
    result = run("train", folder / "traces", "-o", folder / "model", "--folds", 3)
    assert "3 sites from 12 visits" in result.stdout and "100.0%" in result.stdout
    return folder


def test_json_has_a_line_for_each_input_and_a_failure_sets_the_status(folder, tmp_path):
    (tmp_path / "cut.pcap").write_bytes((folder / "captures/2/0.pcap").read_bytes()[:-5])
    paths = [folder / "captures/1/0.pcap", tmp_path / "absent.pcap", tmp_path / "cut.pcap"]
    result = run("identify", folder / "model", *paths, "--format", "json")
    good, bad, cut = map(json.loads, result.stdout.splitlines())
    assert result.exit_code == 1
    assert set(good) > {"path", "score", "candidates", "evidence", "threshold"}
    assert (good["verdict"], good["label"]) == ("named", "1") and "visit" not in good
    assert set(bad) == {"path", "error"} and "cut short" in cut["warning"]


def test_table_and_csv_name_the_site_or_none(folder, tmp_path):
    (tmp_path / "new.pcap").write_bytes(visit_capture(50, 0))
    arguments = "identify", folder / "model", tmp_path / "new.pcap", folder / "traces/2/1.txt"
    _, unknown, known = run(*arguments).stdout.splitlines()
    assert " named " not in unknown and " < " in unknown and " named " in known and " > " in known
    rows = csv.DictReader(run(*arguments, "--format", "csv").stdout.splitlines())
    assert [row["label"] for row in rows] == ["", "2"]


def test_the_report_draws_each_load_and_replaces_only_its_own_kind(folder, tmp_path):
    capture, report = tmp_path / "<b>.pcap", tmp_path / "loads.html"
    capture.write_bytes(pcap(exchange(visit(0, 9) + visit(2, 9))))
    for _ in range(2):
        run("identify", folder / "model", capture, tmp_path / "absent", "--report", report)
    page = report.read_text(encoding="utf-8")
    assert page.count("<rect") == 2 and "2 named" in page and "absent" in page
    assert "&lt;b&gt;.pcap" in page and "<b>.pcap" not in page
    with pytest.raises(UserError, match="did not write it"):
        run("evaluate", folder / "model", folder / "traces", "--report", report)


def test_evaluate_gives_rates_a_curve_and_confusions(folder, tmp_path):
    for label, site in ("0", 0), ("1", 1), ("2", 1), ("other", 50), ("0+2", 0):
        (tmp_path / "data" / label).mkdir(parents=True)
        sizes = visit(site, len(label) + 5 + (label == "2")) + visit(2, 9) * ("+" in label)
        (tmp_path / "data" / label / "new.pcap").write_bytes(pcap(exchange(sizes)))
    arguments = "evaluate", folder / "model", tmp_path / "data"
    row = json.loads(run(*arguments, "--format", "json").stdout)
    assert (row["tpr"], row["misnamed"], row["fpr"], row["several_f1"]) == (2 / 3, 1 / 3, 0, 1)
    assert row["confusions"] == [{"site": "2", "taken_for": "1", "visits": 1, "named": 1}]
    assert max(row["curve"]["recall"]) == 2 / 3
    table = run(*arguments, "--report", tmp_path / "page.html").stdout
    assert all(text in table for text in ("named rightly", "66.7%", "promised", "taken for"))
    assert '"base_rate": 0.01,' in run(*arguments, "--base-rate", 0.01, "--format", "json").stdout
    assert "<img" in (tmp_path / "page.html").read_text(encoding="utf-8")


def test_update_reports_each_site_and_identify_counts_its_verdicts(folder, tmp_path, notes):
    write_visits(tmp_path / "new", 7, range(3))
    lines = run("update", folder / "model", tmp_path / "new", "-o", tmp_path / "model").stdout
    heading, *sites = (line.split() for line in lines.splitlines()[:5])
    assert heading == ["site", "visits", "named"] and ["7", "3", "100%"] in sites
    assert "4 sites from 15 visits" in lines and "extrapolated" in lines
    run("identify", tmp_path / "model", tmp_path / "new", tmp_path / "absent")
    assert notes[-1] == "Verdicts: 3 named, 0 one_of, 0 unsure, 0 unmonitored, 1 unreadable."


def test_convert_passes_its_options_on_and_reports_failure(folder, tmp_path):
    capture = folder / "captures/0/0.pcap"
    assert run("convert", capture, "-o", tmp_path, "--client", "192.0.2.2").exit_code == 0
    assert (tmp_path / "0.txt").read_text().startswith("0.000000\t-")
    assert run("convert", capture, "-o", tmp_path / "none", "--port", 22).exit_code == 1


def test_convert_finishes_when_its_reader_leaves(folder, tmp_path):
    arguments = ["traffic", "convert", folder / "traces", "-o", tmp_path, "--format", "json"]
    command = [sys.executable, "-c", "from telltrace.app import main; main()", *arguments]
    with subprocess.Popen(command, stdout=subprocess.PIPE) as process:
        process.stdout.close()
    assert (process.returncode, len(list(tmp_path.rglob("*.txt")))) == (0, 12)


def test_identify_loads_no_heavy_library(folder):
    script = (
        "import sys; from telltrace.app import app; app(standalone_mode=False);"
        "heavy = {'torch', 'sklearn', 'matplotlib', 'joblib', 'mlflow', 'pandas'};"
        "print(*heavy & set(sys.modules))"
    )
    arguments = ["traffic", "identify", folder / "model", folder / "captures/0/0.pcap"]
    output = subprocess.check_output([sys.executable, "-c", script, *arguments], text=True)
    assert "0.pcap" in output and output.splitlines()[-1] == ""
