"""Looking up the runs of the PF paper's sweeps."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from experiments.records import Record
from experiments.reporting.sections import Entry, mean, value
from experiments.results import Results
from forensic_core.plots import Curve

NAMES = {
    "pf": "PF",
    "folded": "PF, folded",
    "lda": "PF with LDA",
    "lf": "LF",
    "knn": "kNN",
    "kfp": "k-FP",
    "phmm": "PHMM",
    "df": "DF",
    "total_bytes": "Total bytes",
}
COLOURS = {model: f"C{place}" for place, model in enumerate(NAMES)}


@dataclass(frozen=True)
class Sweep:
    """An experiment's runs, each with its point. Keys are the last part of an axis's name."""

    runs: list[tuple[dict[str, Any], Record]]

    @classmethod
    def of(cls, results: Results, experiment: str, *overrides: str) -> "Sweep":
        runs = results.sweep(f"+exp={experiment}", *overrides)
        return cls(
            [({key.rpartition(".")[2]: x for key, x in point.items()}, run) for point, run in runs]
        )

    @property
    def records(self) -> list[Record]:
        return [record for _, record in self.runs]

    def where(self, **wanted: Any) -> "Sweep":
        return Sweep([run for run in self.runs if wanted.items() <= run[0].items()])

    def split(self, axis: str) -> dict[Any, "Sweep"]:
        """The runs at each value of an axis, in the sweep's order."""
        values = dict.fromkeys(point[axis] for point, _ in self.runs if axis in point)
        return {x: self.where(**{axis: x}) for x in values}

    def models(self) -> list[str]:
        """The attacks that it holds, in the one order that all tables use."""
        return [model for model in NAMES if model in self.split("model")]

    def value(self, metric: str = "accuracy", **options: Any) -> Entry | str:
        return value(self.records, metric, **options) if self.runs else ""

    def count(self, metric: str) -> str:
        number = mean(self.records, metric)
        return "" if number is None else f"{number:,.0f}"

    def curve(self, axis: str, metric: str = "accuracy", band: bool = True) -> Curve:
        """Per cent against an axis, where runs have finished."""
        points = {x: part.records for x, part in self.split(axis).items()}
        xs = [x for x, records in points.items() if mean(records, metric) is not None]
        names = [metric, f"{metric}_low", f"{metric}_high"] if band else [metric]
        lines = (100 * np.array([mean(points[x], name) for x in xs], float) for name in names)
        return Curve(xs, *lines)


def by_model(sweep: Sweep, curve: Callable[[Sweep], Curve]) -> dict[str, Curve]:
    """A curve for each attack that has run, in the colour that it has in every figure."""
    curves = {model: curve(sweep.where(model=model)) for model in sweep.models()}
    return {
        NAMES[model]: replace(line, colour=COLOURS[model])
        for model, line in curves.items()
        if len(line.x)
    }


def seeds_note(parts: Iterable[Sweep]) -> str:
    counts = sorted({sum(record.finished for record in part.records) for part in parts} - {0})
    if not counts:
        return "No point has been run."
    span = f"{counts[0]} to {counts[-1]}" if len(counts) > 1 else f"{counts[0]}"
    return f"Seeds behind each point: {span}."


def blanks_note(rows: Iterable[Iterable[Entry | str]]) -> list[str]:
    """A note if any of these cells is blank, and else none."""
    return ["A blank cell is outside this profile."] if any("" in row for row in rows) else []
