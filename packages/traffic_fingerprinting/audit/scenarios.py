"""The attacks that an audit runs: on traffic as it is, defended, and with parts hidden."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from forensic_core import evaluation, plugins
from forensic_core.errors import NotApplicable
from forensic_core.evaluation import Metrics
from forensic_core.predictions import Predictions
from traffic_fingerprinting.attack import Attack
from traffic_fingerprinting.attacks import ATTACKS
from traffic_fingerprinting.audit import bounds
from traffic_fingerprinting.audit.bounds import Bounds
from traffic_fingerprinting.audit.open_world import World, open_world
from traffic_fingerprinting.audit.plan import Plan
from traffic_fingerprinting.defenses import DEFENSES, Variant, as_cells_if_uniform, simulate
from traffic_fingerprinting.traces import TraceSet
from traffic_fingerprinting.trial import cross_predict

PROBABILITIES = (0.5, 1)
#: Each sees something that the others may miss, and trains in seconds at these settings.
QUICK_ATTACKS: dict[str, dict[str, object]] = {
    "ngram": {},
    "kfp": {"trees": 100},
    "cumul_directions": {"cost": 2.0**11, "gamma": 0.5},
    "total_bytes": {"by_direction": True},
}


@dataclass(frozen=True, eq=False)
class Scenario:
    """One row of an audit: the traces to attack, and what is done to them first."""

    name: str
    plan: Plan
    attacks: Sequence[Attack]
    world: World | None = None  # None: the closed world only
    variant: Variant | None = None
    view: Callable[[TraceSet], TraceSet] | None = None

    def defended(self, variant: Variant) -> "Scenario":
        return replace(self, name=variant.name, variant=variant)


@dataclass(frozen=True, eq=False)
class Result:
    """What the strongest attack achieved. Arrays have one entry for each tested visit.

    Attributes:
        attack: The strongest attack's name.
        attacks: Each attack's accuracy.
        belief: The probability that the strongest gave to the true site.
        open_world: `tpr`, `fpr` and the precision `bdr`, with intervals; None if not measured.
        bandwidth_overhead: Extra bytes, as a fraction; None where unknown.
        time_overhead: Extra time, likewise.
        variant: The simulated defense, if any.
        recorded: Whether the traces were recorded with a defense on.
        baseline: For a recording with fewer visits than the undefended set, the undefended
            accuracy on as many.
    """

    name: str
    attack: str
    attacks: dict[str, float]
    truth: np.ndarray = field(repr=False)
    answers: np.ndarray = field(repr=False)
    belief: np.ndarray = field(repr=False)
    bounds: Bounds
    open_world: Metrics | None
    bandwidth_overhead: float | None
    time_overhead: float | None
    variant: Variant | None = None
    recorded: bool = False
    baseline: Metrics | None = None

    @property
    def right(self) -> np.ndarray:
        return self.answers == self.truth

    @property
    def accuracy(self) -> Metrics:
        """`rate`, its interval from `rate_low` to `rate_high`, and its sample size `rate_n`."""
        return evaluation.rate("rate", self.right)

    @property
    def description(self) -> str:
        if self.variant:
            return self.variant.defense.summary()
        return "Recorded with the defense on." if self.recorded else "The traffic as it is."

    def beats(self, other: "Result") -> bool:
        """Whether this is no worse in accuracy, bytes or time, and better in one of them."""
        ours, theirs = (
            np.array([each.right.mean(), each.bandwidth_overhead, each.time_overhead], float)
            for each in (self, other)
        )
        if (np.isnan(ours) != np.isnan(theirs)).any():  # an unknown cost may be any
            return False
        return bool((ours < theirs).any() and not (ours > theirs).any())


@dataclass(frozen=True)
class Skipped:
    name: str
    reason: str


def quick_attacks(seed: int) -> list[Attack]:
    return [ATTACKS.create(name, seed=seed, **chosen) for name, chosen in QUICK_ATTACKS.items()]


def attack_name(attack: Attack) -> str:
    kind = type(attack)
    return plugins.reference(kind) if plugins.is_plugin(kind) else kind.__module__.split(".")[-1]


def run_scenario(seed: int, scenario: Scenario) -> Result | Skipped:
    try:
        return _measure(scenario, seed)
    except NotApplicable as error:
        return Skipped(scenario.name, str(error))


def _measure(scenario: Scenario, seed: int) -> Result:
    plan, world, extra_bytes, extra_time = scenario.plan, scenario.world, 0.0, 0.0
    if variant := scenario.variant:
        defended = simulate(variant.defense, plan.traces, seed)
        plan = replace(plan, traces=defended.traces)
        extra_bytes, extra_time = defended.bandwidth_overhead, defended.time_overhead
        if world and world.others:
            world = replace(world, others=simulate(variant.defense, world.others, seed + 1).traces)
    traces = as_cells_if_uniform(plan.traces)
    traces = scenario.view(traces) if scenario.view else traces
    attacks, found = zip(*_attack(scenario.attacks, traces, plan.folds, seed), strict=True)
    truth = traces.labels[plan.tested]
    rates = [float(np.mean(each.labels == truth)) for each in found]
    best = int(np.argmax(rates))
    columns = found[best].classes.positions(truth)
    # The roots make a plain distance that of Hellinger, which also heeds the unlikely sites.
    representations = (np.sqrt(each.scores) for each in found)
    return Result(
        name=scenario.name,
        attack=attack_name(attacks[best]),
        attacks=dict(zip(map(attack_name, attacks), rates, strict=True)),
        truth=truth,
        answers=found[best].labels,
        belief=found[best].scores[np.arange(len(truth)), columns],
        bounds=bounds.estimate(representations, truth, 1 - rates[best], seed),
        open_world=open_world(attacks[0], plan, world, seed) if world else None,
        bandwidth_overhead=extra_bytes,
        time_overhead=extra_time if plan.traces.has_times else None,
        variant=variant,
    )


def _attack(
    attacks: Sequence[Attack], traces: TraceSet, folds: np.ndarray, seed: int
) -> list[tuple[Attack, Predictions]]:
    """The held-out predictions of each attack that can use these traces."""
    found, refusals = [], []
    for attack in attacks:
        try:
            found.append((attack, cross_predict(attack, traces, folds, seed=seed).predictions))
        except NotApplicable as error:
            refusals.append(f"{attack_name(attack)} {error}")
    if not found:
        raise NotApplicable("; ".join(refusals))
    return found


def default_defenses() -> list[Variant]:
    """Every built-in defense at its defaults; those that toss a coin, at two strengths."""
    found = []
    for plain in map(Variant.of, DEFENSES.built_in()):
        if "probability" in plain.defense.get_params():
            found += [Variant.of(plain.family, probability=chance) for chance in PROBABILITIES]
        else:
            found.append(plain)
    return found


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


CHANNELS = {"sizes": only_sizes, "order": only_order, "timing": only_timing}
