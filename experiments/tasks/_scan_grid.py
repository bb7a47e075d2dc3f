"""A scanner's verdicts on the paper's grid, scored as the paper's Tables 5 and 6."""

from dataclasses import replace
from functools import partial

import numpy as np

from attack_attribution import scoring
from attack_attribution.attacks.protocols import PROTOCOLS, VICTIMS, grid
from attack_attribution.classes import CLEAN, UNKNOWN, AttackClass, class_table
from attack_attribution.detectors.scanner import distance
from attack_attribution.scanning import Verdict
from experiments.tasks._scan_metrics import Scanned
from forensic_core.evaluation import Metrics, estimation_error, prefixed
from forensic_core.predictions import Predictions

#: What stands for an estimate that the scanner withholds: the middle of the grid.
MIDDLE = {"step_size": 2, "steps": 12}
_ESTIMATED = (("fgsm", "step_size"), ("pgd", "step_size"), ("pgd", "steps"))


def scores(scanned: Scanned, protocol: str) -> Metrics:
    """A name that is `unknown`, or is not in the grid, is an error."""
    attacks = grid(protocol, trained_only=True)
    classes = [attack.meaning(victim) for victim in VICTIMS for attack in attacks]
    answers = [_answer(verdict, classes) for verdict in scanned.verdicts]
    truth = scanned.true("label").astype(str)
    names = [CLEAN, *(each.label for each in classes)]
    trained = np.isin(truth, names)
    table = class_table(dict.fromkeys([*names, *answers]))
    said = Predictions.from_scores(table, np.eye(len(table.names))[table.positions(answers)])
    metrics = scoring.classification(
        said.take(trained), truth[trained], scanned.photos[trained], PROTOCOLS[protocol]
    )
    metrics = {name: value for name, value in metrics.items() if "balanced_accuracy" in name}
    for family, parameter in _ESTIMATED:
        rows = scanned.where(scanned.true("family") == family)
        estimates = np.array([_estimate(verdict, family, parameter) for verdict in rows.verdicts])
        values, settings = rows.true(parameter).astype(float), rows.true("label").astype(str)
        error = estimation_error(estimates, values, rows.photos, settings=settings)
        metrics |= prefixed(f"{family}_{parameter}", error)
    return prefixed(protocol, metrics | {"n": len(truth)})


def _answer(verdict: Verdict, classes: list[AttackClass]) -> str:
    """The paper's class that is nearest to the verdict, within the family that it names."""
    if verdict.verdict != "adversarial":
        return CLEAN
    victim, family = verdict.victim or UNKNOWN, verdict.attack or UNKNOWN
    alike = (each for each in classes if each.family == family)
    nearest = min(alike, key=partial(distance, verdict), default=AttackClass(family=family))
    return replace(nearest, victim=victim).label


def _estimate(verdict: Verdict, family: str, parameter: str) -> float:
    """Within the grid's range, as the paper's are. It too is told the true family."""
    if family == "fgsm":
        return float(np.clip(verdict.epsilon or MIDDLE[parameter], 1, 3))
    low, high = (1, 3) if parameter == "step_size" else (8, 16)
    return float(np.clip(getattr(verdict, parameter) or MIDDLE[parameter], low, high))
