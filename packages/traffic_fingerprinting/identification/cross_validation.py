"""Scoring training visits as `identify` would, with models that never saw them or their sites."""

import re
from collections.abc import Iterator

import numpy as np

from forensic_core import progress
from forensic_core.predictions import UNMONITORED
from traffic_fingerprinting.attack import Attack
from traffic_fingerprinting.datasets.splitting import groups, ranks
from traffic_fingerprinting.identification import mixing
from traffic_fingerprinting.identification.calibration import HeldOutScores, Scores
from traffic_fingerprinting.identification.matcher import Matcher
from traffic_fingerprinting.identification.segmentation import Segmenter, SegmentFinder, Segments
from traffic_fingerprinting.traces import TraceSet

_MAX_SCORED, _MIN_PER_SITE = 10_000, 5  # visits to monitored sites
_VISITS_PER_MIXTURE = 5  # held-out visits for each merged pair of them
_PACKETS_PER_BATCH, _TRACES_PER_BATCH = 200_000, 2000
_YEAR_FIRST = re.compile(r"(?<!\d)(20\d\d)([-_.]?)(0[1-9]|1[0-2])\2([0-3]\d)(?!\d)")
_DAY_FIRST = re.compile(r"(?<![\d-])([0-3]\d)-(0[1-9]|1[0-2])-(?:20)?(\d\d)(?!\d)")


def batches(traces: TraceSet) -> Iterator[np.ndarray]:
    """Yield the rows of a few traces at a time, so that memory does not grow with their number."""
    rows = np.arange(len(traces))
    batch = traces.offsets[:-1] // _PACKETS_PER_BATCH + rows // _TRACES_PER_BATCH
    return (rows[batch == number] for number in np.unique(batch))


def score_segments(attack: Attack, segments: Segments) -> Scores:
    """Return the attack's and the matcher's scores. The direction must have been checked."""
    traces = segments.traces
    with attack.trusting_direction():
        parts = [attack.predict_with_support(traces.take(rows)) for rows in batches(traces)]
    probabilities, support = map(np.concatenate, zip(*parts, strict=True))
    support = support[:, attack.classes_ != UNMONITORED]
    return Scores(support, segments.scores, segments.oversize, probabilities)


def number_sources(visits: TraceSet) -> tuple[np.ndarray, list[str]]:
    """Return each visit's site as a number, monitored sites first, and the name of each number."""
    others = visits.labels == UNMONITORED
    sources = np.empty(len(visits), int)
    sites, sources[~others] = np.unique(visits.labels[~others], return_inverse=True)
    _, first, group = np.unique(groups(visits)[others], return_index=True, return_inverse=True)
    sources[others] = len(sites) + group
    names = np.where(visits.groups != "", visits.groups, visits.names)[others][first].tolist()
    prefix = f"{UNMONITORED}/"
    return sources, sites.tolist() + [prefix + name.removeprefix(prefix) for name in names]


def periods(visits: TraceSet, count: int) -> np.ndarray:
    """Divide each site's visits into up to `count` periods, and return each one's: 0 is the latest.

    Where a site's file names hold several dates, a day is never divided. Otherwise the visits are
    taken to be in the order of their recording.
    """
    days = np.array([_day(name) for name in visits.names.tolist()])
    numbers = np.zeros(len(visits), int)
    for site in np.unique(visits.labels):
        rows = np.flatnonzero(visits.labels == site)
        is_dated = days[rows].all() and np.ptp(days[rows]) > 0
        times, age = np.unique(-(days[rows] if is_dated else rows), return_inverse=True)
        numbers[rows] = age * min(count, len(times)) // len(times)
    return numbers


def cross_validate(
    attack: Attack,
    segmenter: Segmenter,
    visits: TraceSet,
    current: np.ndarray,
    folds: int,
    fits: int,
) -> HeldOutScores:
    """Score visits with refitted models, each of which lacks one period and some whole sites.

    Args:
        attack: Fitted to all visits.
        segmenter: Fitted.
        visits: Labelled single visits.
        current: (visits,) those that may be scored. The others are only learned.
        folds: The number of periods.
        fits: The number of models, a multiple of `folds`.
    """
    rng = np.random.default_rng(attack.seed)
    sources, names = number_sources(visits)
    sites, monitored = attack.classes_[attack.classes_ != UNMONITORED], visits.labels != UNMONITORED
    period = np.full(len(visits), -1)
    period[current] = periods(visits.take(current), folds)
    period[~monitored | (np.bincount(sources)[sources] < 2)] = -1
    order = np.append(rng.permutation(len(sites)), np.arange(len(sites), len(names)))
    room = max(_MIN_PER_SITE, _MAX_SCORED // len(sites))
    scored = current & (ranks(sources, rng.random(len(visits)) - current) < room)
    untested = period >= 0

    scores, truth = np.empty((0, len(sites))), np.empty(0, bool)
    pairs = np.empty((0, 2), int)
    parts = [
        HeldOutScores(scores, scores, truth, pairs[:, 0], pairs, pairs > 0, truth, truth, truth)
    ]
    for fit in progress.track(range(fits), "Cross-validating"):
        # An unmonitored site is left out twice, since its twin may be out along with it once.
        unknown = (fit - order[sources]) % fits < np.where(monitored, 1, 2)
        late = period == fit % folds
        # Where too little would be left to learn from, the monitored sites stay in.
        if len(set(visits.labels[~unknown & ~late])) < 2:
            unknown &= ~monitored
        learned, rows = ~unknown & ~late, np.flatnonzero((unknown | (late & untested)) & scored)
        if not len(rows) or len(set(visits.labels[learned])) < 2:
            continue
        untested &= ~late | unknown
        training, tested = visits.take(learned), visits.take(rows)
        model, matcher = attack.refit(training), Matcher().fit(training)
        columns = np.searchsorted(sites, matcher.sites_)
        for captures, members in _with_mixtures(tested, rng):
            segments = SegmentFinder(captures, segmenter, matcher).segment()
            found = score_segments(model, segments)
            both = np.full((2, len(segments.rows), len(sites)), np.nan, np.float32)
            both[:, :, columns] = found.attack, found.matcher
            counts, loads = np.bincount(segments.rows), rows[members]
            probabilities = found.probabilities[:, model.classes_ != UNMONITORED]
            best = np.maximum.reduceat(probabilities, np.cumsum(counts) - counts).argmax(axis=1)
            single, right = loads[:, 0] == loads[:, 1], columns[best] == sources[loads[:, 0]]
            facts = sources[loads], unknown[loads], single, period[loads[:, 0]] == 0, right
            parts.append(HeldOutScores(both[0], both[1], found.oversize, counts, *facts))
    return HeldOutScores(*map(np.concatenate, zip(*parts, strict=True)))


def _with_mixtures(
    visits: TraceSet, rng: np.random.Generator
) -> Iterator[tuple[TraceSet, np.ndarray]]:
    """Yield the visits and then overlapping pairs, with the (captures, 2) visits in each."""
    for rows in batches(visits):
        yield visits.take(rows), np.column_stack([rows, rows])
    if count := len(visits) // _VISITS_PER_MIXTURE:
        merged, members = mixing.pairs(visits, count, rng)
        for rows in batches(merged):
            yield merged.take(rows), members[rows]


def _day(name: str) -> int:
    """Return the date in a name as the number yyyymmdd, or 0."""
    if match := _YEAR_FIRST.search(name):
        return int(match[1] + match[3] + match[4])
    match = _DAY_FIRST.search(name)
    return int(f"20{match[3]}{match[2]}{match[1]}") if match else 0
