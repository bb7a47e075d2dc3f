"""Offloaded frames, which a network card cuts up or joins, as the packets that crossed the wire."""

from dataclasses import replace

import numpy as np

from forensic_core.errors import UserError
from traffic_fingerprinting.traces import Trace, TraceSet

LARGEST_FRAME = 1522  # no size up to this is a sign of offload
USUAL_SEGMENT = 1448
MOST_PACKETS = 50_000_000  # in one trace

_SEGMENTS = np.arange(1460, 1199, -1)


def wire_sized(traces: TraceSet) -> TraceSet:
    """Cut payloads to segment size in each trace that shows offload. Pieces share one time."""
    if traces.unit != "payload" or np.abs(traces.sizes).max(initial=0) <= LARGEST_FRAME:
        return traces
    cut = TraceSet.from_traces(map(_cut, traces))
    return replace(traces, sizes=cut.sizes, times=cut.times, offsets=cut.offsets)


def segment_size(payloads: np.ndarray) -> int:
    """The size of which the most payloads are whole multiples, if at least two are."""
    values, counts = np.unique(payloads, return_counts=True)
    commonest = np.argsort(-counts, kind="stable")[:1000]
    multiples = (values[commonest] % _SEGMENTS[:, None] == 0) @ counts[commonest]
    usual = multiples[_SEGMENTS == USUAL_SEGMENT].item()
    return int(_SEGMENTS[multiples.argmax()]) if multiples.max() > max(usual, 1) else USUAL_SEGMENT


def _cut(trace: Trace) -> Trace:
    payloads = np.abs(trace.sizes)
    if payloads.max(initial=0) <= LARGEST_FRAME:
        return trace
    segment = segment_size(payloads)
    pieces = -(-payloads // segment)
    if pieces.sum() > MOST_PACKETS:
        raise UserError(f"A trace holds over {MOST_PACKETS:,} packets' worth of bytes. Split it.")
    sizes = np.full(pieces.sum(), segment, np.int32)
    sizes[np.cumsum(pieces) - 1] = payloads - (pieces - 1) * segment
    sizes *= np.repeat(np.sign(trace.sizes), pieces)
    return Trace(sizes, None if trace.times is None else np.repeat(trace.times, pieces))
