"""Running one cell as one MLflow run."""

import json
import math
import os
import subprocess
import time
from collections.abc import Iterable
from dataclasses import dataclass, replace
from functools import cache
from importlib.metadata import version
from pathlib import Path
from typing import TypeVar

import pandas as pd

from experiments import mlflow_view, paths
from experiments.cell import Cell, Outcome
from experiments.records import METRICS_FILE, RECORD_FILE, RunRecord
from forensic_core import model_file, progress
from forensic_core.errors import NotApplicable
from forensic_core.estimator import Method
from forensic_core.files import write_text
from forensic_core.tracking import ActiveRun, Tracker

T = TypeVar("T")
#: The runs folder, and the address of a server if runs go there. A worker can be sent this.
Store = tuple[Path, str | None]


def current_store() -> Store:
    """The store that the environment names."""
    return paths.runs_dir(), os.environ.get("MLFLOW_TRACKING_URI") or None


def tracker_for(store: Store | None = None) -> Tracker:
    """This process's one connection to a store; by default, to the current one."""
    return _connect(*(store or current_store()))


_connect = cache(Tracker)


def run_cell(cell: Cell, tracker: Tracker, folder: Path, *, keep_model: bool) -> RunRecord:
    """Run the cell, write its files to `folder`, and log them. A failure is logged and raised."""
    tags = {
        mlflow_view.KEY_TAG: cell.key,
        mlflow_view.MAIN_METRICS_TAG: " ".join(cell.task.main_metrics()),
        "code_version": code_version(),
        "data_fingerprint": cell.data_fingerprint,
    }
    with tracker.run(mlflow_view.run_name(cell), tags) as run:
        run.log_params(mlflow_view.given_params(cell))
        run.log_data(cell.data.name, str(cell.data.path or cell.data.name))
        blank = replace(cell.record("finished"), run_id=run.id, code_version=code_version())
        started = time.monotonic()
        try:
            with progress.listening(_CurveLogger(run, progress.listener())):
                outcome = cell.task.run(cell)
        except NotApplicable as reason:
            outcome = Outcome({})
            record = replace(blank, status="not applicable", reason=str(reason))
            run.tag("not_applicable", record.reason)
        else:
            metrics = outcome.metrics | {"seconds": time.monotonic() - started}
            record = replace(blank, metrics=_finite(metrics), details=_rounded(outcome.details))
        write_text(folder / METRICS_FILE, json.dumps(record.metrics, indent=1) + "\n")
        write_text(folder / RECORD_FILE, record.to_json())
        run.log_metrics(mlflow_view.charted(cell, record.metrics))
        run.log_params(mlflow_view.chosen_params(cell, outcome))
        _save_files(outcome, folder)
        if keep_model and outcome.model is not None:
            _save_model(outcome.model, run, folder)
        run.log_folder(folder)
    return record


@cache
def code_version() -> str:
    """The release's number and, in a git checkout, the commit."""
    release = version("telltrace")
    if paths.CHECKOUT is None or not (paths.CHECKOUT / ".git").exists():
        return release
    describe = ["git", "--no-optional-locks", "describe", "--always", "--dirty"]
    commit = subprocess.run(describe, cwd=paths.CHECKOUT, capture_output=True, text=True).stdout
    return f"{release}+{commit.strip()}"


def _save_files(outcome: Outcome, folder: Path) -> None:
    from forensic_core.plots import png

    for name, figure in outcome.figures.items():
        (folder / f"{name}.png").write_bytes(png(figure))
    for name, columns in outcome.tables.items():
        write_text(folder / f"{name}.csv", pd.DataFrame(columns).to_csv(index=False))


def _save_model(model: Method, run: ActiveRun, folder: Path) -> None:
    try:
        model_file.save(folder / "model.safetensors", model)
    except Exception as error:  # a plug-in may hold anything, and the work is done
        run.tag("model_not_saved", str(error))
        progress.note(f"This run keeps its metrics, but no model. {error}")


def _finite(metrics: dict[str, float]) -> dict[str, float]:
    return {name: round(float(x), 6) for name, x in metrics.items() if math.isfinite(x)}


def _rounded(details: dict[str, object]) -> dict[str, object]:
    """The details as JSON values, to six significant digits."""
    text = json.dumps(details, default=lambda array: array.tolist())
    return json.loads(text, parse_float=lambda number: float(f"{float(number):.6g}"))


@dataclass
class _CurveLogger(progress.Listener):
    """Logs training curves to MLflow, and passes progress and notes to the outer listener."""

    run: ActiveRun
    outer: progress.Listener

    def track(self, items: Iterable[T], description: str, total: int | None) -> Iterable[T]:
        return self.outer.track(items, description, total)

    def record(self, step: int, values: dict[str, float]) -> None:
        self.run.log_metrics({mlflow_view.CURVES + name: x for name, x in values.items()}, step)

    def note(self, text: str) -> None:
        self.outer.note(text)
