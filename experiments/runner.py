"""Running one cell as one MLflow run."""

import json
import math
import os
import re
import subprocess
import time
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from functools import cache
from importlib.metadata import version
from pathlib import Path
from typing import Any, TypeVar

import pandas as pd

from experiments import paths
from experiments.cell import Cell, Outcome
from experiments.config import flatten
from experiments.records import METRICS_FILE, NO_DATA, RECORD_FILE, RunRecord, point_metrics
from forensic_core import model_file, plots, progress
from forensic_core.errors import NotApplicable
from forensic_core.estimator import Method
from forensic_core.files import write_text
from forensic_core.tracking import ActiveRun, Tracker

T = TypeVar("T")
#: Tags of a run: its cell's key, and the names of its task's main metrics.
KEY_TAG, MAIN_METRICS_TAG = "cell", "main_metrics"
#: MLflow draws a chart of every metric. A run with more than this logs only its headline ones.
MOST_CHARTS = 16
_LONGEST_NAME = 200
#: Overrides that a run's name gives in other ways, or that change no result.
_NOT_SETTINGS = re.compile(r"exp|model|defense|task\.name|sweep|cluster|(data|hydra)(\..*)?")


def current_tracker() -> Tracker:
    """Return the store of runs that the environment names."""
    return Tracker(paths.runs_dir(), os.environ.get("MLFLOW_TRACKING_URI") or None)


def run_cell(cell: Cell, tracker: Tracker, folder: Path, *, keep_model: bool) -> RunRecord:
    """Run the cell, write its files to `folder`, and log them. A failure is logged and raised."""
    tags = {
        KEY_TAG: cell.key,
        MAIN_METRICS_TAG: " ".join(cell.task.main_metrics()),
        "code_version": code_version(),
        "data_fingerprint": cell.data_fingerprint,
    }
    given = {name: value for name, value in flatten(cell.config).items() if value is not None}
    defaults = {"experiment": cell.experiment, "model.name": "none", "defense.name": "none"}
    with tracker.run(run_name(cell), tags) as run:
        run.log(params=defaults | given)
        run.log_data(cell.data.name, str(cell.data.path or cell.data.name))
        record = replace(cell.record("finished"), run_id=run.id, code_version=code_version())
        started = time.monotonic()
        try:
            with progress.listening(_CurveLogger(run, progress.listener())):
                outcome = cell.task.run(cell)
        except NotApplicable as reason:
            outcome = Outcome({})
            record = replace(record, status="not applicable", reason=str(reason))
            run.tag("not_applicable", record.reason)
        else:
            metrics = outcome.metrics | {"seconds": time.monotonic() - started}
            finite = {name: round(float(x), 6) for name, x in metrics.items() if math.isfinite(x)}
            record = replace(record, metrics=finite, details=_rounded(outcome.details))
        write_text(folder / METRICS_FILE, json.dumps(record.metrics, indent=1) + "\n")
        write_text(folder / RECORD_FILE, record.to_json())
        run.log(logged_metrics(cell, record.metrics), _chosen_params(cell, outcome))
        for name, figure in outcome.figures.items():
            (folder / f"{name}.png").write_bytes(plots.png(figure))
        for name, columns in outcome.tables.items():
            write_text(folder / f"{name}.csv", pd.DataFrame(columns).to_csv(index=False))
        if keep_model and outcome.model is not None:
            _save_model(outcome.model, run, folder)
        run.client.log_artifacts(run.id, str(folder))
    return record


def run_name(cell: Cell) -> str:
    """Return a name such as "pf+padding 0.5 False lab_ssh pf_defended (probability, retrain)".

    A narrow column shows only its start, so the overridden values come early and their keys last.
    """
    overrides = {key: x for key, x in cell.overrides.items() if not _NOT_SETTINGS.fullmatch(key)}
    common = [f"{key}={overrides.pop(key)}" for key in ("seed", "profile") if key in overrides]
    task = cell.overrides.get("task.name", cell.experiment)  # which a sweep may vary
    context = dict.fromkeys([cell.data.name, task, cell.experiment, *common])
    words = [cell.method_name, *overrides.values()]
    words += (word for word in context if word not in ("seed=0", "profile=quick", NO_DATA))
    if overrides:
        words.append(f"({', '.join(key.rpartition('.')[2] for key in overrides)})")
    return " ".join(words)[:_LONGEST_NAME]


def logged_metrics(cell: Cell, metrics: Mapping[str, float]) -> dict[str, float]:
    """Return the metrics for MLflow: all or the headline ones, and the first one's interval."""
    names, headline = point_metrics(metrics), cell.task.headline
    if len(names) > MOST_CHARTS and headline:
        names = [*headline, "accuracy", "seconds"]
    names += [f"{first}_{end}" for first in (headline or names)[:1] for end in ("low", "high")]
    return {name: metrics[name] for name in names if name in metrics}


@cache
def code_version() -> str:
    """Return the release's number and, in a git checkout, the commit."""
    release = version("telltrace")
    if paths.CHECKOUT is None or not (paths.CHECKOUT / ".git").exists():
        return release
    describe = ["git", "--no-optional-locks", "describe", "--always", "--dirty"]
    commit = subprocess.run(describe, cwd=paths.CHECKOUT, capture_output=True, text=True).stdout
    return f"{release}+{commit.strip()}"


def _chosen_params(cell: Cell, outcome: Outcome) -> dict[str, Any]:
    """What the run chose for settings that were None. A task's choices are among its metrics."""
    used = {f"task.{name}": f"{figure:g}" for name, figure in outcome.metrics.items()}
    # The fitted model may be wrapped, as an attack is in an identifier.
    for method in [outcome.model, *vars(outcome.model).values()] if outcome.model else []:
        if isinstance(method, Method) and type(method) is type(cell.model):
            used |= {
                f"model.{key}": x for key, x in method.settings_used().items() if x is not None
            }
    return {key: used[key] for key, x in flatten(cell.config).items() if x is None and key in used}


def _save_model(model: Method, run: ActiveRun, folder: Path) -> None:
    try:
        model_file.save(folder / "model.safetensors", model)
    except Exception as error:  # a plug-in may hold anything, and the work is done
        run.tag("model_not_saved", str(error))
        progress.note(f"This run keeps its metrics, but no model. {error}")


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
        # MLflow charts metrics that share a prefix in a section of their own.
        self.run.log({f"curves/{name}": value for name, value in values.items()}, step=step)

    def note(self, text: str) -> None:
        self.outer.note(text)
