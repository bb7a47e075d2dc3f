"""Running an audit."""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from itertools import islice
from operator import call
from typing import cast

import numpy as np

from forensic_core import evaluation, progress
from forensic_core.errors import NotApplicable, UserError, parameter
from forensic_core.evaluation import Metrics
from forensic_core.fanout import fan_out
from forensic_core.predictions import UNMONITORED
from traffic_fingerprinting.attack import Attack
from traffic_fingerprinting.audit import explanation, flaws
from traffic_fingerprinting.audit.measurement import (
    NotMeasured,
    Result,
    Scenario,
    default_attacks,
    measured,
)
from traffic_fingerprinting.audit.open_world import (
    DRAWS,
    OpenWorldScenario,
    average,
    count_verdicts,
)
from traffic_fingerprinting.audit.partition import Partition, monitored
from traffic_fingerprinting.audit.recordings import Recording
from traffic_fingerprinting.audit.search import STEPS, Advice, Budget, Sweep, search
from traffic_fingerprinting.datasets.copies import without_copies
from traffic_fingerprinting.datasets.loading import single_visits
from traffic_fingerprinting.defenses import (
    DEFENSES,
    Spec,
    Variant,
    as_cells_if_uniform,
    range_sweeps,
    simulate,
    variants,
)
from traffic_fingerprinting.traces import TraceSet

MAX_TRACES = 3000
BASE_RATE = 0.01
_DEFAULT_SETTINGS = {"dummies": ":probability=0.5,1", "padding": ":probability=0.5,1"}


@dataclass(frozen=True, eq=False)
class Audit:
    """The findings of an audit.

    Attributes:
        scenario: The traces that were attacked, their folds, and the attacks.
        available: The monitored visits, of which those traces may be a sample.
        unmonitored: How many unmonitored visits the data holds.
        without_duplicates: The undefended accuracy without the visits that have a copy in
            training, where there are any.
        defenses: The simulated ones, then the recorded ones, then those advised.
        subject: The name of the last recording, else of the last defense given, else "none".
        max_delay: The most extra time that a recommended defense may cost, as a fraction.
        sites: The most exposed first.
        own_unmonitored: Whether the open world uses the data's own unmonitored visits.
        open_world: The figures of `open_world.average`, for no defense, for those that were given,
            recorded or advised, and for the recommended one.
    """

    scenario: Scenario
    available: int
    unmonitored: int
    undefended: Result
    without_duplicates: Metrics | None
    defenses: list[Result | NotMeasured]
    subject: str
    max_delay: float | None
    advice: Advice | None
    channels: list[Result | NotMeasured]
    sites: list[explanation.Exposure]
    explanations: list[explanation.Explanation]
    site_shortcuts: list[flaws.Shortcut]
    collection_shortcuts: list[flaws.Shortcut]
    flaws: list[flaws.Flaw]
    own_unmonitored: bool = False
    open_world: Mapping[Result, dict[str, float | None]] = field(default_factory=dict)

    @property
    def compared(self) -> list[Result]:
        """No defense, and then each one that was measured."""
        return [self.undefended, *measured(self.defenses)]

    @property
    def recommended(self) -> Result | None:
        """The advice, or else the cheapest defense to halve the accuracy, or else the strongest.

        Only a defense that clearly helps, and keeps to the limit on delay, is recommended.
        """
        limit = math.inf if self.max_delay is None else self.max_delay
        options = [
            each
            for each in measured([self.advice.best] if self.advice else self.defenses)
            if self.helps(each)
            and not each.reduced_to
            and (each.overheads.time_overhead or 0) <= limit
        ]
        half = self.undefended.correct.mean() / 2
        if halving := [each for each in options if each.correct.mean() <= half]:
            return min(halving, key=_total_cost)
        return min(options, key=lambda each: each.correct.mean(), default=None)

    def helps(self, result: Result) -> bool:
        """Return whether a result's interval lies wholly below the undefended one."""
        undefended = result.baseline or self.undefended.accuracy
        return result.accuracy["rate_high"] < undefended["rate_low"]

    def unbeaten(self, result: Result) -> bool:
        """Return whether a result is on the Pareto front of accuracy, bytes and time."""
        comparable = [each for each in self.compared if not each.reduced_to]
        return result in comparable and not any(each.dominates(result) for each in comparable)


def audit(
    traces: TraceSet,
    attack: Attack | Sequence[Attack] | None = None,
    *,
    defenses: Spec | Sequence[Spec] | None = None,
    defended: Mapping[str, TraceSet] | None = None,
    budget: float | None = None,
    max_delay: float | None = None,
    header_bytes: int | None = None,
    base_rate: float = BASE_RATE,
    max_traces: int = MAX_TRACES,
    seed: int = 0,
) -> Audit:
    """Attack labelled traces, with and without defenses, and check them for flaws.

    Args:
        traces: Visits labelled by site, recorded without a defense.
        attack: One attack or several, of which the strongest counts; by default four quick ones.
        defenses: Specs such as `"padding:probability=0.5,1"`, defenses or functions to simulate.
            By default every built-in one is, unless there is a `budget`.
        defended: Recordings of the same sites with a defense on, by name.
        budget: Search the built-in defenses and `defenses` for the best within this fraction of
            extra bytes on the wire.
        max_delay: The fraction of extra time that a recommended defense may cost. By default it
            equals `budget`, and without one there is no limit.
        header_bytes: What each packet's headers add to its size; by default, by the kind of trace.
        base_rate: In the open world, the share of all visits that go to a monitored site.
        max_traces: A larger set is sampled for the attacks, and checked whole for flaws.
        seed: Fixes the folds, the sample and the defenses' random draws.
    """
    if not 0 < base_rate < 1:
        raise UserError(f"{parameter('base_rate')} must be above 0% and below 100%.")
    limits = {"budget": budget, "max_delay": max_delay, "header_bytes": header_bytes}
    for name, value in limits.items():
        if value is not None and not 0 <= value < math.inf:
            raise UserError(f"{parameter(name)} must be 0 or more.")
    max_delay = budget if max_delay is None else max_delay
    attacks = [attack] if isinstance(attack, Attack) else attack or default_attacks(seed)

    visits = single_visits(traces)
    whole = Partition.of(monitored(visits), seed)
    recordings = [
        Recording.of(name, recorded, whole.traces, header_bytes, seed)
        for name, recorded in (defended or {}).items()
    ]
    sample = whole.sample(max_traces, seed, [each.partition.traces.labels for each in recordings])
    several = isinstance(defenses, Sequence) and not isinstance(defenses, str)
    specs = cast(Sequence[Spec], defenses if several else [defenses] if defenses else [])
    given = [_applicable(each, sample.traces) for spec in specs for each in variants(spec)]
    simulated = [each for i, each in enumerate(given) if each not in given[:i]]
    if defenses is None and budget is None:
        names = DEFENSES.built_in()
        simulated = [e for name in names for e in variants(name + _DEFAULT_SETTINGS.get(name, ""))]

    seen = sample.with_traces(as_cells_if_uniform(sample.traces))
    if seen.traces is not sample.traces:
        size = abs(sample.traces.sizes[0])
        progress.note(f"Every packet has {size:,} bytes, so each counts as one cell.")
    visits = without_copies(visits)
    by_site = flaws.site_shortcuts(seen)
    by_collection = flaws.collection_shortcuts(as_cells_if_uniform(visits), seed)

    scenario = Scenario(sample, attacks, seed, header_bytes, with_bounds=True)
    undefended, channels, results = _measure_all(scenario, seen, simulated, recordings)
    advice = None
    if budget is not None and max_delay is not None:
        own: list[Sweep] = [[each] for each in simulated]
        own += [sweep for spec in specs for sweep in range_sweeps(spec, STEPS)]
        advice = search(scenario, Budget(budget, max_delay), own)
        known = {each.name for each in results}
        results += [e for e in measured([advice.best, advice.undelayed]) if e.name not in known]

    sites = explanation.exposures(undefended, measured(results))
    strongest = scenario.named_attacks[undefended.attack]
    exposed = [each.site for each in sites if each.identified]
    copied = flaws.seen_in_training(sample)[sample.tested]
    found = Audit(
        scenario=replace(scenario, partition=seen),
        available=len(whole.traces),
        unmonitored=int(np.sum(visits.labels == UNMONITORED)),
        undefended=undefended,
        without_duplicates=(
            evaluation.rate("rate", undefended.correct[~copied]) if copied.any() else None
        ),
        defenses=results,
        subject=["none", *(each.name for each in given), *(defended or {})][-1],
        max_delay=max_delay,
        advice=advice,
        channels=channels,
        sites=sites,
        explanations=explanation.explain(strongest, seen, exposed, seed),
        site_shortcuts=by_site,
        collection_shortcuts=by_collection,
        flaws=[
            *flaws.shortcut_flaws(by_site, by_collection),
            *flaws.trace_flaws(traces, whole),
            *(flaw for each in recordings for flaw in each.flaws()),
        ],
    )

    # Unmonitored traces that were collected differently would inflate the open world.
    world = OpenWorldScenario.of(
        sample, None if any(each.flagged for each in by_collection) else visits
    )
    if not world:
        return found
    # Calibration is slow, so a defense that the user did not name must be the one advised.
    wanted = [undefended, found.recommended, advice.best if advice else None]
    wanted += [each for each in measured(results) if each.recorded or each.variant in given]
    figures = _open_worlds(scenario, world, measured(dict.fromkeys(wanted)), recordings, base_rate)
    return replace(found, own_unmonitored=bool(world.others), open_world=figures)


def _applicable(variant: Variant, traces: TraceSet) -> Variant:
    """Try a defense on a few traces, so that one that cannot work is refused before the attacks."""
    try:
        simulate(variant.defense, traces[:3])
    except NotApplicable as error:
        raise NotApplicable(f"The defense {variant.name} {error}.") from None
    return variant


def _measure_all(
    scenario: Scenario, seen: Partition, simulated: list[Variant], recordings: list[Recording]
) -> tuple[Result, list[Result | NotMeasured], list[Result | NotMeasured]]:
    """Return the results with no defense, for each channel, and for each defense."""
    channels, plain = explanation.CHANNELS, scenario.accuracy_only(seen)
    jobs: list[Callable[[], Result | NotMeasured]] = [scenario.measure]
    jobs += [partial(explanation.channel_accuracy, plain, channel) for channel in channels]
    jobs += [partial(scenario.measure, variant) for variant in simulated]
    jobs += [partial(recording.measure, scenario) for recording in recordings]
    running = iter(progress.track(fan_out(call, jobs), "Attacking", len(jobs)))
    undefended = next(running)
    if isinstance(undefended, NotMeasured):
        raise NotApplicable(f"The attack {undefended.reason}. Choose another attack.")
    rest = list(running)
    return undefended, rest[: len(channels)], rest[len(channels) :]


def _open_worlds(
    scenario: Scenario,
    world: OpenWorldScenario,
    results: list[Result],
    recordings: list[Recording],
    base_rate: float,
) -> dict[Result, dict[str, float | None]]:
    """Return the open-world figures of each result that has them, all from the same draws."""
    recorded = {each.name: each for each in recordings}
    seeds = range(DRAWS * scenario.seed, DRAWS * (scenario.seed + 1))
    jobs, owners = [], []
    for result in results:
        own = recorded[result.name].open_world(world, scenario.seed) if result.recorded else world
        if own:
            attack = scenario.named_attacks[next(iter(result.attacks))]
            count = partial(
                count_verdicts, attack, result.variant.defense if result.variant else None
            )
            jobs += [partial(count, *own.draw(seed), seed) for seed in seeds]
            owners.append(result)
    running = iter(progress.track(fan_out(call, jobs), "Open world", len(jobs)))
    draws = {result: list(filter(None, islice(running, DRAWS))) for result in owners}
    return {key: average(each, base_rate) for key, each in draws.items() if len(each) == DRAWS}


def _total_cost(result: Result) -> float:
    """Return the extra bytes plus the extra time. Unknown bytes count as the most."""
    wire = result.overheads.wire_overhead
    return math.inf if wire is None else wire + (result.overheads.time_overhead or 0)
