"""Three text formats of the field that are no general tables.

- Wang and k-FP text: one trace a file, and one packet a line, as seconds and a signed size.
- Zhuo's sequences: two letters a packet, in Stockholm or FASTA files, with or without gaps.
- Siby et al.'s JSON: for each site, the TLS record sizes each way and their order.
"""

import io
import json
import re
from typing import Any

import numpy as np

from forensic_core.errors import UserError
from traffic_fingerprinting import symbols
from traffic_fingerprinting.formats import plausibility
from traffic_fingerprinting.formats.naming import site_name
from traffic_fingerprinting.formats.plausibility import LARGEST_SIZE, NotTraces, line_error
from traffic_fingerprinting.traces import Trace, TraceSet, make_trace

_LATEST = 1e11  # a later time is a date in a smaller unit than seconds
_PLAIN_START = re.compile(rb"\s*[-\d.e+]+[ \t]+[-+]?\d")
_MAYBENOT_LOG = re.compile(rb"(?:\d{1,19},[sr][np]?,\d{1,8}\r?\n)++")
_MAYBE_THOUSANDS = re.compile(rb"\.000 *(?![^\r\n])")  # as the last value on a line

_NOT_A_LETTER = re.compile(f"[^{symbols.LETTERS}]")
_GAPS = str.maketrans("", "", "-. \t")

_ONLY_LAYOUT = "JSON is read only in Siby et al.'s layout, so save other traces as CSV."


def read_plain(data: bytes) -> TraceSet | None:
    """The trace in clean Wang text or a clean Maybenot log, read quickly; else None."""
    if is_maybenot := _MAYBENOT_LOG.fullmatch(data):
        data = data.translate(bytes.maketrans(b"sr", b"+-"), b"np")
        data = data.replace(b",+,", b" ").replace(b",-,", b" -")
    elif not _PLAIN_START.match(data) or _MAYBE_THOUSANDS.search(data):
        return None
    try:
        times, sizes = np.loadtxt(io.BytesIO(data), comments=None, ndmin=2, unpack=True)
    except ValueError:
        return None
    are_sizes = (np.abs(sizes) <= LARGEST_SIZE) & (sizes == sizes.round()) & (sizes != 0)
    times = ((times - times[0]) * 1e-9).round(9) if is_maybenot else times
    if not (are_sizes.all() and (np.abs(times) < _LATEST).all() and (np.diff(times) >= 0).all()):
        return None
    traces = TraceSet.from_traces([make_trace(sizes, times)], names=[""])
    plausibility.check(traces, None if is_maybenot or times[0] >= 1e9 else ("1", "time"))
    return traces


def wang_text(trace: Trace) -> str:
    """One trace as Wang text. Without times, every packet is at 0."""
    times = np.zeros(len(trace.sizes)) if trace.times is None else trace.times
    return "".join(map("{:.6f}\t{}\n".format, times.tolist(), trace.sizes.tolist()))


def is_zhuo(text: str) -> bool:
    """Whether a text starts as FASTA or Stockholm does."""
    return re.match(r"\s*(>|#\s*STOCKHOLM)", text, re.IGNORECASE) is not None


def read_zhuo(text: str) -> TraceSet:
    """Each `<site>/<visit>` sequence as one trace of binned sizes."""
    records: list[tuple[str, int, list[str]]] = []
    blocks: dict[str, list[str]] = {}  # Stockholm may wrap its rows in blocks
    fasta = text.lstrip().startswith(">")
    for number, line in enumerate(map(str.strip, text.split("\n")), 1):
        if line == "//":
            blocks = {}
        elif fasta and line.startswith(">"):
            records.append((line[1:].strip(), number, []))
        elif line and not line.startswith("#"):
            if fasta:
                pieces = records[-1][2]
            else:
                name, line = (*re.split(r"[\s,;]+", line, maxsplit=1), "")[:2]
                if name not in blocks:
                    records.append((name, number, blocks.setdefault(name, [])))
                pieces = blocks[name]
            pieces.append(line.translate(_GAPS).upper())
            if wrong := _NOT_A_LETTER.search(pieces[-1]):
                raise line_error(number, f"{wrong[0]!r} is not in Zhuo's code")
    for name, number, pieces in records:
        if "/" not in name:
            raise line_error(number, "expected a name like <site>/<visit>")
        if sum(map(len, pieces)) % 2:
            raise line_error(number, f"{name} ends in half a two-letter word")
    return TraceSet.from_traces(
        (Trace(symbols.sizes_of("".join(pieces))) for _, _, pieces in records),
        labels=[site_name(name.rpartition("/")[0]) for name, _, _ in records],
        names=[name.rpartition("/")[2] for name, _, _ in records],
        resolution=symbols.BIN_WIDTH,
    )


def read_siby(text: str) -> TraceSet:
    """The traces of one round of visits: one to each site in the file."""
    try:
        visits = json.loads(text)
    except (ValueError, RecursionError) as error:
        raise UserError(f"it is not valid JSON: {error}. {_ONLY_LAYOUT}") from None
    if not isinstance(visits, dict):
        raise NotTraces(f"it is a JSON list. {_ONLY_LAYOUT}")
    sites = [name.removesuffix(".pcap") for name in visits]
    traces = (_siby_trace(visit, f"entry {name!r}") for name, visit in visits.items())
    return TraceSet.from_traces(traces, unit="record", labels=sites, names=sites)


def _siby_trace(visit: Any, entry: str) -> Trace:
    try:
        order, sent, received = (
            np.array(visit[name], float, ndmin=1) for name in ("order", "sent", "received")
        )
    except (KeyError, TypeError, ValueError, OverflowError):
        lack = "needs lists of numbers named sent, received, order"
        raise NotTraces(f"{entry} {lack}. {_ONLY_LAYOUT}") from None
    counts = (np.sum(order == 1),), (np.sum(order == -1),)
    if (sent.shape, received.shape) != counts or order.shape != (sent.size + received.size,):
        raise UserError(f"{entry}: order needs a 1 for each sent size, a -1 for each received.")
    sizes = np.empty(len(order))
    sizes[order == 1], sizes[order == -1] = sent, received
    if not np.all((sizes >= 0) & (sizes <= LARGEST_SIZE) & (sizes == sizes.round())):
        raise UserError(f"{entry}: sizes must be whole numbers from 0 to {LARGEST_SIZE:,}.")
    return Trace((sizes * order)[sizes > 0])
