"""Faults in a data set that make its scores mislead."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from forensic_core.errors import parameter
from traffic_fingerprinting.audit.plan import Plan
from traffic_fingerprinting.audit.shortcuts import Shortcut
from traffic_fingerprinting.datasets.copies import copy_numbers, repeats
from traffic_fingerprinting.traces import TraceSet

_FAILED_LOAD = 0.05  # of the median length of its site's visits
_CUT_SHARE = 0.2  # of traces, from most sites, that stop at the greatest length
_FEWEST_CUT = 5  # fewer may tie by chance
_LONG_LOAD = 10  # times the median duration,
_LONG_SECONDS = 30, 180  # held within these
_EXAMPLES = 3


@dataclass(frozen=True)
class Flaw:
    kind: str
    text: str


def seen_in_training(plan: Plan) -> np.ndarray:
    """(n,) whether a trace is tested while a copy of it is trained on."""
    copies = copy_numbers(plan.traces)
    seen = np.zeros(len(copies), bool)
    for mask in plan.masks():
        seen[mask] = np.isin(copies[mask], copies[~mask])
    return seen


def trace_flaws(everything: TraceSet, plan: Plan) -> Iterator[Flaw]:
    """`plan` covers the monitored visits among `everything`."""
    if (empty := everything.lengths == 0).any():
        yield Flaw(
            "empty traces",
            f"{_some(everything.names[empty])} hold no packets, and were left out. Scores that "
            "count them can learn which sites fail to load.",
        )
    yield from _copies(everything.without_empty(), plan)
    yield from _odd_loads(plan.traces)
    if len(untested := np.setdiff1d(plan.traces.labels, plan.traces.labels[plan.tested])):
        yield Flaw(
            "untested sites",
            f"{_some(untested, 'sites')} lack a training or a test visit, and have no score.",
        )


def recording_flaws(name: str, plan: Plan) -> Iterator[Flaw]:
    """Equal lengths may be a defense's own doing, so they are no flaw in defended traces."""
    for flaw in _odd_loads(plan.traces):
        if flaw.kind != "cut traces":
            yield Flaw(flaw.kind, f"In {name}, {flaw.text}")


def _copies(traces: TraceSet, plan: Plan) -> Iterator[Flaw]:
    if (repeated := repeats(traces)).any():
        effect = (
            "They stay, and can inflate every score here. Unless the page or its defense really "
            "repeats itself exactly, remove them."
            if repeats(plan.traces).any()
            else "They were left out. Scores that count them test on what was learned."
        )
        yield Flaw(
            "duplicates", f"{_some(traces.names[repeated])} are exact copies of others. {effect}"
        )
    copies = copy_numbers(traces)
    if (clashing := np.bincount(copies[~repeated])[copies] > 1).any():
        yield Flaw(
            "conflicting labels",
            f"{_some(traces.names[clashing])} have an exact copy under another label.",
        )


def _odd_loads(traces: TraceSet) -> Iterator[Flaw]:
    sites, site = np.unique(traces.labels, return_inverse=True)
    lengths = traces.lengths
    medians = np.array([np.median(lengths[site == each]) for each in range(len(sites))])
    if (short := lengths < _FAILED_LOAD * medians[site]).any():
        yield Flaw(
            "failed loads",
            f"{_some(traces.names[short])} have under {_FAILED_LOAD:.0%} of their site's usual "
            "packets. They stay in the scores.",
        )
    longest = lengths == lengths.max()
    common = longest.mean() > _CUT_SHARE and longest.sum() >= _FEWEST_CUT
    if common and len(np.unique(site[longest])) > len(sites) / 2:
        yield Flaw(
            "cut traces",
            f"{longest.mean():.0%} of traces stop at exactly {lengths.max():,} packets. If they "
            "were cut, whole loads may leak more, and defenses may cost otherwise.",
        )
    if traces.times is not None:
        seconds = traces.times[traces.offsets[1:] - 1]
        limit = np.clip(_LONG_LOAD * np.median(seconds), *_LONG_SECONDS)
        if (long := seconds > limit).any():
            yield Flaw(
                "long loads",
                f"{_some(traces.names[long])} last over {limit:.0f} s, and the longest "
                f"{seconds.max():,.0f} s. Defenses that fill silences then seem dearer. Check that "
                f"times are in seconds, or cut stray packets off with {parameter('split')}.",
            )


def shortcut_flaws(by_site: list[Shortcut], by_collection: list[Shortcut]) -> Iterator[Flaw]:
    if flagged := [each for each in by_collection if each.flagged]:
        yield Flaw(
            "shortcut",
            f"One number alone tells monitored from unmonitored traces: {_scored(flagged)}. "
            f"By {flagged[0].name}, {flagged[0].evidence}. If the two were collected apart, "
            "open-world scores on them are inflated, so this audit holds sites out instead.",
        )
    if flagged := [each for each in by_site if each.flagged]:
        yield Flaw(
            "shortcut",
            f"One number alone names the site: {_scored(flagged)}. The visits may be more alike "
            "than real ones: vary the cache, the network and the time of day.",
        )


def _scored(shortcuts: list[Shortcut]) -> str:
    return ", ".join(f"{each.name} ({each.score['rate']:.1%})" for each in shortcuts)


def _some(names: np.ndarray, things: str = "traces") -> str:
    more = ", ..." if len(names) > _EXAMPLES else ""
    return f"{len(names):,} of the {things} ({', '.join(names[:_EXAMPLES])}{more})"
