"""The audit's open world: most visits are to sites that the attacker does not watch."""

from dataclasses import dataclass

import numpy as np

from forensic_core import evaluation
from forensic_core.evaluation import Metrics
from forensic_core.predictions import UNMONITORED
from traffic_fingerprinting.attack import Attack
from traffic_fingerprinting.audit.plan import NEVER_TESTED, Plan
from traffic_fingerprinting.datasets.splitting import as_unmonitored, groups, shuffled_ranks
from traffic_fingerprinting.defenses import as_cells_if_uniform
from traffic_fingerprinting.traces import TraceSet
from traffic_fingerprinting.trial import cross_predict

FPR = 0.01  # sought
FEWEST_SITES = 10
_TESTED, _SETS_THRESHOLD, _LEARNED = range(3)


@dataclass(frozen=True, eq=False)
class World:
    base_rate: float  # the share of all visits that go to a monitored site
    others: TraceSet | None = None  # unmonitored visits; None: half of the sites stand in


def unmonitored_sample(traces: TraceSet, limit: int, seed: int) -> TraceSet | None:
    """About `limit` unmonitored visits, spread over their sites; None if those are too few."""
    others = traces.take(traces.labels == UNMONITORED)
    if len(np.unique(groups(others))) < FEWEST_SITES:
        return None
    return others.take(np.sort(np.random.default_rng(seed).permutation(len(others))[:limit]))


def open_world(attack: Attack, plan: Plan, world: World, seed: int) -> Metrics | None:
    """TPR, FPR and precision (`bdr`) on the plan's first fold; None with too few sites.

    A third of the unmonitored sites are learned, a third set the threshold, and a third are tested.
    """
    watched, others = plan, world.others
    if others is None:
        sites = np.random.default_rng(seed).permutation(np.unique(plan.traces.labels))
        if len(sites) < FEWEST_SITES:
            return None
        ignored = np.isin(plan.traces.labels, sites[: len(sites) // 2])
        watched, others = plan.take(~ignored), as_unmonitored(plan.traces.take(ignored))
    if not watched.tested.any():
        return None
    traces = as_cells_if_uniform(TraceSet.concatenate([watched.traces, others]))
    roles = np.append(
        np.where(next(watched.masks()), _TESTED, _LEARNED), shuffled_ranks(others, seed)[0] % 3
    )
    found = cross_predict(attack, traces, np.where(roles == _LEARNED, NEVER_TESTED, 0), seed=seed)
    predicted = roles[found.tested]
    _, confidences = evaluation.monitored_confidence(found.predictions)
    return evaluation.open_world(
        found.predictions.take(predicted == _TESTED),
        traces.labels[roles == _TESTED],
        groups(traces)[roles == _TESTED],
        base_rate=world.base_rate,
        threshold=evaluation.threshold_at(confidences[predicted == _SETS_THRESHOLD], FPR),
    )
