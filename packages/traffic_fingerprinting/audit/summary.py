"""An audit as one JSON object, from which its text and its page are rendered too."""

import inspect
from dataclasses import asdict
from typing import Any

from forensic_core.evaluation import Metrics
from traffic_fingerprinting.audit.flaws import Shortcut, commonest_share
from traffic_fingerprinting.audit.measurement import NotMeasured, Result, measured
from traffic_fingerprinting.audit.pipeline import Audit
from traffic_fingerprinting.audit.search import Advice
from traffic_fingerprinting.defenses import header_bytes_of

Json = dict[str, Any]
STAR = "\N{BLACK STAR}"
_ATTACKS = {
    "ngram": "Telltrace's own attack, on runs of packet sizes, their order and their timing.",
    "kfp": "k-fingerprinting: a random forest on statistics of counts, times and sizes.",
    "cumul_directions": "CUMUL, on the running balance of packets sent and received.",
    "total_bytes": "A baseline that sees only how much was sent and how much was received.",
}


def summarise(audit: Audit) -> Json:
    """Return the audit's findings. Rates and overheads are fractions, and None where unknown."""
    partition = audit.scenario.partition
    undefended, *defenses = (_compared(audit, each) for each in audit.compared)
    skipped = [each for each in audit.defenses + audit.channels if isinstance(each, NotMeasured)]
    return {
        "traces": len(partition.traces),
        "available": audit.available,
        "unmonitored": audit.unmonitored,
        "own_unmonitored": audit.own_unmonitored,
        "kind": partition.traces.kind,
        "unit": partition.traces.unit,
        "header_bytes": header_bytes_of(partition.traces, audit.scenario.header_bytes),
        "split": "given" if partition.given else "cross-validation",
        "chance": commonest_share(audit.undefended.truth),
        "attack_descriptions": {e: _describe(audit, e) for e in audit.undefended.attacks},
        "undefended": undefended,
        "without_duplicates": audit.without_duplicates and _accuracy(audit.without_duplicates),
        "defenses": defenses,
        "not_measured": [asdict(each) for each in skipped],
        "max_delay": audit.max_delay,
        "recommended": audit.recommended and audit.recommended.name,
        "subject": audit.subject,
        "advice": audit.advice and _advice(audit, audit.advice),
        "channels": [{"name": e.name} | _accuracy(e.accuracy) for e in measured(audit.channels)],
        "sites": [asdict(each) for each in audit.sites],
        "explanations": [asdict(each) for each in audit.explanations],
        "shortcuts": [_shortcut(each) for each in audit.site_shortcuts],
        "collection_shortcuts": [_shortcut(each) for each in audit.collection_shortcuts],
        "flaws": [asdict(each) for each in audit.flaws],
        "gate": None,
    }


def result_title(result: Json) -> str:
    """Return the name under which a report shows one of a summary's results."""
    return result["name"] + " (recorded)" * result.get("recorded", False)


def starred_title(result: Json) -> str:
    """Return `result_title`, with a star if the result is the recommended one."""
    return f"{STAR} " * result.get("recommended", False) + result_title(result)


def _describe(audit: Audit, attack: str) -> str:
    """Return a line on an attack: for one outside the default four, its module's first."""
    module = inspect.getmodule(audit.scenario.named_attacks[attack])
    return _ATTACKS.get(attack) or (inspect.getdoc(module) or "Your own attack.").splitlines()[0]


def _compared(audit: Audit, result: Result) -> Json:
    # The advice may be a second result for a listed defense, and a recording may share its name.
    chosen = audit.recommended
    same = chosen is not None and (chosen.name, chosen.recorded) == (result.name, result.recorded)
    marks = {"unbeaten": audit.unbeaten(result), "helps": audit.helps(result), "recommended": same}
    return _result(audit, result) | marks


def _result(audit: Audit, result: Result) -> Json:
    plain = "Recorded with the defense on." if result.recorded else "The traffic as it is."
    return {
        **_point(result),
        "recorded": result.recorded,
        "description": result.variant.defense.summary() if result.variant else plain,
        "attack": result.attack,
        "attacks": result.attacks,
        "baseline": result.baseline and _accuracy(result.baseline),
        "reduced_to": result.reduced_to,
        "open_world": audit.open_world.get(result),
        **(asdict(result.bounds) if result.bounds else {}),
    }


def _point(result: Result) -> Json:
    return {
        "name": result.name,
        "family": result.variant.family if result.variant else result.name,
        "settings": dict(result.variant.settings) if result.variant else {},
        **_accuracy(result.accuracy),
        **asdict(result.overheads),
    }


def _advice(audit: Audit, advice: Advice) -> Json:
    return {
        "budget": advice.budget.bytes,
        "max_delay": advice.budget.time,
        **(_result(audit, advice.best) if advice.best else {"name": None}),
        "undelayed": advice.undelayed and _result(audit, advice.undelayed),
        "front": [_point(each) for each in advice.front],
        "tried": [_point(each) for each in advice.tried],
    }


def _shortcut(shortcut: Shortcut) -> Json:
    return {"name": shortcut.name, "label": shortcut.label} | _accuracy(shortcut.score)


def _accuracy(metrics: Metrics) -> Json:
    count = metrics["rate_n"]
    ends = ("", "_low", "_high")
    return {f"accuracy{e}": metrics[f"rate{e}"] if count else None for e in ends} | {"n": count}
