"""Finding the records of cells by their overrides, and running the cells that have none."""

import traceback
from collections.abc import Collection, Iterable
from functools import cached_property, partial
from itertools import chain
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from experiments import config, mlflow_view, runner
from experiments.cell import Cell
from experiments.config import Point
from experiments.records import RECORD_FILE, RunRecord
from experiments.schema import build_cell, check
from forensic_core import progress
from forensic_core.catalogue import MissingData
from forensic_core.errors import UserError
from forensic_core.fanout import fan_out
from forensic_core.tracking import FinishedRun


class Results:
    """The records of one profile, from MLflow or from `recorded`. A look-up never runs a cell."""

    def __init__(self, profile: str, recorded: Iterable[RunRecord] = ()) -> None:
        self.profile = profile
        #: Each record looked up since this was last cleared, by key.
        self.asked: dict[str, RunRecord] = {}
        self.cells: dict[str, Cell] = {}
        #: For each run that MLflow holds, by id, the names of the metrics that it lists.
        self.logged: dict[str, Collection[str]] = {}
        self._profile = [f"profile={profile}"]
        self._recorded = {record.key: record for record in recorded}
        self._found: dict[str, RunRecord] = {}
        self._keys: dict[tuple[str, ...], str] = {}
        self._fingerprints: dict[str, str] = {}

    def config(self, *overrides: str) -> dict[str, Any]:
        """The resolved config of these overrides, in this profile."""
        return config.compose([*self._profile, *overrides])

    def cell(self, *overrides: str) -> RunRecord:
        """The record of, say, `cell("+exp=pf_closed", "data=alexa74")`, whatever its status."""
        if overrides not in self._keys:
            settings = self.config(*overrides, "sweep=[]")  # slow to resolve, and no part of a cell
            cell = build_cell(settings, self._fingerprints, [*self._profile, *overrides])
            self._keys[overrides] = cell.key
            self.cells.setdefault(cell.key, cell)
        key = self._keys[overrides]
        if key not in self._found:
            self._found[key] = self._look_up(self.cells[key])
        self.asked[key] = self._found[key]
        return self._found[key]

    def points(self, *overrides: str) -> list[Point]:
        """The points of an experiment's `sweep`."""
        return config.sweep_points(check(self.config(*overrides)).sweep, overrides)

    def sweep(self, *overrides: str) -> list[tuple[Point, RunRecord]]:
        """Each point of an experiment's `sweep`, with its record."""
        points = self.points(*overrides)
        return [(point, self.cell(*overrides, *config.as_overrides(point))) for point in points]

    def run(self, keys: Iterable[str]) -> None:
        """Run those of these cells that have no result, lower seeds first."""
        cells = [self.cells[key] for key in keys if not self._found[key].settled]
        cells.sort(key=lambda cell: cell.seed)
        run_one = partial(_run_or_fail, runner.current_store())
        records = chain(
            fan_out(run_one, [cell for cell in cells if not cell.task.fans_out]),
            map(run_one, [cell for cell in cells if cell.task.fans_out]),
        )
        for record in progress.track(records, "Runs", len(cells)):
            self._found[record.key] = record
            self.logged[record.run_id] = mlflow_view.charted(self.cells[record.key], record.metrics)
            if record.status == "failed":
                progress.note(
                    f"Failed: {mlflow_view.run_name(self.cells[record.key])}: {record.reason}"
                )

    @cached_property
    def _finished(self) -> dict[str, FinishedRun]:
        return runner.tracker_for().finished(mlflow_view.KEY_TAG)

    def _look_up(self, cell: Cell) -> RunRecord:
        run = self._finished.get(cell.key)
        if run and (stored := runner.tracker_for().read_json(run, RECORD_FILE)):
            self.logged[stored["run_id"]] = run.metrics
            return RunRecord.from_dict(stored)
        return self._recorded.get(cell.key) or cell.record("missing", "Not run.")


def _run_or_fail(store: runner.Store, cell: Cell) -> RunRecord:
    """Run a cell. An error becomes its record, so that the rest of a sweep goes on."""
    try:
        with TemporaryDirectory() as folder:
            return runner.run_cell(cell, runner.tracker_for(store), Path(folder), keep_model=False)
    except MissingData as error:
        return cell.record("missing", str(error))
    except (UserError, OSError) as error:
        return cell.record("failed", str(error))
    except Exception as error:
        traceback.print_exc()
        return cell.record("failed", f"{type(error).__name__}: {error}")
