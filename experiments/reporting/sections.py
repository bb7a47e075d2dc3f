"""Tables, pictures and table entries: what the functions of `experiments.tables` return."""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from statistics import fmean, stdev
from typing import TYPE_CHECKING, Self

import pandas as pd
from scipy.special import stdtrit

from experiments.records import RunRecord

if TYPE_CHECKING:
    from matplotlib.figure import Figure


@dataclass(frozen=True)
class Entry:
    """One cell of a table: its text, its numbers, and the runs that they came from.

    Make one with `value`, `detail` or `number`, so that a CSV file gets its numbers.

    Attributes:
        text: What is printed.
        records: The runs behind it, one for each seed.
        metric: Its name among the runs' metrics, or "" if it is not one of them.
        value: The figure, in per cent if `percent` is set.
        low: The lower bound of its 95 % interval.
        high: The upper bound.
        sd: The standard deviation over seeds.
        n: The sample size of one run.
    """

    text: str
    records: Sequence[RunRecord] = ()
    metric: str = ""
    value: float | None = None
    low: float | None = None
    high: float | None = None
    sd: float | None = None
    n: float | None = None
    percent: bool = False

    def __str__(self) -> str:
        return self.text


@dataclass(frozen=True)
class Table:
    """A titled table. Its `notes` are plain paragraphs on the method, the scale and the limits."""

    title: str
    columns: Sequence[str]
    rows: Sequence[Sequence[Entry | str]]
    notes: Sequence[str] = ()

    @classmethod
    def from_frame(cls, title: str, frame: pd.DataFrame, notes: Sequence[str] = ()) -> Self:
        """A table of a data frame's entries, with its index as the first columns."""
        frame = frame.reset_index(allow_duplicates=True).astype(object).fillna("")
        rows = frame.map(lambda cell: cell if isinstance(cell, Entry) else str(cell))
        return cls(title, [str(name) for name in frame.columns], rows.to_numpy().tolist(), notes)

    @property
    def entries(self) -> list[Entry]:
        return [cell for row in self.rows for cell in row if isinstance(cell, Entry)]


@dataclass(frozen=True)
class Picture:
    """A titled picture. `draw` gives a figure or a PNG file, and is called only if a run has."""

    title: str
    draw: Callable[[], "Figure | bytes"]
    notes: Sequence[str] = ()


Section = Table | Picture


def value(
    records: RunRecord | Sequence[RunRecord],
    metric: str,
    *,
    percent: bool = True,
    digits: int | None = 1,
    interval: bool = True,
    count: bool = False,
) -> Entry:
    """A metric's mean over seeds, with its 95 % interval and the number of seeds.

    The interval of several seeds is Student's t interval of their mean. Seeds often share their
    test data, so it is widened to the mean of the runs' own intervals where that is wider.

    Args:
        records: One run, or one for each seed.
        metric: The metric's name.
        percent: Multiply by 100.
        digits: Decimal places to print; None prints up to four.
        interval: Print the interval.
        count: Print the sample size too, as in "92.4 (87.6-96.1) of 184".
    """
    records = [records] if isinstance(records, RunRecord) else records
    if not any(record.finished for record in records):
        return Entry("n/a" if records[0].settled else records[0].status, records)
    scale = 100 if percent else 1
    values, lows, highs, sizes = (
        [record.metrics[name] for record in records if name in record.metrics]
        for name in (metric, f"{metric}_low", f"{metric}_high", f"{metric}_n")
    )
    if not values:
        return Entry("none", records)
    mean, size = scale * fmean(values), fmean(sizes) if sizes else None
    sd = scale * stdev(values) if len(values) > 1 else None
    bounds = [scale * fmean(ends) for ends in (lows, highs) if ends]
    if sd is not None:
        margin = float(stdtrit(len(values) - 1, 0.975)) * sd / math.sqrt(len(values))
        floor = 0 if min(values) >= 0 else -math.inf
        ceiling = 100 if percent and max(values) <= 1 else math.inf
        bounds += [max(mean - margin, floor), min(mean + margin, ceiling)]
    low, high = (min(bounds), max(bounds)) if interval and len(set(bounds)) > 1 else (None, None)

    text = _format(mean, digits)
    if low is not None and high is not None:
        text += f" ({_format(low, digits)}\N{EN DASH}{_format(high, digits)})"
    if count and size:
        text += f" of {size:.0f}"
    if len(records) > 1:
        text += f" \N{MULTIPLICATION SIGN}{len(values)}"
    return Entry(text, records, metric, mean, low, high, sd, size, percent)


def detail(record: RunRecord, metrics: Mapping[str, float], name: str, digits: int = 1) -> Entry:
    """As `value`, for a rate in `metrics`, a dictionary from the record's `details`."""
    entry = value(replace(record, metrics=dict(metrics)), name, digits=digits)
    return replace(entry, records=[record], metric="")


def number(figure: float | None, spec: str = ",.0f") -> Entry | str:
    """A number that is no run's metric, such as a paper's, printed with a format `spec`."""
    return "" if figure is None else Entry(format(figure, spec), value=figure)


def _format(figure: float, digits: int | None) -> str:
    return f"{round(figure, 4):.10g}" if digits is None else f"{figure:.{digits}f}"
