"""What the defenses that shape timing share: packets of one size, on the recording's clock.

They were designed for Tor, whose cells all look alike. On traces with sizes, they therefore cut
and pad real data to one size, or else a dummy's size would give it away.
"""

from abc import abstractmethod
from dataclasses import dataclass
from typing import ClassVar, NamedTuple

import numpy as np

from forensic_core.errors import NotApplicable, UserError
from traffic_fingerprinting.defense import Defense
from traffic_fingerprinting.defenses._clock import on_clock
from traffic_fingerprinting.traces import Trace, Unit

MAX_SECONDS = 3600
MAX_PACKETS = 10_000_000


class Schedule(NamedTuple):
    """When one side sends its real packets and its dummies, in seconds."""

    real: np.ndarray
    dummies: np.ndarray


@dataclass(kw_only=True)
class Shaper(Defense):
    """Subclasses write `_schedule`. Their settings are all positive, or zero where so allowed."""

    needs_times: ClassVar[bool] = True
    may_be_zero: ClassVar[tuple[str, ...]] = ()
    #: Whether real packets leave on the defense's schedule, and so off a coarse recording's clock.
    delays: ClassVar[bool] = True

    packet_size: int = 1448

    @abstractmethod
    def _schedule(
        self, sizes: np.ndarray, times: np.ndarray, capacity: int, rng: np.random.Generator
    ) -> tuple[Schedule, Schedule]:
        """The client's and the server's schedule, for packets that hold `capacity` bytes."""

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
        times = on_clock(np.concatenate(parts), trace.times, coarse=not self.delays)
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


def cut(sizes: np.ndarray, times: np.ndarray, capacity: int) -> tuple[np.ndarray, np.ndarray]:
    """Times of the outgoing and of the incoming packets, once each is cut up to fit `capacity`."""
    pieces = -(-np.abs(sizes) // capacity)
    return np.repeat(times, pieces * (sizes > 0)), np.repeat(times, pieces * (sizes < 0))
