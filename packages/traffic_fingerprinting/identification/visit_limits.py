"""What one visit looked like in training, so that several are never taken for one."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from forensic_core.errors import UserError
from forensic_core.estimator import Method
from traffic_fingerprinting.capture.visits import longest_pause
from traffic_fingerprinting.traces import Trace, TraceSet

_MARGIN = 1.5
_HARMLESS_PAUSE, _SUSPECT_PAUSE = 2.0, 5.0  # seconds


@dataclass(kw_only=True)
class VisitLimits(Method):
    def fit(self, traces: TraceSet) -> Self:
        totals = traces.sums(np.abs(traces.sizes))
        self.least_bytes_ = float(np.quantile(totals, 0.02)) / 2
        pauses = [longest_pause(trace, self.least_bytes_) for trace in traces]
        self.pause_ = max(_HARMLESS_PAUSE, _MARGIN * float(np.quantile(pauses, 0.99)))
        self.most_bytes_: dict[str, float] = {}
        for label, total in zip(traces.labels.tolist(), totals.tolist(), strict=True):
            self.most_bytes_[label] = max(total, self.most_bytes_.get(label, 0))
        return self

    def refuse_several(self, trace: Trace) -> None:
        if (pause := longest_pause(trace, self.least_bytes_)) > self.pause_:
            raise UserError(
                f"This looks like several visits: it pauses for {pause:.1f} s, far longer than "
                f"those of training. Add --split {self.pause_:.1f} for a verdict on each, "
                "or --whole if it is one."
            )

    def doubts(self, trace: Trace, site: str) -> list[str]:
        """Lesser signs that a trace given to `site` holds more than one visit."""
        signs = []
        if (ratio := np.abs(trace.sizes).sum() / self.most_bytes_[site]) > _MARGIN:
            signs.append(f"it is {ratio:.1f} times the largest training visit to {site}")
        if (pause := longest_pause(trace, self.least_bytes_)) > _SUSPECT_PAUSE:
            signs.append(f"it pauses for {pause:.1f} s")
        return [f"This may be several visits: {' and '.join(signs)}."] if signs else []
