"""Tables, plots and table entries: what the functions of `experiments.tables` return."""

import math
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from statistics import fmean, stdev
from typing import Any, Self, TypeVar

import pandas as pd
from matplotlib.figure import Figure
from scipy.special import stdtrit

from experiments.records import NO_DATA, RunRecord
from forensic_core import plots
from forensic_core.catalogue import CATALOGUE

_BUNDLED_DATA = {
    "samples": "a small demonstration on the photos that come with scikit-image and scikit-learn",
    **dict.fromkeys(["lab_shadowsocks", "lab_ssh", "lab_tls"], "lab-recorded"),
}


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
    name: str = ""
    records: Sequence[RunRecord] = ()

    @classmethod
    def from_frame(cls, title: str, frame: pd.DataFrame, notes: Sequence[str] = ()) -> Self:
        """Return a table of a data frame's entries. A named index becomes the first columns."""
        frame = frame.reset_index(drop=frame.index.names == [None], allow_duplicates=True)
        rows = frame.astype(object).fillna("").map(lambda x: x if isinstance(x, Entry) else str(x))
        return cls(title, [str(name) for name in frame.columns], rows.to_numpy().tolist(), notes)


@dataclass(frozen=True)
class Plot:
    """A titled figure, with notes as for a `Table`."""

    title: str
    figure: Figure
    notes: Sequence[str] = ()
    name: str = ""
    records: Sequence[RunRecord] = ()

    @cached_property
    def png(self) -> bytes | None:
        """The figure as a PNG file, or None if none of its runs has finished."""
        return plots.png(self.figure) if any(run.finished for run in self.records) else None


Section = Table | Plot
S = TypeVar("S", bound=Section)


def with_sources(section: S, name: str, records: Sequence[RunRecord]) -> S:
    """Return the section with a file name, its runs, and notes on their data and failures."""
    notes = list(section.notes)
    names = dict.fromkeys(record.config["data"]["name"] for record in records)
    names.pop(NO_DATA, None)
    if names:
        notes.append(f"Run on: {', '.join(map(_credit, names))}.")
        if names.keys() <= _BUNDLED_DATA.keys():
            notes[-1] += " This shows the method at work, and is no reproduction of a paper."
    gaps = Counter((record.status, record.reason) for record in records if not record.finished)
    for (status, reason), count in gaps.items():
        notes.append(f"{status.capitalize()}, {count} of {len(records)} runs: {reason}")
    return replace(section, name=name, records=records, notes=notes)


def _credit(name: str) -> str:
    if name in CATALOGUE:
        return f"{name} ({CATALOGUE[name].credit})"
    return f"{name} ({_BUNDLED_DATA.get(name, 'your own files')})"


def legend(*sections: Section) -> str:
    """Return sentences that explain the units and signs in these tables."""
    rows = (row for section in sections if isinstance(section, Table) for row in section.rows)
    entries = [cell for row in rows for cell in row if isinstance(cell, Entry)]
    texts = {entry.text for entry in entries}
    sentences = {
        "Rates are in per cent.": any(entry.percent for entry in entries),
        "Brackets hold a 95 % interval.": any(entry.low is not None for entry in entries),
        "\N{MULTIPLICATION SIGN}n marks a mean over n seeds, whose interval is Student's t over "
        "the seeds, widened to that of the test sample where it is narrower.": any(
            entry.value is not None and len(entry.records) > 1 for entry in entries
        ),
        "n/a means that the method cannot use the data.": "n/a" in texts,
        "missing means that the cell has not been run.": "missing" in texts,
    }
    return " ".join(sentence for sentence, applies in sentences.items() if applies)


def value(
    records: RunRecord | Sequence[RunRecord],
    metric: str,
    *,
    percent: bool = True,
    digits: int | None = 1,
    count: bool = False,
) -> Entry:
    """Return a metric's mean over seeds, with its 95 % interval and the number of seeds.

    The interval of several seeds is Student's t interval of their mean. Seeds often share their
    test data, so it is widened to the mean of the runs' own intervals where that is wider.

    Args:
        records: One run, or one for each seed.
        metric: The metric's name.
        percent: Multiply by 100.
        digits: Decimal places to print; None prints up to four.
        count: Print the sample size too, as in "92.4 (87.6-96.1) of 184".
    """
    records = [records] if isinstance(records, RunRecord) else records
    if not any(record.finished for record in records):
        return Entry("n/a" if records[0].settled else records[0].status, records)
    scale = 100 if percent else 1
    figures, lows, highs, sizes = (
        [record.metrics[name] for record in records if name in record.metrics]
        for name in (metric, f"{metric}_low", f"{metric}_high", f"{metric}_n")
    )
    if not figures:
        return Entry("none", records)
    mean, size = scale * fmean(figures), fmean(sizes) if sizes else None
    sd = scale * stdev(figures) if len(figures) > 1 else None
    bounds = [scale * fmean(ends) for ends in (lows, highs) if ends]
    if sd is not None:
        margin = float(stdtrit(len(figures) - 1, 0.975)) * sd / math.sqrt(len(figures))
        floor = 0 if min(figures) >= 0 else -math.inf
        ceiling = 100 if percent and max(figures) <= 1 else math.inf
        bounds += [max(mean - margin, floor), min(mean + margin, ceiling)]
    low, high = (min(bounds), max(bounds)) if len(set(bounds)) > 1 else (None, None)

    text = _format(mean, digits)
    if low is not None and high is not None:
        text += f" ({_format(low, digits)}\N{EN DASH}{_format(high, digits)})"
    if count and size:
        text += f" of {size:.0f}"
    if len(records) > 1:
        text += f" \N{MULTIPLICATION SIGN}{len(figures)}"
    return Entry(text, records, metric, mean, low, high, sd, size, percent)


def values(record: RunRecord, metrics: Mapping[str, str], **style: Any) -> dict[str, Entry]:
    """Return the `value` of each metric under its heading, given the metric for each heading."""
    return {heading: value(record, name, **style) for heading, name in metrics.items()}


def whole(record: RunRecord, metric: str) -> Entry:
    """Return the `value` of a metric that is a whole number, such as a sample size."""
    return value(record, metric, percent=False, digits=0)


def detail(record: RunRecord, metrics: Mapping[str, float], name: str, digits: int = 1) -> Entry:
    """Return the `value` of a rate in `metrics`, a dictionary from the record's `details`."""
    entry = value(replace(record, metrics=dict(metrics)), name, digits=digits)
    return replace(entry, records=[record], metric="")


def number(figure: float | None, spec: str = ",.0f") -> Entry | str:
    """Return a number that is no run's metric, such as a paper's, printed in a format `spec`."""
    return "" if figure is None else Entry(format(figure, spec), value=figure)


def _format(figure: float, digits: int | None) -> str:
    return f"{round(figure, 4):.10g}" if digits is None else f"{figure:.{digits}f}"
