"""An audit as one self-contained HTML page."""

from pathlib import Path

from matplotlib.figure import Figure

from forensic_core import html, plots
from forensic_core.files import write_text
from traffic_fingerprinting.audit.auditing import Audit
from traffic_fingerprinting.audit.charts import COSTS, channel_chart, trade_off_chart
from traffic_fingerprinting.audit.findings import sections

TITLE = "Traffic audit: "


def write_report(audit: Audit, name: str, path: Path) -> None:
    """Write the page for the data called `name`."""
    trade_offs = [
        _picture(trade_off_chart(audit, cost), f"Accuracy against each defense's extra {cost}")
        for cost in COSTS[: 1 + audit.plan.traces.has_times]
    ]
    channels = _picture(channel_chart(audit), "Accuracy from each part of the traffic")
    pictures = {"defenses": trade_offs, "channels": [channels]}
    context = {"title": TITLE + name, "sections": sections(audit), "pictures": pictures}
    write_text(path, html.render_page(__package__, "audit.html", **context))


def _picture(figure: Figure, description: str) -> tuple[str, str]:
    return html.data_uri(plots.svg(figure), "svg+xml"), description
