"""The runs of a sweep as a data frame, and its pivot tables and curves."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import pandas as pd

from experiments.records import RunRecord
from experiments.reporting.sections import Entry, number, value
from forensic_core.plots import Curve

RECORD = "record"


@dataclass(frozen=True, eq=False)
class Sweep:
    """Runs that differ in some settings, which are the sweep's axes.

    Attributes:
        runs: A row for each run, with a column for each axis and the run's record in `record`.
            An axis that a run does not have is "".
    """

    runs: pd.DataFrame

    @classmethod
    def of(cls, points: Iterable[tuple[Mapping[str, Any], RunRecord]]) -> Self:
        """A sweep from each run's settings and record, as `Results.sweep` gives them."""
        rows = [
            {axis: _label(x) for axis, x in point.items()} | {RECORD: record}
            for point, record in points
        ]
        return cls(pd.DataFrame(rows, dtype=object).fillna(""))

    @property
    def records(self) -> list[RunRecord]:
        return self.runs[RECORD].tolist()

    def where(self, settings: Mapping[str, Any]) -> Self:
        """The runs that have all of these settings."""
        matches = self.runs[list(settings)] == list(settings.values())
        return type(self)(self.runs[matches.all(axis="columns")])

    def split(self, axis: str) -> dict[Any, Self]:
        """The runs at each value of an axis, in the sweep's order."""
        return {x: self.where({axis: x}) for x in self.runs[axis].unique() if x != ""}

    def value(self, metric: str = "accuracy", **options: Any) -> Entry | str:
        """`sections.value` of all the runs, or "" if there are none."""
        return value(self.records, metric, **options) if self.records else ""

    def count(self, metric: str) -> Entry | str:
        """The mean of a metric that is a count, such as `n`."""
        return number(value(self.records, metric, percent=False).value)

    def entries(self, axes: Sequence[str], metric: str = "accuracy", **options: Any) -> pd.Series:
        """An `Entry` for each combination of the axes' values, over all the runs that have it."""
        groups = self.runs.groupby(list(axes), sort=False)[RECORD]
        return groups.agg(lambda records: value(records.tolist(), metric, **options))

    def pivot(
        self, rows: Sequence[str], columns: str, metric: str = "accuracy", **options: Any
    ) -> pd.DataFrame:
        """The `entries` as a table, in the sweep's order, with one axis across the columns."""
        entries = self.entries([*rows, columns], metric, **options)
        return entries.unstack(columns).reindex(
            index=entries.index.droplevel(columns).unique(), columns=entries.index.unique(columns)
        )

    def curve(self, axis: str, metric: str = "accuracy", percent: bool = True) -> Curve:
        """A metric and its interval against a numeric axis, where runs have finished."""
        entries = self.entries([axis], metric, percent=percent)
        points = sorted(
            (x, entry.value, entry.low, entry.high)
            for x, entry in entries.items()
            if not isinstance(x, str | bool | np.bool_) and entry.value is not None
        )
        lines = np.array([point[1:] for point in points], float).reshape(-1, 3).T
        return Curve([point[0] for point in points], *lines)


def _label(setting: Any) -> Any:
    """A setting in a form that pandas can group by."""
    if setting is None:
        return "none"
    return setting if type(setting) in (str, int, float, bool) else str(setting)
