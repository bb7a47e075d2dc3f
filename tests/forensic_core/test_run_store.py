"""MLflow's store outlives what happens to folders and disks."""

import shutil
import sqlite3
import zipfile
from contextlib import closing

import pytest

from experiments.results import Results
from forensic_core.errors import UserError
from forensic_core.tracking import Tracker, _update_paths


@pytest.fixture
def unpack(samples):
    def into(folder):
        """A store of release 0.1.0, which lay elsewhere, with one finished run."""
        zipfile.ZipFile(samples / "runs_v1.zip").extractall(folder)
        return folder

    return into


def accuracies(folder):
    tracker = Tracker(folder)
    found = [
        tracker.read_json(run, "metrics.json") for run in tracker.search("status = 'FINISHED'")
    ]
    return [metrics and round(metrics["accuracy"], 2) for metrics in found]


def execute(database, statement, *values):
    with closing(sqlite3.connect(database)) as connection, connection:
        connection.execute(statement, values)


def test_a_released_store_opens_and_can_be_moved_anywhere(unpack, tmp_path):
    first, second = unpack(tmp_path / "runs"), tmp_path / "what? 100%20 #é's"
    assert accuracies(first) == [0.34]
    shutil.move(first, second)
    (tmp_path / "files").mkdir()
    (tmp_path / "files" / "metrics.json").write_text('{"accuracy": 1}')
    with Tracker(second).run("it's new", {"cell": "new"}) as run:
        run.client.log_artifacts(run.id, str(tmp_path / "files"))
    assert accuracies(second) == [1, 0.34]
    assert {path.name for path in tmp_path.iterdir()} == {"files", second.name}


def test_the_database_that_a_question_mark_sent_astray_is_found(unpack, tmp_path):
    store = Tracker(unpack(tmp_path / "what?"))
    _update_paths(store.database, store.artifacts)
    store.database.rename(tmp_path / "what")
    assert accuracies(store.folder) == [0.34]


def test_a_run_whose_files_are_gone_counts_as_not_run(unpack, tmp_path, monkeypatch):
    monkeypatch.setenv("TELLTRACE_RUNS", str(unpack(tmp_path)))
    overrides = "+exp=pf_closed", "model=total_bytes"
    results = Results("quick")
    execute(
        tmp_path / "mlflow.db",
        "UPDATE tags SET value = ? WHERE key = 'cell'",
        results.cell(*overrides).key,
    )
    assert Results("quick").cell(*overrides).finished
    next(tmp_path.rglob("record.json")).write_text('{"format_version":')
    assert Results("quick").cell(*overrides).status == "missing"


@pytest.mark.slow
def test_an_interrupted_first_run_leaves_a_store_that_works(tmp_path, monkeypatch):
    def interrupt(*_):
        raise KeyboardInterrupt

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr("alembic.op.add_column", interrupt)
        Tracker(tmp_path).connect()
    assert not (tmp_path / "mlflow.db").exists()

    # What a kill leaves, and the half-made database that release 0.1.0 left.
    (tmp_path / ".partial-killed").mkdir()
    (tmp_path / ".partial-killed" / "mlflow.db").touch()
    execute(tmp_path / "mlflow.db", "CREATE TABLE experiments (name)")
    tracker = Tracker(tmp_path)
    with pytest.raises(KeyboardInterrupt), tracker.run("same", {}):
        interrupt()
    with tracker.run("same", {}):
        pass
    runs = [(run.info.run_name, run.info.status) for run in tracker.search()]
    assert runs == [("same #2", "FINISHED"), ("same", "KILLED")]
    assert not list(tmp_path.glob(".partial-*"))


def test_a_full_disk_gets_one_line_and_harms_nothing(unpack, tmp_path):
    from sqlalchemy import event

    def fill(connection, *_):
        connection.execute("PRAGMA max_page_count = 1")  # SQLite then refuses to grow

    tracker = Tracker(unpack(tmp_path))
    with pytest.raises(UserError, match=r"disk is full.*has room"), tracker.run("big", {}) as run:
        event.listen(run.client._tracking_client.store.engine, "checkout", fill)
        run.log(params={str(number): "x" * 5000 for number in range(50)})
    assert accuracies(tmp_path) == [0.34]


def test_a_database_that_cannot_be_read_is_kept(tmp_path):
    (tmp_path / "mlflow.db").write_text("something else" * 100)
    with pytest.raises(UserError, match="not a database"):
        Tracker(tmp_path).connect()
    assert (tmp_path / "mlflow.db").read_text().startswith("something else")
