"""Tor's cells, from its circuit-padding logs or from the sizes of its TLS traffic."""

import re
from dataclasses import replace

import numpy as np

from forensic_core import progress
from forensic_core.errors import UserError
from traffic_fingerprinting.formats.plausibility import line_error
from traffic_fingerprinting.traces import Trace, TraceSet, make_trace

CELL = 514  # bytes, since link protocol 4; rounding also suits the 512 of earlier ones
CELL_EVENT = "circpad_cell_event_"

_FULL_SEGMENT = 1200  # bytes from which a TCP segment may go on in the next
_OVERHEAD = 15, 75  # bytes that TLS adds to the cells of one or two records
_MIN_SHARE = 0.4  # of bursts that are whole cells: over 0.6 in Tor, and under 0.2 elsewhere
_EVENT = re.compile(
    r'(?:^\W*(?P<time>\d{1,20})[ \t,;"]+|timestamp=(?P<logged>\d{1,20}) source=(?P<source>\w+) '
    rf"client_circ_id=(?P<circuit>\d+) event=){CELL_EVENT}(?:non)?padding_(?P<way>sent|received)\b"
)


def read_circpad(text: str) -> TraceSet:
    """The client's cells, padding included, from Tor's log or a circpad-sim trace made of it."""
    ticks, signs, circuits = [], [], set()
    for number, line in enumerate(text.split("\n"), 1):
        if CELL_EVENT not in line or line.startswith("#"):
            continue
        if not (event := _EVENT.search(line)):
            raise line_error(number, "expected whole nanoseconds and a cell's event")
        if event["source"] in (None, "client"):
            ticks.append(int(event["time"] or event["logged"]))
            signs.append(1 if event["way"] == "sent" else -1)
            circuits.add(event["circuit"])
    if not ticks:
        raise UserError("it logs no cells at the client. Give the client's log, not a relay's.")
    if len(circuits) > 1:
        progress.note(f"The cells of {len(circuits):,} circuits are read as one trace.")
    times = np.array([tick - ticks[0] for tick in ticks], float) / 1e9
    order = np.argsort(times, kind="stable")
    trace = make_trace(np.array(signs)[order], times[order])
    return TraceSet.from_traces([trace], unit="cell", names=[""])


def looks_like_tor(traces: TraceSet) -> bool:
    """Whether these are payloads or records whose bursts are mostly whole cells within TLS."""
    if traces.unit not in ("payload", "record") or traces.resolution > 1:
        return False
    bursts = [np.empty(0, int)]
    for sizes in (traces.sizes[traces.sizes > 0], -traces.sizes[traces.sizes < 0]):
        ends = np.cumsum(sizes, dtype=np.int64)[_ends_burst(sizes, traces)]
        bursts.append(np.diff(ends, prepend=0))
    cells, extra = np.divmod(lengths := np.concatenate(bursts), CELL)
    is_cells = (cells > 0) & (_OVERHEAD[0] <= extra) & (extra <= _OVERHEAD[1])
    return bool(np.sum(is_cells | np.isin(lengths, (512, CELL))) > _MIN_SHARE * len(lengths))


def require_tor(traces: TraceSet, wanted_by: str) -> None:
    """Refuse traces that `wanted_by` needs as cells, if they are not Tor's."""
    if traces.sizes.size and not looks_like_tor(traces):
        raise UserError(
            f"{wanted_by} of Tor cells, but {traces.names[0]} holds {traces.unit} sizes that are "
            "not Tor's. If a capture also holds other traffic, keep only the guard's host or port."
        )


def to_cells(traces: TraceSet) -> TraceSet:
    """The cells that Tor's payloads or records carry, each at the time of its packet.

    Bytes are rounded to cells over each burst, since rounding each full segment overcounts.
    """

    def cells(trace: Trace) -> Trace:
        counts = np.zeros(len(trace.sizes), int)
        for way in (trace.sizes > 0, trace.sizes < 0):
            sizes = np.abs(trace.sizes[way]).astype(np.int64)
            starts = np.r_[True, _ends_burst(sizes, traces)][:-1]
            before = np.cumsum(sizes) - sizes
            before -= np.maximum.accumulate(before * starts)
            counts[way] = np.rint((before + sizes) / CELL) - np.rint(before / CELL)
        signs = np.repeat(np.sign(trace.sizes), counts)
        if trace.times is None:
            return Trace(signs)
        return make_trace(signs, np.repeat(trace.times, counts))

    return replace(traces.with_packets(map(cells, traces)), unit="cell")


def _ends_burst(sizes: np.ndarray, traces: TraceSet) -> np.ndarray:
    """Which of one direction's sizes end a burst: a record, or full segments and their rest."""
    return (sizes < _FULL_SEGMENT) | (traces.unit == "record")
