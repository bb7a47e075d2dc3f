"""An audit as one self-contained HTML page."""

from pathlib import Path

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from forensic_core import html, plots
from forensic_core.files import write_text
from traffic_fingerprinting.audit.auditing import Audit
from traffic_fingerprinting.audit.findings import measured, sections
from traffic_fingerprinting.audit.scenarios import Result

_MARKERS = "osD^vP*X<>ph"


def write_report(audit: Audit, name: str, path: Path) -> None:
    """Write the page for the data called `name`."""
    pictures = {
        "defenses": (html.data_uri(defense_figure(audit)), "Accuracy against each defense's cost"),
        "channels": (
            html.data_uri(channel_figure(audit)),
            "Accuracy from each part of the traffic",
        ),
    }
    context = {"title": f"Traffic audit: {name}", "sections": sections(audit), "pictures": pictures}
    write_text(path, html.render_page(__package__, "audit.html", **context))


def defense_figure(audit: Audit) -> Figure:
    results = [audit.undefended, *measured(audit.defenses)]
    costs = {"extra bytes (%)": [result.bandwidth_overhead for result in results]}
    if audit.plan.traces.has_times:
        costs["extra time (%)"] = [result.time_overhead for result in results]
    figure, panels = plots.panels(len(costs), width=5.2 if len(costs) > 1 else 7, height=4)
    for axes, (label, overheads) in zip(panels, costs.items(), strict=True):
        for i, (result, overhead) in enumerate(zip(results, overheads, strict=True)):
            rate, spread = _percent(result)
            marker = _MARKERS[i % len(_MARKERS)]
            axes.errorbar(100 * overhead, rate, spread, fmt=marker, capsize=2, label=result.name)
        axes.axhline(100 * audit.chance, color="grey", linestyle=":", label="guessing")
        axes.set(xlabel=label, ylabel="attacker's accuracy (%)", ylim=(0, 104))
        _scale_costs(axes, 100 * max(overheads))
    figure.legend(*panels[0].get_legend_handles_labels(), loc="outside right center")
    return figure


def channel_figure(audit: Audit) -> Figure:
    results = measured(audit.channels)
    bars = {"everything": audit.undefended} | {f"{each.name} alone": each for each in results}
    figure, (axes,) = plots.panels(width=7, height=0.9 + 0.4 * len(bars))
    for name, result in bars.items():
        rate, spread = _percent(result)
        axes.barh(name, rate, xerr=spread, color="#5b8fd0", capsize=3)
    axes.axvline(100 * audit.chance, color="black", linestyle=":")
    axes.set(xlabel="attacker's accuracy (%); the dotted line is guessing", xlim=(0, 100))
    axes.invert_yaxis()
    return figure


def _percent(result: Result) -> tuple[float, np.ndarray]:
    """The accuracy, and the (2, 1) reach of its interval."""
    rate, low, high = (100 * result.accuracy[name] for name in ("rate", "rate_low", "rate_high"))
    return rate, np.abs([[rate - low], [high - rate]])


def _scale_costs(axes: Axes, largest: float) -> None:
    """Costs run from nothing to many times over, so the axis turns logarithmic past 100 %."""
    if largest > 300:
        axes.set_xscale("symlog", linthresh=100)
        axes.xaxis.set_major_formatter("{x:,.0f}")
        axes.set_xlim(-10, 2 * largest)
    axes.grid(alpha=0.3)
