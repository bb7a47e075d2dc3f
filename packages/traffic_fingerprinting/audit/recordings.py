"""Traces recorded with a defense on, set against those recorded with it off."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from forensic_core.errors import UserError
from traffic_fingerprinting.audit.open_world import unmonitored_sample
from traffic_fingerprinting.audit.plan import Plan, monitored
from traffic_fingerprinting.audit.scenarios import Result, Scenario, Skipped, run_scenario
from traffic_fingerprinting.defenses import as_cells_if_uniform
from traffic_fingerprinting.traces import TraceSet

_AS_MANY = 0.9  # of the undefended visits; with fewer, a recording gets a baseline of its own


@dataclass(frozen=True, eq=False)
class Recording:
    name: str
    traces: TraceSet
    plan: Plan  # all of its visits to sites that the undefended set has too
    bandwidth_overhead: float | None
    time_overhead: float | None

    @classmethod
    def of(cls, name: str, traces: TraceSet, undefended: TraceSet, seed: int) -> Self:
        """Costs compare each shared site's mean visit, so uneven numbers of visits do no harm."""
        visits = monitored(traces)
        shared = np.intersect1d(visits.labels, undefended.labels)
        if len(shared) < 2:
            raise UserError(
                f"{name} shares {len(shared)} of its sites with the undefended traces, and a "
                f"comparison needs two. It has {_some(visits)}, where they have "
                f"{_some(undefended)}. Give each site one name in both."
            )
        try:
            plan = Plan.of(visits.take(np.isin(visits.labels, shared)), seed)
        except UserError as error:
            raise UserError(f"{name}: {error}") from None
        off, on = undefended.take(np.isin(undefended.labels, shared)), plan.traces
        return cls(name, traces, plan, _extra_bytes(off, on), _extra_time(off, on))

    def measure(self, undefended: Scenario, seed: int) -> Result | Skipped:
        """Attack the undefended sample's sites, with no more visits to each than it has."""
        try:
            plan = self.plan.like(undefended.plan, seed)
            smaller = len(plan.traces) < _AS_MANY * len(undefended.plan.traces)
            matched = undefended.plan.like(plan, seed) if smaller else None
        except UserError:
            return Skipped(self.name, "too few of its sites are in the sample")
        world = undefended.world
        if world and world.others:
            others = unmonitored_sample(self.traces.without_empty(), len(world.others), seed)
            world = replace(world, others=others) if others else None
        found = run_scenario(seed, replace(undefended, name=self.name, plan=plan, world=world))
        if isinstance(found, Skipped):
            return found
        baseline = matched and run_scenario(seed, replace(undefended, plan=matched, world=None))
        return replace(
            found,
            recorded=True,
            bandwidth_overhead=self.bandwidth_overhead,
            time_overhead=self.time_overhead,
            baseline=baseline.accuracy if isinstance(baseline, Result) else None,
        )


def _extra_bytes(off: TraceSet, on: TraceSet) -> float | None:
    if off.has_sizes != on.has_sizes:  # cells can be set against packets of one size only
        off, on = as_cells_if_uniform(off), as_cells_if_uniform(on)
    if off.has_sizes != on.has_sizes:
        return None
    return _growth(*(_total(each, each.sums(np.abs(each.sizes))) for each in (off, on)))


def _extra_time(off: TraceSet, on: TraceSet) -> float | None:
    if off.times is None or on.times is None:
        return None
    return _growth(
        _total(off, off.times[off.offsets[1:] - 1]), _total(on, on.times[on.offsets[1:] - 1])
    )


def _total(traces: TraceSet, values: np.ndarray) -> float:
    """One value for each visit, (n,), averaged within each site and then added up."""
    _, site, visits = np.unique(traces.labels, return_inverse=True, return_counts=True)
    return float((values / visits[site]).sum())


def _growth(before: float, after: float) -> float | None:
    return after / before - 1 if before else None


def _some(traces: TraceSet) -> str:
    return ", ".join(np.unique(traces.labels)[:3]) or "none"
