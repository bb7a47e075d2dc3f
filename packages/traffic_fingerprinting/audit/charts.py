"""The charts of an audit's page, drawn at a phone's width."""

import textwrap
from collections.abc import Sequence

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from forensic_core import html, plots
from traffic_fingerprinting.audit.summary import Json, starred_title

_WIDTH = 3.55  # inches, or 341 CSS pixels
_LINEAR = 100  # per cent; a wide axis is logarithmic past this
_SHAPES = "osD^vPX<>"
_LEGEND_ENTRIES = 16  # with more results, those of one defense share an entry
_LEGEND_CHARACTERS = 38
_COSTS = {"wire_overhead": "extra bytes on the wire", "time_overhead": "extra time"}


def charts(summary: Json) -> dict[str, dict[str, str]]:
    """Return each section's charts as data URIs, by their descriptions."""
    results = [summary["undefended"], *summary["defenses"]]
    figures = {
        "defenses": {
            f"Accuracy against {label}": trade_off_chart(summary, results, cost)
            for cost, label in _COSTS.items()
            if any(each[cost] for each in results)
        },
        "why": {
            f"The markers in one visit to {each['site']}": _marker_chart(each, summary["unit"])
            for each in summary["explanations"]
        },
    }
    if front := summary["advice"] and summary["advice"]["front"]:
        figures["advice"] = {"The search's front": trade_off_chart(summary, front, "wire_overhead")}
    return {
        key: {text: html.data_uri(plots.svg(figure), "svg+xml") for text, figure in own.items()}
        for key, own in figures.items()
    }


def trade_off_chart(summary: Json, results: Sequence[Json], cost: str) -> Figure:
    """Plot accuracy against one cost. Points are named in a legend, where names cannot collide."""
    groups: dict[str, list[Json]] = {}
    for each in results:
        alone = len(results) <= _LEGEND_ENTRIES or each.get("recommended")
        label = textwrap.fill(starred_title(each) if alone else each["family"], _LEGEND_CHARACTERS)
        groups.setdefault(label, []).extend([] if each[cost] is None else [each])
    shown = [each for members in groups.values() for each in members]
    lines = sum(label.count("\n") + 1 for label in groups)
    figure, (axes,) = plots.panels(width=_WIDTH, height=3.3 + 0.2 * lines)
    handles = {}
    for number, (name, members) in enumerate(groups.items()):
        columns = cost, "accuracy", "accuracy_low", "accuracy_high"
        x, y, low, high = (100 * np.array([each[c] for each in members]) for c in columns)
        colour = plots.DARK_COLOURS[number % len(plots.DARK_COLOURS)]
        axes.vlines(x, low, high, colour, linewidth=0.8)
        shape = _SHAPES[number % len(_SHAPES)]
        (handles[name],) = axes.plot(x, y, shape, color=colour, markerfacecolor="none", mew=1.5)
    ranked = sorted((e[cost], e["accuracy"]) for e in shown if not e.get("reduced_to"))
    x, y = 100 * np.array(ranked).T
    axes.step(x, np.minimum.accumulate(y), where="post", color="#9aa5b4", zorder=0)
    axes.axhline(100 * summary["chance"], color="grey", linestyle=":")
    axes.set(ylabel="attacker's accuracy (%)", ylim=(-4, 104))
    axes.set_title("line: the front; dotted: guessing", fontsize="medium")
    _scale_costs(axes, f"{_COSTS[cost]} (%)", [100 * each[cost] for each in shown])
    named = [name for name, members in groups.items() if members]
    figure.legend(
        [handles[name] for name in named],
        [plots.literal(name) for name in named],
        loc="outside lower left",
        frameon=False,
        fontsize=9,
    )
    return figure


def _scale_costs(axes: Axes, label: str, costs: Sequence[float]) -> None:
    """Costs run from nothing to many times over, so a wide axis turns logarithmic."""
    least, most = min(costs), max(*costs, 10)
    if most > 4 * _LINEAR:
        axes.set_xscale("symlog", linthresh=_LINEAR, linscale=1)
        axes.xaxis.set_major_formatter("{x:,.0f}")
        axes.set(xlim=(least - 15, 1.6 * most), xlabel=f"{label}\nlinear to 100, then logarithmic")
    else:
        axes.set(xlim=(least - most / 15, 1.1 * most), xlabel=label)
    axes.grid(alpha=0.3)


def _marker_chart(explanation: Json, unit: str) -> Figure:
    """Plot one visit's packets in order, with the listed markers in colour."""
    position, size, rank = (
        np.array(explanation["example"][k]) for k in ("position", "size", "marker")
    )
    figure, (axes,) = plots.panels(width=_WIDTH, height=2.9)
    axes.vlines(position, 0, size, "#c5ccd6", linewidth=1)
    for number in range(1, len(explanation["markers"]) + 1):
        x, y, colour = position[rank == number], size[rank == number], plots.DARK_COLOURS[number]
        axes.vlines(x, 0, y, colour, linewidth=1)
        axes.plot(x, y, _SHAPES[number - 1], color=colour, markersize=5, label=f"#{number}")
    axes.axhline(0, color="black", linewidth=0.6)
    axes.yaxis.set_major_formatter(lambda value, _: f"{abs(value):,g}")
    measure = "burst, in cells" if unit == "cell" else "size, in bytes"
    axes.set(xlabel="packet number", ylabel=f"{measure}\nreceived below, sent above")
    axes.set_title(plots.literal(textwrap.fill(explanation["site"], 28)), fontsize="medium")
    if explanation["markers"]:
        spacing = {"handletextpad": 0, "columnspacing": 0.6}
        figure.legend(loc="outside lower center", ncols=5, frameon=False, fontsize=9, **spacing)
    return figure
