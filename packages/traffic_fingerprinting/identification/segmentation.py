"""Dividing captures into segments, each of which holds one page load or a few that overlap.

An object is one request or one response. A logistic regression gives the odds that a load starts at
each object. Dynamic programming then chooses the cuts that maximise those log-odds plus the
matcher's scores for the segments.
"""

import math
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
from scipy.sparse import csr_array

from forensic_core.estimator import Method
from traffic_fingerprinting.capture.preparation import SHORTEST_VISIT
from traffic_fingerprinting.identification import mixing
from traffic_fingerprinting.identification.matcher import Matcher, Objects
from traffic_fingerprinting.tokens import hashed, log_bins
from traffic_fingerprinting.traces import Trace, TraceSet

MAX_LOADS = 3  # in one segment

_SCORE_WEIGHT = 25.0  # the log-odds that a site with a score of 1 is worth
_MAX_PARTS = 12  # the most stretches between candidate cuts that one segment may join
_SPANS_PER_BATCH, _OBJECTS_PER_BATCH = 5000, 8192
_CANDIDATE_ODDS = -1.5  # a start with lower log-odds is not tried as a cut
_SILENCE_ODDS = 1.0  # the least log-odds of a cut after a pause that no training visit held
_SHORTEST_SILENCE = 2.0  # seconds
_LIMIT_FACTOR = 1.5  # times the largest training visits' bytes, packets and pauses
_DISTANCE_PENALTY = 4  # log-odds off a start, for each visit's length that it lies back

# The start detector, and the synthetic captures from which it learns.
FEATURE_SLOTS = 1 << 16
_TRAINING_CAPTURES, _LOADS_PER_CAPTURE = 500, 4
_MAX_PACKETS, _MAX_NEGATIVES = 1_000_000, 25_000
_GAPS = 0.01, 60.0  # seconds between loads, and of the pauses put into visits
_OVERLAPPING_SHARE, _PAUSED_SHARE = 0.35, 0.3  # of the loads
_DROPOUT = 0.3


@dataclass(frozen=True, eq=False)
class Segments:
    """Runs of packets, in order and at least one for each trace. Each array is (segments,)."""

    traces: TraceSet  # each segment as a trace of its own
    rows: np.ndarray  # the trace that it came from
    scores: np.ndarray  # (segments, sites) from the matcher
    packets: np.ndarray  # (segments, 2) its first and last packet, among all packets of the set
    objects: np.ndarray  # (segments, 2) its first object, and the one after its last
    oversize: np.ndarray  # whether it holds more traffic than one visit does


@dataclass(kw_only=True)
class Segmenter(Method):
    """Learns from single visits how a load starts, and how large and long one is."""

    seed: int = 0

    def fit(self, visits: TraceSet, matcher: Matcher, weights: np.ndarray | None = None) -> Self:
        """Learn from visits that are not empty. `weights` is an earlier start detector to keep."""
        self.has_times_ = visits.has_times
        volumes = visits.sums(np.abs(visits.sizes))
        self.least_bytes_ = float(np.quantile(volumes, 0.02)) / 2
        self.most_bytes_ = _LIMIT_FACTOR * float(np.quantile(volumes, 0.99))
        self.most_packets_ = _LIMIT_FACTOR * float(np.quantile(visits.lengths, 0.99))
        pauses = [_longest_pause(visit, self.least_bytes_) for visit in visits]
        self.pause_ = max(_SHORTEST_SILENCE, _LIMIT_FACTOR * float(np.quantile(pauses, 0.99)))
        self.seconds_ = max(float(np.quantile(mixing.durations(visits), 0.95)), mixing.TICK)
        self.objects_ = math.ceil(np.quantile(np.bincount(matcher.objects(visits).rows), 0.9))
        rng = np.random.default_rng(self.seed)
        self.weights_ = _fit_starts(visits, matcher, rng) if weights is None else weights
        return self


class SegmentFinder:
    """Finds the segments of some traces, none of them empty, with a fitted segmenter."""

    def __init__(self, traces: TraceSet, segmenter: Segmenter, matcher: Matcher) -> None:
        self.traces, self.segmenter, self.matcher = traces, segmenter, matcher
        seen = traces if segmenter.has_times_ else replace(traces, times=None)
        self.times, self.gaps = mixing.clock(seen), mixing.gaps(seen)
        self.objects = matcher.objects(seen)
        self.tokens = matcher.tokens(self.objects)
        every = np.arange(len(self.objects))
        odds = [
            sum(segmenter.weights_.take(slots, axis=0) for slots in features)
            for features in _start_features(self.objects, every)
        ]
        #: For each object, the log-odds that a load starts there, and that it does so after all
        #: earlier loads have ended.
        self.start_odds, self.alone_odds = np.vstack(odds).T

    def whole(self) -> Segments:
        """Return each trace as one segment."""
        firsts = np.flatnonzero(np.isinf(self.objects.pauses))
        segments = self._segments(firsts, np.append(firsts[1:], len(self.objects)))
        return replace(segments, oversize=np.zeros(len(firsts), bool))

    def segment(self, silence: float | None = None) -> Segments:
        """Return the best segmentation, which always cuts at a pause of over `silence` seconds."""
        firsts = self._best_cuts(silence or np.finfo(float).max)
        ends = np.append(firsts[1:], len(self.objects))
        found = self._segments(firsts, ends)
        # Keep-alives and the like are dropped, but every trace keeps its largest segment.
        volumes = found.traces.sums(np.abs(found.traces.sizes))
        kept = (found.traces.lengths >= SHORTEST_VISIT) & (
            (volumes >= self.segmenter.least_bytes_)
            | (self.start_odds[firsts] > 0)
            | (found.scores.max(axis=1) > 0.5)
        )
        order = np.lexsort([-volumes, ~kept, found.rows])
        kept[order[np.diff(found.rows[order], prepend=-1) > 0]] = True
        return found if kept.all() else self._segments(firsts[kept], ends[kept])

    def locate(self, first: int, end: int, sites: list[int]) -> list[tuple[int, int]]:
        """Return the first and last packet of each site's load, among objects `first` to `end`.

        A load ends where its site has gained 90 % of its score. It starts at the likeliest object
        before the halfway point of that score, with a penalty for distance.
        """
        odds = np.minimum(self.start_odds[first:end], 0)
        odds[0] = max(odds[0], -_SILENCE_ODDS)
        times, tokens = self.objects.times[first:end], self.tokens[first:end]
        totals = (np.cumsum(self.matcher.contributions(tokens, site)) for site in sites)
        middles, lasts = np.transpose(
            [x.searchsorted(x[-1] * np.array([0.5, 0.9])) for x in totals]
        )
        starts = np.zeros_like(middles)
        for load in np.argsort(middles):
            earlier = times[middles[load]] - times[: middles[load] + 1]
            penalty = _DISTANCE_PENALTY * earlier / self.segmenter.seconds_
            starts[load] = np.argmax(odds[: len(earlier)] - penalty)
            odds[starts[load]] = -np.inf  # two loads do not share a start
        return [
            (self._first_packet(first + start), self.objects.packets[first + last])
            for start, last in zip(starts, lasts, strict=True)
        ]

    def packet_time(self, packet: int) -> float:
        """Return a packet's seconds into its trace or, without times, its position there."""
        times = self.traces.times
        return round(self.times[packet] / mixing.TICK) if times is None else times[packet].item()

    def _best_cuts(self, silence: float) -> np.ndarray:
        """Return the first object of each segment."""
        cuts, odds = self._candidate_cuts(silence)
        edges, forced = np.append(cuts, len(self.objects)), np.flatnonzero(np.isinf(odds))
        # The segment (i, j) runs from candidate i up to candidate j.
        every = np.arange(len(cuts))
        by_size = edges.searchsorted(cuts + MAX_LOADS * self.segmenter.objects_, side="right") - 1
        by_force = np.append(forced, len(cuts))[forced.searchsorted(every, side="right")]
        counts = np.clip(np.minimum(by_size, by_force) - every, 1, _MAX_PARTS)
        i = np.repeat(every, counts)
        j = i + 1 + np.arange(len(i)) - np.repeat(np.cumsum(counts) - counts, counts)
        batches = np.split(np.arange(len(i)), range(_SPANS_PER_BATCH, len(i), _SPANS_PER_BATCH))
        values = np.concatenate([self._values(edges[i[x]], edges[j[x]]) for x in batches])
        values += np.nan_to_num(odds, posinf=0)[i]

        best, previous = [0.0] + [-math.inf] * len(cuts), [0] * len(edges)
        for start, end, value in zip(i.tolist(), j.tolist(), values.tolist(), strict=True):
            if best[start] + value > best[end]:
                best[end], previous[end] = best[start] + value, start
        chosen = [previous[-1]]
        while chosen[-1]:
            chosen.append(previous[chosen[-1]])
        return cuts[chosen[::-1]]

    def _candidate_cuts(self, silence: float) -> tuple[np.ndarray, np.ndarray]:
        """Return the objects at which a segment may begin, and their log-odds: infinite if sure."""
        pauses, odds = self.objects.pauses, self.alone_odds.astype(float)
        is_silent = pauses > self.segmenter.pause_
        odds[is_silent] = np.maximum(odds[is_silent], _SILENCE_ODDS)
        odds[pauses > silence] = np.inf
        chosen = (odds > _CANDIDATE_ODDS) | (self.start_odds > _CANDIDATE_ODDS)
        # Traffic that never pauses needs cuts too: the likeliest one in each visit's worth of it.
        every = np.arange(len(odds))
        since = every - np.maximum.accumulate(every * chosen)
        blocks = np.cumsum(since % self.segmenter.objects_ == 0)
        order = np.lexsort([-odds, blocks])
        likeliest = order[np.diff(blocks[order], prepend=0) > 0]
        chosen[likeliest[since[likeliest] >= self.segmenter.objects_]] = True
        return np.flatnonzero(chosen), odds[chosen]

    def _values(self, firsts: np.ndarray, ends: np.ndarray) -> np.ndarray:
        """Return each span's objective. Squaring favours a whole load over its two halves."""
        scores = np.sort(self.matcher.scores(self.tokens, firsts, ends))[:, -MAX_LOADS:]
        return _SCORE_WEIGHT * (np.clip(scores, 0, 1) ** 2).sum(axis=1, dtype=float)

    def _first_packet(self, at: int) -> int:
        """Return the packet that follows the longest silence within an object."""
        first = self.objects.packets[at - 1] + 1 if at else 0
        return int(first + self.gaps[first : self.objects.packets[at] + 1].argmax())

    def _segments(self, firsts: np.ndarray, ends: np.ndarray) -> Segments:
        starts = np.array([self._first_packet(at) for at in firsts])
        total = len(self.times)
        stops = np.array([self._first_packet(x) if x < len(self.objects) else total for x in ends])
        lengths = stops - starts
        offsets = np.append(0, np.cumsum(lengths))
        at = np.arange(offsets[-1]) + np.repeat(starts - offsets[:-1], lengths)
        times = (self.times[at] - np.repeat(self.times[starts], lengths)).round(6)
        source, blank = self.traces, np.zeros(len(starts), str)
        columns = source.sizes[at], times if source.has_times else None, offsets
        traces = TraceSet(*columns, source.unit, blank, blank, source.resolution)
        oversize = traces.sums(np.abs(traces.sizes)) > self.segmenter.most_bytes_
        oversize |= lengths > self.segmenter.most_packets_
        return Segments(
            traces,
            self.objects.rows[firsts],
            self.matcher.scores(self.tokens, firsts, ends),
            np.column_stack([starts, stops - 1]),
            np.column_stack([firsts, ends]),
            oversize,
        )


def _longest_pause(trace: Trace, least_bytes: float) -> float:
    """Return the longest silence, in seconds, with at least `least_bytes` on either side of it."""
    if trace.times is None:
        return 0.0
    before = np.cumsum(np.abs(trace.sizes))
    divides = (before >= least_bytes) & (before[-1:] - before >= least_bytes)
    return float(np.diff(trace.times)[divides[:-1]].max(initial=0))


def _fit_starts(visits: TraceSet, matcher: Matcher, rng: np.random.Generator) -> np.ndarray:
    """Return (slots, 2) weights for the log-odds that a load starts, and that one starts alone."""
    from sklearn.linear_model import LogisticRegression  # too slow an import for prediction

    mixtures, alone = _training_captures(visits, rng)
    objects = matcher.objects(mixtures.traces)
    truth = np.zeros((2, len(objects)), bool)
    starts = np.searchsorted(objects.packets, mixtures.first_packets)
    truth[0, starts] = truth[1, starts[alone]] = True
    # Most objects lie deep in a load and are easy, so only a sample of those is learned.
    hard = truth[0] | (objects.pauses >= np.quantile(objects.pauses, 0.9, method="lower"))
    sampling = np.where(hard, 1, min(1, _MAX_NEGATIVES / len(objects)))
    at = np.flatnonzero((rng.random(len(objects)) < sampling) & np.isfinite(objects.pauses))
    slots = np.hstack(list(_start_features(objects, at))).T
    kept = rng.random(slots.shape) > _DROPOUT
    kept[:, 0] = True  # the intercept
    values = np.where(np.nonzero(kept)[1] > 0, 1 / (1 - _DROPOUT), 1)
    offsets = np.append(0, kept.sum(axis=1).cumsum()).astype(np.int32)
    table = csr_array((values, slots[kept].astype(np.int32), offsets), (len(at), FEATURE_SLOTS))
    weights = np.zeros((FEATURE_SLOTS, 2), np.float32)
    for column, outcome in enumerate(truth[:, at]):
        if outcome.any() and not outcome.all():
            model = LogisticRegression(solver="liblinear", fit_intercept=False, tol=0.01)
            weights[:, column] = model.fit(table, outcome, 1 / sampling[at]).coef_[0]
    return weights


def _training_captures(
    visits: TraceSet, rng: np.random.Generator
) -> tuple[mixing.Mixtures, np.ndarray]:
    """Return merged visits, and whether each load starts after all before it have ended."""
    count = int(
        np.clip(_MAX_PACKETS / _LOADS_PER_CAPTURE / visits.lengths.mean(), 20, _TRAINING_CAPTURES)
    )
    loads = visits.take(mixing.draw(visits, np.full(count, _LOADS_PER_CAPTURE), rng).ravel())
    if loads.times is not None:  # some visits stall, so that silence alone does not mean a start
        stalls = mixing.random_gaps(_GAPS, loads.shape, rng) * (
            rng.random(len(loads)) < _PAUSED_SHARE
        )
        moments = mixing.durations(loads) * rng.random(len(loads))
        late = loads.times > np.repeat(moments, loads.lengths)
        loads = replace(loads, times=loads.times + late * np.repeat(stalls, loads.lengths))
    members = np.arange(len(loads)).reshape(count, _LOADS_PER_CAPTURE)
    durations = mixing.durations(loads)[members]
    overlaps = -durations * rng.random(members.shape)
    together = (rng.random(members.shape) < _OVERLAPPING_SHARE) & visits.has_times
    gaps = np.where(together, overlaps, mixing.random_gaps(_GAPS, members.shape, rng))
    starts = mixing.in_turn(loads, members, gaps)
    quiet_from = np.maximum.accumulate(starts + durations, axis=1)
    alone = np.column_stack([np.ones(count, bool), starts[:, 1:] > quiet_from[:, :-1]])
    return mixing.merge(loads, members, starts), alone.ravel()


def _start_features(objects: Objects, chosen: np.ndarray) -> Iterator[np.ndarray]:
    """Yield (features, objects) slots for a few chosen objects at a time.

    Model files store weights by slot.
    """
    sizes = np.stack([objects.sizes, log_bins(objects.sizes, 6), log_bins(objects.sizes, 1)])

    def time_bins(seconds: np.ndarray, steps: int = 1) -> np.ndarray:
        return log_bins(np.minimum(np.abs(seconds), _GAPS[1]) * 500, steps)

    def neighbours(values: np.ndarray, at: np.ndarray, step: int) -> np.ndarray:
        is_in_trace = objects.rows.take(at + step, mode="clip") == objects.rows[at]
        return values.take(at + step, axis=-1, mode="clip") * is_in_trace

    def features(at: np.ndarray) -> Iterator[list[np.ndarray]]:
        steps = [*range(8), *range(-4, 0)]  # so that each list below is indexed by the step
        exact, fine, rough = zip(*(neighbours(sizes, at, step) for step in steps), strict=True)
        pause = time_bins(objects.pauses[at])
        yield from ([np.zeros_like(at)], [pause], [time_bins(objects.pauses[at], 2)])
        yield [pause // 2, rough[0]]
        for step in range(-3, 6):
            yield from ([exact[step]], [fine[step]], [rough[step + later] for later in range(3)])
        for step in 1, 2, 3:
            yield from ([exact[0], exact[step]], [fine[0], fine[step]])
            yield [fine[-step], fine[-step - 1]]
        for step in -12, -4, 1, 2, 4, 12:
            elapsed = neighbours(objects.times, at, step) - objects.times[at]
            yield [np.sign(rough[0]), time_bins(elapsed)]

    for at in np.split(chosen, range(_OBJECTS_PER_BATCH, len(chosen), _OBJECTS_PER_BATCH)):
        hashes = [hashed(kind, columns) for kind, columns in enumerate(features(at))]
        yield np.array(hashes, np.uint16)  # the low bits, which give one of `FEATURE_SLOTS`
