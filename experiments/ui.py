"""`python -m experiments.ui`: MLflow's UI on loopback, and the addresses of its pages."""

import json
import os
import socket
import sys
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Annotated
from urllib.parse import urlencode

import typer

from experiments import paths, runner
from forensic_core import progress, terminal
from forensic_core.errors import UserError
from forensic_core.files import write_text

HOST, DEFAULT_PORT = "127.0.0.1", 5000
#: In the runs folder: where the UI was last served, and so where links lead.
LAST_ADDRESS = "ui-address.txt"
#: The server would otherwise start job workers and a gateway to language models.
ONLY_THE_UI = {"MLFLOW_SERVER_ENABLE_JOB_EXECUTION": "false", "MLFLOW_ENABLE_AI_GATEWAY": "false"}


@dataclass(frozen=True)
class Links:
    """Addresses in the UI of an MLflow `server`, for the experiment with this id."""

    server: str
    experiment: str

    def all_runs(self, **query: str) -> str:
        """The list of runs."""
        return self._page(f"experiments/{self.experiment}/runs", **query)

    def runs(self, runs: Sequence[str]) -> str:
        """The page of one run, or the comparison of several, given their ids."""
        if len(runs) == 1:
            return self._page(f"experiments/{self.experiment}/runs/{runs[0]}")
        ids = {"runs": json.dumps(runs), "experiments": json.dumps([self.experiment])}
        return self._page("compare-runs", **ids)

    def file(self, run: str, name: str) -> str:
        """The page that shows one of a run's files."""
        return self._page(f"experiments/{self.experiment}/runs/{run}/artifacts/{name}")

    def _page(self, route: str, **query: str) -> str:
        # Without the workflow, the UI opens on its pages for language models, which list no runs.
        query["workflowType"] = "machine_learning"
        return f"{self.server.rstrip('/')}/#/{route}?{urlencode(query)}"


def links() -> Links:
    """Return addresses on the server that runs are logged to, or else on that of `serve`."""
    tracker = runner.current_tracker()
    return Links(tracker.uri if tracker.is_served else _local_address(), tracker.connect())


def serve(port: Annotated[int, typer.Option(min=1, max=65535)] = DEFAULT_PORT) -> None:
    """Serve the MLflow UI on 127.0.0.1."""
    tracker = runner.current_tracker()
    if tracker.is_served:
        progress.note(f"Runs are logged to a server, which has its own UI: {_list_of_runs()}")
        return
    try:
        socket.create_server((HOST, port)).close()
    except OSError as error:
        raise UserError(
            f"Port {port} is in use, or closed to you. Choose another: make ui PORT={port + 1}"
        ) from error
    tracker.connect()  # which also turns telemetry off for the server
    _move_links(f"http://{HOST}:{port}")
    options = ["--backend-store-uri", tracker.uri, "--no-serve-artifacts", "--workers", "1"]
    options += ["--default-artifact-root", tracker.artifacts.as_uri()]
    options += ["--host", HOST, "--port", str(port)]
    options += ["--uvicorn-opts", "--log-level warning"]  # it would print an address without runs
    progress.note(f"Open {_list_of_runs()} in a few seconds. Ctrl-C stops it.")
    command = [sys.executable, "-m", "mlflow", "server", *options]
    os.execve(sys.executable, command, os.environ | ONLY_THE_UI)


def _list_of_runs() -> str:
    """Save a view of the runs with whole names and their main metrics, and return its address."""
    tracker, name = runner.current_tracker(), "attributes.`Run Name`"
    tags = (run.data.tags.get(runner.MAIN_METRICS_TAG, "") for run in tracker.search())
    metrics = [f"metrics.`{x}`" for x in dict.fromkeys(" ".join([*tags, "accuracy"]).split())]
    order = [name, "runDateAndNestInfo", *metrics, "duration"]
    view = {"selectedColumns": metrics, "columnOrder": order, "columnWidths": {name: 400}}
    tracker.save_view("headline", view)
    return links().all_runs(viewStateShareKey="headline")


def _local_address() -> str:
    file = paths.runs_dir() / LAST_ADDRESS
    return file.read_text(encoding="utf-8") if file.exists() else f"http://{HOST}:{DEFAULT_PORT}"


def _move_links(address: str) -> None:
    """Have the results pages, written or yet to be, link to this address."""
    if (last := _local_address()) != address:
        for page in paths.runs_dir().glob("tables/*/*.html"):
            text = page.read_text(encoding="utf-8")
            write_text(page, text.replace(f'href="{last}/#', f'href="{address}/#'))
        write_text(paths.runs_dir() / LAST_ADDRESS, address)


if __name__ == "__main__":
    with terminal.command():
        typer.run(serve)
