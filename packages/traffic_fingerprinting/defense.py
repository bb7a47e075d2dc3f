"""What all defenses share: seeding, checks, the overheads, and keeping the dummies a secret."""

import traceback
from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from forensic_core import plugins, progress
from forensic_core.errors import NotApplicable, UserError
from forensic_core.estimator import Method
from traffic_fingerprinting.delivery import Undelivered, delivered
from traffic_fingerprinting.traces import Trace, TraceSet, Unit


@dataclass(frozen=True, eq=False)
class Defended:
    """Defended traffic. An attacker is given `traces` and nothing else.

    Attributes:
        real: (packets,) whether each packet carries real data.
        bandwidth_overhead: Extra bytes over original bytes, across the set.
        time_overhead: The same for the time to the last real packet; 0 without times.
    """

    traces: TraceSet
    real: np.ndarray
    bandwidth_overhead: float
    time_overhead: float


@dataclass(kw_only=True)
class Defense(Method, ABC):
    """A simulated countermeasure. Subclasses write `_defend`, and see no empty trace.

    The first line of a subclass's docstring describes it in reports.
    """

    needs_sizes: ClassVar[bool] = False
    needs_times: ClassVar[bool] = False

    @abstractmethod
    def _defend(
        self, trace: Trace, unit: Unit, rng: np.random.Generator
    ) -> tuple[Trace, np.ndarray]:
        """One trace as it would be on the wire, and which of its packets are real."""

    @classmethod
    def summary(cls) -> str:
        """What the defense does, in a line."""
        line = (cls.__doc__ or "").strip().partition("\n")[0]
        written = line and not line.startswith(f"{cls.__name__}(")  # as `dataclass` makes one up
        return line if written else f"Your own defense, from the module {cls.__module__}."

    def apply(self, traces: TraceSet, seed: int = 0) -> Defended:
        """Defend each trace. Output that is malformed, loses data or sends it early is refused."""
        if self.needs_sizes and not traces.has_sizes:
            raise NotApplicable("changes packet sizes, and these traces hold directions only")
        if self.needs_times and not traces.has_times:
            raise NotApplicable("needs packet times, and these traces have none")
        rng = np.random.default_rng(seed)
        sent, real, seconds, delay = [], [np.ones(0, bool)], 0.0, 0.0
        for trace, name in zip(progress.track(traces, "Defending"), traces.names, strict=True):
            if not len(trace.sizes):
                sent.append(trace)
                continue
            (sizes, times), carrying = self._checked(trace, name, traces.unit, rng)
            if trace.times is not None and times is not None:
                seconds += trace.times[-1]
                delay += max(times[carrying][-1] - trace.times[-1], 0)
                # An eavesdropper's clock starts with the first packet, however late that is.
                times = times + (trace.times[0] - times[0])
            sent.append(Trace(sizes, times))
            real.append(carrying)
        # In a binned set, a size off the grid would give a dummy away.
        seen = traces.with_packets(sent).binned(traces.resolution)
        before, after = (np.abs(each.sizes).sum() for each in (traces, seen))
        return Defended(
            traces=seen,
            real=np.concatenate(real),
            bandwidth_overhead=float(after / before - 1) if before else 0.0,
            time_overhead=float(delay / seconds) if seconds else 0.0,
        )

    def _checked(
        self, trace: Trace, name: str, unit: Unit, rng: np.random.Generator
    ) -> tuple[Trace, np.ndarray]:
        # A defense that writes to its input must not change the set that it is compared with.
        copy = Trace(trace.sizes.copy(), None if trace.times is None else trace.times.copy())
        culprit = f"On the trace {name}, the defense {type(self).__name__}"
        try:
            output = self._defend(copy, unit, rng)
        except Exception as error:
            if isinstance(error, UserError) or not plugins.is_plugin(type(self)):
                raise
            untimed = " These traces have no times." if trace.times is None else ""
            raise UserError(f"{culprit} raised {self._located(error)}.{untimed}") from error
        try:
            return delivered(trace, output, unit)
        except Undelivered as fault:
            raise UserError(f"{culprit} {fault}.") from None

    def _located(self, error: Exception) -> str:
        """An error, with the last line of the plug-in's own module that it passed through."""
        places = [
            f" at line {line} of {frame.f_code.co_filename}"
            for frame, line in traceback.walk_tb(error.__traceback__)
            if frame.f_globals.get("__name__") == type(self).__module__
        ]
        return f"{type(error).__name__}{''.join(places[-1:])}: {str(error).rstrip('. ')}"
