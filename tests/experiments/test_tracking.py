"""Real runs in processes of their own, as a user starts them, then seen in MLflow's UI."""

import json
import os
import signal
import socket
import subprocess
import sys
import time
from urllib.request import urlopen

import pytest

from forensic_core import model_file
from forensic_core.estimator import Classifier
from forensic_core.tracking import Tracker


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    """Two runs and a failing one, started together on a store that does not exist yet."""
    folder = tmp_path_factory.mktemp("tracking")
    (folder / "nothing").mkdir()
    runs = {"pf": "model=pf", "lf": "model=lf", "broken": "data.path=nothing"}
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


def logged_runs(folder):
    client, experiment = Tracker(folder)._connection
    return client, client.search_runs([experiment], order_by=["attributes.status DESC"])


def test_runs_log_all_that_made_them_and_failures_are_marked(folder):
    client, runs = logged_runs(folder)
    assert [run.info.status for run in runs] == ["FINISHED", "FINISHED", "FAILED"]
    for run in runs[:2]:
        local = folder / run.data.params["model.name"]
        assert json.loads((local / "metrics.json").read_text()) == run.data.metrics
        assert run.data.params["seed"] == "0"
        assert run.data.tags["code_version"] and run.data.tags["data_fingerprint"]
        artifacts = {artifact.path for artifact in client.list_artifacts(run.info.run_id)}
        assert artifacts >= {"confusion.png", "model.safetensors"}
        assert len(model_file.load(local / "model.safetensors", Classifier).classes_) == 30


@pytest.fixture
def ui(folder):
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        port = probe.getsockname()[1]
    server = subprocess.Popen(
        [sys.executable, "-m", "experiments.ui", "--port", str(port)],
        env=os.environ | {"TELLTRACE_RUNS": str(folder)},
        start_new_session=True,
    )
    try:
        for _ in range(600):
            try:
                urlopen(f"http://127.0.0.1:{port}/health", timeout=60).close()
                break
            except OSError:
                time.sleep(0.2)
        yield f"http://127.0.0.1:{port}"
    finally:
        os.killpg(server.pid, signal.SIGKILL)
        server.wait()


def test_runs_are_compared_in_the_ui_and_logged_to_a_server(folder, browser, ui):
    _, runs = logged_runs(folder)
    ids, experiment = [run.info.run_id for run in runs[:2]], runs[0].info.experiment_id
    page = browser.new_page()
    page.route(lambda url: not url.startswith(ui), lambda route: route.abort())
    page.goto(f'{ui}/#/compare-runs?runs={json.dumps(ids)}&experiments=["{experiment}"]')
    for name in ("pf", "lf"):
        page.get_by_text(f"closed_world lab_shadowsocks {name}").first.wait_for(timeout=90_000)

    remote = Tracker(folder / "unused", ui)
    with remote.run("remote", {}, {"place": "server"}) as run:
        run.log_folder(folder / "lf")
    assert "accuracy" in remote.read_json(remote.finished("place")["server"], "metrics.json")
    assert not (folder / "unused" / "mlflow.db").exists()
