"""The check that what a file gave is plausible as packets, and the errors for what is not."""

import re
from collections.abc import Iterable
from statistics import median

import numpy as np

from forensic_core import progress
from forensic_core.errors import UserError
from traffic_fingerprinting.formats.roles import how_to_state, role_of, words
from traffic_fingerprinting.traces import Trace, TraceSet

LARGEST_SIZE = 2**24  # bytes in one packet or record; the largest offloaded frames have 2**19
ZEROS_AND_ONES = (
    "the visits hold only 0 and 1, and 0 is also what pads a row. "
    "Write 1 for outgoing, -1 for incoming and 0 for padding."
)

_LARGEST_MEDIAN = 2**16  # bytes; IP's own limit
_LONG_VISIT = 300  # seconds
_MIN_PACKETS = 50  # from which the balance of directions means something
_SAMPLE = 100  # traces that show a file's unit of time
_PACKET, _COUNT = {"packet", "pkt"}, {"count", "cnt", "total", "tot", "in", "out", "i", "o"}
_FLOW_END = {"duration", "dur", "td", "te", "end", "last", "stop"}


class NotTraces(UserError):
    """A file that matches no layout of traces, as opposed to a trace file with a fault."""


def line_error(line: int, problem: str) -> UserError:
    """The error for a fault on one line. The caller adds the file's name."""
    return UserError(f"line {line}: {problem}.")


def refuse_flow_log(titles: Iterable[str]) -> None:
    """Refuse columns that only a summary of a flow has: a count of packets, or the flow's end."""
    named = {title: words(title) for title in titles}
    has_ends = any(
        role_of(title).kind.startswith(("source", "destination")) or found & {"orig", "sa"}
        for title, found in named.items()
    )
    for title, found in named.items():
        counts = found & {"packets", "pkts"} or (found & _PACKET and found & _COUNT)
        ends = has_ends and found & _FLOW_END and not re.match(r"wlan|frame\.", title)
        if ends or (counts and role_of(title).kind not in ("size", "time", "direction")):
            raise NotTraces(
                f"column {title!r} shows it to be a flow log, as from NetFlow, Zeek or "
                "CICFlowMeter. Such a log has each flow's totals and holds no packets. Give the "
                "capture itself, or lists of packets from nfstream (splt_analysis) or CESNET."
            )


def check(traces: TraceSet, time_column: tuple[str, str] | None = None) -> None:
    """Refuse one file's traces if their sizes or times cannot be those of packets.

    Args:
        traces: What the file gave.
        time_column: The title and role of times that were taken as seconds for want of a unit.
    """
    if np.count_nonzero(np.abs(traces.sizes) > _LARGEST_MEDIAN) > traces.sizes.size / 2:
        raise NotTraces(
            f"most of its sizes are over {_LARGEST_MEDIAN:,} bytes, so they are totals, and it "
            "holds no packets. Give the capture itself, or each packet's size."
        )
    sample = [traces[row] for row in range(0, len(traces), len(traces) // _SAMPLE + 1)]
    if time_column and 2 * len(slow := list(filter(_is_too_slow, sample))) > len(sample):
        title, kind = time_column
        span = np.median([times[-1] for _, times in slow if times is not None])
        likely = "ms" if span < _LONG_VISIT * 1e3 else "us" if span < _LONG_VISIT * 1e6 else "ns"
        raise UserError(
            f"read as seconds, column {title!r} makes a visit of {span:,.0f} s, slower than real "
            f"traffic. State its unit (s, ms, us or ns), as with "
            f"{how_to_state(title, f'{kind}_{likely}')}."
        )


def _is_too_slow(trace: Trace) -> bool:
    """Whether the server's answers come too late for the times to be seconds.

    A long trace alone proves nothing, since a capture may last for hours.
    """
    sizes, times = trace
    if times is None or len(times) < 2:
        return False
    waits = np.diff(times)[(sizes[:-1] > 0) & (sizes[1:] < 0)]
    opening = median(waits[:3].tolist() or [0])
    if times[-1] <= _LONG_VISIT:
        return bool(opening > 10)
    is_slow = (opening > 2 or np.median(waits) > 0.5) if waits.size else times[-1] > len(times)
    return bool(is_slow or (times % 1 == 0).all())


def check_directions(traces: TraceSet, source: str) -> None:
    """Refuse a set whose packets all go one way, and note one that seems reversed."""
    sizes = traces.sizes
    if sizes.size < _MIN_PACKETS:
        return
    if sizes.min() > 0 or sizes.max() < 0:
        raise UserError(
            f"All packets in {source} go one way. Sizes need a sign (positive is outgoing), "
            "or a `direction` column beside them."
        )
    starts = sizes[traces.offsets[:-1][traces.lengths > 0]]
    sent = sizes.sum(where=sizes > 0, dtype=np.int64)
    if (starts < 0).mean() > 0.5 and sent > 2 * (sent - sizes.sum(dtype=np.int64)):
        progress.note(
            f"In {source}, most traces start with a negative size and send far more than they "
            "receive. Positive is read as outgoing; if it is incoming here, turn the signs round "
            f"with {how_to_state('NAME', 'negated_size')}, by the sizes' column name or place."
        )
