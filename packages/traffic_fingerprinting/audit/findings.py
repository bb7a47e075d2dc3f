"""An audit in words and tables, which the terminal and the HTML page both show."""

import numpy as np

from traffic_fingerprinting.audit import defense_findings
from traffic_fingerprinting.audit.auditing import Audit, measured
from traffic_fingerprinting.audit.plan import FOLDS
from traffic_fingerprinting.audit.wording import Section, rate, skipped

_CHANNELS = {
    "sizes": "signed sizes, in no order",
    "order": "the sequence of directions",
    "timing": "when packets pass",
}


def sections(audit: Audit) -> list[Section]:
    builders = (
        _leak,
        _flaws,
        defense_findings.advice,
        defense_findings.costs,
        defense_findings.bounds,
        defense_findings.open_world,
        _channels,
        _sites,
        _shortcuts,
    )
    return [section for build in builders if (section := build(audit))]


def _leak(audit: Audit) -> Section:
    traces, accuracy = audit.plan.traces, audit.undefended.accuracy
    verdict = (
        f"An eavesdropper names the site in {rate(accuracy)} of {accuracy['rate_n']:,} visits, "
        f"among {len(np.unique(traces.labels)):,} sites. Guessing gets {audit.chance:.1%}."
    )
    if (rest := audit.without_duplicates) is not None:
        verdict += (
            f" Without the visits that have a copy in training, it is {rate(rest)}."
            if rest["rate_n"]
            else " Every one of these visits has a copy in training, so the figure proves nothing."
        )
    split = "the data's own split" if audit.plan.given else f"{FOLDS}-fold cross-validation"
    attacker = f"The attack is {audit.attack}"
    if len(attacks := audit.undefended.attacks) > 1:
        scores = ", ".join(f"{name} {share:.1%}" for name, share in attacks.items())
        attacker = f"Each accuracy is that of the strongest attack (here {scores})"
    method = [
        f"{attacker}, on {traces.kind}, scored by {split}.",
        "Brackets hold 95% intervals. A better attack, or more training visits, may find more.",
    ]
    if len(traces) < audit.available:
        method.append(
            f"It ran on a sample of {len(traces):,} of the {audit.available:,} traces; "
            "more sites would lower the accuracy, and more visits raise it."
        )
    if audit.unmonitored:
        method.append(f"The {audit.unmonitored:,} unmonitored traces have no part in this figure.")
    return Section("leak", "How much leaks", [verdict, " ".join(method)])


def _flaws(audit: Audit) -> Section:
    clean = ["None found: no duplicates, shortcuts, or empty, failed, cut or long loads."]
    rows = [[flaw.kind, flaw.text] for flaw in audit.flaws]
    return Section("flaws", "Flaws in the data", [] if rows else clean, ["Flaw", "Finding"], rows)


def _channels(audit: Audit) -> Section:
    results = sorted(measured(audit.channels), key=lambda result: -result.accuracy["rate"])
    leaking = [result.name for result in results if result.accuracy["rate_low"] > audit.chance]
    verdict = (
        f"Enough by itself to beat guessing, the leakiest first: {', '.join(leaking)}."
        if leaking
        else "No part by itself clearly beats guessing."
    )
    method = (
        f"The attack, {next(iter(audit.undefended.attacks))}, is retrained on one part alone. "
        "Each part also shows the packet count."
    )
    return Section(
        "channels",
        "What carries the leak",
        [verdict, method, *skipped(audit.channels)],
        ["Part", "The attacker sees only", "Accuracy"],
        [[result.name, _CHANNELS[result.name], rate(result.accuracy)] for result in results],
    )


def _sites(audit: Audit) -> Section:
    always = sum(site.identified == site.visits for site in audit.sites)
    paragraphs = [
        f"{always:,} of {len(audit.sites):,} sites were identified on every visit. Ties are "
        "ranked by the share of visits still identified under the defenses above."
    ]
    compared = [audit.undefended]
    if defenses := measured(audit.defenses):
        compared.append(min(defenses, key=lambda result: result.right.mean()))
        paragraphs.append(f"The second anonymity set is the one under {compared[1].name}.")

    def anonymity(site: str) -> str:
        sizes = (result.bounds.anonymity_sets.get(site) for result in compared)
        return ", ".join("unknown" if size is None else f"{size:.1f}" for size in sizes)

    return Section(
        "sites",
        "Which sites are most exposed",
        paragraphs,
        [
            "Site",
            "Identified",
            "Under defenses",
            "Anonymity set",
            "Mean probability",
            "Mistaken for",
        ],
        [
            [
                e.site,
                f"{e.identified} of {e.visits}",
                "" if e.defended is None else f"{e.defended:.0%}",
                anonymity(e.site),
                f"{e.belief:.2f}",
                e.mistaken_for,
            ]
            for e in audit.sites
        ],
    )


def _shortcuts(audit: Audit) -> Section:
    by_collection = {each.name: rate(each.score) for each in audit.collection_shortcuts}
    width = 3 if by_collection else 2
    return Section(
        "shortcuts",
        "What one number reveals",
        ["A number is a flaw once its whole interval is past halfway from guessing to 100%."],
        ["Number", "Names the site", "Tells monitored from not (guessing: 50%)"][:width],
        [
            [each.name, rate(each.score), by_collection.get(each.name, "")][:width]
            for each in audit.site_shortcuts
        ],
    )
