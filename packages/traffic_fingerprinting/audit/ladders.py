"""The built-in defenses' settings that a search tries, scaled to the traffic at hand."""

from collections.abc import Iterable, Iterator

import numpy as np

from traffic_fingerprinting.defenses import Variant
from traffic_fingerprinting.defenses.padding import Padding
from traffic_fingerprinting.traces import TraceSet

#: One defense with one setting turned up step by step, so that each rung costs more bytes.
Ladder = list[Variant]
_RUNGS = 80
_PACKET_SIZES = (1448, 1000, 750, 500, 300, 200, 100)
_PACES = (1, 2, 4, 8)  # how many times slower than the page's mean rate a constant rate is
_FASTEST = 50_000  # packets a second
_PROBABILITIES = np.arange(1, 101) / 100


def ladders(traces: TraceSet, budget: float) -> Iterator[Ladder]:
    """For traces that hold packets, and a `budget` of extra bytes as a fraction."""
    sizes = np.abs(traces.sizes)
    yield _ladder("dummies", "probability", _PROBABILITIES)
    if traces.has_sizes:
        typical = [int(size) for size in np.quantile(sizes, [0.5, 0.9]).clip(1, 65_535)]
        yield _ladder("padding", "probability", _PROBABILITIES)
        yield _ladder("padding", "mtu", _counts(16, 16_384), probability=1)
        if typical[1] != Padding.mtu:
            yield _ladder("padding", "probability", _PROBABILITIES, mtu=typical[1])
        yield _ladder("dummies", "probability", _PROBABILITIES, mtu=typical[0])
    if traces.times is not None:
        seconds = max(float(np.median(traces.times[traces.offsets[1:] - 1])), 0.01)
        yield from _padders(traces, seconds, budget)
        yield from _constant_rates(traces, seconds)


def _padders(traces: TraceSet, seconds: float, budget: float) -> Iterator[Ladder]:
    """Those that cut and pad each packet to one size, which may take up half of the budget."""
    sizes, size = np.abs(traces.sizes), 1
    if traces.has_sizes:
        cheap = (s for s in _PACKET_SIZES if (-sizes % s).sum() <= budget / 2 * sizes.sum())
        size = next(cheap, _PACKET_SIZES[-1])
    sized = {"packet_size": size} if traces.has_sizes else {}
    packets = (-(-sizes // size)).sum() / len(traces)
    budgets = _counts(1, 50 * packets)
    yield [Variant.of("wtfpad", **sized)]
    for peak in _rounded(seconds / 4), _rounded(seconds):
        windows = {"min_window": _rounded(peak / 14), "max_window": peak}
        yield [
            Variant.of("front", **sized, **windows, client_budget=count, server_budget=count)
            for count in budgets
        ]
    for pace in 1, 3:
        rate = _rounded(min(pace * packets / seconds, _FASTEST))
        yield _ladder("regulator", "budget", budgets, **sized, rate=rate)
    # Once every slot is filled, only a faster rate can spend more.
    rates = np.geomspace(0.1, 20, _RUNGS) * packets / seconds
    rungs = map(_rounded, rates.clip(max=_FASTEST))
    yield _ladder("regulator", "rate", rungs, **sized, budget=budgets[-1])


def _constant_rates(traces: TraceSet, seconds: float) -> Iterator[Ladder]:
    size = int(_rounded(min(np.abs(traces.sizes).mean(), _PACKET_SIZES[0])))
    sized = {"packet_size": size} if traces.has_sizes else {}
    # However little a side sends, it needs a slot for each of its turns.
    turns = np.count_nonzero(np.diff(traces.sizes > 0)) / 2
    sent, received = (
        max(np.maximum(sign * traces.sizes, 0).sum() / size, turns, len(traces)) / len(traces)
        for sign in (1, -1)
    )
    for pace in _PACES:
        client, server = (_rounded(pace * seconds / slots) for slots in (sent, received))
        rates = {"client_interval": client, "server_interval": server}
        yield _ladder("tamaraw", "multiple", _counts(1, 10 * (sent + received)), **sized, **rates)
        if pace in _PACES[::2]:
            least = map(_rounded, np.geomspace(seconds / 10, 100 * seconds, _RUNGS))
            yield _ladder("buflo", "min_duration", least, **sized, interval=min(client, server))


def _ladder(family: str, setting: str, values: Iterable[float], **fixed: float) -> Ladder:
    plain = dict.fromkeys(np.array(list(values)).tolist())
    return [Variant.of(family, **fixed, **{setting: value}) for value in plain]


def _counts(least: int, most: float) -> list[int]:
    steps = np.geomspace(least, min(most, 1_000_000), _RUNGS)
    return sorted({round(_rounded(step)) for step in steps})


def _rounded(value: float) -> float:
    """To two digits, so that a setting is easy to type."""
    return float(f"{value:.2g}")
