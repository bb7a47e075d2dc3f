"""The base class and helpers of the defenses that shape timing.

They were designed for Tor, whose cells all look alike. On traces with sizes, they therefore cut
and pad real data to one size, or else a dummy's size would give it away.
"""

from abc import abstractmethod
from dataclasses import dataclass
from typing import ClassVar, NamedTuple

import numpy as np
from numba import njit

from forensic_core.errors import NotApplicable, UserError
from traffic_fingerprinting.defense import Defense
from traffic_fingerprinting.traces import Trace, Unit

MAX_SECONDS = 3600
MAX_PACKETS = 10_000_000
_FINE, _COARSE = (1e3, 1e4, 1e5, 1e6), (1.0, 1e1, 1e2)  # clock ticks a second
_BY_CHANCE = 1e-6  # how unlikely times must be to fall on a coarse clock's ticks by chance


class Schedule(NamedTuple):
    """When one side sends its real packets and its dummies, in seconds."""

    real: np.ndarray
    dummies: np.ndarray


@dataclass(kw_only=True)
class Shaper(Defense):
    """A defense that sends packets of one size on a schedule. Subclasses write `_schedule`."""

    needs_times: ClassVar[bool] = True
    #: All other settings must be positive.
    may_be_zero: ClassVar[tuple[str, ...]] = ()
    #: Whether real packets leave on the defense's schedule, and so off a coarse recording's clock.
    delays: ClassVar[bool] = True

    packet_size: int = 1448

    @abstractmethod
    def _schedule(
        self, sizes: np.ndarray, times: np.ndarray, capacity: int, rng: np.random.Generator
    ) -> tuple[Schedule, Schedule]:
        """Return the client's and the server's schedule, for packets that hold `capacity` bytes."""

    def _defend(
        self, trace: Trace, unit: Unit, rng: np.random.Generator
    ) -> tuple[Trace, np.ndarray]:
        assert trace.times is not None
        capacity = 1 if unit == "cell" else self.packet_size
        if trace.times[-1] > MAX_SECONDS or np.abs(trace.sizes).sum() > MAX_PACKETS * capacity:
            raise NotApplicable(
                f"simulates page loads of up to {MAX_SECONDS} s and {MAX_PACKETS:,} packets, and "
                "one here is longer: check that times are in seconds, or split it into visits"
            )
        client, server = self._schedule(trace.sizes, trace.times, capacity, rng)
        parts = [*client, *server]
        counts = [len(part) for part in parts]
        times = round_to_clock(np.concatenate(parts), trace.times, coarse=not self.delays)
        # Ties go to the client, real or not, so that order says nothing of the dummies.
        order = np.argsort(times, kind="stable")
        sizes = np.repeat([capacity, capacity, -capacity, -capacity], counts)
        return Trace(sizes[order], times[order]), np.repeat([True, False] * 2, counts)[order]

    def __post_init__(self) -> None:
        for name, value in self.get_params().items():
            if not (value > 0 or (value == 0 and name in self.may_be_zero)):
                raise UserError(f"{type(self).__name__}'s {name} must be positive, not {value}.")
            if value > MAX_PACKETS:
                raise UserError(f"{type(self).__name__}'s {name} must not exceed {MAX_PACKETS:,}.")


def fragment(sizes: np.ndarray, times: np.ndarray, capacity: int) -> tuple[np.ndarray, np.ndarray]:
    """Return the outgoing and the incoming times, once packets are cut to `capacity` bytes."""
    if np.abs(sizes).max() > capacity:
        pieces = -(-np.abs(sizes) // capacity)
        sizes, times = np.repeat(sizes, pieces), np.repeat(times, pieces)
    return times[sizes > 0], times[sizes < 0]


def round_to_clock(times: np.ndarray, recorded: np.ndarray, *, coarse: bool = True) -> np.ndarray:
    """Round times up to the precision of the recorded ones, as extra digits would mark dummies.

    Without `coarse`, a tick is a millisecond at most.
    """
    # A coarse clock puts several packets in one tick, and on more ticks than chance would.
    moments = int(np.count_nonzero(np.diff(recorded)))
    coarse = coarse and moments < len(recorded) - 1
    evident = [ticks for ticks in _COARSE if coarse and (ticks / _FINE[0]) ** moments < _BY_CHANCE]
    for ticks in (*evident, *_FINE):
        if np.abs(recorded - np.rint(recorded * ticks) / ticks).max() < 1e-3 / max(ticks, _FINE[0]):
            break
    return np.ceil(times * ticks - 1e-3) / ticks + 0.0  # adding zero clears the sign of -0.0


@njit(cache=True)
def assign_slots(
    sizes: np.ndarray, times: np.ndarray, intervals: np.ndarray, capacity: int, ordered: bool
) -> tuple[np.ndarray, np.ndarray]:
    """Return the first and last constant-rate slot that carry each packet, both (packets,).

    Slot k leaves at `k * intervals[side]`, the client being side 0. Waiting data is split or
    merged to fill it. If `ordered`, a packet also waits for the other side's earlier packets.
    """
    first, last = np.empty(len(sizes), np.int64), np.empty(len(sizes), np.int64)
    used = np.zeros(2, np.int64)  # how far each side has come, in bytes of slot space
    departure = 0.0
    for i, size in enumerate(sizes):
        side = int(size < 0)
        ready = max(times[i], departure) if ordered else times[i]
        start = max(used[side], int(np.ceil(ready / intervals[side] - 1e-9)) * capacity)
        used[side] = start + abs(size)
        first[i], last[i] = start // capacity, (used[side] - 1) // capacity
        departure = last[i] * intervals[side]
    return first, last


def fill_slots(first: np.ndarray, last: np.ndarray, count: int, interval: float) -> Schedule:
    """Return one side's schedule of `count` slots, real from each `first` to its `last`."""
    if count > MAX_PACKETS:
        raise NotApplicable(f"would send over {MAX_PACKETS:,} packets for one load at this rate")
    opened = np.bincount(first, minlength=count + 1) - np.bincount(last + 1, minlength=count + 1)
    real = np.cumsum(opened[:count]) > 0
    times = np.arange(count) * interval
    return Schedule(times[real], times[~real])
