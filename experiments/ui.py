"""`python -m experiments.ui`: the MLflow UI on this checkout's runs, served on loopback."""

import os
import sys
from typing import Annotated

import typer

from experiments import runner
from forensic_core import progress, terminal

#: The server would otherwise start job workers and a gateway to language models.
ONLY_THE_UI = {"MLFLOW_SERVER_ENABLE_JOB_EXECUTION": "false", "MLFLOW_ENABLE_AI_GATEWAY": "false"}


def serve(port: Annotated[int, typer.Option(min=1, max=65535)] = 5000) -> None:
    """Serve the MLflow UI on 127.0.0.1."""
    folder, server = runner.store()
    if server and server.startswith(("http:", "https:")):
        progress.note(f"Runs are logged to {server}, which serves its own UI.")
        return
    tracker = runner.connect(folder, server)
    tracker.connect()  # which also turns telemetry off for the server
    options = ["--backend-store-uri", tracker.uri, "--no-serve-artifacts", "--workers", "1"]
    options += ["--default-artifact-root", (folder / "artifacts").as_uri()]
    options += ["--host", "127.0.0.1", "--port", str(port)]
    progress.note(f"Open http://127.0.0.1:{port}")
    command = [sys.executable, "-m", "mlflow", "server", *options]
    os.execve(sys.executable, command, os.environ | ONLY_THE_UI)


if __name__ == "__main__":
    with terminal.command():
        typer.run(serve)
