"""Simulating a defense on a set of traces, and what a defense costs on the wire."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from forensic_core import plugins
from traffic_fingerprinting.defense import Defended, Defense
from traffic_fingerprinting.traces import TraceSet

#: The bytes that each packet adds to its recorded size: IPv4 and TCP with timestamps, and for a
#: TLS record its own header too. Frames include their headers, and cells are only counted.
HEADER_BYTES = {"payload": 52, "record": 57, "frame": 0, "cell": 0}
_FRAME_HEADER = 66  # Ethernet, IPv4 and TCP


def as_cells_if_uniform(traces: TraceSet) -> TraceSet:
    """Return the set as cells if all packets have one size, as Tor's cells saved as 512 do."""
    uniform = traces.has_sizes and traces.sizes.size and not np.ptp(np.abs(traces.sizes))
    return traces.as_cells() if uniform else traces


def simulate(defense: Defense, traces: TraceSet, seed: int = 0) -> Defended:
    """Call `defense.apply`, except that a built-in defense keeps uniform packets at their size."""
    cells = as_cells_if_uniform(traces)
    if cells is traces or any(plugins.is_plugin(type(stage)) for stage in defense.stages):
        return defense.apply(traces, seed)
    defended = defense.apply(cells, seed)
    sizes = defended.traces.sizes * abs(traces.sizes[0])
    sized = replace(defended.traces, sizes=sizes, unit=traces.unit, resolution=traces.resolution)
    return replace(defended, traces=sized)


@dataclass(frozen=True)
class Overheads:
    """The costs of a defense, each as a fraction of the undefended total, or None if unknown.

    Attributes:
        wire_overhead: Extra bytes, counting each packet's headers.
        bandwidth_overhead: Extra bytes, counting only the recorded sizes.
        time_overhead: Extra time to load the page.
        packet_overhead: Extra packets.
        packets: The number of packets in the defended traces.
    """

    wire_overhead: float | None
    bandwidth_overhead: float | None
    time_overhead: float | None
    packet_overhead: float | None
    packets: int

    @classmethod
    def simulated(cls, before: TraceSet, defended: Defended, header: int | None = None) -> Self:
        """Return a simulation's overheads. `header` is in bytes, by default `HEADER_BYTES`."""
        after = defended.traces
        wire = [_wire_bytes(each, header).sum() for each in (before, after)]
        if before.unit == "frame":  # a frame that is cut up has headers for only its first piece
            wire[1] += _FRAME_HEADER * max(defended.real.sum() - len(before.sizes), 0)
        return cls(
            wire_overhead=_growth(*wire),
            bandwidth_overhead=defended.bandwidth_overhead,
            time_overhead=defended.time_overhead if before.has_times else None,
            packet_overhead=_growth(len(before.sizes), len(after.sizes)),
            packets=len(after.sizes),
        )

    @classmethod
    def recorded(cls, off: TraceSet, on: TraceSet, header: int | None = None) -> Self:
        """Return the overheads between two recordings of the same sites, without empty traces.

        Each site's mean visit counts once, so the numbers of visits may differ.
        """
        if off.has_sizes != on.has_sizes:  # cells can be compared with uniform packets only
            off, on = as_cells_if_uniform(off), as_cells_if_uniform(on)

        def growth(before: np.ndarray, after: np.ndarray) -> float | None:
            return _growth(_sum_of_site_means(off, before), _sum_of_site_means(on, after))

        wire = bandwidth = time = None
        if off.has_sizes == on.has_sizes:
            wire = growth(_wire_bytes(off, header), _wire_bytes(on, header))
            bandwidth = growth(_wire_bytes(off, 0), _wire_bytes(on, 0))
        if off.times is not None and on.times is not None:
            time = growth(off.durations, on.durations)
        return cls(wire, bandwidth, time, growth(off.lengths, on.lengths), len(on.sizes))


def format_overhead(fraction: float | None) -> str:
    """Return an overhead as a signed percentage."""
    return "unknown" if fraction is None else f"{fraction:+z,.0%}"


def header_bytes_of(traces: TraceSet, header: int | None = None) -> int:
    """Return `header` or, if that is None, the usual header bytes for this kind of trace."""
    return HEADER_BYTES[traces.unit] if header is None else header


def _wire_bytes(traces: TraceSet, header: int | None) -> np.ndarray:
    return traces.sums(np.abs(traces.sizes)) + header_bytes_of(traces, header) * traces.lengths


def _sum_of_site_means(traces: TraceSet, values: np.ndarray) -> float:
    _, site, visits = np.unique(traces.labels, return_inverse=True, return_counts=True)
    return float((values / visits[site]).sum())


def _growth(before: float, after: float) -> float | None:
    return float(after / before - 1) if before else None
