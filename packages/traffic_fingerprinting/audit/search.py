"""Finding the defense that hides most within a budget, by successive halving.

Each candidate is turned up until it meets the budget. Every round then shares a fixed amount of
work among the candidates and keeps the best third, so later rounds attack larger samples.
"""

import math
from bisect import bisect_left
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import product

import numpy as np

from forensic_core import progress
from forensic_core.errors import NotApplicable, UserError
from forensic_core.fanout import fan_out
from traffic_fingerprinting.audit.measurement import Result, Scenario, measured
from traffic_fingerprinting.audit.partition import Partition, work_per_trace
from traffic_fingerprinting.defenses import (
    Overheads,
    Variant,
    as_cells_if_uniform,
    header_bytes_of,
    simulate,
    variants,
)
from traffic_fingerprinting.traces import TraceSet

#: One defense's variants, or their specs, in order of cost.
Sweep = Sequence[str | Variant]

_ROUND_WORK = 9000  # short traces attacked in one round, over all candidates
_PROBE_WORK = 150  # short traces on which costs are first estimated
_FINALISTS = 3
_SMALLER_BUDGETS = (1 / 3, 2 / 3)  # shares that the last round also tries, for the Pareto front

STEPS = 100  # in each sweep
_PROBABILITIES = (np.arange(1, STEPS + 1) / STEPS).tolist()
_DIRECTION_RATIOS = ((1, 1), (4, 1), (1, 4))  # of the padding sent to the padding received
_SLOWDOWNS = (1, 2, 4, 8)  # how many times slower than the page's mean rate a constant rate is
_MAX_RATE = 50_000  # packets a second


@dataclass(frozen=True)
class Budget:
    """The most that a defense may add, as fractions: `bytes` on the wire, and `time`."""

    bytes: float
    time: float


@dataclass(frozen=True, eq=False)
class Advice:
    """The outcome of a search.

    Attributes:
        best: The setting chosen, scored on visits that had no part in the choice; None if
            nothing fits the budget.
        undelayed: The same among settings that delay nothing, where the best is not one.
        tried: Every setting that fits, best first, as scored in the last round that it reached.
        front: The last round's results, no defense among them, that none beats in both accuracy
            and bytes, cheapest first.
    """

    budget: Budget
    best: Result | None
    undelayed: Result | None
    tried: list[Result]
    front: list[Result]


@dataclass(frozen=True, eq=False)
class CostedVariant:
    """The last variant of a sweep, and its cost."""

    sweep: Sweep
    variant: Variant
    overheads: Overheads


def search(undefended: Scenario, budget: Budget, own: Sequence[Sweep] = ()) -> Advice:
    """Choose among the built-in defenses and the user's `own`, then test on the first fold."""
    final = replace(undefended, partition=undefended.partition.first_folds())
    everything = final.partition.traces
    training = everything.take(~final.partition.tested)
    try:
        inner = Partition.of(replace(training, splits=np.full(len(training), "")), final.seed)
    except UserError:
        raise UserError(
            "A search needs three visits to each of two sites: to learn, to choose and to test."
        ) from None
    scenario = undefended.accuracy_only(inner)
    header = header_bytes_of(training, final.header_bytes)
    cost_sample = _spread_sample(training)
    sweeps = [_cheapest_first(scenario, cost_sample, sweep) for sweep in own]
    sweeps += built_in_sweeps(as_cells_if_uniform(training), budget.bytes, header)
    fit = partial(_costliest_within, scenario, cost_sample)
    fitted = progress.track(fan_out(partial(fit, budget), sweeps), "Costing", len(sweeps))
    settings = {each.variant.name: each for each in fitted if each}

    remaining, tried = _successive_halving(scenario, settings)

    # A cost needs no label, so it is checked on all visits, and the advice never overspends.
    lower = partial(_lowered_to_fit, scenario, everything, budget)
    finalists = fan_out(lower, [settings[name] for name in remaining])
    checked = {each.variant.name: each for each in finalists if each}
    cheaper, ranked = {}, list(tried or settings)
    for share in _SMALLER_BUDGETS:
        smaller = replace(budget, bytes=share * budget.bytes)
        if found := next(filter(None, (fit(smaller, settings[e].sweep) for e in ranked)), None):
            cheaper[found.variant.name] = found
    plain, *results = _round(scenario, [None, *(cheaper | checked).values()])
    results.sort(key=lambda e: (e.correct.mean(), e.overheads.time_overhead or 0, _bytes(e)))
    tried = _updated({k: v for k, v in tried.items() if k not in remaining}, results)

    def first_fitting(ranking: list[Result]) -> Variant | None:
        options = (checked.get(each.name) or lower(cheaper[each.name]) for each in ranking)
        return next((each.variant for each in options if each), None)

    winners = first_fitting(results), first_fitting(_undelayed(results))
    chosen = list({each.name: each for each in winners if each}.values())
    tests = progress.track(fan_out(final.measure, chosen), "Confirming", len(chosen))
    best, undelayed, *_ = *measured(tests), None, None
    return Advice(budget, best, undelayed, list(tried.values()), _pareto_front([plain, *results]))


def _successive_halving(
    scenario: Scenario, settings: dict[str, CostedVariant]
) -> tuple[list[str], dict[str, Result]]:
    """Return the finalists' names and each setting's last result, best first, by the first attack.

    The best setting that delays nothing always goes on to the next round.
    """
    remaining, tried = list(settings), dict[str, Result]()
    while len(remaining) > _FINALISTS + 1:
        results = _round(scenario, [settings[name] for name in remaining], attacks=1)
        # The probabilities still rank candidates where a small sample leaves accuracies tied.
        results.sort(key=lambda each: each.correct.mean() + each.probabilities.mean())
        tried = _updated(tried, results)
        kept = results[: max(len(results) // 3, _FINALISTS)] + _undelayed(results)[:1]
        remaining = list(dict.fromkeys(each.name for each in kept))
    return remaining, tried


def _round(
    scenario: Scenario, settings: Sequence[CostedVariant | None], attacks: int | None = None
) -> list[Result]:
    """Attack each setting, or no defense for None, on as much data as the round's work allows."""
    limit = math.ceil(_ROUND_WORK / len(settings) / work_per_trace(scenario.partition.traces))
    sample = scenario.partition.sample(max(limit, 30), scenario.seed)
    smaller = scenario.accuracy_only(sample.first_folds(limit // len(sample.traces)), attacks)
    todo = [each.variant if each else None for each in settings]
    results = progress.track(fan_out(smaller.measure, todo), "Searching", len(todo))
    return [
        replace(result, overheads=setting.overheads) if setting else result
        for setting, result in zip(settings, results, strict=True)
        if isinstance(result, Result)
    ]


def _costliest_within(
    scenario: Scenario, traces: TraceSet, budget: Budget, sweep: Sweep
) -> CostedVariant | None:
    """Return the costliest variant of a sweep that fits the budget on these traces, if any."""

    def too_costly(step: int) -> bool:
        setting = _costed(scenario, traces, sweep[: step + 1])
        return not setting or _bytes(setting) > budget.bytes

    steps = bisect_left(range(len(sweep)), True, key=too_costly)
    setting = _costed(scenario, traces, sweep[:steps]) if steps else None
    return setting if setting and _fits(setting, budget) else None


def _cheapest_first(scenario: Scenario, traces: TraceSet, sweep: Sweep) -> Sweep:
    """Return a user's sweep, reversed if its cost falls from the first variant to the last."""
    first, last = (_costed(scenario, traces, ends) for ends in (sweep[:1], sweep))
    return sweep[::-1] if last and (not first or _bytes(last) < _bytes(first)) else sweep


def _lowered_to_fit(
    scenario: Scenario, traces: TraceSet, budget: Budget, setting: CostedVariant
) -> CostedVariant | None:
    """Step down a setting's sweep until it fits the budget on these traces."""
    sweep, stride = setting.sweep, 1
    while sweep:
        if (lowered := _costed(scenario, traces, sweep)) and _fits(lowered, budget):
            return lowered
        sweep, stride = sweep[:-stride], 2 * stride
    return None


def _costed(scenario: Scenario, traces: TraceSet, sweep: Sweep) -> CostedVariant | None:
    variant = variants(last)[0] if isinstance(last := sweep[-1], str) else last
    try:
        defended = simulate(variant.defense, traces, scenario.seed)
    except NotApplicable:
        return None
    return CostedVariant(
        sweep, variant, Overheads.simulated(traces, defended, scenario.header_bytes)
    )


def _fits(setting: CostedVariant, budget: Budget) -> bool:
    return _bytes(setting) <= budget.bytes and (setting.overheads.time_overhead or 0) <= budget.time


def _bytes(costed: CostedVariant | Result) -> float:
    return costed.overheads.wire_overhead or 0


def _spread_sample(traces: TraceSet) -> TraceSet:
    """Return a few traces at evenly spaced ranks of length, on which costs are typical."""
    count = min(len(traces), math.ceil(_PROBE_WORK / work_per_trace(traces)))
    ranks = ((np.arange(count) + 0.5) / count * len(traces)).astype(int)
    return traces.take(np.argsort(traces.lengths, kind="stable")[ranks])


def _updated(earlier: dict[str, Result], later: list[Result]) -> dict[str, Result]:
    """Return the results by name, with the later ones first and in place of earlier ones."""
    latest = {each.name: each for each in later}
    return latest | earlier | latest


def _undelayed(results: list[Result]) -> list[Result]:
    return [each for each in results if not each.overheads.time_overhead]


def _pareto_front(results: list[Result]) -> list[Result]:
    front: list[Result] = []
    for result in sorted(results, key=lambda each: (_bytes(each), each.correct.mean())):
        if not front or result.correct.mean() < front[-1].correct.mean():
            front.append(result)
    return front


def built_in_sweeps(traces: TraceSet, budget: float, header: int) -> Iterator[list[str]]:
    """Yield lists of specs, in each of which one setting moves and the cost rises with it.

    Args:
        traces: Undefended traces, none of them empty.
        budget: The extra bytes allowed on the wire, as a fraction.
        header: The bytes that each packet's headers add.
    """
    yield _sweep("dummies:probability={}", _PROBABILITIES)
    if traces.has_sizes:
        yield from _padding(traces, budget, header)
    if traces.times is not None:
        seconds = max(float(np.median(traces.durations)), 0.01)
        sizes = _packet_sizes(traces, budget, header)
        for size in sizes:
            yield from _cover_traffic(traces, seconds, size)
        yield from _constant_rates(traces, seconds, sizes[-1])


def _padding(traces: TraceSet, budget: float, header: int) -> Iterator[list[str]]:
    """Padding and dummies, alone and combined."""
    sizes = np.abs(traces.sizes)
    median, large, largest = np.quantile(sizes, [0.5, 0.9, 1]).clip(1, 65_535).astype(int).tolist()
    # A padded packet must still fit the link, while a record may span several packets.
    limit = "" if traces.unit == "record" else f":mtu={largest}"
    amounts = _counts(2, 2 * largest)
    yield from (["block"], ["random_padding"])
    yield _sweep(f"padding:mtu={large}:probability={{}}", _PROBABILITIES)
    yield _sweep("padding:probability=1:mtu={}", _counts(2, largest))
    yield _sweep(f"dummies:mtu={median}:probability={{}}", _PROBABILITIES)
    for name, (sent, received) in product(["block", "random_padding"], _DIRECTION_RATIOS):
        yield [f"{name}:sent={n * sent}:received={n * received}{limit}" for n in amounts]
    # The padding, the largest dummy, and the share of the budget that goes to dummies.
    for name, size, share in [
        ("block", large, 1 / 2),
        ("random_padding", large, 1 / 3),
        ("random_padding", large, 2 / 3),
        ("random_padding", median, 1 / 2),
    ]:
        # The dummies come first, or their unpadded sizes would give them away.
        probability = share * budget * (sizes.mean() + header) / (size / 2 + header)
        dummies = f"dummies:mtu={size}:probability={_rounded(min(probability, 1))}"
        yield _sweep(f"{dummies}+{name}:sent={{0}}:received={{0}}{limit}", amounts)


def _packet_sizes(traces: TraceSet, budget: float, header: int) -> list[int]:
    """Return sizes to cut packets to: the largest that fits the budget, then the cheapest."""
    if not traces.has_sizes:
        return [1]
    sizes = np.abs(traces.sizes)
    options = -(-int(min(np.quantile(sizes, 0.9), 65_535)) // np.arange(1, 9))
    costs = np.array([(-(-sizes // size)).sum() * (size + header) for size in options])
    fitting = options[costs <= (1 + budget) * (sizes.sum() + header * len(sizes))]
    return list(dict.fromkeys([*fitting[:1].tolist(), int(options[costs.argmin()])]))


def _cover_traffic(traces: TraceSet, seconds: float, size: int) -> Iterator[list[str]]:
    """The defenses that send a limited number of dummies among equal packets."""
    sized = f":packet_size={size}" if traces.has_sizes else ""
    packets = (-(-np.abs(traces.sizes) // size)).sum() / len(traces)
    budgets = _counts(1, 50 * packets)
    yield [f"wtfpad{sized}"]
    for peak in _rounded(seconds / 4), _rounded(seconds):
        windows = f"min_window={_rounded(peak / 14)}:max_window={peak}"
        yield _sweep(f"front{sized}:{windows}:client_budget={{0}}:server_budget={{0}}", budgets)
    for speed in 1, 3:
        rate = _rounded(min(speed * packets / seconds, _MAX_RATE))
        yield _sweep(f"regulator{sized}:rate={rate}:budget={{}}", budgets)
    # Once every slot is filled, only a faster rate can spend more.
    rates = (np.geomspace(0.1, 20, STEPS) * packets / seconds).clip(max=_MAX_RATE)
    yield _sweep(f"regulator{sized}:budget={budgets[-1]}:rate={{}}", map(_rounded, rates))


def _constant_rates(traces: TraceSet, seconds: float, size: int) -> Iterator[list[str]]:
    """Tamaraw and BuFLO, at several rates."""
    sized = f":packet_size={size}" if traces.has_sizes else ""
    # However little a side sends, it needs a slot for each of its turns.
    turns = np.count_nonzero(np.diff(traces.sizes > 0)) / 2
    slots = [
        max(np.maximum(sign * traces.sizes, 0).sum() / size, turns, len(traces)) / len(traces)
        for sign in (1, -1)
    ]
    for slowdown in _SLOWDOWNS:
        client, server = (_rounded(slowdown * seconds / count) for count in slots)
        tamaraw = f"tamaraw{sized}:client_interval={client}:server_interval={server}"
        yield _sweep(tamaraw + ":multiple={}", _counts(1, 10 * sum(slots)))
        if slowdown in _SLOWDOWNS[::2]:
            durations = map(_rounded, np.geomspace(seconds / 10, 100 * seconds, STEPS))
            buflo = f"buflo{sized}:interval={min(client, server)}"
            yield _sweep(buflo + ":min_duration={}", durations)


def _sweep(template: str, values: Iterable[float]) -> list[str]:
    return [template.format(value) for value in dict.fromkeys(values)]


def _counts(least: int, most: float) -> list[int]:
    steps = np.geomspace(least, np.clip(most, least, 1_000_000), STEPS)
    return sorted({round(_rounded(step)) for step in steps})


def _rounded(value: float) -> float:
    """Round to two digits, so that a setting is easy to type."""
    return float(f"{value:.2g}")
