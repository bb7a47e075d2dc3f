"""What all defenses share: seeding, the overheads, and keeping the dummies a secret."""

from abc import abstractmethod
from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from forensic_core.errors import NotApplicable
from forensic_core.estimator import Method
from traffic_fingerprinting.traces import Trace, TraceSet, Unit


@dataclass(frozen=True, eq=False)
class Defended:
    """Defended traffic. An attacker is given `traces` and nothing else."""

    traces: TraceSet
    real: np.ndarray  # (packets,) bool: the packet carries real data
    bandwidth_overhead: float  # extra bytes over original bytes, across the set
    time_overhead: float  # the same for the time to the last real packet; 0 without times


@dataclass(kw_only=True)
class Defense(Method):
    """A simulated countermeasure. Subclasses write `_defend`, and see no empty trace."""

    needs_sizes: ClassVar[bool] = False
    needs_times: ClassVar[bool] = False

    @abstractmethod
    def _defend(
        self, trace: Trace, unit: Unit, rng: np.random.Generator
    ) -> tuple[Trace, np.ndarray]:
        """One trace as it would be on the wire, in time order, and which packets are real."""

    def apply(self, traces: TraceSet, seed: int = 0) -> Defended:
        if self.needs_sizes and not traces.has_sizes:
            raise NotApplicable("changes packet sizes, and these traces hold directions only")
        if self.needs_times and not traces.has_times:
            raise NotApplicable("needs packet times, and these traces have none")
        rng = np.random.default_rng(seed)
        results = [
            self._defend(trace, traces.unit, rng) if len(trace.sizes) else (trace, np.ones(0, bool))
            for trace in traces
        ]
        # In a binned set, a size off the grid would give a dummy away.
        seen = TraceSet.from_traces(
            (trace for trace, _ in results),
            unit=traces.unit,
            labels=traces.labels,
            names=traces.names,
        ).binned(traces.resolution)
        return Defended(
            traces=seen,
            real=np.concatenate([np.ones(0, bool), *(real for _, real in results)]),
            bandwidth_overhead=_growth(np.abs(traces.sizes).sum(), np.abs(seen.sizes).sum()),
            time_overhead=_growth(
                sum(_last_time(trace, slice(None)) for trace in traces),
                sum(_last_time(trace, real) for trace, real in results),
            ),
        )


def _last_time(trace: Trace, packets: np.ndarray | slice) -> float:
    return 0.0 if trace.times is None else trace.times[packets].max(initial=0.0)


def _growth(before: float, after: float) -> float:
    return float(after / before - 1) if before else 0.0
