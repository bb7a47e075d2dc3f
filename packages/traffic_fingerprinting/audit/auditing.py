"""Running an audit."""

import math
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from operator import call
from typing import cast

import numpy as np

from forensic_core import evaluation, progress
from forensic_core.errors import NotApplicable, UserError, parameter
from forensic_core.evaluation import Metrics
from forensic_core.fanout import fan_out
from forensic_core.predictions import UNMONITORED
from traffic_fingerprinting.attack import Attack
from traffic_fingerprinting.audit import flaws, scenarios, shortcuts
from traffic_fingerprinting.audit.advice import Advice, advise
from traffic_fingerprinting.audit.exposure import Exposure, exposures
from traffic_fingerprinting.audit.flaws import Flaw
from traffic_fingerprinting.audit.open_world import World, unmonitored_sample
from traffic_fingerprinting.audit.plan import Plan, monitored
from traffic_fingerprinting.audit.recordings import Recording
from traffic_fingerprinting.audit.scenarios import Result, Scenario, Skipped, run_scenario
from traffic_fingerprinting.audit.shortcuts import Shortcut
from traffic_fingerprinting.datasets.copies import without_copies
from traffic_fingerprinting.datasets.loading import single_visits
from traffic_fingerprinting.defenses import Spec, Variant, as_cells_if_uniform, simulate, variants
from traffic_fingerprinting.traces import TraceSet

MAX_TRACES = 3000
BASE_RATE = 0.01
_TRIED_FIRST = 3  # traces


@dataclass(frozen=True, eq=False)
class Audit:
    """What an audit found.

    Attributes:
        plan: The traces that were attacked, and their folds.
        available: The monitored visits, of which the plan may be a sample.
        unmonitored: How many unmonitored visits the data holds.
        world: The open world's base rate and unmonitored visits.
        chance: The accuracy of always guessing the commonest site.
        without_duplicates: The undefended accuracy without the visits that have a copy in
            training, where there are any.
        defenses: The simulated ones, then the recorded ones, then those advised.
        sites: The most exposed first.
    """

    plan: Plan
    available: int
    unmonitored: int
    world: World
    chance: float
    undefended: Result
    without_duplicates: Metrics | None
    defenses: list[Result | Skipped]
    advice: Advice | None
    channels: list[Result | Skipped]
    sites: list[Exposure]
    site_shortcuts: list[Shortcut]
    collection_shortcuts: list[Shortcut]
    flaws: list[Flaw]

    @property
    def attack(self) -> str:
        """The strongest attack on the undefended traffic."""
        return self.undefended.attack

    @property
    def compared(self) -> list[Result]:
        """No defense, and then each one that was measured."""
        return [self.undefended, *measured(self.defenses)]

    def unbeaten(self, result: Result) -> bool:
        """Whether no other choice is as good in accuracy, bytes and time, and better in one."""
        return not any(other.beats(result) for other in self.compared)


def measured(results: Iterable[Result | Skipped | None]) -> list[Result]:
    return [result for result in results if isinstance(result, Result)]


def audit(
    traces: TraceSet,
    attack: Attack | Sequence[Attack] | None = None,
    *,
    defenses: Spec | Sequence[Spec] | None = None,
    defended: Mapping[str, TraceSet] | None = None,
    budget: float | None = None,
    base_rate: float = BASE_RATE,
    max_traces: int = MAX_TRACES,
    seed: int = 0,
) -> Audit:
    """Attack labelled traces, with and without defenses, and check them for flaws.

    Args:
        attack: One attack or several, of which the strongest counts; by default four quick ones.
        defenses: Specs such as `"padding:probability=0.5,1"`, defenses or functions to simulate.
            By default every built-in one is, unless there is a `budget`.
        defended: Recordings of the same sites with a defense on, by name.
        budget: Search the built-in defenses for the best within this fraction of extra bytes.
        base_rate: In the open world, the share of all visits that go to a monitored site.
        max_traces: A larger set is sampled for the attacks, and checked whole for flaws.
        seed: Fixes the folds, the sample and the defenses' random draws.
    """
    if not 0 < base_rate < 1:
        raise UserError(f"{parameter('base_rate')} must be above 0% and below 100%.")
    if budget is not None and not 0 <= budget < math.inf:
        raise UserError(f"{parameter('budget')} must be 0% or more.")
    attacks = [attack] if isinstance(attack, Attack) else attack or scenarios.quick_attacks(seed)
    visits = single_visits(traces)
    whole = Plan.of(monitored(visits), seed)
    recordings = [Recording.of(*each, whole.traces, seed) for each in (defended or {}).items()]
    plan = whole.sample(max_traces, seed, [each.plan.traces.labels for each in recordings])
    if defenses is not None:
        simulated = _asked_for(defenses, plan.traces)
    else:
        simulated = scenarios.default_defenses() if budget is None else []

    seen = replace(plan, traces=as_cells_if_uniform(plan.traces))
    if seen.traces is not plan.traces:
        size = abs(plan.traces.sizes[0])
        progress.note(f"Every packet has {size:,} bytes, so each counts as one cell.")
    by_site = shortcuts.site_shortcuts(seen)
    visits = without_copies(visits)
    by_collection = shortcuts.collection_shortcuts(as_cells_if_uniform(visits), seed)
    fair = not any(each.flagged for each in by_collection)
    world = World(base_rate, unmonitored_sample(visits, max_traces // 2, seed) if fair else None)

    base = Scenario("none", plan, attacks, world)
    undefended, channels, results = _attack_all(base, simulated, recordings, seed)
    advice = None if budget is None else advise(base, budget, seed)
    if advice:
        known = {each.name for each in results}
        results += [e for e in measured([advice.best, advice.undelayed]) if e.name not in known]

    copied = flaws.seen_in_training(plan)[plan.tested]
    fresh = evaluation.rate("rate", undefended.right[~copied]) if copied.any() else None
    return Audit(
        plan=seen,
        available=len(whole.traces),
        unmonitored=int(np.sum(visits.labels == UNMONITORED)),
        world=world,
        chance=shortcuts.commonest_share(undefended.truth),
        undefended=undefended,
        without_duplicates=fresh,
        defenses=results,
        advice=advice,
        channels=channels,
        sites=exposures(undefended, measured(results)),
        site_shortcuts=by_site,
        collection_shortcuts=by_collection,
        flaws=[
            *flaws.shortcut_flaws(by_site, by_collection),
            *flaws.trace_flaws(traces, whole),
            *(flaw for each in recordings for flaw in flaws.recording_flaws(each.name, each.plan)),
        ],
    )


def _asked_for(specs: Spec | Sequence[Spec], traces: TraceSet) -> list[Variant]:
    """Each variant once. One that cannot work is refused now, and not after the attacks."""
    several = isinstance(specs, Sequence) and not isinstance(specs, str)
    found: list[Variant] = []
    for spec in cast(Sequence[Spec], specs if several else [specs]):
        found += [each for each in variants(spec) if each not in found]
    for variant in found:
        try:
            simulate(variant.defense, traces[:_TRIED_FIRST])
        except NotApplicable as error:
            raise NotApplicable(f"The defense {variant.name} {error}.") from None
    return found


def _attack_all(
    base: Scenario, simulated: list[Variant], recordings: list[Recording], seed: int
) -> tuple[Result, list[Result | Skipped], list[Result | Skipped]]:
    """The results with no defense, for each channel, and for each defense."""
    channels = [
        Scenario(name, base.plan, base.attacks[:1], view=view)
        for name, view in scenarios.CHANNELS.items()
    ]
    jobs: list[Callable[[], Result | Skipped]] = [
        *(
            partial(run_scenario, seed, e)
            for e in [base, *channels, *map(base.defended, simulated)]
        ),
        *(partial(recording.measure, base, seed) for recording in recordings),
    ]
    running = iter(progress.track(fan_out(call, jobs), "Attacking", len(jobs)))
    undefended = next(running)
    if isinstance(undefended, Skipped):
        raise NotApplicable(f"The attack {undefended.reason}. Choose another attack.")
    rest = list(running)
    return undefended, rest[: len(channels)], rest[len(channels) :]
