"""The protocols that divide each data set into training and test traces."""

from dataclasses import replace

import numpy as np

from forensic_core.errors import NotApplicable, UserError, unknown
from forensic_core.predictions import UNMONITORED
from traffic_fingerprinting.datasets.copies import repeats
from traffic_fingerprinting.datasets.loading import (
    DOH_SETS,
    LAB_SETS,
    NAMES,
    Source,
    load_named,
    round_dates,
    usable,
    visits,
)
from traffic_fingerprinting.datasets.splitting import (
    TraceSplit,
    as_unmonitored,
    folds,
    held_out,
    published_test,
    visit_numbers,
)
from traffic_fingerprinting.formats.naming import sorted_sites
from traffic_fingerprinting.traces import TraceSet

FOLDS = 10
VALIDATION_FOLDS = 4
_PROTOCOLS = ("closed", "open", "validation", "folds", "stale", "fresh")
_FIRST_TEST_VISIT = {"ssh79": 4, "https25": 20}
_FIRST_TEST_VISIT |= dict.fromkeys(LAB_SETS, 14) | dict.fromkeys(DOH_SETS, 17)
_TEST_SHARE = {"wang14": 0.1}
_DEFAULT_TEST_SHARE = 0.3
_NOVEMBER = "1811"  # of 2018, as `round_dates` begins


def splits(
    source: Source, protocol: str = "closed", seed: int = 0, test: Source | None = None
) -> list[TraceSplit]:
    """The splits of the visits in a named set or at a path. Only folds give more than one.

    Args:
        source: The set's name, or the path.
        protocol: `closed`, `open`, `validation`, `folds`, `stale` or `fresh`.
        seed: Seeds any random division.
        test: Another set or path. All of `source` is then for training, and all of this for
            testing, less any copies of training traces.
    """
    if protocol not in _PROTOCOLS:
        raise unknown("split", protocol, _PROTOCOLS)
    if test is not None and protocol not in ("closed", "open"):
        raise UserError(f"The {protocol} split divides one set, so it takes no other for testing.")
    traces = _visits(source) if test is None else _train_and_test(source, test)
    name = source if test is None and isinstance(source, str) else ""
    match protocol:
        case "closed":
            return [_closed_world(traces, name, seed)]
        case "open":
            return [_open_world(traces, name, seed)]
        case "validation":  # within the training part, so that settings may be chosen on it
            return folds(_closed_world(traces, name, seed).train, VALIDATION_FOLDS, seed)
        case "folds":
            return folds(_cross_validated(traces, name), FOLDS, seed)
    return [_by_date(traces, name, stale=protocol == "stale")]


def _train_and_test(source: Source, test: Source) -> TraceSet:
    """Two sets as one, marked as its training and test parts."""
    parts = {"train": _visits(source), "test": _visits(test)}
    marked = [replace(part, splits=np.full(len(part), name)) for name, part in parts.items()]
    traces = TraceSet.concatenate(marked)
    copied = repeats(traces) & (traces.splits == "test")
    if copied.sum() == len(parts["test"]):
        raise UserError(f"Every trace of {test} is also in {source}. Test on other visits.")
    return usable(traces)


def _visits(source: Source) -> TraceSet:
    # Here a set's name wins over a folder of that name, as reported figures rest on it.
    return load_named(str(source)).without_empty() if source in NAMES else visits(source)


def _closed_world(traces: TraceSet, name: str, seed: int) -> TraceSplit:
    traces = traces.take(traces.labels != UNMONITORED)
    if name in DOH_SETS:
        traces = traces.take((traces.labels.astype(int) < 200) & (visit_numbers(traces) < 17 + 14))
    return TraceSplit.of(traces, _test_mask(traces, name, seed))


def _test_mask(monitored: TraceSet, name: str, seed: int) -> np.ndarray:
    if name == "ssh79":  # by name, since a visit is missing
        return np.char.endswith(monitored.names, f"-{_FIRST_TEST_VISIT[name]}")
    if name in _FIRST_TEST_VISIT:
        return visit_numbers(monitored) >= _FIRST_TEST_VISIT[name]
    if (published := published_test(monitored)) is not None:
        return published
    return held_out(monitored, _TEST_SHARE.get(name, _DEFAULT_TEST_SHARE), seed)


def _cross_validated(traces: TraceSet, name: str) -> TraceSet:
    """The monitored traces or, as in doh750's paper, 700 sites' first 60 visits."""
    if name != "doh750":
        return traces.take(traces.labels != UNMONITORED)
    sites = traces.labels[visit_numbers(traces) == 59][:700]
    return traces.take(np.isin(traces.labels, sites) & (visit_numbers(traces) < 60))


def _by_date(traces: TraceSet, name: str, stale: bool) -> TraceSplit:
    """Train on the rounds before November, or on as many from its start, and test on the rest."""
    if name != "doh750":
        raise NotApplicable("needs dated rounds of visits, which only doh750 has")
    rounds, number = np.unique(round_dates(traces), return_inverse=True)
    period = number // np.sum(rounds < _NOVEMBER)
    return TraceSplit(traces.take(period == (0 if stale else 1)), traces.take(period > 1))


def _open_world(traces: TraceSet, name: str, seed: int) -> TraceSplit:
    """The open world. In a set without unmonitored traces, the later half of sites are those."""
    others = traces.labels == UNMONITORED
    if others.any():
        unmonitored = traces.take(others)
        tested = published_test(unmonitored)
        if tested is None:
            tested = held_out(unmonitored, _TEST_SHARE.get(name, 0.5), seed)
    else:
        sites = sorted_sites(traces.labels.tolist())
        others = np.isin(traces.labels, sites[len(sites) // 2 :])
        unmonitored = as_unmonitored(traces.take(others))
        tested = np.isin(traces.labels[others], sites[len(sites) * 3 // 4 :])
    monitored = traces.take(~others)
    parts = (
        TraceSplit.of(monitored, _test_mask(monitored, name, seed)),
        TraceSplit.of(unmonitored, tested),
    )
    train = TraceSet.concatenate([part.train for part in parts])
    return TraceSplit(train, TraceSet.concatenate([part.test for part in parts]))
