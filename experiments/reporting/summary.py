"""A table and curves for any runs, with the axes found from the runs' own configs."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import pandas as pd
from matplotlib.figure import Figure

from experiments.cell import TASKS
from experiments.config import Point, flatten
from experiments.records import RunRecord, point_metrics
from experiments.reporting.sections import Table
from experiments.reporting.sweep import RECORD, Sweep
from forensic_core import plots
from forensic_core.errors import UserError, unknown
from forensic_core.registry import Registry

#: The axes that are names, in the order in which rows are grouped.
_PARTS = ("task", "data", "defense", "model")
_MOST_METRICS = 3


@dataclass(frozen=True)
class Summary:
    """Runs, averaged over seeds.

    Attributes:
        records: The runs. No two may have the same config and data.
        metrics: The names of the metrics to show; by default, the task's main ones.
    """

    records: Sequence[RunRecord]
    metrics: Sequence[str] = ()

    @cached_property
    def sweep(self) -> Sweep:
        return Sweep.of((_settings(record), record) for record in self.records)

    @cached_property
    def axes(self) -> list[str]:
        """The config keys that tell runs apart, other than seeds and keys that follow others."""
        runs = self.sweep.runs.drop(columns=RECORD)
        axes: list[str] = []
        groups = 1
        for key in dict.fromkeys([*_PARTS, *runs.columns.drop("data.fingerprint"), *runs.columns]):
            if (count := len(runs[[*axes, key]].drop_duplicates())) > groups:
                axes, groups = [*axes, key], count
        return axes or ["model" if self.records[0].config["model"] else "task"]

    def table(self, columns: str | None = None) -> Table:
        """A row for each setting. With one metric, one axis lies across the `columns`."""
        metrics = self._chosen_metrics
        if columns is None and len(metrics) == 1 and len(self.axes) > 1:
            columns = next(axis for axis in self.axes if axis != "model")
        if columns is None:
            parts = {
                name: self.sweep.entries(self.axes, name, **self._style(name)) for name in metrics
            }
        elif columns in self.axes and len(self.axes) > 1:
            rows = [axis for axis in self.axes if axis != columns]
            parts = {
                _heading(name if len(metrics) > 1 else "", {columns: x}): entries
                for name in metrics
                for x, entries in self.sweep.pivot(rows, columns, name, **self._style(name)).items()
            }
        else:
            raise UserError(
                f"Columns take one of two or more swept keys. Swept: {', '.join(self.axes)}."
            )
        fixed = self.sweep.runs.iloc[0][[part for part in _PARTS if part not in self.axes]]
        title = f"Mean {', '.join(metrics)} by {', '.join(self.axes)}"
        if about := ", ".join(f"{part} {name}" for part, name in fixed.items() if name != "none"):
            title += f" ({about})"
        return Table.from_frame(title, pd.concat(parts, axis="columns", sort=False))

    def figures(self) -> dict[str, Figure]:
        """For each key that was swept over numbers, the metrics against it."""
        figures = {axis: self.figure(axis) for axis in self.axes}
        return {axis: figure for axis, figure in figures.items() if figure.axes[0].lines}

    def figure(self, axis: str) -> Figure:
        """A panel for each metric, with a curve against one key for each setting of the others."""
        others = [key for key in self.axes if key != axis]
        groups = self.sweep.runs.groupby(others, sort=False) if others else [((), self.sweep.runs)]
        lines = {
            _heading("", dict(zip(others, key, strict=True))): Sweep(runs) for key, runs in groups
        }
        figure, panels = plots.panels(len(self._chosen_metrics), width=5)
        for axes, metric in zip(panels, self._chosen_metrics, strict=True):
            percent = self._is_rate(metric)
            curves = {name: line.curve(axis, metric, percent) for name, line in lines.items()}
            curves = {name: curve for name, curve in curves.items() if len(curve.x) > 1}
            plots.draw_curves(axes, curves, axis, f"{metric} (%)" if percent else metric)
        return figure

    @cached_property
    def _chosen_metrics(self) -> list[str]:
        found = list(dict.fromkeys(name for record in self.records for name in record.metrics))
        for name in self.metrics:
            if name not in found:
                raise unknown("metric", name, point_metrics(found))
        tasks = filter(None, (_built_in(TASKS, name) for name in self.sweep.split("task")))
        main = dict.fromkeys(x for task in tasks for x in task.main_metrics() if x in found)
        others = [name for name in point_metrics(found) if name != "seconds"][:_MOST_METRICS]
        return list(self.metrics or main or others or ["seconds"])

    def _is_rate(self, metric: str) -> bool:
        """Whether the metric has intervals, lies between 0 and 1, and is not an error's size."""
        runs = [record.metrics for record in self.records if metric in record.metrics]
        bounded = all(f"{metric}_low" in run and 0 <= run[metric] <= 1 for run in runs)
        return metric.endswith("_overhead") or (bounded and not metric.endswith("rmse"))

    def _style(self, metric: str) -> Point:
        return {} if self._is_rate(metric) else {"percent": False, "digits": None}


def _settings(record: RunRecord) -> Point:
    """The record's config under the keys that a user types, without its seeds."""
    named = {part: record.config[part] or {"name": None} for part in _PARTS}
    if task := _built_in(TASKS, named["task"]["name"]):
        for part, registry in ("task", TASKS), ("model", task.models), ("defense", task.defenses):
            if kind := _built_in(registry, named[part]["name"]):  # a record leaves these out
                named[part] = named[part] | (kind.added_settings() | named[part])
    flat = flatten(named) | {"data.fingerprint": record.data_fingerprint}
    return {key.removesuffix(".name"): x for key, x in flat.items() if not key.endswith(".seed")}


def _built_in(registry: Registry[Any] | None, name: str) -> Any:
    """A built-in method's class, or None. Reading a record must not import a stranger's module."""
    return registry.get(name) if registry and name in registry.built_in() else None


def _heading(metric: str, settings: Point) -> str:
    """A name for a column or a curve, as in "pf, visits=4"."""
    names = (
        str(x) if key in _PARTS else f"{key.rpartition('.')[2]}={x}"
        for key, x in settings.items()
        if x != ""
    )
    return ", ".join(filter(None, [*names, metric])) or "other"
