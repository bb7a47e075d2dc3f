"""Captures of several loads, made by merging single visits. No trace here may be empty."""

from dataclasses import dataclass, replace

import numpy as np

from traffic_fingerprinting.traces import Trace, TraceSet

TICK = 0.01  # seconds between packets where a trace has no times


@dataclass(frozen=True, eq=False)
class Scenes:
    traces: TraceSet  # with each scene's sites as `tabs`
    starts: np.ndarray  # (scenes, most loads) seconds; NaN where a scene has fewer
    openers: np.ndarray  # (loads,) the packet that starts each, scene by scene


def clock(traces: TraceSet) -> np.ndarray:
    """(packets,) each packet's time. Without times, packets follow each other evenly."""
    if traces.times is not None:
        return traces.times
    return (np.arange(len(traces.sizes)) - np.repeat(traces.offsets[:-1], traces.lengths)) * TICK


def gaps(traces: TraceSet) -> np.ndarray:
    """(packets,) the silence before each packet, which is infinite before a trace's first."""
    silences = np.maximum(np.diff(clock(traces), prepend=0), 0)
    silences[traces.offsets[:-1]] = np.inf
    return silences


def durations(traces: TraceSet) -> np.ndarray:
    return clock(traces)[traces.offsets[1:] - 1]


def merge(visits: TraceSet, members: np.ndarray, starts: np.ndarray) -> Scenes:
    """Scene i holds visit `members[i, j]` from second `starts[i, j]`. Member -1 is no visit."""
    there = members >= 0
    starts = np.where(there, starts, np.nan)
    starts -= np.nanmin(starts, axis=1, keepdims=True)
    parts = visits.take(members[there])
    times = (clock(parts) + np.repeat(starts[there], parts.lengths)).round(6)
    scene = np.repeat(np.nonzero(there)[0], parts.lengths)
    order = np.argsort(times + scene * (times.max() + 1), kind="stable")
    places = np.empty_like(order)
    places[order] = np.arange(len(order))
    hollow = TraceSet.from_traces([Trace(np.empty(0))] * len(members), unit=visits.unit)
    traces = replace(
        hollow,
        sizes=parts.sizes[order],
        times=times[order] if visits.has_times else None,
        offsets=np.searchsorted(scene, np.arange(len(members) + 1)),
        resolution=visits.resolution,
        tabs=np.where(there, visits.labels[members], ""),
    )
    return Scenes(traces, starts, places[parts.offsets[:-1]])


def draw(visits: TraceSet, loads: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Members for scenes of this many `loads` each, going through the visits in random order."""
    there = np.arange(loads.max()) < loads[:, None]
    rounds = -(-there.sum() // len(visits))
    members = np.full(there.shape, -1)
    members[there] = np.concatenate([rng.permutation(len(visits)) for _ in range(rounds)])[
        : there.sum()
    ]
    return members


def overlapping(visits: TraceSet, members: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Starts at which each load begins at a random moment of the one before."""
    return _after(durations(visits)[members] * rng.random(members.shape))


def in_turn(visits: TraceSet, members: np.ndarray, gaps: np.ndarray | float) -> np.ndarray:
    """Starts at which each load begins `gaps` seconds after the one before has ended."""
    return _after(durations(visits)[members] + (gaps if visits.has_times else TICK))


def random_gaps(
    bounds: tuple[float, float], shape: tuple[int, ...], rng: np.random.Generator
) -> np.ndarray:
    """Seconds, spread evenly on a logarithmic scale."""
    return np.exp(rng.uniform(np.log(bounds[0]), np.log(bounds[1]), shape))


def _after(steps: np.ndarray) -> np.ndarray:
    return np.cumsum(steps, axis=1) - steps
