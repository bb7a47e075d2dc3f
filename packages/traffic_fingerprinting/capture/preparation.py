"""Preparing traces for a model: cutting offloaded frames to wire size; splitting visits."""

from dataclasses import replace
from itertools import pairwise

import numpy as np

from forensic_core.errors import UserError, parameter
from traffic_fingerprinting.traces import Trace, TraceSet

LARGEST_FRAME = 1522  # no size up to this is a sign of offload
USUAL_SEGMENT, FULL_SEGMENT = 1448, 1460  # with and without TCP's timestamps
#: Past this many pieces, a set's sizes may average no more than this many segments.
FEW_PIECES, MAX_PIECES_EACH = 1_000_000, 64

_SEGMENTS = np.arange(1472, 1199, -1)  # from the most that UDP carries over Ethernet

SHORTEST_VISIT = 4  # packets; a shorter burst between two gaps is a keep-alive or a teardown


def wire_sized(traces: TraceSet) -> TraceSet:
    """Cut payloads to segment size in each trace that shows offload. Pieces share one time."""
    if traces.unit != "payload" or np.abs(traces.sizes).max(initial=0) <= LARGEST_FRAME:
        return traces
    _check_pieces(traces.sizes)
    return traces.with_packets(map(cut_offloaded, traces))


def cut_offloaded(trace: Trace, connections: np.ndarray | None = None) -> Trace:
    """One trace's packets on the wire. Each of its `connections` has its own segment size."""
    payloads = np.abs(trace.sizes)
    if payloads.max(initial=0) <= LARGEST_FRAME:
        return trace
    _check_pieces(payloads)
    usual = segment_size(payloads)
    if connections is None:
        # A size that recurs just above the segment is another connection's full packet.
        values, inverse, counts = np.unique(payloads, return_inverse=True, return_counts=True)
        is_whole = (usual < values) & (values <= _SEGMENTS[0]) & (counts > 1)
        segments = np.where(is_whole, values, usual)[inverse]
    else:
        segments = payloads.copy()
        order = np.argsort(connections, kind="stable")
        for rows in np.split(order, np.flatnonzero(np.diff(connections[order])) + 1):
            if payloads[rows].max() > LARGEST_FRAME:
                segments[rows] = segment_size(payloads[rows], usual)
    pieces = -(-payloads // segments)
    sizes = np.repeat(segments, pieces).astype(np.int32)
    sizes[np.cumsum(pieces) - 1] = payloads - (pieces - 1) * segments
    sizes *= np.repeat(np.sign(trace.sizes), pieces)
    return Trace(sizes, None if trace.times is None else np.repeat(trace.times, pieces))


def segment_size(payloads: np.ndarray, default: int = USUAL_SEGMENT) -> int:
    """The size of which the most payloads are whole multiples. An unusual one needs two."""
    values, counts = np.unique(payloads, return_counts=True)
    commonest = np.argsort(-counts, kind="stable")[:1000]
    multiples = (values[commonest] % _SEGMENTS[:, None] == 0) @ counts[commonest]
    likely = max(
        default, USUAL_SEGMENT, FULL_SEGMENT, key=lambda size: multiples[size == _SEGMENTS].item()
    )
    best = multiples.argmax()
    is_evident = multiples[best] > max(multiples[likely == _SEGMENTS].item(), 1)
    return int(_SEGMENTS[best]) if is_evident else likely


def _check_pieces(sizes: np.ndarray) -> None:
    total = np.abs(sizes).sum(dtype=np.int64)
    if total / USUAL_SEGMENT > max(FEW_PIECES, MAX_PIECES_EACH * len(sizes)):
        raise UserError(
            f"These {len(sizes):,} sizes average {total // len(sizes):,} bytes, and the limit for "
            f"packets is {MAX_PIECES_EACH * USUAL_SEGMENT:,}. Check that they are packets' bytes."
        )


def split_visits(traces: TraceSet, gap: float) -> TraceSet:
    """Each trace's visits between silences of over `gap` seconds, named `NAME@START`."""
    visits = []
    for row, (sizes, times) in enumerate(traces):
        if times is None:
            raise UserError(f"{parameter('split')} needs packet times, and these traces have none.")
        edges = [0, *np.flatnonzero(np.diff(times) > gap) + 1, len(sizes)]
        for start, end in pairwise(edges):
            if end - start >= SHORTEST_VISIT:
                visit = Trace(sizes[start:end], np.round(times[start:end] - times[start], 6))
                visits.append((visit, row, f"{traces.names[row]}@{times[start]:.3f}"))
    if not visits:
        raise UserError(
            f"No visit of {SHORTEST_VISIT} packets is left. Raise {parameter('split')}."
        )
    parts, rows, names = zip(*visits, strict=True)
    emptied = traces.with_packets([Trace(np.empty(0))] * len(traces)).take(rows)
    return replace(emptied.with_packets(parts), names=np.array(names))
