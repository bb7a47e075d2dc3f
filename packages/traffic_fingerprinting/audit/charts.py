"""An audit's charts. They are drawn at a phone's width, so their text never shrinks."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from forensic_core import plots
from traffic_fingerprinting.audit.auditing import Audit, measured
from traffic_fingerprinting.audit.scenarios import Result

_WIDTH = 3.7  # inches, or 355 CSS pixels
_LINEAR = 100  # per cent; a wide axis is logarithmic past this
_LONGEST_LABEL = 22
_STAR: dict[str, Any] = {"fmt": "*", "ms": 12}
_RING: dict[str, Any] = {"fmt": "o", "ms": 5, "mfc": "white"}
COSTS = ("bytes", "time")


def trade_off_chart(audit: Audit, cost: str) -> Figure:
    """Accuracy against one of the `COSTS`. A star is unbeaten, and a line joins a sweep."""
    overheads = {
        each: each.bandwidth_overhead if cost == "bytes" else each.time_overhead
        for each in audit.compared
    }
    points = {e: (100 * x, 100 * e.right.mean()) for e, x in overheads.items() if x is not None}
    families: dict[str, list[Result]] = {}
    for result in points:
        families.setdefault(result.variant.family if result.variant else result.name, []).append(
            result
        )

    figure, (axes,) = plots.panels(width=_WIDTH, height=4.4)
    labels = []
    for number, (family, results) in enumerate(families.items()):
        colour = plots.DARK_COLOURS[number % len(plots.DARK_COLOURS)]
        varied = _varied(results)
        if len(varied) == 1:
            line = np.array(sorted(points[each] for each in results))
            axes.plot(*line.T, color=colour, linewidth=1, alpha=0.4)
        for result in results:
            unbeaten = audit.unbeaten(result)
            style = _STAR if unbeaten else _RING
            axes.errorbar(*points[result], _spread(result), color=colour, elinewidth=0.8, **style)
            text = _label(family, result, varied)
            labels.append((not unbeaten, plots.Label(text, *points[result], colour)))
    axes.axhline(100 * audit.chance, color="grey", linestyle=":")
    axes.set(ylabel="attacker's accuracy (%), linear scale", ylim=(-4, 108))
    axes.set_title("\N{BLACK STAR} nothing beats it; dotted: guessing", fontsize="medium")
    _scale(axes, f"extra {cost} (%)", [x for x, _ in points.values()])
    plots.label_points(axes, [label for _, label in sorted(labels, key=lambda pair: pair[0])])
    return figure


def channel_chart(audit: Audit) -> Figure:
    results = measured(audit.channels)
    bars = {"everything": audit.undefended} | {f"{each.name} alone": each for each in results}
    figure, (axes,) = plots.panels(width=_WIDTH, height=0.8 + 0.35 * len(bars))
    for name, result in bars.items():
        axes.barh(name, 100 * result.right.mean(), xerr=_spread(result), color="#5b8fd0", capsize=3)
    axes.axvline(100 * audit.chance, color="black", linestyle=":")
    axes.set(xlabel="accuracy (%), linear scale;\nthe dotted line is guessing", xlim=(0, 100))
    axes.invert_yaxis()
    return figure


def _varied(results: Sequence[Result]) -> list[str]:
    """The settings that tell one defense's variants apart."""
    chosen = [each.variant.defense.get_params() for each in results if each.variant]
    names = dict.fromkeys(name for settings in chosen for name in settings)
    return [name for name in names if len({repr(each.get(name)) for each in chosen}) > 1]


def _label(family: str, result: Result, varied: Sequence[str]) -> str:
    settings = result.variant.defense.get_params() if result.variant else {}
    name = family.rpartition(":")[2] if result.variant else family
    text = f"{name} {', '.join(str(settings.get(each)) for each in varied)}".strip()
    return (
        text if len(text) <= _LONGEST_LABEL else f"{text[:10]}\N{HORIZONTAL ELLIPSIS}{text[-11:]}"
    )


def _spread(result: Result) -> np.ndarray:
    """The (2, 1) reach of the accuracy's interval, in per cent."""
    rate, low, high = (100 * result.accuracy[name] for name in ("rate", "rate_low", "rate_high"))
    return np.abs([[rate - low], [high - rate]])


def _scale(axes: Axes, label: str, costs: Sequence[float]) -> None:
    """Costs run from nothing to many times over, so a wide axis turns logarithmic."""
    least, most = min(costs), max(*costs, 10)
    if most > 4 * _LINEAR:
        axes.set_xscale("symlog", linthresh=_LINEAR, linscale=0.6)
        steps = (1, 2, 5) if most < 10 * _LINEAR else (1, 3) if most < 100 * _LINEAR else (1,)
        ticks = [0, *(step * 10**power for power in range(2, 9) for step in steps)]
        axes.set_xticks([tick for tick in ticks if tick < 1.6 * most])
        axes.xaxis.set_major_formatter("{x:,.0f}")
        axes.set(xlim=(least - 15, 1.6 * most), xlabel=f"{label}\nlinear to 100, then logarithmic")
    else:
        axes.set(xlim=(least - most / 15, 1.1 * most), xlabel=f"{label}\nlinear scale")
    axes.grid(alpha=0.3)
