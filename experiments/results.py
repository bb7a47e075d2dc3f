"""Finding the records of cells by their overrides, and running the cells that have none."""

import traceback
from collections.abc import Collection, Iterable, Iterator, Sequence
from functools import cached_property, partial
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from experiments import config, runner
from experiments.cell import Cell
from experiments.records import RECORD_FILE, RunRecord
from experiments.reporting.sweep import Sweep
from experiments.schema import build_cell, check
from forensic_core import fanout, progress
from forensic_core.catalogue import MissingData
from forensic_core.errors import UserError
from forensic_core.tracking import Tracker


class Results:
    """The records of one profile, from MLflow or from `recorded`. A look-up never runs a cell."""

    def __init__(self, profile: str, recorded: Iterable[RunRecord] = ()) -> None:
        self.profile = profile
        #: Each record looked up since this was last cleared, and each cell ever looked up, by key.
        self.asked: dict[str, RunRecord] = {}
        self.cells: dict[str, Cell] = {}
        #: For each run that MLflow holds, by id, the names of the metrics that it lists.
        self.logged: dict[str, Collection[str]] = {}
        self._tracker = runner.current_tracker()
        self._records = {record.key: record for record in recorded}
        self._keys: dict[tuple[str, ...], str] = {}
        self._fingerprints: dict[str, str] = {}

    def config(self, *overrides: str) -> dict[str, Any]:
        """Return the resolved config of these overrides, in this profile."""
        return config.compose([f"profile={self.profile}", *overrides])

    def cell(self, *overrides: str) -> RunRecord:
        """Return the record of, say, `cell("+exp=pf_closed", "data=alexa74")`, run or not."""
        if overrides not in self._keys:
            settings = self.config(*overrides, "sweep=[]")  # slow to resolve, and no part of a cell
            cell = build_cell(settings, self._fingerprints, [f"profile={self.profile}", *overrides])
            self._keys[overrides] = cell.key
            if cell.key not in self.cells:
                self.cells[cell.key], self._records[cell.key] = cell, self._look_up(cell)
        record = self._records[self._keys[overrides]]
        self.asked[self._keys[overrides]] = record
        return record

    def points(self, *overrides: str) -> list[dict[str, Any]]:
        """Return the settings of each run of an experiment's `sweep`."""
        return config.sweep_points(check(self.config(*overrides)).sweep, overrides)

    def sweep(self, *overrides: str) -> Sweep:
        """Return the records of an experiment's `sweep`, in the order of its `points`."""
        points = self.points(*overrides)
        return Sweep.of((x, self.cell(*overrides, *config.as_overrides(x))) for x in points)

    def run(self, keys: Iterable[str]) -> None:
        """Run those of these cells that have no result, lower seeds first."""
        cells = [self.cells[key] for key in keys if not self._records[key].settled]
        cells.sort(key=lambda cell: cell.seed)
        for record in progress.track(_run_all(self._tracker, cells), "Runs", len(cells)):
            cell, self._records[record.key] = self.cells[record.key], record
            self.logged[record.run_id] = runner.logged_metrics(cell, record.metrics)
            if record.status == "failed":
                progress.note(f"Failed: {runner.run_name(cell)}: {record.reason}")

    @cached_property
    def _finished(self) -> dict[str, Any]:
        """MLflow's latest finished run of each cell, by key."""
        runs = list(self._tracker.search("status = 'FINISHED'"))
        return {run.data.tags.get(runner.KEY_TAG, ""): run for run in reversed(runs)}

    def _look_up(self, cell: Cell) -> RunRecord:
        run = self._finished.get(cell.key)
        if run and (stored := self._tracker.read_json(run, RECORD_FILE)):
            self.logged[stored["run_id"]] = run.data.metrics
            return RunRecord.from_dict(stored)
        return self._records.get(cell.key) or cell.record("missing", "Not run.")


def require_settled(records: Sequence[RunRecord]) -> None:
    """Raise `UserError` if any of these runs failed or is missing."""
    if unsettled := sum(not record.settled for record in records):
        raise UserError(f"{unsettled} of {len(records)} runs failed or are missing; see above.")


def _run_all(tracker: Tracker, cells: Sequence[Cell]) -> Iterator[RunRecord]:
    """Run cells side by side, and then one at a time those that use every core themselves."""
    run_one = partial(_run_or_fail, tracker)
    yield from fanout.fan_out(run_one, [cell for cell in cells if not cell.task.fans_out])
    for cell in cells:
        if cell.task.fans_out:
            fanout.stop_workers()  # they still hold the libraries, data and networks of other cells
            yield run_one(cell)


def _run_or_fail(tracker: Tracker, cell: Cell) -> RunRecord:
    """Run a cell. An error becomes its record, so that the rest of a sweep goes on."""
    try:
        with TemporaryDirectory() as folder:
            return runner.run_cell(cell, tracker, Path(folder), keep_model=False)
    except MissingData as error:
        return cell.record("missing", str(error))
    except (UserError, OSError) as error:
        return cell.record("failed", str(error))
    except Exception as error:
        traceback.print_exc()
        return cell.record("failed", f"{type(error).__name__}: {error}")
