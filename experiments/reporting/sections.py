"""What a table function returns."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from statistics import fmean
from typing import TYPE_CHECKING

from experiments.records import Record

if TYPE_CHECKING:
    from matplotlib.figure import Figure


@dataclass(frozen=True)
class Entry:
    """A table's cell, with the runs behind it."""

    text: str
    records: Sequence[Record] = ()

    def __str__(self) -> str:
        return self.text


@dataclass(frozen=True)
class Table:
    title: str
    columns: Sequence[str]
    rows: Sequence[Sequence[Entry | str]]
    #: Plain paragraphs: the method, the scale, and what to make of the figures.
    notes: Sequence[str] = ()


@dataclass(frozen=True)
class Picture:
    title: str
    #: Gives a figure or a PNG file. Called only once one of the picture's runs has finished.
    draw: Callable[[], "Figure | bytes"]
    notes: Sequence[str] = ()


Section = Table | Picture


def mean(records: Record | Sequence[Record], metric: str) -> float | None:
    """A metric's mean over the runs that have it."""
    records = [records] if isinstance(records, Record) else records
    values = [record.metrics[metric] for record in records if metric in record.metrics]
    return fmean(values) if values else None


def value(
    records: Record | Sequence[Record],
    metric: str,
    *,
    percent: bool = True,
    digits: int | None = 1,
    interval: bool = True,
) -> Entry:
    """A metric as "98.8 (97.6-99.4) x5": its mean over seeds, its interval, and how many seeds.

    Seeds share their test data, so the interval is the mean of theirs, and no narrower.
    """
    records = [records] if isinstance(records, Record) else records
    finished = [record for record in records if record.finished]
    if not finished:
        return Entry("n/a" if records[0].settled else records[0].status, records)

    def show(name: str) -> str | None:
        if (number := mean(finished, name)) is None:
            return None
        number *= 100 if percent else 1
        return f"{round(number, 4):.10g}" if digits is None else f"{number:.{digits}f}"

    text, low, high = show(metric) or "none", show(f"{metric}_low"), show(f"{metric}_high")
    if interval and low and high:
        text += f" ({low}\N{EN DASH}{high})"
    if len(records) > 1:
        text += f" \N{MULTIPLICATION SIGN}{len(finished)}"
    return Entry(text, records)
