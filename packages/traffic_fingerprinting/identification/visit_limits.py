"""How long and how large one visit was in training."""

import math
from dataclasses import dataclass
from typing import ClassVar, Self

import numpy as np

from forensic_core.estimator import Method, State
from traffic_fingerprinting.capture.visits import longest_pause
from traffic_fingerprinting.loads import scenes
from traffic_fingerprinting.loads.marks import Marks
from traffic_fingerprinting.traces import TraceSet

_MARGIN = 1.5
_HARMLESS_PAUSE = 2.0  # seconds


@dataclass(kw_only=True)
class VisitLimits(Method):
    version: ClassVar[int] = 2

    @classmethod
    def migrate(cls, version: int, settings: State, learned: State) -> tuple[State, State]:
        if version == 1:
            learned["most_bytes_"] = _MARGIN * max(learned["most_bytes_"].values())
            learned |= {"long_pause_": learned["pause_"], "seconds_": math.inf, "marks_": 0}
            learned |= {"has_times_": True, "most_packets_": math.inf}
        return settings, learned

    def fit(self, visits: TraceSet, marks: Marks) -> Self:
        self.has_times_ = visits.has_times
        totals = visits.sums(np.abs(visits.sizes))
        self.least_bytes_ = float(np.quantile(totals, 0.02)) / 2
        self.most_bytes_ = _MARGIN * float(np.quantile(totals, 0.99))
        self.most_packets_ = _MARGIN * float(np.quantile(visits.lengths, 0.99))
        pauses = [longest_pause(visit, self.least_bytes_) for visit in visits]
        #: A pause that a visit may hold, and one that it hardly ever does.
        self.long_pause_ = max(_HARMLESS_PAUSE, float(np.quantile(pauses, 0.75)))
        self.pause_ = max(_HARMLESS_PAUSE, _MARGIN * float(np.quantile(pauses, 0.99)))
        self.seconds_ = max(float(np.quantile(scenes.durations(visits), 0.95)), scenes.TICK)
        self.marks_ = math.ceil(np.quantile(np.bincount(marks.rows), 0.9))
        return self
