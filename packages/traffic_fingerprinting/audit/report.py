"""An audit's summary as text and as a page, both from the template `sections.html`."""

import re
from collections.abc import Sequence
from pathlib import Path
from statistics import median
from typing import NamedTuple
from xml.etree import ElementTree

from forensic_core import html
from forensic_core.files import write_text
from traffic_fingerprinting.audit.explanation import CHANNELS
from traffic_fingerprinting.audit.open_world import FPR, MIN_SITES
from traffic_fingerprinting.audit.partition import FOLDS
from traffic_fingerprinting.audit.pipeline import Audit
from traffic_fingerprinting.audit.summary import STAR, Json, result_title, starred_title, summarise
from traffic_fingerprinting.defenses import format_overhead

TITLE = "Traffic audit: "


class Section(NamedTuple):
    """The text of one part of a report. The first paragraph is the finding; the rest are notes."""

    title: str
    paragraphs: list[str]
    columns: list[str]
    rows: list[list[str]]


def write_report(audit: Audit, name: str, path: Path) -> None:
    """Write an audit of the data called `name` as one self-contained HTML page."""
    write_page(summarise(audit), name, path)


def write_page(summary: Json, name: str, path: Path) -> None:
    """Like `write_report`, from the audit's summary."""
    from traffic_fingerprinting.audit.charts import charts  # text need not wait for Matplotlib

    context = {"title": TITLE + name, "sections": sections(summary), "charts": charts(summary)}
    write_text(path, _render("audit.html", summary, **context))


def sections(summary: Json) -> dict[str, Section]:
    """Return the report's text, by each section's id in the page."""

    def texts(parent: ElementTree.Element, path: str) -> list[str]:
        return [re.sub(r"\s*\n\s*", " ", each.text or "").strip() for each in parent.findall(path)]

    return {
        part.attrib["id"]: Section(
            title=part.findtext("h2", ""),
            paragraphs=texts(part, "p"),
            columns=texts(part, ".//th"),
            rows=[texts(row, "td") for row in part.findall(".//tbody/tr")],
        )
        for part in ElementTree.fromstring(_render("sections.html", summary, charts={}))
    }


def _render(template: str, summary: Json, **context: object) -> str:
    def cost(result: Json) -> tuple[bool, float]:
        return result["wire_overhead"] is None, result["wire_overhead"] or 0

    context |= {
        "cheapest_first": [summary["undefended"], *sorted(summary["defenses"], key=cost)],
        "always_identified": sum(site["identified"] == site["visits"] for site in summary["sites"]),
    }
    return html.render_page(__package__, template, **summary, **context, **_TEMPLATE_GLOBALS)


def _rate(figures: Json, name: str = "accuracy") -> str:
    share, low, high = (figures[name + end] for end in ("", "_low", "_high"))
    return f"{share:.1%} ({low:.1%} to {high:.1%})"


def _precision(open_world: Json) -> str:
    if open_world["precision"] is None:
        return "too few alarms to tell"
    if not open_world["fpr"]:  # no false alarm was seen, which bounds it from below only
        return f"at least {open_world['precision_low']:.1%}"
    return _rate(open_world, "precision")


def _anonymity_sets(site: str, results: Sequence[Json]) -> str:
    sizes = (result["anonymity_sets"].get(site) for result in results)
    return ", ".join("unknown" if size is None else f"{size:.1f}" for size in sizes)


_TEMPLATE_GLOBALS = {
    "CHANNELS": CHANNELS,
    "FOLDS": FOLDS,
    "FPR": FPR,
    "MIN_SITES": MIN_SITES,
    "STAR": STAR,
    "anonymity_sets": _anonymity_sets,
    "count": "{:,}".format,
    "median": median,
    "overhead": format_overhead,
    "percent": lambda share, digits=1: f"{share:.{digits}%}",
    "precision": _precision,
    "rate": _rate,
    "result_title": result_title,
    "span": lambda low, high: f"{low:,}" if low == high else f"{low:,} to {high:,}",
    "starred_title": starred_title,
    "zip": zip,
}
