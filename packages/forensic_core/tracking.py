"""MLflow: on SQLite in a local folder, or on the server that `MLFLOW_TRACKING_URI` names."""

import functools
import itertools
import json
import logging
import os
import shutil
import sqlite3
import time
from collections.abc import Iterator, Mapping
from contextlib import closing, contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import TYPE_CHECKING, Any

from filelock import FileLock

from forensic_core import cache
from forensic_core.errors import UserError
from forensic_core.files import atomic

if TYPE_CHECKING:
    from mlflow import MlflowClient
    from mlflow.entities import Run

EXPERIMENT = "telltrace"
#: MLflow reads these as it is imported.
_QUIET = {"MLFLOW_DISABLE_TELEMETRY": "true", "MLFLOW_ENABLE_ARTIFACTS_PROGRESS_BAR": "false"}
#: By default, MLflow retries an absent server for minutes.
_RETRIES = {"MLFLOW_HTTP_REQUEST_MAX_RETRIES": "2"}


@dataclass(frozen=True)
class ActiveRun:
    """An MLflow run that is under way."""

    client: "MlflowClient"
    id: str

    def log(
        self, metrics: Mapping[str, float] = {}, params: Mapping[str, object] = {}, step: int = 0
    ) -> None:
        """Log metrics at a step of training, and parameters. MLflow takes each parameter once."""
        from mlflow.entities import Metric, Param

        now = int(time.time() * 1000)
        figures = [Metric(name, value, now, step) for name, value in metrics.items()]
        self.client.log_batch(self.id, figures, [Param(key, str(x)) for key, x in params.items()])

    def log_data(self, name: str, source: str) -> None:
        """Name the data set that the run read from `source`, a path or a set's name."""
        from mlflow.entities import Dataset, DatasetInput

        # MLflow's filter lists a set once for each digest, so this one is of the source alone.
        data = Dataset(name, cache.key(source)[:8], "local", json.dumps({"uri": source}))
        self.client.log_inputs(self.id, [DatasetInput(data)])

    def tag(self, name: str, value: str) -> None:
        self.client.set_tag(self.id, name, value[:2000])


@dataclass(frozen=True)
class Tracker:
    """A store of runs. It connects when first used, so it can be sent to a worker process.

    Attributes:
        folder: The absolute path of a folder for a SQLite database and the runs' files.
        server: The address of a server to use instead.
    """

    folder: Path
    server: str | None = None

    @property
    def database(self) -> Path:
        return self.folder / "mlflow.db"

    @property
    def artifacts(self) -> Path:
        return self.folder / "artifacts"

    @property
    def uri(self) -> str:
        return self.server or _uri(self.database)

    @property
    def is_served(self) -> bool:
        """Whether the runs go to a server, which has its own UI."""
        return (self.server or "").startswith(("http:", "https:"))

    def connect(self) -> str:
        """Create the store, or fail now if it cannot be reached. Returns the experiment's id."""
        return _connect(self)[1]

    @contextmanager
    def run(self, name: str, tags: Mapping[str, str]) -> Iterator[ActiveRun]:
        """Yield a new run, which ends as finished, failed or killed, as the block does.

        If another run has its name, it is numbered: "name #2".
        """
        client, experiment = _connect(self)
        with self._as_user_errors():
            with self._lock():
                stored = client.create_run(experiment, None, dict(tags), self._unused_name(name))
            run = ActiveRun(client, stored.info.run_id)
            try:
                yield run
            except BaseException as error:
                with suppress(Exception):  # the store may be what failed
                    if failed := isinstance(error, Exception):
                        run.tag("error", f"{type(error).__name__}: {error}")
                    client.set_terminated(run.id, "FAILED" if failed else "KILLED")
                raise
            client.set_terminated(run.id, "FINISHED")

    def search(self, condition: str = "") -> Iterator["Run"]:
        """Yield the runs that meet a condition in MLflow's search syntax, latest first."""
        client, experiment = _connect(self)
        token = None
        while True:
            with self._as_user_errors():
                page = client.search_runs([experiment], condition, page_token=token)
            yield from page
            if not (token := page.token):
                return

    def save_view(self, name: str, state: Mapping[str, Any]) -> None:
        """Save a view of the list of runs, which the UI opens with `viewStateShareKey=name`."""
        client, experiment = _connect(self)
        with self._as_user_errors():
            tag = f"mlflow.sharedViewState.{name}"
            client.set_experiment_tag(experiment, tag, json.dumps(state))

    def read_json(self, run: "Run", name: str) -> Any:
        """Return one of a run's JSON files, or None if it has been deleted or cut short."""
        from mlflow.artifacts import download_artifacts
        from mlflow.exceptions import MlflowException

        with TemporaryDirectory() as folder, suppress(MlflowException, OSError, ValueError):
            address = f"{run.info.artifact_uri}/{name}"
            path = download_artifacts(address, dst_path=folder, tracking_uri=self.uri)
            return json.loads(Path(path).read_text(encoding="utf-8"))
        return None

    def _unused_name(self, name: str) -> str:
        pattern = "".join("_" if letter in "'\"\\" else letter for letter in name)
        taken = {run.info.run_name for run in self.search(f"run_name LIKE '{pattern}%'")}
        names = itertools.chain([name], (f"{name} #{number}" for number in itertools.count(2)))
        return next(each for each in names if each not in taken)

    def _lock(self) -> FileLock:
        return FileLock(self.folder / "mlflow.lock")

    @contextmanager
    def _as_user_errors(self) -> Iterator[None]:
        from mlflow.exceptions import MlflowException
        from sqlalchemy.exc import SQLAlchemyError

        try:
            yield
        except (MlflowException, SQLAlchemyError, sqlite3.Error) as error:
            cause = str(error).partition("\n")[0].rstrip(".")
            advice = (
                "Check MLFLOW_TRACKING_URI; without it, runs go to a local database."
                if self.server
                else f"Check that {self.folder} can be written and that its disk has room, "
                "or set TELLTRACE_RUNS to another folder."
            )
            raise UserError(f"MLflow's store cannot be used: {cause}. {advice}") from error


@functools.cache
def _connect(tracker: Tracker) -> tuple["MlflowClient", str]:
    """This process's client for the store, and the experiment's id. Both are created if need be."""
    os.environ.update(_RETRIES | os.environ | _QUIET)
    from mlflow import MlflowClient

    for logger in ("mlflow", "alembic"):
        logging.getLogger(logger).setLevel(logging.WARNING)
    logging.getLogger("mlflow.store.db.utils").setLevel(logging.CRITICAL)  # it also raises
    tracker.folder.mkdir(parents=True, exist_ok=True)
    with tracker._lock(), tracker._as_user_errors():
        if not tracker.server:
            if not _is_complete(tracker.database):
                _create(tracker.database, tracker.artifacts)
            _update_paths(tracker.database, tracker.artifacts)
        client = MlflowClient(tracker.uri)
        if experiment := client.get_experiment_by_name(EXPERIMENT):
            if experiment.lifecycle_stage == "deleted":
                client.restore_experiment(experiment.experiment_id)
            return client, experiment.experiment_id
        artifacts = None if tracker.is_served else tracker.artifacts.as_uri()
        # The kind keeps earlier releases of the UI from offering their pages for language models.
        tags = {"mlflow.experimentKind": "custom_model_development"}
        return client, client.create_experiment(EXPERIMENT, artifacts, tags)


def _create(database: Path, artifacts: Path) -> None:
    """Create the database. MLflow's migrations cannot be resumed, so they run on a draft."""
    from mlflow.store.tracking.sqlalchemy_store import SqlAlchemyStore

    for killed in database.parent.glob(f".partial-*/{database.name}"):
        shutil.rmtree(killed.parent)
    with atomic(database) as draft:
        if misplaced := _misplaced_database(database, artifacts):
            shutil.copyfile(misplaced, draft)
        else:
            SqlAlchemyStore(_uri(draft), artifacts.as_uri()).engine.dispose()


def _misplaced_database(database: Path, artifacts: Path) -> Path | None:
    """Where release 0.1.0 made this database, if it misread a `?` or `%` in the path."""
    from sqlalchemy import make_url

    path = Path(make_url(f"sqlite:///{database}").database or "")
    query = "SELECT 1 FROM experiments WHERE artifact_location = ?"
    with suppress(sqlite3.DatabaseError):  # some other file of that name
        if path != database and _is_complete(path):
            with closing(sqlite3.connect(path)) as stored:
                return path if stored.execute(query, [artifacts.as_uri()]).fetchone() else None
    return None


def _update_paths(database: Path, artifacts: Path) -> None:
    """Follow a move of the folder. MLflow keeps absolute paths, and has no call to change them."""
    here = artifacts.as_uri()
    move = "UPDATE experiments SET artifact_location = ? WHERE name = ? AND artifact_location != ?"
    with closing(sqlite3.connect(database, timeout=60)) as stored, stored:
        if stored.execute(move, [here, EXPERIMENT, here]).rowcount:
            runs = [(f"{here}/{run.name}/artifacts", run.name) for run in artifacts.glob("*")]
            stored.executemany("UPDATE runs SET artifact_uri = ? WHERE run_uuid = ?", runs)


def _uri(database: Path) -> str:
    from sqlalchemy import URL

    return URL.create("sqlite", database=str(database)).render_as_string()


def _is_complete(path: Path) -> bool:
    """Whether a database has an experiment, which MLflow adds after its last migration."""
    if not path.is_file():
        return False
    with closing(sqlite3.connect(path, timeout=60)) as database:
        tables = {name for (name,) in database.execute("SELECT name FROM sqlite_master")}
        return "experiments" in tables and any(database.execute("SELECT 1 FROM experiments"))
