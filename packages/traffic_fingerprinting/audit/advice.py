"""The built-in defense, and its settings, that hides most within a budget of extra bytes."""

from bisect import bisect_right
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from forensic_core import progress
from forensic_core.errors import NotApplicable, UserError
from forensic_core.fanout import fan_out
from traffic_fingerprinting.audit.ladders import Ladder, ladders
from traffic_fingerprinting.audit.plan import Plan
from traffic_fingerprinting.audit.scenarios import Result, Scenario, run_scenario
from traffic_fingerprinting.defenses import Variant, as_cells_if_uniform, simulate
from traffic_fingerprinting.traces import TraceSet

_PROBE = 100  # traces on which costs are first tried
_FINALISTS = 3


@dataclass(frozen=True, eq=False)
class Advice:
    """The outcome of a search.

    Attributes:
        budget: The most extra bytes allowed, as a fraction.
        best: The setting chosen, scored on visits that had no part in the choice; None if
            nothing fits the budget.
        undelayed: The same among settings that delay nothing, where the best is not one.
        tried: Every setting that fits, best first, scored within the training visits.
    """

    budget: float
    best: Result | None
    undelayed: Result | None
    tried: list[Result]


def advise(undefended: Scenario, budget: float, seed: int) -> Advice:
    """Choose by accuracy within the training folds, and score the choice on the first fold."""
    final = replace(undefended, plan=undefended.plan.first_fold())
    training = final.plan.traces.take(~final.plan.tested)
    try:
        inner = Plan.of(replace(training, splits=np.full(len(training), "")), seed).first_fold()
    except UserError:
        raise UserError(
            "A search needs three visits to each of two sites: to learn, to choose and to test."
        ) from None
    search = replace(undefended, plan=inner, world=None)

    # The first attack alone screens. The others can only raise an accuracy.
    todo = list(ladders(as_cells_if_uniform(training), budget))
    screen = replace(search, attacks=search.attacks[:1])
    climbs = fan_out(partial(_climb, screen, final.plan.traces, budget, seed), todo)
    fitting = {each.name: each for each in progress.track(climbs, "Searching", len(todo)) if each}
    tried = _ranked(list(fitting.values()))
    if len(search.attacks) > 1:
        undelayed = [each for each in tried if not each.time_overhead]
        finalists = {each.name: each for each in tried[:_FINALISTS] + undelayed[:2]}
        rescored = _ranked(_run(search, list(finalists.values()), seed, "Comparing the best"))
        tried = rescored + [each for each in tried if each.name not in finalists]
    chosen = tried[:1] + [each for each in tried if not each.time_overhead][:1]
    scored = iter(_run(final, list(dict.fromkeys(chosen)), seed, "Testing the choice"))
    return Advice(budget, next(scored, None), next(scored, None), tried)


def _climb(
    search: Scenario, everything: TraceSet, budget: float, seed: int, ladder: Ladder
) -> Result | None:
    """Score the highest rung within the budget.

    A cost needs no label, so it is checked on all visits, and the advice never overspends.
    """
    training = search.plan.traces
    probe = training.take(np.random.default_rng(seed).permutation(len(training))[:_PROBE])
    rung = bisect_right(ladder, budget, key=partial(_cost, probe, seed)) - 1
    step = 1
    while rung >= 0 and _cost(everything, seed, ladder[rung]) > budget:
        rung, step = rung - step, 2 * step
    found = run_scenario(seed, search.defended(ladder[rung])) if rung >= 0 else None
    return found if isinstance(found, Result) else None


def _cost(traces: TraceSet, seed: int, variant: Variant) -> float:
    try:
        return simulate(variant.defense, traces, seed).bandwidth_overhead
    except NotApplicable:
        return np.inf


def _run(base: Scenario, earlier: list[Result], seed: int, description: str) -> list[Result]:
    todo = [base.defended(each.variant) for each in earlier if each.variant]
    found = progress.track(fan_out(partial(run_scenario, seed), todo), description, len(todo))
    return [each for each in found if isinstance(each, Result)]


def _ranked(results: list[Result]) -> list[Result]:
    """The lowest accuracy first; among equals, the least delay and then the fewest bytes."""
    return sorted(
        results, key=lambda r: (r.right.mean(), r.time_overhead or 0, r.bandwidth_overhead)
    )
