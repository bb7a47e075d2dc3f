"""Any trace file, or a folder of them, told apart by content and labelled by name."""

import io
import os
import re
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path

import numpy as np

from forensic_core import progress
from forensic_core.errors import UserError
from forensic_core.predictions import UNMONITORED
from traffic_fingerprinting.formats import finding, naming, siby, table, wang, wflib, zhuo
from traffic_fingerprinting.formats.hints import Hints
from traffic_fingerprinting.formats.remarks import Remarks
from traffic_fingerprinting.formats.roles import how_to_state
from traffic_fingerprinting.traces import TraceSet, Unit

ReadCapture = Callable[[Path], TraceSet]

LARGEST_TEXT = 2**30  # bytes in one text file
MOST_INFLATED, _SMALL_TEXT = (
    100,
    2**20,
)  # times its own size that a gzipped text may grow, past this

_PICKLE = re.compile(rb"\x80[\x02-\x05]|\x93NUMPY.*'\|O'|\([dl]p\d+\r?\n|cnumpy\.", re.DOTALL)
_PICKLE_SUFFIXES = {".pkl", ".pickle"}
_FOREIGN = {
    rb"\x93NUMPY": "is one array. Save it and its labels with numpy.savez(file, X=..., y=...).",
    rb"PAR1|\x89HDF|ARROW1|\xd0\xcf\x11\xe0": "is a binary table. Save it as CSV.",
    rb".{257}ustar|\xfd7zXZ|BZh\d1AY|7z\xbc\xaf|Rar!\x1a": "is an archive. Unpack it.",
}
_FRONT_DUMMY = 888  # how Gong's simulator marks dummy cells
_ONE_WAY_PACKETS = 50  # no set of page loads this large goes one way only


class _Pickle(UserError):
    pass


def read_traces(
    path: Path | str,
    *,
    unit: Unit | None = None,
    hints: Hints | None = None,
    read_capture: ReadCapture | None = None,
) -> TraceSet:
    """Every trace in a file or under a folder, in natural order of their names.

    Empty traces are kept, and counted in a note. `unit` says what the sizes are, and `hints` what
    the columns are, where the files cannot; `read_capture` reads any pcap or pcapng file.
    """
    path, remarks = Path(path), Remarks()

    def read(file: Path) -> TraceSet:
        with remarks.about(file):
            return _read(file, hints or Hints(), read_capture)

    traces = _read_folder(path, read) if path.is_dir() else _named(read(path), path.name)
    remarks.note()
    if empty := traces.names[traces.lengths == 0].tolist():
        progress.note(f"{len(empty):,} of {len(traces):,} traces are empty, such as {empty[0]}.")
    return _settled(naming.with_columns(traces), path, unit)


def _read_folder(folder: Path, read: Callable[[Path], TraceSet]) -> TraceSet:
    if (folder / "lab.json").is_file():
        raise UserError(f"{folder} is a lab recording. Give the folder of one tunnel inside it.")
    files = finding.trace_files(folder)
    root = Path(os.path.commonpath([file.parent for file in files]))
    names = {file.relative_to(root).as_posix(): file for file in files}
    parts, pickles, unlabelled = [], [], []
    for name in progress.track(sorted(names, key=naming.natural_key), "Reading traces"):
        try:
            part = read(names[name])
        except _Pickle as refusal:
            pickles.append(refusal)
            continue
        if not all(part.label_sets):
            unlabelled.append(name)
        # A lone folder is a site's if its files' names do not say otherwise.
        lone_site = root != folder and not naming.site_of(name)
        parts.append(_named(part, f"{root.name}/{name}" if lone_site else name))
    if not parts:
        raise pickles[0]
    for pickle in pickles:
        progress.note(f"Skipped: {pickle}")
    naming.check_folders(unlabelled)
    return TraceSet.concatenate(parts)


def _read(path: Path, hints: Hints, read_capture: ReadCapture | None) -> TraceSet:
    if not path.is_file():
        raise UserError(f"There is no trace file or folder at {path}.")
    try:
        start = finding.start_of(path)
        finding.refuse_lfs_pointer(path, start)
        if _PICKLE.match(start) or path.suffix.lower() in _PICKLE_SUFFIXES:
            raise _Pickle(
                f"{path} is a pickle, and loading one can run any code. If you trust it, "
                "save its arrays with numpy.savez(file, X=..., y=...) and give that file."
            )
        if finding.is_capture(path, start):
            if read_capture is None:
                raise UserError(
                    f"{path} is a packet capture or a damaged gzip file. Read captures with "
                    "`CaptureReader.load`, or convert them with `telltrace traffic convert`."
                )
            return read_capture(path)
        for mark, what in _FOREIGN.items():
            if re.match(mark, start, re.DOTALL):
                raise UserError(f"{path} {what}")
        return wflib.read_npz(path) if start.startswith(b"PK\x03\x04") else _read_text(path, hints)
    except OSError as error:
        raise UserError(f"{path} cannot be read: {error.strerror}.") from None


def _read_text(path: Path, hints: Hints) -> TraceSet:
    text = _text_of(path)
    if re.match(r"\s*(\[\s*)?\{", text):
        return siby.read_round(text, str(path))
    if zhuo.looks_like_sequences(text):
        return zhuo.read_sequences(text, str(path))
    may_be_plain = text.strip() and not any(map(str.isdecimal, hints.columns))
    return (may_be_plain and wang.read_plain(text)) or table.read_table(text, str(path), hints)


def _text_of(path: Path) -> str:
    size = path.stat().st_size
    if size > LARGEST_TEXT:
        raise UserError(f"{path} is over {LARGEST_TEXT >> 30} GiB of text. Split it by trace.")
    limit = min(max(MOST_INFLATED * size, _SMALL_TEXT), LARGEST_TEXT)
    try:
        with io.TextIOWrapper(finding.open_unpacked(path), encoding="utf-8-sig") as file:
            text = file.read(limit + 1)
    except UnicodeDecodeError:
        raise UserError(f"{path} is not UTF-8 text. Save it as UTF-8, or move it away.") from None
    except finding.GZIP_ERRORS:
        raise UserError(f"{path} is a damaged gzip file. Copy or make it again.") from None
    if len(text) > limit:
        raise UserError(f"{path} unpacks to over {limit:,} characters. If it is sound, unpack it.")
    return text


def _named(traces: TraceSet, name: str) -> TraceSet:
    """Name traces after their file, and label those that the file does not."""
    if naming.is_unmonitored(name):
        labels = np.full(len(traces), UNMONITORED)
    else:
        known = np.array([bool(sites) for sites in traces.label_sets], bool)
        labels = np.where(known, traces.labels, naming.site_of(name))
    several = len(traces) > 1
    names = [f"{name}#{inner}" if several else name for inner in traces.names]
    return replace(traces, labels=labels, names=np.array(names, dtype=str))


def _settled(traces: TraceSet, path: Path, unit: Unit | None) -> TraceSet:
    """Decide what only the whole set can show: whether it has times, and whether it is cells."""
    if traces.times is not None and traces.lengths.max(initial=0) > 1 and not traces.times.any():
        traces = replace(traces, times=None)
    sizes = traces.sizes
    if sizes.size >= _ONE_WAY_PACKETS and (sizes.min() > 0 or sizes.max() < 0):
        raise UserError(
            f"All packets in {path} go one way. Sizes need a sign (positive is outgoing), "
            "or a `direction` column beside them."
        )
    if _looks_reversed(traces):
        progress.note(
            f"In {path}, most traces start with a negative size and send far more than they "
            "receive. Positive is read as outgoing; if it is incoming here, turn the signs round, "
            f"as with {how_to_state('2', 'negated_size')}."
        )
    cells = np.abs(sizes) == 1
    if unit is None and cells.any() and (cells | (np.abs(sizes) == _FRONT_DUMMY)).all():
        unit = "cell"
    if unit == "cell":
        traces = replace(traces, sizes=np.sign(sizes))
    return replace(traces, unit=unit or traces.unit)


def _looks_reversed(traces: TraceSet) -> bool:
    """A client speaks first, and a page load receives more than it sends."""
    sizes = traces.sizes
    if sizes.size < _ONE_WAY_PACKETS:
        return False
    starts = sizes[traces.offsets[:-1][traces.lengths > 0]]
    sent = sizes.sum(where=sizes > 0, dtype=np.int64)
    return bool((starts < 0).mean() > 0.5 and sent > 2 * (sent - sizes.sum(dtype=np.int64)))
