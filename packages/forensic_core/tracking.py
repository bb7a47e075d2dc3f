"""MLflow: on SQLite in a local folder, or on the server that `MLFLOW_TRACKING_URI` names."""

import json
import logging
import os
import time
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import TYPE_CHECKING, Any

from filelock import FileLock

from forensic_core.errors import UserError

if TYPE_CHECKING:
    from mlflow import MlflowClient

EXPERIMENT = "telltrace"
#: MLflow reads these as it is imported.
QUIET = {"MLFLOW_DISABLE_TELEMETRY": "true", "MLFLOW_ENABLE_ARTIFACTS_PROGRESS_BAR": "false"}
#: Left alone, MLflow tries an absent server for minutes.
PATIENCE = {"MLFLOW_HTTP_REQUEST_MAX_RETRIES": "2"}


@dataclass(frozen=True)
class Run:
    client: "MlflowClient"
    id: str

    def log_metrics(self, metrics: Mapping[str, float], step: int = 0) -> None:
        from mlflow.entities import Metric

        now = int(time.time() * 1000)
        self.client.log_batch(self.id, [Metric(*item, now, step) for item in metrics.items()])

    def log_folder(self, folder: Path) -> None:
        self.client.log_artifacts(self.id, str(folder))

    def tag(self, name: str, value: str) -> None:
        self.client.set_tag(self.id, name, value)


class Tracker:
    def __init__(self, folder: Path, server: str | None = None) -> None:
        self.folder = folder.absolute()
        self.uri = server or f"sqlite:///{self.folder / 'mlflow.db'}"

    @cached_property
    def _connection(self) -> tuple["MlflowClient", str]:
        os.environ.update(PATIENCE | os.environ | QUIET)
        from mlflow import MlflowClient
        from mlflow.exceptions import MlflowException

        for chatty in ("mlflow", "alembic"):
            logging.getLogger(chatty).setLevel(logging.WARNING)
        self.folder.mkdir(parents=True, exist_ok=True)
        # Processes that race to create the database break its migrations.
        with FileLock(self.folder / "mlflow.lock"):
            try:
                client = MlflowClient(self.uri)
                return client, self._experiment(client)
            except MlflowException as error:
                raise UserError(
                    f"MLflow's store cannot be used: {error.message}\n"
                    "Check MLFLOW_TRACKING_URI; without it, runs go to a local database."
                ) from error

    def _experiment(self, client: "MlflowClient") -> str:
        if experiment := client.get_experiment_by_name(EXPERIMENT):
            if experiment.lifecycle_stage == "deleted":
                client.restore_experiment(experiment.experiment_id)
            return experiment.experiment_id
        remote = self.uri.startswith(("http:", "https:"))
        artifacts = None if remote else (self.folder / "artifacts").as_uri()
        # The kind makes the UI open on the list of runs, and not on its pages for language models.
        tags = {"mlflow.experimentKind": "custom_model_development"}
        return client.create_experiment(EXPERIMENT, artifacts, tags)

    def connect(self) -> None:
        """Create the store, or fail now if it cannot be reached."""
        _ = self._connection

    @contextmanager
    def run(self, name: str, config: Mapping[str, Any], tags: Mapping[str, str]) -> Iterator[Run]:
        """A run that ends as finished, failed or killed, as its block does."""
        client, experiment = self._connection
        from mlflow.entities import Param

        run = Run(client, client.create_run(experiment, tags=dict(tags), run_name=name).info.run_id)
        status = "KILLED"
        try:
            client.log_batch(run.id, params=[Param(*item) for item in _flatten(config)])
            yield run
            status = "FINISHED"
        except Exception as error:
            status = "FAILED"
            run.tag("error", f"{type(error).__name__}: {error}"[:2000])
            raise
        finally:
            client.set_terminated(run.id, status)

    def finished(self, tag: str) -> dict[str, str]:
        """For each value of a tag, where the latest finished run that has it keeps its files."""
        client, experiment = self._connection
        found: dict[str, str] = {}
        token = None
        while True:
            page = client.search_runs([experiment], "status = 'FINISHED'", page_token=token)
            for run in page:  # latest first
                if tag in run.data.tags:
                    found.setdefault(run.data.tags[tag], run.info.artifact_uri)
            if not (token := page.token):
                return found

    def read_json(self, artifacts: str, name: str) -> Any:
        from mlflow.artifacts import download_artifacts

        with TemporaryDirectory() as folder:
            path = download_artifacts(f"{artifacts}/{name}", dst_path=folder, tracking_uri=self.uri)
            return json.loads(Path(path).read_text(encoding="utf-8"))


def _flatten(config: Mapping[str, Any], prefix: str = "") -> Iterator[tuple[str, str]]:
    for name, value in config.items():
        if isinstance(value, Mapping):
            yield from _flatten(value, f"{prefix}{name}.")
        else:
            yield f"{prefix}{name}", str(value)
