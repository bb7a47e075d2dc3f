"""Cutting traces where loads seem to start, and joining again what was one load."""

from dataclasses import dataclass, replace
from itertools import groupby, pairwise
from typing import Self

import numpy as np

from traffic_fingerprinting.identification.identifier import Identifier
from traffic_fingerprinting.identification.verdict import Load
from traffic_fingerprinting.loads import scenes
from traffic_fingerprinting.loads.marks import Marks
from traffic_fingerprinting.traces import TraceSet

POSSIBLE_START, _SURE = 0.2, 0.6  # chances that a load starts
_CLOSEST = 3  # marks between two starts
_LOOSEST_RATE = 0.05  # a looser one names fragments too, and must not keep them apart
_PLAIN_EVIDENCE = 0.5  # stands in for a model that has no threshold
_GAIN, _LOSS = 0.1, 0.2  # of evidence, by joining across a sure start and across another cut
_ROUNDS = 6


@dataclass(frozen=True, eq=False)
class Survey:
    """Traces, none of them empty, with what is known of each packet and each mark."""

    traces: TraceSet
    times: np.ndarray  # (packets,) as the model counts them: evenly, if it learned no times
    gaps: np.ndarray  # (packets,)
    volumes: np.ndarray  # (packets + 1,) bytes so far
    marks: Marks
    opens: np.ndarray  # (marks,) the chance that a load starts here
    alone: np.ndarray  # (marks,) the chance that one starts here with no other under way

    @classmethod
    def of(cls, model: Identifier, traces: TraceSet) -> Self:
        seen = traces if model.limits_.has_times_ else replace(traces, times=None)
        marks = model.matcher_.marks(seen) if model.matcher_ else Marks.of(seen)
        opens, alone = model.onsets_.chances(marks) if model.onsets_ else np.zeros((2, len(marks)))
        volumes = np.append(0, np.cumsum(np.abs(traces.sizes), dtype=np.int64))
        return cls(traces, scenes.clock(seen), scenes.gaps(seen), volumes, marks, opens, alone)

    def packet_at(self, mark: int) -> int:
        """The packet that follows the longest silence before this mark."""
        first = self.marks.packets[mark - 1] + 1 if mark else 0
        return int(first + self.gaps[first : self.marks.packets[mark] + 1].argmax())

    def moment(self, packet: int) -> float:
        """Seconds into its trace or, without times, packets."""
        times = self.traces.times
        return round(self.times[packet] / scenes.TICK) if times is None else times[packet].item()

    def judge(
        self, model: Identifier, edges: list[tuple[int, int]], fpr: float, top: int
    ) -> list[Load]:
        """A verdict on each run of packets, taken as one visit."""
        with model.attack_.trusting_direction():
            return model.judge(self._spans(edges), fpr, top)

    def _spans(self, edges: list[tuple[int, int]]) -> TraceSet:
        firsts, ends = np.array(edges).T
        lengths = ends - firsts
        offsets = np.append(0, np.cumsum(lengths))
        at = np.arange(offsets[-1]) + np.repeat(firsts - offsets[:-1], lengths)
        times = (self.times[at] - np.repeat(self.times[firsts], lengths)).round(6)
        blank = np.zeros(len(edges), str)
        return TraceSet(
            self.traces.sizes[at],
            times if self.traces.has_times else None,
            offsets,
            self.traces.unit,
            blank,
            blank,
            self.traces.resolution,
        )


@dataclass(frozen=True)
class Piece:
    """A run of packets, judged as one visit."""

    mark: int  # its first
    first: int
    end: int
    load: Load


def cut(
    model: Identifier, survey: Survey, fpr: float, top: int, silence: float = np.inf
) -> list[Piece]:
    """All packets, in order, as the pieces that are best judged apart.

    No piece spans two traces, or a pause longer than `silence`.
    """
    judged: dict[tuple[int, int], Load] = {}

    def judge(edges: list[tuple[int, int]]) -> list[Load]:
        if new := [span for span in edges if span not in judged]:
            judged.update(zip(new, survey.judge(model, new, fpr, top), strict=True))
        return [judged[span] for span in edges]

    marks = _cuts(model, survey, silence)
    edges = list(pairwise([*map(survey.packet_at, marks), len(survey.times)]))
    pieces = [
        Piece(m, *span, load) for m, span, load in zip(marks, edges, judge(edges), strict=True)
    ]
    joiner = _Joiner(model, survey, naming_level(model, fpr), silence)
    for _ in range(_ROUNDS):
        places = [i for i, pair in enumerate(pairwise(pieces)) if joiner.may_join(*pair)]
        wholes = judge([(pieces[i].first, pieces[i + 1].end) for i in places])
        joined: dict[int, Load] = {}
        for i, whole in sorted(zip(places, wholes, strict=True), key=lambda x: -x[1].evidence):
            if not {i - 1, i + 1} & joined.keys() and joiner.joins(whole, *pieces[i : i + 2]):
                joined[i] = whole
        if not joined:
            break
        pieces = [
            replace(piece, end=pieces[i + 1].end, load=joined[i]) if i in joined else piece
            for i, piece in enumerate(pieces)
            if i - 1 not in joined
        ]
    # A visit with several pauses may be known only as a whole.
    traces = [list(own) for _, own in groupby(pieces, lambda piece: survey.marks.rows[piece.mark])]
    places = [i for i, own in enumerate(traces) if len(own) > 2 and joiner.may_join(*own)]
    wholes = judge([(traces[i][0].first, traces[i][-1].end) for i in places])
    for i, whole in zip(places, wholes, strict=True):
        if joiner.joins(whole, *traces[i]):
            traces[i] = [replace(traces[i][0], end=traces[i][-1].end, load=whole)]
    return [piece for own in traces for piece in own]


def naming_level(model: Identifier, fpr: float) -> float:
    """The evidence at which a piece counts as a load of its best site."""
    calibration = model.calibration_
    return calibration.threshold(min(fpr, _LOOSEST_RATE)) if calibration.sites_ else _PLAIN_EVIDENCE


def is_sure_start(survey: Survey, piece: Piece) -> bool:
    return bool(survey.opens[piece.mark] >= _SURE)


def _cuts(model: Identifier, survey: Survey, silence: float) -> list[int]:
    pauses = survey.marks.pauses
    forced = pauses > min(model.limits_.long_pause_, silence)
    chances = np.where(forced, np.inf, survey.opens)
    peak = chances > POSSIBLE_START
    for step in range(1, _CLOSEST):
        peak[step:] &= chances[step:] > chances[:-step]
        peak[:-step] &= chances[:-step] >= chances[step:]
    return np.flatnonzero(peak | forced).tolist()


@dataclass(frozen=True)
class _Joiner:
    """Whether neighbouring pieces are one load."""

    model: Identifier
    survey: Survey
    level: float
    silence: float

    def may_join(self, *pieces: Piece) -> bool:
        pause = max(self.survey.gaps[piece.first] for piece in pieces[1:])
        if np.isinf(pause) or pause > self.silence:
            return False
        sites = self._sites(*pieces)
        if len(set(sites)) > 1 or (len(sites) > 1 and self._has_sure_start(pieces)):
            return False
        volume = self.survey.volumes[pieces[-1].end] - self.survey.volumes[pieces[0].first]
        return volume <= self.model.limits_.most_bytes_ or not self._has_break(pieces)

    def joins(self, whole: Load, *pieces: Piece) -> bool:
        sites = self._sites(*pieces)
        best = max(piece.load.evidence for piece in pieces)
        if whole.evidence <= self.level:
            stalled = whole.evidence > best - _GAIN and not self._has_sure_start(pieces)
            return not sites and (stalled or not self._has_break(pieces))
        needed = best + _GAIN if sites and self._has_sure_start(pieces) else best - _LOSS
        return whole.evidence > needed and set(sites) <= {whole.candidates[0].label}

    def _sites(self, *pieces: Piece) -> list[str]:
        loads = (piece.load for piece in pieces)
        return [load.candidates[0].label for load in loads if load.evidence > self.level]

    def _has_sure_start(self, pieces: tuple[Piece, ...]) -> bool:
        return any(is_sure_start(self.survey, piece) for piece in pieces[1:])

    def _has_break(self, pieces: tuple[Piece, ...]) -> bool:
        pause = max(self.survey.gaps[piece.first] for piece in pieces[1:])
        return pause > self.model.limits_.pause_ or self._has_sure_start(pieces)
