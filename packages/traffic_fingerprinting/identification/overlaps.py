"""Naming the sites in traffic that is more than one load at a time."""

from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np
from scipy.sparse import csr_array

from traffic_fingerprinting.identification.identifier import FOREIGN, Identifier
from traffic_fingerprinting.identification.pieces import POSSIBLE_START, Piece, Survey
from traffic_fingerprinting.identification.verdict import NAMED, Candidate, Load
from traffic_fingerprinting.loads.crowd import runner_up
from traffic_fingerprinting.loads.matcher import Matcher

AMONG_OTHERS = "It was found among other traffic."
_WINDOW = 3  # visits' worth of marks
_WINDOWS_AT_ONCE = 1000
_BEYOND_DOUBT = 0.55  # two sites with this score are more than one page can pass for
_LEAST_CHANCE = 1e-3
_RECENCY = 4  # what a start loses, in log odds, for each visit's length that it lies back


@dataclass(frozen=True)
class Stretch:
    """Pieces whose loads may overlap, as the marks from `first` up to `end`."""

    pieces: list[Piece]
    first: int
    end: int
    oversize: bool  # more bytes, packets or seconds than one visit takes

    @property
    def is_foreign(self) -> bool:
        return all(piece.load.reason == FOREIGN for piece in self.pieces)


@dataclass(frozen=True)
class Sighting:
    """A site that scores above the threshold in the marks from `first` up to `end`."""

    site: int
    first: int
    end: int
    scores: np.ndarray  # of all sites


class Overlaps:
    def __init__(self, model: Identifier, survey: Survey, fpr: float, top: int) -> None:
        assert model.matcher_ and model.crowd_
        self.matcher: Matcher = model.matcher_
        self.limits, self.survey, self.top = model.limits_, survey, top
        self.threshold = model.crowd_.threshold(fpr)
        self.second = max(model.crowd_.second_, self.threshold)
        self.tokens = self.matcher.tokens(survey.marks)
        self.by_site: csr_array = self.matcher.weights_.T.tocsr()

    def sightings(self, stretches: list[Stretch]) -> list[list[Sighting]]:
        """For each stretch, strongest first. A single visit has none, nor has another tunnel."""
        windows = np.array(
            [(i, *span) for i, stretch in enumerate(stretches) for span in self._windows(stretch)]
        )
        found: list[list[Sighting]] = [[] for _ in stretches]
        crowded = [len(stretch.pieces) > 1 or stretch.oversize for stretch in stretches]
        for part in np.split(windows, range(_WINDOWS_AT_ONCE, len(windows), _WINDOWS_AT_ONCE)):
            scores = self.matcher.between(self.tokens, part[:, 1], part[:, 2])
            seconds = runner_up(scores)
            for row in np.flatnonzero(seconds > self.second).tolist():
                stretch = part[row, 0]
                crowded[stretch] |= self._holds_two(stretches[stretch], seconds[row])
            for row, site in np.argwhere(scores > self.threshold).tolist():
                stretch, first, end = part[row].tolist()
                found[stretch].append(Sighting(site, first, end, scores[row]))
        return [
            sorted(each, key=lambda x: -x.scores[x.site])
            if is_crowded and not stretch.is_foreign
            else []
            for stretch, each, is_crowded in zip(stretches, found, crowded, strict=True)
        ]

    def with_sightings(self, stretch: Stretch, sightings: list[Sighting]) -> list[Piece]:
        """The stretch's pieces, with a named one for each sighting that none of them explains."""
        pieces = {piece.mark: piece for piece in stretch.pieces}
        claimed: dict[str | None, list[tuple[int, int]]] = {}
        for piece, end in zip(stretch.pieces, [*pieces, stretch.end][1:], strict=True):
            claimed.setdefault(piece.load.label, []).append((piece.mark, end))
        added = []
        for sighting in sightings:
            spans = claimed.setdefault(self.matcher.sites_[sighting.site].item(), [])
            if any(first < sighting.end and sighting.first < end for first, end in spans):
                continue
            spans.append((sighting.first, sighting.end))
            middle, last = self._whereabouts(sighting)
            mark, load = self._likeliest_start(stretch, middle, pieces), self._load(sighting)
            end = int(self.survey.marks.packets[last]) + 1
            if mark in pieces and not pieces[mark].load.label:
                end = end if stretch.oversize else max(end, pieces[mark].end)
                pieces[mark] = replace(pieces[mark], end=end, load=load)
            else:
                added.append(Piece(mark, self.survey.packet_at(mark), end, load))
        return sorted([*pieces.values(), *added], key=lambda piece: piece.first)

    def _holds_two(self, stretch: Stretch, second: float) -> bool:
        """Whether a second site's score shows a second load in what looks like one visit.

        An unknown page that shares files with two monitored ones scores a little for both.
        """
        reopens = (self.survey.opens[stretch.first + 1 : stretch.end] > POSSIBLE_START).any()
        return bool(second > _BEYOND_DOUBT or stretch.pieces[0].load.label or reopens)

    def _windows(self, stretch: Stretch) -> Iterator[tuple[int, int]]:
        """Spans of marks, of which one holds the whole of any usual load, and not much more."""
        times = self.survey.marks.times[stretch.first : stretch.end]
        marks, seconds, first = self.limits.marks_, self.limits.seconds_, 0
        while True:
            ahead = np.searchsorted(times, times[first] + [seconds, _WINDOW * seconds])
            end = max(min(first + _WINDOW * marks, ahead[1]), first + 1)
            yield stretch.first + first, stretch.first + end
            if end == len(times):
                return
            first = max(min(first + marks, ahead[0]), first + 1)

    def _whereabouts(self, sighting: Sighting) -> tuple[int, int]:
        """The marks by which half, and nine tenths, of the site's score has come."""
        weights, site = self.by_site, sighting.site
        own = slice(weights.indptr[site], weights.indptr[site + 1])
        edges = self.tokens.indptr[sighting.first : sighting.end + 1]
        held = self.tokens.indices[edges[0] : edges[-1]]
        places = np.searchsorted(weights.indices[own][:-1], held)
        gains = np.maximum(weights.data[own][places], 0) * (weights.indices[own][places] == held)
        so_far = np.cumsum(gains**2)
        at = edges[0] + np.searchsorted(so_far, so_far[-1] * np.array([0.5, 0.9]))
        middle, last = sighting.first + np.searchsorted(edges, at, side="right") - 1
        return int(middle), int(last)

    def _likeliest_start(self, stretch: Stretch, middle: int, pieces: dict[int, Piece]) -> int:
        """The mark that looks most like an opening, shortly before the `middle` of a load."""
        marks = np.arange(max(stretch.first, middle - 2 * self.limits.marks_), middle + 1)
        chances = self.survey.opens[marks]
        for place, mark in enumerate(marks.tolist()):
            if mark in pieces and pieces[mark].load.label:
                chances[place] = 0
            elif mark == stretch.first and not stretch.oversize:
                chances[place] = 1
        times = self.survey.marks.times
        earlier = (times[middle] - times[marks]) / self.limits.seconds_
        return int(marks[np.argmax(np.log(chances + _LEAST_CHANCE) - _RECENCY * earlier)])

    def _load(self, sighting: Sighting) -> Load:
        scores = sighting.scores
        rivals = np.argsort(-scores, kind="stable")
        ranked = [sighting.site, *rivals[scores[rivals] <= self.threshold][: self.top - 1]]
        shares = np.clip(scores[ranked], 0, 1).tolist()
        candidates = tuple(map(Candidate, self.matcher.sites_[ranked].tolist(), shares))
        evidence = scores[sighting.site].item()
        return Load(NAMED, candidates, evidence, self.threshold, reason=AMONG_OTHERS)
