"""The plots that both halves draw. Figures are made without pyplot, so no display is needed."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from io import BytesIO
from itertools import product

import numpy as np
from matplotlib import rc_context
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.transforms import Bbox

MOST_LABELLED_CLASSES = 40
MOST_ANNOTATED_CLASSES = 15
MOST_MARKED_POINTS = 30
#: Dark enough to be read as text on white.
DARK_COLOURS = (
    "#1d2430",
    "#1756a9",
    "#b35900",
    "#17692f",
    "#b3261e",
    "#7340a8",
    "#00727a",
    "#a3267a",
)
_LABEL_DISTANCES = (7, 16, 28, 42, 60)  # points
_LABEL_DIRECTIONS = ((1, 0), (-1, 0), (1, 1), (1, -1), (-1, 1), (-1, -1), (0, 1), (0, -1))


@dataclass(frozen=True)
class Curve:
    x: Sequence[float] | np.ndarray
    y: Sequence[float] | np.ndarray
    low: Sequence[float] | np.ndarray | None = None
    high: Sequence[float] | np.ndarray | None = None
    colour: str | None = None  # None: the next in turn


@dataclass(frozen=True)
class Label:
    text: str
    x: float
    y: float
    colour: str = "black"


def literal(label: object) -> str:
    """A user's label, which matplotlib must not read as mathematics."""
    return str(label).replace("$", r"\$")


def panels(count: int = 1, width: float = 4.6, height: float = 3.6) -> tuple[Figure, list[Axes]]:
    figure = Figure(figsize=(width * count, height), layout="constrained")
    return figure, list(figure.subplots(1, count, squeeze=False)[0])


def draw_curves(
    axes: Axes,
    curves: Mapping[str, Curve],
    xlabel: str,
    ylabel: str,
    title: str = "",
    *,
    legend: bool = True,
) -> None:
    for name, curve in curves.items():
        marker = "o" if len(curve.x) <= MOST_MARKED_POINTS else None
        (line,) = axes.plot(
            curve.x, curve.y, color=curve.colour, marker=marker, markersize=4, label=literal(name)
        )
        if curve.low is not None and curve.high is not None:
            axes.fill_between(curve.x, curve.low, curve.high, color=line.get_color(), alpha=0.15)
    axes.set(xlabel=xlabel, ylabel=ylabel, title=literal(title))
    axes.grid(alpha=0.3)
    if all(np.asarray(curve.x).dtype.kind == "i" for curve in curves.values()):
        axes.locator_params("x", integer=True)
    if legend and len(curves) > 1:
        axes.legend(fontsize="small")


def label_points(axes: Axes, labels: Sequence[Label]) -> None:
    """Name each point in the nearest free place; in a crowd, the last labels are left out.

    Call this last, since it fixes the layout.
    """
    figure = axes.get_figure(root=True)
    assert figure is not None
    figure.draw_without_rendering()
    figure.set_layout_engine("none")
    scale = figure.dpi / 72
    spots = axes.transData.transform([(label.x, label.y) for label in labels])
    taken = [Bbox([spot, spot]).padded(4 * scale) for spot in spots]
    for label, spot in zip(labels, spots, strict=True):
        text = axes.text(0, 0, literal(label.text), color=label.colour, ha="center", va="center")
        half = np.divide(text.get_window_extent().size, 2)
        for distance, direction in product(_LABEL_DISTANCES, np.array(_LABEL_DIRECTIONS)):
            edge = spot + direction / np.hypot(*direction) * distance * scale
            centre = edge + direction * half
            box = Bbox([centre - half, centre + half])
            if all(axes.bbox.contains(*c) for c in box.corners()) and not box.count_overlaps(taken):
                to_data = axes.transData.inverted().transform
                text.set_position(tuple(to_data(centre)))
                if distance > _LABEL_DISTANCES[0]:
                    leader = to_data(np.linspace(spot, edge)).T
                    axes.plot(*leader, color=label.colour, linewidth=0.5, linestyle="--")
                taken.append(box.padded(scale))
                break
        else:
            text.remove()


def curves_figure(curves: Mapping[str, Curve], xlabel: str, ylabel: str, title: str = "") -> Figure:
    figure, (axes,) = panels(width=6, height=4)
    draw_curves(axes, curves, xlabel, ylabel, title)
    return figure


def confusion_figure(counts: np.ndarray, names: Sequence[str], title: str = "") -> Figure:
    """A confusion matrix, with each true class's row scaled to sum to 1."""
    shares = counts / np.maximum(counts.sum(axis=1, keepdims=True), 1)
    figure, (axes,) = panels(width=8, height=7)
    figure.colorbar(axes.imshow(shares, vmin=0, vmax=1, cmap="Blues"), label="share of the row")
    axes.set(xlabel="predicted", ylabel="true", title=literal(title))
    if len(names) <= MOST_LABELLED_CLASSES:
        labels = [literal(name) for name in names]
        axes.set_xticks(range(len(names)), labels, rotation=90, fontsize="small")
        axes.set_yticks(range(len(names)), labels, fontsize="small")
    if len(names) <= MOST_ANNOTATED_CLASSES:
        for row, column in np.argwhere(counts):
            share = shares[row, column]
            colour = "white" if share > 0.5 else "black"
            axes.text(column, row, f"{share:.2f}", ha="center", va="center", c=colour, size=7)
    return figure


def png(figure: Figure) -> bytes:
    buffer = BytesIO()
    figure.savefig(buffer, format="png", dpi=110, metadata={"Software": None})
    return buffer.getvalue()


def svg(figure: Figure) -> bytes:
    """Sharp at any size, with its text drawn as shapes, so that it needs no font."""
    buffer = BytesIO()
    with rc_context({"svg.hashsalt": "telltrace"}):  # or else each file gets random ids
        figure.savefig(buffer, format="svg", metadata={"Date": None, "Creator": None})
    return buffer.getvalue()
