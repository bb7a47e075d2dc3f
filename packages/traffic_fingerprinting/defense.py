"""The base class of defenses, which seeds them, checks their output and measures overheads."""

import traceback
from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np

from forensic_core import plugins, progress
from forensic_core.errors import NotApplicable, UserError
from forensic_core.estimator import Method
from traffic_fingerprinting.traces import Trace, TraceSet, Unit

#: Seconds by which data may seem to leave early, as when a defense rounds its times.
TIME_TOLERANCE = 1e-3
_MAX_SIZE = 2**31 - 1


@dataclass(frozen=True, eq=False)
class Defended:
    """The output of a defense. An attacker is given `traces` and nothing else.

    Attributes:
        real: (packets,) whether each packet carries real data.
        bandwidth_overhead: Extra bytes over original bytes, across the set, without headers.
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
        """Return one trace as it would be on the wire, and a mask of its real packets."""

    @property
    def stages(self) -> list["Defense"]:
        """The defenses that this one applies in turn: itself, unless it is a combination."""
        return [self]

    def summary(self) -> str:
        """Return what the defense does, in one line."""
        kind = type(self)
        line = (kind.__doc__ or "").strip().partition("\n")[0]
        written = line and not line.startswith(f"{kind.__name__}(")  # as `dataclass` makes one up
        return line if written else f"Your own defense, from the module {kind.__module__}."

    def apply(self, traces: TraceSet, seed: int = 0) -> Defended:
        """Defend each trace, with random draws that follow `seed`.

        Raises:
            NotApplicable: The traces lack sizes or times that the defense needs.
            UserError: A plug-in failed, or its output is malformed, loses data or sends it early.
        """
        if any(stage.needs_sizes for stage in self.stages) and not traces.has_sizes:
            raise NotApplicable("changes packet sizes, and these traces hold directions only")
        if any(stage.needs_times for stage in self.stages) and not traces.has_times:
            raise NotApplicable("needs packet times, and these traces have none")
        rng = np.random.default_rng(seed)
        sent, masks, seconds, delay = [], [np.ones(0, bool)], 0.0, 0.0
        for trace, name in zip(progress.track(traces, "Defending"), traces.names, strict=True):
            if not len(trace.sizes):
                sent.append(trace)
                continue
            try:
                (sizes, times), real = self._defend_checked(trace, traces.unit, rng)
            except InvalidOutput as error:
                raise UserError(f"On the trace {name}, {error}") from error.__cause__
            if trace.times is not None and times is not None:
                seconds += trace.times[-1]
                delay += max(times[real][-1] - trace.times[-1], 0)
                # An eavesdropper's clock starts with the first packet, however late that is.
                times = times + (trace.times[0] - times[0])
            sent.append(Trace(sizes, times))
            masks.append(real)
        # In a binned set, a size off the grid would give a dummy away.
        seen = traces.with_packets(sent).binned(traces.resolution)
        before, after = (np.abs(each.sizes).sum() for each in (traces, seen))
        return Defended(
            traces=seen,
            real=np.concatenate(masks),
            bandwidth_overhead=float(after / before - 1) if before else 0.0,
            time_overhead=float(delay / seconds) if seconds else 0.0,
        )

    def _defend_checked(
        self, trace: Trace, unit: Unit, rng: np.random.Generator
    ) -> tuple[Trace, np.ndarray]:
        """Call `_defend` and, for a plug-in, check its output. The tests check the built-ins."""
        if not plugins.is_plugin(type(self)):
            return self._defend(trace, unit, rng)
        # A defense that writes to its input must not change the set that it is compared with.
        copy = Trace(trace.sizes.copy(), None if trace.times is None else trace.times.copy())
        subject = f"the defense {type(self).__name__}"
        try:
            return check_output(trace, self._defend(copy, unit, rng), unit)
        except UserError:
            raise
        except InvalidOutput as error:
            raise InvalidOutput(f"{subject} {error}.") from None
        except Exception as error:
            hint = " These traces have no times." if trace.times is None else ""
            raise InvalidOutput(f"{subject} raised {self._describe(error)}.{hint}") from error

    def _describe(self, error: Exception) -> str:
        """Return an error's text, with the last line of the plug-in that it passed through."""
        lines = [
            f" at line {line} of {frame.f_code.co_filename}"
            for frame, line in traceback.walk_tb(error.__traceback__)
            if frame.f_globals.get("__name__") == type(self).__module__
        ]
        return f"{type(error).__name__}{''.join(lines[-1:])}: {str(error).rstrip('. ')}"


class InvalidOutput(Exception):
    """A fault in a defense's output. The message continues a sentence that names the defense."""


def check_output(original: Trace, output: Any, unit: Unit) -> tuple[Trace, np.ndarray]:
    """Return a defense's output in time order, and a mask of the packets that carry real data.

    The output is `(sizes, times)`, `(sizes, times, real)` or `(trace, real)`. Where `real` is not
    given, data is taken to travel in the first packets that could hold it.
    """
    sizes, times, real = _unpack(output)
    sizes = _checked_sizes(sizes, unit)
    marked = np.ones(len(sizes), bool) if real is None else _checked_mask(real, len(sizes))
    if original.times is None:
        times = None
    elif times is None:
        raise InvalidOutput("returns no times, though the traces have them")
    else:
        times = _numbers(times, "times", len(sizes))
        order = np.argsort(times, kind="stable")
        sizes, times, marked = sizes[order], times[order], marked[order]
    needed = np.zeros(len(sizes), bool)
    for sign, direction in (1, "outgoing"), (-1, "incoming"):
        data, carriers = original.sizes * sign > 0, marked & (sizes * sign > 0)
        amounts, capacity = np.abs(original.sizes[data]), np.abs(sizes[carriers])
        if capacity.sum() < amounts.sum():
            raise InvalidOutput(
                f"loses data: its real packets hold {capacity.sum():,} of the {amounts.sum():,} "
                f"{direction} {'cells' if unit == 'cell' else 'bytes'}"
            )
        first = np.zeros(len(amounts), int)
        if original.times is not None:
            first = np.searchsorted(times[carriers], original.times[data] - TIME_TOLERANCE)
        ends = _end_offsets(amounts, capacity, first)
        if ends.max(initial=0) > capacity.sum():
            raise InvalidOutput(f"sends {direction} data before the page produced it")
        if real is None:
            needed[carriers] = _carries_data(capacity, ends - amounts, ends)
    return Trace(sizes, times), needed if real is None else marked


def _end_offsets(amounts: np.ndarray, capacity: np.ndarray, first: np.ndarray) -> np.ndarray:
    """Return the byte offset at which each piece of data ends, in the packets laid end to end.

    A piece begins after the one before it, and no sooner than its `first` packet.
    """
    queued = np.cumsum(amounts)
    earliest = np.append(0, np.cumsum(capacity))[first]
    return np.maximum.accumulate(earliest - (queued - amounts)) + queued


def _carries_data(capacity: np.ndarray, starts: np.ndarray, ends: np.ndarray) -> np.ndarray:
    """Return a mask of the packets that overlap a piece of data."""
    edges = np.cumsum(capacity)
    return np.searchsorted(starts, edges) > np.searchsorted(ends, edges - capacity, side="right")


def _unpack(output: Any) -> tuple[Any, Any, Any]:
    match output:
        case (tuple([sizes, times]), real) if np.ndim(sizes):
            return sizes, times, real
        case (sizes, times, real):
            return sizes, times, real
        case (sizes, times):
            return sizes, times, None
    raise InvalidOutput(
        f"must return (sizes, times) or (sizes, times, real), and gave a {type(output).__name__}"
    )


def _numbers(values: Any, what: str, count: int | None = None) -> np.ndarray:
    try:
        array = np.asarray(values, dtype=float)
    except (TypeError, ValueError):
        raise InvalidOutput(f"returns {what} that are not numbers") from None
    if array.ndim != 1 or count not in (None, len(array)):
        found = f"{len(array):,} for {count:,} sizes" if array.ndim == 1 else "no flat array"
        raise InvalidOutput(f"must return one of its {what} for each packet, and gave {found}")
    if not np.isfinite(array).all():
        raise InvalidOutput(f"returns {what} that are infinite or not a number")
    return array


def _checked_sizes(values: Any, unit: Unit) -> np.ndarray:
    sizes = _numbers(values, "sizes")
    lengths = np.abs(sizes)
    if len(odd := sizes[(lengths < 1) | (lengths > _MAX_SIZE) | (sizes != np.rint(sizes))]):
        raise InvalidOutput(
            f"returns a size of {odd[0]:g}, where a size is a whole number other than 0, "
            "positive when outgoing, and comes before the times"
        )
    if unit == "cell" and (lengths != 1).any():
        raise InvalidOutput(f"returns a size of {lengths.max():g} among cells, which are 1 or -1")
    return sizes.astype(np.int64)


def _checked_mask(values: Any, count: int) -> np.ndarray:
    marks = _numbers(values, "marks of real packets", count)
    if ((marks != 0) & (marks != 1)).any():
        raise InvalidOutput("must mark each packet as real with True or 1, or else with False or 0")
    return marks == 1
