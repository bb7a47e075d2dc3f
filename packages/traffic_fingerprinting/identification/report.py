"""The HTML pages that `identify` and `evaluate` write."""

import math
from collections import Counter
from pathlib import Path
from typing import NamedTuple

import numpy as np

from forensic_core import html
from forensic_core.files import write_text
from traffic_fingerprinting.identification.evaluation import VerdictMetrics
from traffic_fingerprinting.identification.pipeline import FileVerdicts
from traffic_fingerprinting.identification.verdict import VERDICTS, Load, Unreadable
from traffic_fingerprinting.traces import Trace

TIMELINE_TITLE = "Page loads"
EVALUATION_TITLE = "Evaluation of a traffic model"
MAX_TIMELINES = 50  # of traces with one load, and again of those with several

_WIDTH, _BINS, _HEIGHT = 1000, 250, 18  # of a strip's drawing; its traffic rises this high each way
_LOADS_PER_STRIP, _MAX_STRIPS = 8, 60
_CHARACTER_WIDTH = 6.3  # in a label


class Bar(NamedTuple):
    """One load in a timeline. `x` and `width` are in the drawing's units."""

    number: int
    load: Load
    text: str
    x: float
    width: float
    lane: int


class Strip(NamedTuple):
    """One line of a timeline."""

    outgoing: str  # SVG paths
    incoming: str
    ticks: list[tuple[float, str]]
    bars: list[Bar]
    lanes: int


class Timeline(NamedTuple):
    """One trace's loads and its drawing."""

    name: str
    loads: list[Load]
    strips: list[Strip]


class TimelineReport:
    """Collects what `identify_files` finds. It keeps drawings, and no packets."""

    def __init__(self) -> None:
        self._timelines: list[Timeline] = []
        self._undrawn: list[Load] = []
        self._unreadable: list[Unreadable] = []
        self._drawn: Counter[bool] = Counter()

    def add(self, file: FileVerdicts | Unreadable) -> FileVerdicts | Unreadable:
        """Add one file's results to the page, and return them."""
        if isinstance(file, Unreadable):
            self._unreadable.append(file)
            return file
        for trace, name, loads in zip(file.traces, file.traces.names, file.loads, strict=True):
            if self._drawn[len(loads) > 1] < MAX_TIMELINES and len(trace.sizes):
                self._drawn[len(loads) > 1] += 1
                title = file.path + name.removeprefix(Path(file.path).name)
                self._timelines.append(Timeline(title, loads, _strips(trace, loads)))
            else:
                self._undrawn += loads
        return file

    def write(self, path: Path) -> None:
        """Write the page."""
        loads = [load for timeline in self._timelines for load in timeline.loads] + self._undrawn
        verdicts = Counter[str](load.verdict for load in loads)
        page = html.render_page(
            __package__,
            "timeline.html",
            title=TIMELINE_TITLE,
            verdicts={verdict: verdicts[verdict] for verdict in VERDICTS},
            sites=Counter(load.label for load in loads if load.label).most_common(),
            timelines=self._timelines,
            undrawn=self._undrawn,
            unreadable=self._unreadable,
            width=_WIDTH,
            height=_HEIGHT,
        )
        write_text(path, page)


def _strips(trace: Trace, loads: list[Load]) -> list[Strip]:
    times, unit = (np.arange(len(trace.sizes)), "") if trace.times is None else (trace.times, " s")
    count = min(math.ceil(len(loads) / _LOADS_PER_STRIP), _MAX_STRIPS)
    tick = _round_up(max(times.max(), 1e-3) / count / 10)
    span = tick * max(1, math.ceil(times.max() / count / tick))
    count = max(1, math.ceil(times.max() / span))
    bins = np.clip((times / span * _BINS).astype(int), 0, count * _BINS - 1)
    volumes = np.sqrt(
        [np.bincount(bins, np.maximum(way * trace.sizes, 0), count * _BINS) for way in (1, -1)]
    )
    heights = (_HEIGHT * volumes / volumes.max()).reshape(2, count, _BINS)
    strips = []
    for number in range(count):
        start = number * span
        bars = _bars(loads, start, span)
        steps = np.arange(round(span / tick)) * tick
        ticks = [(round(step / span * _WIDTH, 1), f"{start + step:g}{unit}") for step in steps]
        paths = _path(-heights[0, number]), _path(heights[1, number])
        strips.append(Strip(*paths, ticks, bars, max((bar.lane + 1 for bar in bars), default=0)))
    return strips


def _bars(loads: list[Load], start: float, span: float) -> list[Bar]:
    """Place one strip's loads, each in the first lane that has room for it and its label."""
    bars, taken = [], list[float]()
    for number, load in enumerate(loads, 1):
        left, right = ((time - start) / span * _WIDTH for time in (load.start, load.end))
        if right < 0 or left >= _WIDTH:
            continue
        text = load.answer or load.verdict
        left, right = max(left, 0), min(right, _WIDTH)
        lane = next((lane for lane, end in enumerate(taken) if end < left), len(taken))
        taken[lane : lane + 1] = [max(right, left + _CHARACTER_WIDTH * len(text))]
        bars.append(Bar(number, load, text, round(left, 1), round(max(right - left, 2), 1), lane))
    return bars


def _path(heights: np.ndarray) -> str:
    step = _WIDTH / _BINS
    return "".join(f"M{(i + 0.5) * step:g} 0v{heights[i]:.1f}" for i in np.flatnonzero(heights))


def _round_up(value: float) -> float:
    """Round up to 1, 2 or 5 times a power of ten."""
    power = 10.0 ** math.floor(math.log10(value))
    return next(step * power for step in (1, 2, 5, 10) if step * power >= value)


def write_evaluation(result: VerdictMetrics, path: Path) -> None:
    """Write a page with the rates, the precision-recall curve and the confusions."""
    from forensic_core import plots

    picture, curve = None, result.curve
    if len(curve["recall"]):
        figure = plots.curves_figure(
            {"": plots.Curve(curve["recall"], curve["precision"])}, "recall", "precision"
        )
        (axes,) = figure.axes
        if (above := np.flatnonzero(curve["threshold"] > result.threshold)).size:
            point = curve["recall"][above[-1]], curve["precision"][above[-1]]
            axes.plot(*point, "o", color="#b3261e", label="the model's threshold")
            axes.legend(loc="lower left")
        axes.set(xlim=(0, 1.02), ylim=(0, 1.02))
        picture = html.data_uri(figure)
    page = html.render_page(
        __package__,
        "evaluation.html",
        title=EVALUATION_TITLE,
        rates=result.rates(),
        picture=picture,
        confusions=result.confusions,
    )
    write_text(path, page)
