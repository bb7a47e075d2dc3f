"""The runs of a sweep as a data frame, with its pivot tables and curves."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

from experiments.cell import TASKS
from experiments.config import Point, flatten
from experiments.records import RunRecord, point_metrics
from experiments.reporting.sections import Entry, Table, number, value
from forensic_core import plots
from forensic_core.errors import UserError, unknown
from forensic_core.registry import Registry

RECORD = "record"
#: The axes that are names, in the order in which rows are grouped.
_PARTS = ("task", "data", "defense", "model")
_MOST_METRICS = 3


@dataclass(frozen=True, eq=False)
class Sweep:
    """Runs that differ in some settings, which are the sweep's axes. Seeds are averaged.

    Attributes:
        runs: A row for each run, with a column for each axis and the run's record in `record`.
            An axis that a run does not have is "".
    """

    runs: pd.DataFrame

    @classmethod
    def of(cls, points: Iterable[tuple[Mapping[str, Any], RunRecord]]) -> Self:
        """Return the sweep of these settings and records."""
        rows = [
            {axis: _label(x) for axis, x in point.items()} | {RECORD: record}
            for point, record in points
        ]
        return cls(pd.DataFrame(rows, dtype=object).fillna(""))

    @property
    def records(self) -> list[RunRecord]:
        return self.runs[RECORD].tolist()

    def where(self, settings: Mapping[str, Any]) -> Self:
        """Return the runs that have all of these settings."""
        matches = self.runs[list(settings)] == pd.Series(settings, dtype=object)
        return type(self)(self.runs[matches.all(axis="columns")])

    def split(self, axis: str) -> dict[Any, Self]:
        """Return the runs at each value of an axis, in the sweep's order."""
        return {x: self.where({axis: x}) for x in self.runs[axis].unique() if x != ""}

    def value(self, metric: str = "accuracy") -> Entry | str:
        """Return `sections.value` of all the runs, or "" if there are none."""
        return value(self.records, metric) if self.records else ""

    def count(self, metric: str) -> Entry | str:
        """Return the mean of a metric that is a count, such as `n`."""
        return number(value(self.records, metric, percent=False).value)

    def entries(self, axes: Sequence[str], metric: str = "accuracy", **style: Any) -> pd.Series:
        """Return an `Entry` for each combination of the axes' values. `style` is as for `value`."""
        groups = self.runs.groupby(list(axes), sort=False)[RECORD]
        return groups.agg(lambda records: value(records.tolist(), metric, **style))

    def pivot(
        self, rows: Sequence[str], columns: str, metric: str = "accuracy", **style: Any
    ) -> pd.DataFrame:
        """Return the `entries` in the sweep's order, with one axis across the columns."""
        entries = self.entries([*rows, columns], metric, **style)
        return entries.unstack(columns).reindex(
            index=entries.index.droplevel(columns).unique(), columns=entries.index.unique(columns)
        )

    def curve(self, axis: str, metric: str = "accuracy", **style: Any) -> plots.Curve:
        """Return a metric and its interval against a numeric axis, where runs have finished."""
        points = sorted(
            (x, entry.value, entry.low, entry.high)
            for x, entry in self.entries([axis], metric, **style).items()
            if not isinstance(x, str | bool | np.bool_) and entry.value is not None
        )
        lines = np.array([point[1:] for point in points], float).reshape(-1, 3).T
        return plots.Curve([point[0] for point in points], *lines)


class Summary:
    """A table and curves for any runs, whose axes are found from their configs.

    Args:
        records: The runs. No two may have the same config and data.
        metrics: The names of the metrics to show; by default, the task's main ones.
    """

    def __init__(self, records: Sequence[RunRecord], metrics: Sequence[str] = ()) -> None:
        self.sweep = Sweep.of((_settings(record), record) for record in records)
        #: The config keys that tell runs apart, other than seeds and keys that follow others.
        self.axes = _axes(self.sweep.runs) or ["model" if records[0].config["model"] else "task"]
        #: How each metric is printed, as arguments of `value`.
        self.styles = {name: _style(records, name) for name in _metrics(records, metrics)}

    def frame(self, columns: str | None = None) -> pd.DataFrame:
        """Return a row for each setting. With one metric, one axis lies across the `columns`."""
        sweep, axes, styles = self.sweep, self.axes, self.styles
        if columns is None and len(styles) == 1 and len(axes) > 1:
            columns = next(axis for axis in axes if axis != "model")
        if columns is None:
            parts = {name: sweep.entries(axes, name, **style) for name, style in styles.items()}
        elif columns in axes and len(axes) > 1:
            rows = [axis for axis in axes if axis != columns]
            parts = {
                _heading({columns: x}, name if len(styles) > 1 else ""): entries
                for name, style in styles.items()
                for x, entries in sweep.pivot(rows, columns, name, **style).items()
            }
        else:
            raise UserError(
                f"Columns take one of two or more swept keys. Swept: {', '.join(axes)}."
            )
        return pd.concat(parts, axis="columns", sort=False)

    def table(self, columns: str | None = None) -> Table:
        """Return the `frame` under a title that names the metrics, the axes and what is fixed."""
        fixed = self.sweep.runs.iloc[0][[part for part in _PARTS if part not in self.axes]]
        title = f"Mean {', '.join(self.styles)} by {', '.join(self.axes)}"
        if about := ", ".join(f"{part} {name}" for part, name in fixed.items() if name != "none"):
            title += f" ({about})"
        return Table.from_frame(title, self.frame(columns))

    def figures(self) -> dict[str, Figure]:
        """Return the `figure` of each key that was swept over numbers."""
        figures = {axis: self.figure(axis) for axis in self.axes}
        return {axis: figure for axis, figure in figures.items() if figure.axes[0].lines}

    def figure(self, axis: str) -> Figure:
        """Return a panel for each metric, with a curve against `axis` for each other setting."""
        others = [key for key in self.axes if key != axis]
        groups = self.sweep.runs.groupby(others, sort=False) if others else [((), self.sweep.runs)]
        lines = {_heading(dict(zip(others, key, strict=True))): Sweep(runs) for key, runs in groups}
        figure, panels = plots.panels(len(self.styles), width=5)
        for axes, (metric, style) in zip(panels, self.styles.items(), strict=True):
            curves = {name: line.curve(axis, metric, **style) for name, line in lines.items()}
            curves = {name: curve for name, curve in curves.items() if len(curve.x) > 1}
            plots.draw_curves(axes, curves, axis, f"{metric} (%)" if style["percent"] else metric)
        return figure


def _settings(record: RunRecord) -> Point:
    """The record's config under the keys that a user types, without its seeds."""
    named = {part: record.config[part] or {"name": None} for part in _PARTS}
    if task := _built_in(TASKS, named["task"]["name"]):
        for part, registry in ("task", TASKS), ("model", task.models), ("defense", task.defenses):
            if kind := _built_in(registry, named[part]["name"]):  # a record leaves these out
                named[part] = named[part] | (kind.added_settings() | named[part])
    flat = flatten(named) | {"data.fingerprint": record.data_fingerprint}
    return {key.removesuffix(".name"): x for key, x in flat.items() if not key.endswith(".seed")}


def _axes(runs: pd.DataFrame) -> list[str]:
    """Each key that tells apart runs that the keys before it do not."""
    axes: list[str] = []
    groups, keys = 1, runs.columns.drop([RECORD, "data.fingerprint"])
    for key in dict.fromkeys([*_PARTS, *keys, "data.fingerprint"]):
        if (count := len(runs[[*axes, key]].drop_duplicates())) > groups:
            axes, groups = [*axes, key], count
    return axes


def _metrics(records: Sequence[RunRecord], wanted: Sequence[str]) -> Iterable[str]:
    found = list(dict.fromkeys(name for record in records for name in record.metrics))
    for name in set(wanted) - set(found):
        raise unknown("metric", name, point_metrics(found))
    tasks = (_built_in(TASKS, x) for x in dict.fromkeys(r.config["task"]["name"] for r in records))
    main = [name for task in tasks if task for name in task.main_metrics() if name in found]
    others = [name for name in point_metrics(found) if name != "seconds"][:_MOST_METRICS]
    return wanted or main or others or ["seconds"]


def _style(records: Sequence[RunRecord], metric: str) -> dict[str, Any]:
    """A metric is in per cent if it has intervals, lies between 0 and 1, and is not an RMSE."""
    runs = [record.metrics for record in records if metric in record.metrics]
    bounded = all(f"{metric}_low" in run and 0 <= run[metric] <= 1 for run in runs)
    is_rate = metric.endswith("_overhead") or (bounded and not metric.endswith("rmse"))
    return {"percent": is_rate, "digits": 1 if is_rate else None}


def _built_in(registry: Registry[Any] | None, name: str) -> Any:
    """A built-in method's class, or None. Reading a record must never import a plug-in."""
    return registry.get(name) if registry and name in registry.built_in() else None


def _heading(settings: Point, metric: str = "") -> str:
    """A name for a column or a curve, as in "pf, visits=4"."""
    names = (
        str(x) if key in _PARTS else f"{key.rpartition('.')[2]}={x}"
        for key, x in settings.items()
        if x != ""
    )
    return ", ".join(filter(None, [*names, metric])) or "other"


def _label(setting: Any) -> Any:
    """A setting in a form that pandas can group by."""
    if setting is None:
        return "none"
    return setting if type(setting) in (str, int, float, bool) else str(setting)
