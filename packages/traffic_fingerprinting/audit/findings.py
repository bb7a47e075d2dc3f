"""An audit in words and tables, which the terminal and the HTML page both show."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from forensic_core.evaluation import Metrics
from traffic_fingerprinting.audit.auditing import Audit
from traffic_fingerprinting.audit.plan import FOLDS
from traffic_fingerprinting.audit.scenarios import Result, Skipped

_CHANNELS = {
    "sizes": "signed sizes, in no order",
    "order": "the sequence of directions",
    "timing": "when packets pass",
}


@dataclass(frozen=True)
class Section:
    key: str
    title: str
    paragraphs: Sequence[str]
    columns: Sequence[str] = ()
    rows: Sequence[Sequence[str]] = ()


def sections(audit: Audit) -> list[Section]:
    return [build(audit) for build in (_leak, _flaws, _defenses, _channels, _sites, _shortcuts)]


def measured(results: Sequence[Result | Skipped]) -> list[Result]:
    return [result for result in results if isinstance(result, Result)]


def _rate(metrics: Metrics) -> str:
    return f"{metrics['rate']:.1%} ({metrics['rate_low']:.1%} to {metrics['rate_high']:.1%})"


def _skipped(results: Sequence[Result | Skipped]) -> list[str]:
    names: dict[str, list[str]] = {}
    for result in results:
        if isinstance(result, Skipped):
            names.setdefault(result.reason, []).append(result.name)
    return [f"Not measured: {', '.join(each)} ({reason})." for reason, each in names.items()]


def _leak(audit: Audit) -> Section:
    traces, accuracy = audit.plan.traces, audit.undefended.accuracy
    verdict = (
        f"An eavesdropper names the site in {_rate(accuracy)} of {accuracy['rate_n']:,} visits, "
        f"among {len(np.unique(traces.labels)):,} sites. Guessing gets {audit.chance:.1%}."
    )
    if (rest := audit.without_duplicates) is not None:
        verdict += (
            f" Without the visits that have a copy in training, it is {_rate(rest)}."
            if rest["rate_n"]
            else " Every one of these visits has a copy in training, so the figure proves nothing."
        )
    split = "the data's own split" if audit.plan.given else f"{FOLDS}-fold cross-validation"
    method = [
        f"The attack is {audit.attack}, on {traces.kind}, scored by {split}.",
        "Brackets hold 95% intervals. A better attack, or more training visits, may find more.",
    ]
    if len(traces) < audit.available:
        method.append(
            f"It ran on a sample of {len(traces):,} of the {audit.available:,} traces; "
            "more sites would lower the accuracy, and more visits raise it."
        )
    if audit.unmonitored:
        method.append(f"The {audit.unmonitored:,} unmonitored traces were only checked for flaws.")
    return Section("leak", "How much leaks", [verdict, " ".join(method)])


def _flaws(audit: Audit) -> Section:
    clean = ["None found: no duplicates, shortcuts, or empty, failed, cut or long loads."]
    rows = [[flaw.kind, flaw.text] for flaw in audit.flaws]
    return Section("flaws", "Flaws in the data", [] if rows else clean, ["Flaw", "Finding"], rows)


def _defenses(audit: Audit) -> Section:
    timed = audit.plan.traces.has_times
    results = sorted(measured(audit.defenses), key=lambda result: result.bandwidth_overhead)

    def cost(result: Result) -> str:
        delay = f" and {result.time_overhead:+.0%} time" if timed else ""
        accuracy = result.accuracy["rate"]
        volume = f"{result.bandwidth_overhead:+.0%} bytes"
        return f"{result.name}: {accuracy:.1%} accuracy, for {volume}{delay}."

    half = audit.undefended.accuracy["rate"] / 2
    halving = [result for result in results if result.accuracy["rate"] <= half]
    strongest = min(results, key=lambda result: result.accuracy["rate"])
    verdict = f"The strongest is {cost(strongest)} "
    if strongest.accuracy["rate_high"] >= audit.undefended.accuracy["rate_low"]:
        verdict = "On these visits, no measured defense clearly lowers the attacker's accuracy."
    elif not halving:
        verdict += "None halves the attacker's accuracy."
    elif halving[0] is not strongest:
        verdict += f"The cheapest in bytes to halve the accuracy is {cost(halving[0])}"
    rows = [
        [
            result.name,
            _rate(result.accuracy),
            f"{result.bandwidth_overhead:+.0%}",
            f"{result.time_overhead:+.0%}" if timed else "unknown",
        ]
        for result in [audit.undefended, *results]
    ]
    method = "Each is simulated at its defaults, against an attacker retrained on defended traffic."
    return Section(
        "defenses",
        "What a defense would cost",
        [verdict.strip(), method, *_skipped(audit.defenses)],
        ["Defense", "Accuracy", "Extra bytes", "Extra time"],
        rows,
    )


def _channels(audit: Audit) -> Section:
    results = sorted(measured(audit.channels), key=lambda result: -result.accuracy["rate"])
    leaking = [result.name for result in results if result.accuracy["rate_low"] > audit.chance]
    verdict = (
        f"Enough by itself to beat guessing, the leakiest first: {', '.join(leaking)}."
        if leaking
        else "No part by itself clearly beats guessing."
    )
    method = "The attacker is retrained on one part alone. Each part also shows the packet count."
    return Section(
        "channels",
        "What carries the leak",
        [verdict, method, *_skipped(audit.channels)],
        ["Part", "The attacker sees only", "Accuracy"],
        [[result.name, _CHANNELS[result.name], _rate(result.accuracy)] for result in results],
    )


def _sites(audit: Audit) -> Section:
    always = sum(site.identified == site.visits for site in audit.sites)
    return Section(
        "sites",
        "Which sites are most exposed",
        [
            f"{always:,} of {len(audit.sites):,} sites were identified on every visit. Ties are "
            "ranked by the share of visits still identified under the defenses above."
        ],
        ["Site", "Identified", "Under defenses", "Mean probability", "Mistaken for"],
        [
            [
                e.site,
                f"{e.identified} of {e.visits}",
                f"{e.defended:.0%}",
                f"{e.belief:.2f}",
                e.mistaken_for,
            ]
            for e in audit.sites
        ],
    )


def _shortcuts(audit: Audit) -> Section:
    by_collection = {each.name: _rate(each.score) for each in audit.collection_shortcuts}
    width = 3 if by_collection else 2
    return Section(
        "shortcuts",
        "What one number reveals",
        ["A number is a flaw once its whole interval is past halfway from guessing to 100%."],
        ["Number", "Names the site", "Tells monitored from not (guessing: 50%)"][:width],
        [
            [each.name, _rate(each.score), by_collection.get(each.name, "")][:width]
            for each in audit.site_shortcuts
        ],
    )
