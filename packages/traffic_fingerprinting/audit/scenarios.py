"""The attacks that an audit runs: on traffic as it is, defended, and with parts hidden."""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from forensic_core import evaluation
from forensic_core.errors import NotApplicable
from forensic_core.evaluation import Metrics
from traffic_fingerprinting.attack import Attack
from traffic_fingerprinting.audit.plan import Plan
from traffic_fingerprinting.datasets import Split
from traffic_fingerprinting.defense import Defense
from traffic_fingerprinting.defenses import DEFENSES
from traffic_fingerprinting.traces import TraceSet
from traffic_fingerprinting.trial import run_trial

PROBABILITIES = (0.5, 1.0)


@dataclass(frozen=True)
class Scenario:
    name: str
    defense: Defense | None = None
    view: Callable[[TraceSet], TraceSet] | None = None


@dataclass(frozen=True, eq=False)
class Result:
    """Arrays have one entry for each tested trace, in the plan's order."""

    name: str
    answers: np.ndarray
    right: np.ndarray
    belief: np.ndarray  # the probability given to the true site
    bandwidth_overhead: float
    time_overhead: float

    @property
    def accuracy(self) -> Metrics:
        return evaluation.rate("rate", self.right)


@dataclass(frozen=True)
class Skipped:
    name: str
    reason: str


def run_scenario(attack: Attack, plan: Plan, seed: int, scenario: Scenario) -> Result | Skipped:
    labels = plan.traces.labels
    answers, belief, costs = np.full_like(labels, ""), np.zeros(len(labels)), []
    try:
        traces = scenario.view(plan.traces) if scenario.view else plan.traces
        for fold, mask in enumerate(plan.masks()):
            split = Split.of(traces, mask)
            trial = run_trial(attack, split, defense=scenario.defense, seed=seed + fold)
            truth = trial.predictions.classes.positions(labels[mask])
            answers[mask] = trial.predictions.labels
            belief[mask] = trial.predictions.scores[np.arange(len(truth)), truth]
            costs.append((trial.bandwidth_overhead, trial.time_overhead))
    except NotApplicable as error:
        return Skipped(scenario.name, str(error))
    columns = (column[plan.tested] for column in (answers, answers == labels, belief))
    return Result(scenario.name, *columns, *np.mean(costs, axis=0).tolist())


def defenses() -> list[Scenario]:
    """Every registered defense at its defaults; those that toss a coin, at two strengths."""
    scenarios = []
    for name in DEFENSES.names():
        defense = DEFENSES.create(name)
        if "probability" in defense.get_params():
            scenarios += [
                Scenario(f"{name} {chance:.0%}", DEFENSES.create(name, probability=chance))
                for chance in PROBABILITIES
            ]
        else:
            scenarios.append(Scenario(name, defense))
    return scenarios


def only_sizes(traces: TraceSet) -> TraceSet:
    """Signed sizes, sorted within each trace."""
    if not traces.has_sizes:
        raise NotApplicable("these traces hold directions only")
    order = np.lexsort([traces.sizes, np.repeat(np.arange(len(traces)), traces.lengths)])
    return replace(traces, sizes=traces.sizes[order], times=None)


def only_order(traces: TraceSet) -> TraceSet:
    """The sequence of directions."""
    return replace(traces.as_cells(), times=None)


def only_timing(traces: TraceSet) -> TraceSet:
    """When packets pass, whatever their size or direction."""
    if not traces.has_times:
        raise NotApplicable("these traces have no times")
    return replace(traces, sizes=np.ones_like(traces.sizes), unit="cell", resolution=1)


CHANNELS = [
    Scenario("sizes", view=only_sizes),
    Scenario("order", view=only_order),
    Scenario("timing", view=only_timing),
]
