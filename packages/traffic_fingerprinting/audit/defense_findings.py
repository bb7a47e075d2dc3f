"""The sections of an audit that compare defenses."""

import math
from statistics import median

from traffic_fingerprinting.audit.auditing import Audit, measured
from traffic_fingerprinting.audit.open_world import FEWEST_SITES, FPR
from traffic_fingerprinting.audit.scenarios import Result
from traffic_fingerprinting.audit.wording import Section, overhead, rate, skipped

UNBEATEN = "\N{BLACK STAR}"


def costs(audit: Audit) -> Section:
    results = _cheapest_first(audit)
    notes = [
        f"The attacker is retrained on defended traffic. {UNBEATEN} marks a choice that nothing "
        "beats: no other is as good in accuracy, bytes and time, and better in one."
    ]
    if any(result.recorded for result in results):
        notes.append(
            "A recording does not say which packets are dummies, so its extra time includes any "
            "padding after the page has loaded."
        )
    notes += [
        f"{result.name} has fewer sites or visits than the undefended set. On as many, the "
        f"undefended accuracy is {rate(result.baseline)}."
        for result in results
        if result.baseline
    ]
    rows = [
        [_title(result), *_point(result), UNBEATEN * audit.unbeaten(result)] for result in results
    ]
    return Section(
        "defenses",
        "What a defense would cost",
        [_verdict(audit, results[1:]), *notes, *skipped(audit.defenses)],
        ["Defense", "Accuracy", "Extra bytes", "Extra time", UNBEATEN],
        rows,
        {e.variant.family: e.description for e in results if e.variant},
    )


def advice(audit: Audit) -> Section | None:
    if not (found := audit.advice):
        return None
    title = f"The best defense within {found.budget:+,.0%} bytes"
    if not found.best:
        return Section("advice", title, ["No built-in defense fits this budget."])

    def scored(result: Result) -> str:
        return f"{result.name}, with {rate(result.accuracy)} accuracy, for {_price(result)}."

    paragraphs = [f"The lowest accuracy comes from {scored(found.best)}"]
    if not _clearly_helps(found.best, audit):
        paragraphs[0] += " That is not clearly below the undefended accuracy."
    if found.undelayed:
        paragraphs.append(f"The best that delays nothing is {scored(found.undelayed)}")
    paragraphs.append(
        f"The accuracy is on {len(found.best.truth):,} held-out visits. The choice was made among "
        "the settings below, by their scores within the other visits, where the attacker has "
        "less to learn from and the costs differ a little. Only the first few met every attack."
    )
    columns = ["Setting", "Accuracy in the search", "Extra bytes", "Extra time"]
    return Section(
        "advice", title, paragraphs, columns, [[e.name, *_point(e)] for e in found.tried]
    )


def bounds(audit: Audit) -> Section:
    def row(result: Result) -> list[str]:
        found, sets = result.bounds, result.bounds.anonymity_sets.values()
        return [
            _title(result),
            result.attack,
            f"{found.bayes_error:.1%}",
            f"{found.leakage_bits:.1f} of {found.secret_bits:.1f}",
            f"{median(sets):.1f} ({min(sets):.1f})" if sets else "unknown",
        ]

    safest = max(audit.compared, key=lambda result: result.bounds.bayes_error)
    verdict = (
        f"With no defense, a visit reveals about {audit.undefended.bounds.leakage_bits:.1f} of the "
        f"{audit.undefended.bounds.secret_bits:.1f} bits that name its site."
    )
    if safest is not audit.undefended:
        verdict += (
            f" Under {safest.name}, even the best use of what these attacks see is estimated to "
            f"miss at least {safest.bounds.bayes_error:.1%} of visits."
        )
    method = (
        "The Bayes error is the least that any attacker can have. These estimates come from "
        "nearest neighbours among the attacks' held-out scores, so more visits or a new kind of "
        "feature can lower them. A site's anonymity set is the number of sites that its visits "
        "hide among: 1 means none but itself. The last column sums up those sets."
    )
    return Section(
        "bounds",
        "Against a better attacker",
        [verdict, method],
        [
            "Defense",
            "Best attack",
            "Bayes error, at least",
            "Bits leaked",
            "Median set (least)",
        ],
        [row(result) for result in _cheapest_first(audit)],
    )


def open_world(audit: Audit) -> Section:
    title, found = "When most visits go to other sites", audit.undefended.open_world
    if found is None:
        reason = f"Not measured: it takes {FEWEST_SITES} sites, or as many unmonitored ones."
        return Section("open", title, [reason])

    def precision(metrics: dict[str, float]) -> str:
        return "no alarm" if math.isnan(metrics["bdr"]) else rate(metrics, "bdr")

    verdict = (
        f"If {100 * audit.world.base_rate:g}% of all visits go to monitored sites, the attacker "
        f"finds {found['tpr']:.1%} of those with no defense, and its precision is "
        f"{precision(found)}."
    )
    if math.isnan(found["bdr"]):
        verdict = "With no defense, the attacker raised no alarm, right or wrong."
    source = "The data's own unmonitored visits are used."
    if audit.world.others is None:
        source = "Half of the sites stand in for unmonitored ones."
    method = (
        f"{source} A third of those sites are learned, a third set the threshold for {FPR:.0%} "
        f"false alarms, and a third are tested: {found['fpr_n']:,} visits, beside "
        f"{found['tpr_n']:,} monitored ones. The attack is {next(iter(audit.undefended.attacks))}. "
        "A visit is found only if its site is named, and precision is the share of alarms that "
        "are for monitored visits."
    )
    if found["fpr_n"] * FPR < 1:
        verdict += (
            f" There are too few visits to aim at {FPR:.0%} false alarms, so a low rate of finds "
            "below does not show that a defense works."
        )
    rows = [
        [_title(result), rate(metrics, "tpr"), rate(metrics, "fpr"), precision(metrics)]
        for result in _cheapest_first(audit)
        if (metrics := result.open_world)
    ]
    columns = ["Defense", "Found (TPR)", "False alarms (FPR)", "Precision"]
    return Section("open", title, [verdict, method], columns, rows)


def _verdict(audit: Audit, results: list[Result]) -> str:
    def cost(result: Result) -> str:
        return f"{result.name}: {result.right.mean():.1%} accuracy, for {_price(result)}."

    if not results:
        return "No defense was measured."
    helping = [result for result in results if _clearly_helps(result, audit)]
    if not helping:
        return "On these visits, no measured defense clearly lowers the attacker's accuracy."
    strongest = min(helping, key=lambda result: result.right.mean())
    half = audit.undefended.right.mean() / 2
    halving = [result for result in helping if result.right.mean() <= half]
    verdict = f"The strongest is {cost(strongest)}"
    if not halving:
        return f"{verdict} None halves the attacker's accuracy."
    if halving[0] is strongest:
        return verdict
    return f"{verdict} The cheapest in bytes to halve the accuracy is {cost(halving[0])}"


def _clearly_helps(result: Result, audit: Audit) -> bool:
    return result.accuracy["rate_high"] < (result.baseline or audit.undefended.accuracy)["rate_low"]


def _cheapest_first(audit: Audit) -> list[Result]:
    def cost(result: Result) -> float:
        return math.inf if result.bandwidth_overhead is None else result.bandwidth_overhead

    return [audit.undefended, *sorted(measured(audit.defenses), key=cost)]


def _title(result: Result) -> str:
    return f"{result.name} (recorded)" if result.recorded else result.name


def _point(result: Result) -> list[str]:
    return [
        rate(result.accuracy),
        *map(overhead, (result.bandwidth_overhead, result.time_overhead)),
    ]


def _price(result: Result) -> str:
    delay = "" if result.time_overhead is None else f" and {overhead(result.time_overhead)} time"
    return f"{overhead(result.bandwidth_overhead)} bytes{delay}"
