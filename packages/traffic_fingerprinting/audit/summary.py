"""An audit as one JSON object. Rates and overheads are fractions, and null where unknown."""

import math
from dataclasses import asdict
from typing import Any

from forensic_core.evaluation import Metrics
from traffic_fingerprinting.audit.advice import Advice
from traffic_fingerprinting.audit.auditing import Audit, measured
from traffic_fingerprinting.audit.scenarios import Result, Skipped

Json = dict[str, Any]


def summary(audit: Audit) -> Json:
    def compared(result: Result) -> Json:
        return _result(result) | {"unbeaten": audit.unbeaten(result)}

    skipped = [each for each in audit.defenses + audit.channels if isinstance(each, Skipped)]
    return {
        "traces": len(audit.plan.traces),
        "available": audit.available,
        "unmonitored": audit.unmonitored,
        "kind": audit.plan.traces.kind,
        "split": "given" if audit.plan.given else "cross-validation",
        "chance": audit.chance,
        "undefended": compared(audit.undefended),
        "defenses": [compared(each) for each in measured(audit.defenses)],
        "not_measured": [asdict(each) for each in skipped],
        "advice": audit.advice and _advice(audit.advice),
        "channels": [{"name": e.name} | _accuracy(e.accuracy) for e in measured(audit.channels)],
        "sites": [asdict(each) for each in audit.sites],
        "shortcuts": [{"name": e.name} | _accuracy(e.score) for e in audit.site_shortcuts],
        "flaws": [asdict(each) for each in audit.flaws],
    }


def _result(result: Result) -> Json:
    return {
        **_point(result),
        "recorded": result.recorded,
        "description": result.description,
        "attack": result.attack,
        "attacks": result.attacks,
        "baseline": result.baseline and _accuracy(result.baseline),
        "open_world": result.open_world and _open_world(result.open_world),
        **asdict(result.bounds),
    }


def _point(result: Result) -> Json:
    settings = result.variant.settings if result.variant else {}
    return {
        "name": result.name,
        "settings": dict(settings),
        **_accuracy(result.accuracy),
        "bandwidth_overhead": result.bandwidth_overhead,
        "time_overhead": result.time_overhead,
    }


def _advice(advice: Advice) -> Json:
    return {
        "budget": advice.budget,
        **(_result(advice.best) if advice.best else {"name": None}),
        "undelayed": advice.undelayed and _result(advice.undelayed),
        "tried": [_point(each) for each in advice.tried],
    }


def _accuracy(metrics: Metrics) -> Json:
    rates = {f"accuracy{end}": metrics[f"rate{end}"] for end in ("", "_low", "_high")}
    return rates | {"n": metrics["rate_n"]}


def _open_world(metrics: Metrics) -> Json:
    return {
        name.replace("bdr", "precision"): None if math.isnan(value) else value
        for name, value in metrics.items()
    }
