"""Any trace file, or a folder of them, told apart by content and labelled by name."""

import os
import re
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path

import numpy as np

from forensic_core import progress
from forensic_core.errors import UserError
from forensic_core.files import find_files
from forensic_core.predictions import UNMONITORED
from traffic_fingerprinting.formats import naming, siby, table, wang, wflib, zhuo
from traffic_fingerprinting.traces import TraceSet, Unit

CaptureReader = Callable[[Path], TraceSet]

LARGEST_TEXT = 2**30  # bytes in one text file

_CAPTURE = re.compile(
    rb"\xa1\xb2(\xc3\xd4|\x3c\x4d)|(\xd4\xc3|\x4d\x3c)\xb2\xa1|\n\r\r\n....(\x1a\x2b|\x4d\x3c)"
    rb"|\x1f\x8b",
    re.DOTALL,
)
_CAPTURE_SUFFIXES = {".pcap", ".pcapng", ".cap"}
_PICKLE = re.compile(rb"\x80[\x02-\x05]|\x93NUMPY.*'\|O'|\([dl]p\d+\r?\n|cnumpy\.", re.DOTALL)
_PICKLE_SUFFIXES = {".pkl", ".pickle"}
_NOT_TRACES = re.compile(
    r"(readme|licen[cs]e|copying|notes)(\.\w+)?|.*~|~\$.*"
    r"|.*\.(md|log|png|jpg|pdf|html|py|sh|bak|model|safetensors)",
    re.IGNORECASE,
)
_FRONT_DUMMY = 888  # how Gong's simulator marks dummy cells
_ONE_WAY_PACKETS = 50  # no set of page loads this large goes one way only


class _Pickle(UserError):
    pass


def read_traces(
    path: Path | str, *, unit: Unit | None = None, read_capture: CaptureReader | None = None
) -> TraceSet:
    """Every trace in a file or under a folder, in natural order of their names.

    Empty traces are kept, and counted in a note. `unit` says what the sizes are, where the
    format cannot; `read_capture` reads any pcap or pcapng file that is found.
    """
    path = Path(path)
    traces = _read_folder(path, read_capture) if path.is_dir() else _read(path, read_capture)
    if not path.is_dir():
        traces = _named(traces, path.name)
    if empty := traces.names[traces.lengths == 0].tolist():
        progress.note(f"{len(empty):,} of {len(traces):,} traces are empty, such as {empty[0]}.")
    return _settled(traces, path, unit)


def read_file(path: Path | str, *, unit: Unit | None = None) -> TraceSet:
    """The traces of one file, with only the labels that the file itself holds."""
    path = Path(path)
    traces = _read(path, None)
    return _settled(replace(traces, names=_named(traces, path.name).names), path, unit)


def trace_files(folder: Path) -> list[Path]:
    """The files under a folder, less those that are plainly not traces."""
    found = list(find_files([folder]))
    files = [file for file in found if not _NOT_TRACES.fullmatch(file.name)]
    rule = "Notes, logs, pictures, scripts and models are told by their names"
    if not files:
        hint = f" {rule}: if {found[0].name} is a trace, end its name with .txt." if found else ""
        raise UserError(f"There are no trace files in {folder}.{hint}")
    tops = {file: _top_folder(file, folder) for file in found}
    read = {tops[file] for file in files}
    if unread := {top: file for file, top in tops.items() if top and top not in read}:
        progress.note(
            f"Nothing was read from {', '.join(unread)}. {rule}: if "
            f"{next(iter(unread.values()))} is a trace, end its name with .txt."
        )
    return files


def _top_folder(file: Path, root: Path) -> str:
    """The first folder above a file that could name a site; "" if none could."""
    folders = naming.site_folders(file.relative_to(root).as_posix())
    return folders[0] if folders else ""


def _read_folder(folder: Path, read_capture: CaptureReader | None) -> TraceSet:
    files = trace_files(folder)
    root = Path(os.path.commonpath([file.parent for file in files]))
    names = {file.relative_to(root).as_posix(): file for file in files}
    parts, pickles, unlabelled = [], [], []
    for name in progress.track(sorted(names, key=naming.natural_key), "Reading traces"):
        try:
            part = _read(names[name], read_capture)
        except _Pickle as refusal:
            pickles.append(refusal)
            continue
        if (part.labels == "").any():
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


def _read(path: Path, read_capture: CaptureReader | None) -> TraceSet:
    if not path.is_file():
        raise UserError(f"There is no trace file or folder at {path}.")
    try:
        with path.open("rb") as file:
            start = file.read(128)
        if _PICKLE.match(start) or path.suffix.lower() in _PICKLE_SUFFIXES:
            raise _Pickle(
                f"{path} is a pickle, and loading one can run any code. If you trust it, "
                "save its arrays with numpy.savez(file, X=..., y=...) and give that file."
            )
        if _CAPTURE.match(start) or path.suffix.lower() in _CAPTURE_SUFFIXES:
            if read_capture is None:
                raise UserError(
                    f"{path} is a packet capture or a gzip file. Unpack it, or turn captures "
                    "into traces with `telltrace traffic convert`."
                )
            return read_capture(path)
        return wflib.read_npz(path) if start.startswith(b"PK\x03\x04") else _read_text(path)
    except OSError as error:
        raise UserError(f"{path} cannot be read: {error.strerror}.") from None


def _read_text(path: Path) -> TraceSet:
    if path.stat().st_size > LARGEST_TEXT:
        raise UserError(f"{path} is over {LARGEST_TEXT >> 30} GiB of text. Split it by trace.")
    try:
        text = path.read_text(encoding="utf-8-sig")
    except UnicodeDecodeError:
        raise UserError(f"{path} is not UTF-8 text. Save it as UTF-8, or move it away.") from None
    if text.lstrip().startswith("{"):
        return siby.read_round(text, str(path))
    if zhuo.looks_like_sequences(text):
        return zhuo.read_sequences(text, str(path))
    return (text.strip() and wang.read_plain(text)) or table.read_table(text, str(path))


def _named(traces: TraceSet, name: str) -> TraceSet:
    """Name traces after their file, and label those that the file does not."""
    if naming.is_unmonitored(name):
        labels = np.full(len(traces), UNMONITORED)
    else:
        labels = np.where(traces.labels == "", naming.site_of(name), traces.labels)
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
    cells = np.abs(sizes) == 1
    if unit is None and cells.any() and (cells | (np.abs(sizes) == _FRONT_DUMMY)).all():
        unit = "cell"
    if unit == "cell":
        traces = replace(traces, sizes=np.sign(sizes))
    return replace(traces, unit=unit or traces.unit)
