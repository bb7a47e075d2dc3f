"""Every page load in a capture, with a verdict on each."""

from dataclasses import replace
from itertools import pairwise

import numpy as np

from forensic_core.predictions import UNMONITORED
from traffic_fingerprinting.capture.visits import SHORTEST_VISIT
from traffic_fingerprinting.identification.identifier import Identifier
from traffic_fingerprinting.identification.overlaps import AMONG_OTHERS, Overlaps, Stretch
from traffic_fingerprinting.identification.pieces import (
    Piece,
    Survey,
    cut,
    is_sure_start,
    naming_level,
)
from traffic_fingerprinting.identification.threshold import DEFAULT_FPR
from traffic_fingerprinting.identification.verdict import UNSURE, Load
from traffic_fingerprinting.traces import TraceSet

MIXED = "It is mixed with other traffic, in which a monitored site could hide."
_LONGER = 3  # times the seconds of a long visit


def find_loads(
    model: Identifier,
    traces: TraceSet,
    fpr: float = DEFAULT_FPR,
    top: int = 5,
    silence: float | None = None,
) -> list[list[Load]]:
    """For each trace, its loads in the order of their starts: at least one.

    A pause longer than `silence` always ends a load.
    """
    filled = traces.without_empty()
    if not len(filled):
        return [[load] for load in model.judge(traces, fpr, top)]
    model.attack_.check(filled)
    survey = Survey.of(model, filled)
    pieces = cut(model, survey, fpr, top, silence or np.inf)
    level = naming_level(model, fpr)
    stretches = _stretches(model, survey, pieces, level)
    found = [stretch.pieces for stretch in stretches]
    if model.matcher_ and model.crowd_:
        overlaps = Overlaps(model, survey, fpr, top)
        found = list(map(overlaps.with_sightings, stretches, overlaps.sightings(stretches)))
    found = _without_doubtful_cuts(model, survey, stretches, found, fpr, top)
    by_trace: list[list[Piece]] = [[] for _ in range(len(filled))]
    naming = model.calibration_.threshold(fpr)
    for stretch, own in zip(stretches, found, strict=True):
        if len(own) > 1 or stretch.oversize:
            own = [_unsure_if_dismissed(piece, naming) for piece in own]
        by_trace[survey.marks.rows[stretch.first]] += own
    loads = (_as_loads(model, survey, own, level) for own in by_trace)
    return [
        next(loads) if length else model.judge(traces[row : row + 1], fpr, top)
        for row, length in enumerate(traces.lengths)
    ]


def _stretches(
    model: Identifier, survey: Survey, pieces: list[Piece], level: float
) -> list[Stretch]:
    """Group the pieces between the points at which every load has ended."""
    limits = model.limits_

    def ends_all(one: Piece, other: Piece) -> bool:
        return (
            survey.gaps[other.first] > limits.pause_
            or survey.alone[other.mark] > 0.5
            or min(one.load.evidence, other.load.evidence) > max(level, 0.8)
        )

    walls = [i + 1 for i, pair in enumerate(pairwise(pieces)) if ends_all(*pair)]
    stretches = []
    for first, end in pairwise([0, *walls, len(pieces)]):
        head, tail = pieces[first], pieces[end - 1]
        busy = np.minimum(survey.gaps[head.first + 1 : tail.end], limits.long_pause_).sum()
        volume = survey.volumes[tail.end] - survey.volumes[head.first]
        oversize = (
            volume > limits.most_bytes_
            or tail.end - head.first > limits.most_packets_
            or busy > _LONGER * limits.seconds_
        )
        last = pieces[end].mark if end < len(pieces) else len(survey.marks)
        stretches.append(Stretch(pieces[first:end], head.mark, last, bool(oversize)))
    return stretches


def _without_doubtful_cuts(
    model: Identifier,
    survey: Survey,
    stretches: list[Stretch],
    found: list[list[Piece]],
    fpr: float,
    top: int,
) -> list[list[Piece]]:
    """One visit's worth of traffic with no name in it is one load.

    An unknown page's further connections look just like the openings of other loads.
    """
    doubtful = {
        place: (own[0].first, own[-1].end)
        for place, (stretch, own) in enumerate(zip(stretches, found, strict=True))
        if len(own) > 1 and not (stretch.oversize or any(piece.load.label for piece in own))
    }
    if not doubtful:
        return found
    wholes = dict(zip(doubtful, survey.judge(model, [*doubtful.values()], fpr, top), strict=True))
    return [
        [replace(own[0], end=own[-1].end, load=wholes[place])] if place in wholes else own
        for place, own in enumerate(found)
    ]


def _unsure_if_dismissed(piece: Piece, naming: float) -> Piece:
    if piece.load.verdict != UNMONITORED:
        return piece
    return replace(piece, load=replace(piece.load, verdict=UNSURE, threshold=naming, reason=MIXED))


def _as_loads(model: Identifier, survey: Survey, pieces: list[Piece], level: float) -> list[Load]:
    """One trace's pieces, without keep-alives and the like, unless nothing else is there."""

    def volume(piece: Piece) -> int:
        return survey.volumes[piece.end] - survey.volumes[piece.first]

    def is_load(piece: Piece) -> bool:
        if piece.load.reason == AMONG_OTHERS:
            return True
        stands_out = piece.load.label and piece.load.evidence > level
        is_large = volume(piece) >= model.limits_.least_bytes_
        is_long = piece.end - piece.first >= SHORTEST_VISIT
        return is_long and bool(stands_out or is_large or is_sure_start(survey, piece))

    return [
        replace(piece.load, start=survey.moment(piece.first), end=survey.moment(piece.end - 1))
        for piece in list(filter(is_load, pieces)) or [max(pieces, key=volume)]
    ]
