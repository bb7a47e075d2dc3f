"""Faults in a data set that make its scores mislead."""

from collections.abc import Iterator
from dataclasses import dataclass
from hashlib import blake2b

import numpy as np

from traffic_fingerprinting.audit.plan import Plan
from traffic_fingerprinting.audit.shortcuts import Shortcut
from traffic_fingerprinting.traces import TraceSet

_FAILED_LOAD = 0.05  # of the median length of its site's visits
_CUT_SHARE = 0.2  # of traces, from most sites, that stop at the greatest length
_EXAMPLES = 3


@dataclass(frozen=True)
class Flaw:
    kind: str
    text: str


def copy_numbers(traces: TraceSet) -> np.ndarray:
    """(n,) a number shared by traces that are equal in every size and time."""
    digests = [
        blake2b(sizes.tobytes() + (b"" if times is None else times.round(6).tobytes())).hexdigest()
        for sizes, times in traces
    ]
    return np.unique(digests, return_inverse=True)[1]


def seen_in_training(plan: Plan) -> np.ndarray:
    """(n,) whether a trace is tested while a copy of it is trained on."""
    copies = copy_numbers(plan.traces)
    seen = np.zeros(len(copies), bool)
    for mask in plan.masks():
        seen[mask] = np.isin(copies[mask], copies[~mask])
    return seen


def trace_flaws(everything: TraceSet, plan: Plan) -> Iterator[Flaw]:
    """`plan` covers those of `everything` that are monitored and hold packets."""
    traces = plan.traces
    if (empty := everything.lengths == 0).any():
        yield Flaw(
            "empty traces",
            f"{_some(everything.names[empty])} hold no packets, and were left out. Scores that "
            "count them can learn which sites fail to load.",
        )
    if (seen := seen_in_training(plan)).any():
        yield Flaw(
            "duplicates",
            f"{_some(traces.names[seen])} are tested while an exact copy is in training. Unless "
            "the page really repeats itself exactly, remove the copies.",
        )
    copies = copy_numbers(traces)
    sites, site = np.unique(traces.labels, return_inverse=True)
    labels_of_copy = np.bincount(np.unique(copies * len(sites) + site) // len(sites))
    if (clashing := labels_of_copy[copies] > 1).any():
        yield Flaw(
            "conflicting labels",
            f"{_some(traces.names[clashing])} have an exact copy under another site's name.",
        )
    lengths = traces.lengths
    medians = np.array([np.median(lengths[site == each]) for each in range(len(sites))])
    if (short := lengths < _FAILED_LOAD * medians[site]).any():
        yield Flaw(
            "failed loads",
            f"{_some(traces.names[short])} have under {_FAILED_LOAD:.0%} of their site's usual "
            "packets. They stay in the scores.",
        )
    longest = lengths == lengths.max()
    if longest.mean() > _CUT_SHARE and len(np.unique(site[longest])) > len(sites) / 2:
        yield Flaw(
            "cut traces",
            f"{longest.mean():.0%} of traces stop at exactly {lengths.max():,} packets. If they "
            "were cut, whole loads may leak more, and defenses may cost otherwise.",
        )
    if len(untested := np.setdiff1d(sites, traces.labels[plan.tested])):
        yield Flaw(
            "untested sites",
            f"{_some(untested, 'sites')} lack a training or a test visit, and have no score.",
        )


def shortcut_flaws(by_site: list[Shortcut], by_collection: list[Shortcut]) -> Iterator[Flaw]:
    if flagged := [each for each in by_collection if each.flagged]:
        yield Flaw(
            "shortcut",
            f"One number alone tells monitored from unmonitored traces: {_scored(flagged)}. "
            f"By {flagged[0].name}, {flagged[0].evidence}. If the two were collected apart, "
            "open-world scores are inflated: hold sites out of one collection instead.",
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
