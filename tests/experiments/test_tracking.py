"""Real runs in processes of their own, as a user starts them, then seen in MLflow's UI."""

import json
import os
import re
import shutil
import signal
import socket
import subprocess
import sys
import time
from contextlib import contextmanager, suppress
from tempfile import TemporaryFile
from urllib.request import urlopen

import pandas as pd
import pytest

from experiments import reproduce, runner
from experiments.reporting.sections import Table, value
from experiments.ui import ONLY_THE_UI
from forensic_core import model_file
from forensic_core.estimator import Classifier
from forensic_core.tracking import Tracker

pytestmark = pytest.mark.slow


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    """Two runs and a failing one, started together on a store that does not exist yet."""
    folder = tmp_path_factory.mktemp("tracking")
    (folder / "no-traces").mkdir()
    runs = {"pf": "model=pf", "lf": "model=lf", "broken": "data.path=no-traces"}
    command = [sys.executable, "-m", "experiments.run", "+exp=pf_closed"]
    processes = [
        subprocess.Popen(
            [*command, override, f"hydra.run.dir={name}"],
            cwd=folder,
            env=os.environ | {"TELLTRACE_RUNS": str(folder)},
            stderr=subprocess.PIPE,
            text=True,
        )
        for name, override in runs.items()
    ]
    errors = [process.communicate()[1] for process in processes]
    assert [process.returncode for process in processes] == [0, 0, 1], errors
    assert "Traceback" not in errors[2]
    return folder


def test_runs_log_all_that_made_them_and_failures_are_marked(folder):
    tracker = Tracker(folder)
    runs = sorted(tracker.search(), key=lambda run: run.info.status, reverse=True)
    assert [run.info.status for run in runs] == ["FINISHED", "FINISHED", "FAILED"]
    for run in runs[:2]:
        local = folder / run.data.params["model.name"]
        metrics = json.loads((local / "metrics.json").read_text())
        assert run.data.metrics.items() <= metrics.items()
        assert run.data.metrics.keys() >= {"accuracy", "accuracy_low", "macro_f1"}
        assert len(run.data.metrics) <= runner.MOST_CHARTS < len(metrics)
        assert (run.data.params["seed"], run.data.params["experiment"]) == ("0", "pf_closed")
        assert "None" not in run.data.params.values()
        assert run.data.params.keys() & {"model.topics", "model.length"}, "as fitting chose them"
        (used,) = run.inputs.dataset_inputs
        assert used.dataset.name == "lab_shadowsocks"
        assert run.data.tags["code_version"] and run.data.tags["data_fingerprint"]
        artifacts = {path.name for path in tracker.artifacts.glob(f"{run.info.run_id}/*/*")}
        assert artifacts >= {"confusion.png", "model.safetensors"}
        assert len(model_file.load(local / "model.safetensors", Classifier).classes_) == 30


def both(results):
    runs = [results.cell("+exp=pf_closed", f"model={name}") for name in ("pf", "lf")]
    return Table("Both", ["pf", "mean"], [[value(runs[0], "accuracy"), value(runs, "accuracy")]])


@pytest.fixture
def results_page(folder, demo_page, monkeypatch):
    """Written before the UI has chosen its port."""
    monkeypatch.setenv("TELLTRACE_RUNS", str(folder))
    demo_page(both)
    reproduce.reproduce(run=False)
    return folder / "tables" / "quick" / "index.html"


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return probe.getsockname()[1]


@contextmanager
def serving(command, port, environment):
    """Start a server on loopback, wait until it answers, and give the file of its messages."""
    with TemporaryFile("w+") as log:
        server = subprocess.Popen(
            command, env=os.environ | environment, stderr=log, start_new_session=True
        )
        try:
            while server.poll() is None:
                with suppress(OSError), urlopen(f"http://127.0.0.1:{port}/health", timeout=60):
                    break
                time.sleep(0.2)
            log.seek(0)
            assert server.poll() is None, log.read()
            yield log
        finally:
            with suppress(ProcessLookupError):
                os.killpg(server.pid, signal.SIGKILL)
            server.wait()


@pytest.fixture
def ui(folder, results_page):
    """The address that `make ui` prints."""
    port = free_port()
    command = [sys.executable, "-m", "experiments.ui", "--port", str(port)]
    with serving(command, port, {"TELLTRACE_RUNS": str(folder)}) as log:
        yield re.search(r"http\S+", log.read())[0]


def test_the_ui_lists_runs_with_their_main_metric_and_takes_links(results_page, browser, ui):
    server = ui.partition("/#")[0]
    page = browser.new_page()
    page.set_default_timeout(120_000)
    page.route(lambda url: not url.startswith((server, "file:")), lambda route: route.abort())

    def shows(*models):
        for model in models:
            page.get_by_text(f"{model} lab_shadowsocks pf_closed", exact=True).first.wait_for()

    page.goto(ui)
    shows("pf", "lf")
    page.get_by_role("columnheader", name="accuracy").first.wait_for()
    page.wait_for_function("document.querySelector('[col-id*=Name]').offsetWidth > 300")
    for column, models in enumerate([["pf"], ["pf", "lf"]]):
        page.goto(results_page.as_uri())
        page.locator("td a").nth(column).click()
        shows(*models)


def test_runs_are_logged_to_a_server_and_tables_are_built_from_it(tmp_path, demo_page, monkeypatch):
    port = free_port()
    command = [sys.executable, "-m", "mlflow", "server", "--port", str(port), "--workers", "1"]
    command += ["--host", "127.0.0.1", "--backend-store-uri", f"sqlite:///{tmp_path}/server.db"]
    command += ["--artifacts-destination", str(tmp_path / "served")]
    monkeypatch.setenv("TELLTRACE_RUNS", str(tmp_path / "runs"))
    demo_page(both)
    with serving(command, port, ONLY_THE_UI | {"MLFLOW_DISABLE_TELEMETRY": "true"}):
        monkeypatch.setenv("MLFLOW_TRACKING_URI", f"http://127.0.0.1:{port}")
        reproduce.reproduce()
        shutil.rmtree(tmp_path / "runs")
        reproduce.reproduce(run=False)
    tables = tmp_path / "runs" / "tables" / "quick"
    (row,) = pd.read_csv(tables / "csv" / "demo.both.csv").itertuples()
    (served,) = (tmp_path / "served").glob(f"*/{row.pf_runs}/artifacts/metrics.json")
    assert row.pf == pytest.approx(100 * json.loads(served.read_text())["accuracy"])
    assert f"http://127.0.0.1:{port}/#/" in (tables / "index.html").read_text()
    assert not list((tmp_path / "runs").glob("*.db"))
