"""Running an audit."""

from dataclasses import dataclass
from functools import partial

import numpy as np

from forensic_core import evaluation, progress
from forensic_core.errors import NotApplicable
from forensic_core.evaluation import Metrics
from forensic_core.fanout import fan_out
from forensic_core.predictions import UNMONITORED
from traffic_fingerprinting.attack import Attack
from traffic_fingerprinting.attacks import ATTACKS
from traffic_fingerprinting.audit import flaws, scenarios, shortcuts
from traffic_fingerprinting.audit.flaws import Flaw
from traffic_fingerprinting.audit.plan import Plan, monitored
from traffic_fingerprinting.audit.scenarios import Result, Scenario, Skipped
from traffic_fingerprinting.audit.shortcuts import Shortcut
from traffic_fingerprinting.datasets.copies import without_copies
from traffic_fingerprinting.traces import TraceSet

MAX_TRACES = 3000


@dataclass(frozen=True)
class Exposure:
    site: str
    identified: int
    visits: int
    belief: float  # the mean probability that the attacker gave to this site on its visits
    defended: float  # the share identified, over all the defenses
    mistaken_for: str  # the commonest wrong answer, if any


@dataclass(frozen=True, eq=False)
class Audit:
    attack: str
    plan: Plan  # what was attacked
    available: int  # monitored visits, of which the plan may be a sample
    unmonitored: int
    chance: float
    undefended: Result
    without_duplicates: Metrics | None  # the undefended accuracy, where there are any
    defenses: list[Result | Skipped]
    channels: list[Result | Skipped]
    sites: list[Exposure]  # most exposed first
    site_shortcuts: list[Shortcut]
    collection_shortcuts: list[Shortcut]
    flaws: list[Flaw]


def audit(
    traces: TraceSet, attack: Attack | None = None, *, max_traces: int = MAX_TRACES, seed: int = 0
) -> Audit:
    """Attack labelled traces, with `ngram` by default, and check them for flaws.

    A set of over `max_traces` is sampled for the attacks, and checked whole for faulty traces.
    """
    attack = attack or ATTACKS.create("ngram", seed=seed)
    traces = _as_cells_if_uniform(traces)
    whole = Plan.of(monitored(traces), seed)
    plan = whole.sample(max_traces, seed)

    todo = [Scenario("none"), *scenarios.CHANNELS, *scenarios.defenses()]
    results = fan_out(partial(scenarios.run_scenario, attack, plan, seed), todo)
    running = iter(progress.track(results, "Attacking", len(todo)))
    undefended = next(running)
    if isinstance(undefended, Skipped):
        raise NotApplicable(f"{type(attack).__name__} {undefended.reason}. Choose another attack.")
    rest = list(running)
    channels, defenses = rest[: len(scenarios.CHANNELS)], rest[len(scenarios.CHANNELS) :]

    by_site = shortcuts.site_shortcuts(plan)
    visits = without_copies(traces.without_empty())
    by_collection = shortcuts.collection_shortcuts(visits, seed)
    seen = flaws.seen_in_training(plan)[plan.tested]
    truth = plan.traces.labels[plan.tested]
    return Audit(
        attack=type(attack).__module__.rpartition(".")[2],
        plan=plan,
        available=len(whole.traces),
        unmonitored=int(np.sum(visits.labels == UNMONITORED)),
        chance=shortcuts.commonest_share(truth),
        undefended=undefended,
        without_duplicates=evaluation.rate("rate", undefended.right[~seen]) if seen.any() else None,
        defenses=defenses,
        channels=channels,
        sites=_exposures(
            truth, undefended, [each for each in defenses if isinstance(each, Result)]
        ),
        site_shortcuts=by_site,
        collection_shortcuts=by_collection,
        flaws=[*flaws.shortcut_flaws(by_site, by_collection), *flaws.trace_flaws(traces, whole)],
    )


def _as_cells_if_uniform(traces: TraceSet) -> TraceSet:
    """Packets of one size, such as Tor's cells saved as 512 bytes, need no padding to another."""
    if not (traces.has_sizes and traces.sizes.size) or np.ptp(np.abs(traces.sizes)):
        return traces
    progress.note(f"Every packet has {abs(traces.sizes[0]):,} bytes, so each counts as one cell.")
    return traces.as_cells()


def _exposures(truth: np.ndarray, undefended: Result, defended: list[Result]) -> list[Exposure]:
    exposures = []
    for site in np.unique(truth):
        visits = truth == site
        wrong, counts = np.unique(
            undefended.answers[visits & ~undefended.right], return_counts=True
        )
        exposures.append(
            Exposure(
                site=str(site),
                identified=int(undefended.right[visits].sum()),
                visits=int(visits.sum()),
                belief=float(undefended.belief[visits].mean()),
                defended=float(np.mean([result.right[visits] for result in defended])),
                mistaken_for=str(wrong[counts.argmax()]) if len(wrong) else "",
            )
        )
    return sorted(exposures, key=lambda e: (-e.identified / e.visits, -e.defended, -e.belief))
