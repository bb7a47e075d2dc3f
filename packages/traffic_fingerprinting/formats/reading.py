"""Finding and reading trace files, or folders of them. Formats are told apart by content."""

import gzip
import json
import os
import re
import zlib
from collections.abc import Callable, Iterable
from dataclasses import replace
from functools import lru_cache
from pathlib import Path
from typing import IO, Any, cast

import numpy as np

from forensic_core import progress
from forensic_core.errors import UserError
from forensic_core.files import AnyPath, FoundFile, Skipped, as_paths, walk
from traffic_fingerprinting.formats import maybenot, naming, tor, wflib
from traffic_fingerprinting.formats.notes import FileNotes, collect_notes
from traffic_fingerprinting.formats.plausibility import NotTraces, check_directions, refuse_flow_log
from traffic_fingerprinting.formats.roles import Hints
from traffic_fingerprinting.formats.text import is_zhuo, read_plain, read_siby, read_zhuo
from traffic_fingerprinting.traces import TraceSet, Unit

ReadCapture = Callable[[Path], TraceSet]
OnError = Callable[[Path, str], None]

LARGEST_TEXT = 2**30  # bytes in one text file
MAX_INFLATED = 100  # times its own size that a gzipped text may unpack to, past _SMALL_TEXT

_SMALL_TEXT = 2**20
_PICKLE = re.compile(rb"\x80[\x02-\x05]|\x93NUMPY.*'\|O'|\([dl]p\d+\r?\n|cnumpy\.", re.DOTALL)
_OTHER_FORMATS = {
    rb"\x93NUMPY": "is one array. Save it and its labels with numpy.savez(file, X=..., y=...).",
    rb"PAR1|\x89HDF|ARROW1|\xd0\xcf\x11\xe0": "is a binary table. Save it as CSV.",
    rb".{257}ustar|\xfd7zXZ|BZh\d1AY|7z\xbc\xaf|Rar!\x1a": "is an archive. Unpack it.",
    rb"\x0c\xa5\x01\x00": "is nfdump's flow log, which holds no packets. Give a capture.",
}
_FRONT_DUMMY = 888  # how Gong's simulator marks dummy cells
_MIN_CELLS = 10  # in a file that shows its folder to be one of cells

ABOUT = "telltrace.json"  # says how an exported folder was made
UNITS = "telltrace-units.jsonl"  # says what the sizes in a folder's exported files measure
CAPTURE_SUFFIX = re.compile(r"\.(pcapng|pcap|cap|dmp)(\d*)(\.gz)?$", re.IGNORECASE)
_GZIP_ERRORS = (EOFError, gzip.BadGzipFile, zlib.error)

_GZIP = b"\x1f\x8b"
_CAPTURE = re.compile(
    rb"\xa1\xb2(\xc3\xd4|\x3c\x4d)|(\xd4\xc3|\x4d\x3c)\xb2\xa1|\n\r\r\n....(\x1a\x2b|\x4d\x3c)",
    re.DOTALL,
)
_OTHER_NAMES = re.compile(
    r"(readme|licen[cs]e|copying|notes|labels)(\.(?!npz)\w+)?"
    r"|.*\.(md|log|png|jpe?g|pdf|html|py|sh|model|safetensors)",
    re.IGNORECASE,
)
_BACKUP_NAMES = re.compile(r".*~|~\$.*|.*\.(bak|orig|original)", re.IGNORECASE)
_WFLIB_DERIVED = re.compile(r"((tam|m?taf|temporal|aug)_)+\w+\.npz|test_p\d+\.npz")
# A line of numbers and directions, as opposed to a program's messages.
_PACKET_LINE = re.compile(rb"[\d.]+([ \t,;]+([-+]?[\d.]+|[sr][np]?|in|out)){1,5}", re.I)
_START = 512  # bytes that show a file's format
_LOG_START = 2**20  # bytes within which Tor's log shows a cell


class _Pickle(NotTraces):
    """A pickle, which is never loaded."""


def find_traces(paths: AnyPath | Iterable[AnyPath], hints: Hints | None = None) -> list[FoundFile]:
    """The captures and trace files among `paths` and under them. A note counts the other files.

    What cannot be reached, and a named folder without traces, is an entry with an `error`.
    """
    skipped, found = Skipped(), []
    for top in as_paths(paths):
        entries = _candidate_files(top, skipped)
        filed = [path for path, _ in entries if naming.site_folders(_relative(path, top))]
        for entry in [entry for entry in entries if filed and entry.path.parent == top]:
            if not entry.error and _holds_no_traces(entry.path, hints or Hints()):
                skipped.add(entry.path, "beside the sites' folders, in no layout of traces")
                entries.remove(entry)
        lack = "There are no trace files here. If one was skipped, end its name with .txt."
        found += entries or [FoundFile(top, lack)]
    skipped.note()
    return found


def read_traces(
    path: Path | str,
    *,
    unit: Unit | None = None,
    hints: Hints | None = None,
    read_capture: ReadCapture | None = None,
    on_error: OnError | None = None,
    name: str | None = None,
) -> TraceSet:
    """Every trace in a file or under a folder, in natural order of their names.

    Empty traces are kept, and counted in a note.

    Args:
        path: A trace file, or a folder of them.
        unit: What the sizes measure, where the files cannot say.
        hints: What the user states about the files' columns.
        read_capture: Reads a pcap or pcapng file. Without it, captures are refused.
        on_error: Is told of each file in a folder that cannot be read, and the rest go on.
            Without it, the first such file raises `UserError`.
        name: The relative path that names a single file's traces and site, if not its own name.
    """
    path, hints, file_notes = Path(path), hints or Hints(), FileNotes()

    def read(file: Path) -> TraceSet:
        with file_notes.about(file):
            return _read_file(file, hints, read_capture)

    if path.is_dir():
        traces = _read_folder(path, read, hints, on_error)
    else:
        traces = naming.named_after(read(path), name or path.name)
    traces = maybenot.restore_sites(traces)
    file_notes.note()
    if empty := traces.names[traces.lengths == 0].tolist():
        progress.note(f"{len(empty):,} of {len(traces):,} traces are empty, such as {empty[0]}.")
    # Only the whole set shows whether it has times, and whether it is of cells.
    if traces.times is not None and traces.lengths.max(initial=0) > 1 and not traces.times.any():
        traces = replace(traces, times=None)
    check_directions(traces, str(path))
    if unit == "cell" or (unit is None and _is_cells(traces)):
        return naming.with_splits_and_groups(traces.as_cells())
    return naming.with_splits_and_groups(replace(traces, unit=unit or traces.unit))


def _relative(path: Path, top: Path) -> str:
    return path.relative_to(top).as_posix()


def _holds_no_traces(path: Path, hints: Hints) -> bool:
    """Whether a file that is not named as a visit matches no layout, as a list of sites would."""
    try:
        with collect_notes():
            if not naming.site_of(path.name):
                _read_file(path, hints, None)
    except UserError as error:
        return isinstance(error, NotTraces)
    return False


def _read_folder(
    folder: Path, read: Callable[[Path], TraceSet], hints: Hints, on_error: OnError | None
) -> TraceSet:
    if (folder / "lab.json").is_file():
        raise UserError(f"{folder} is a lab recording. Give the folder of one tunnel inside it.")
    entries = sorted(
        find_traces(folder, hints), key=lambda e: naming.natural_key(e.path.as_posix())
    )
    found, refusals = {}, []
    for path, error in progress.track(entries, "Reading traces"):
        try:
            if error:
                raise UserError(f"{path}: {error}")
            found[path] = read(path)
        except UserError as refusal:
            refusals.append(refusal)
            if isinstance(refusal, _Pickle):
                progress.note(f"Skipped: {refusal}")
            elif on_error:
                on_error(path, str(refusal))
            else:
                raise
    if not found:
        raise refusals[0]
    root = Path(os.path.commonpath([path.parent for path in found]))
    parts = {_relative(path, root): part for path, part in found.items()}
    naming.check_folders([name for name, part in parts.items() if not all(part.label_sets)])
    # A lone folder is a site's, unless its files' names give several sites.
    lone = f"{root.name}/" if root != folder else ""
    several = len(set(map(naming.site_of, parts))) > 1
    named = [
        naming.named_after(part, name if several and naming.site_of(name) else lone + name)
        for name, part in parts.items()
    ]
    return TraceSet.concatenate(_as_cells_if_some_are(named, folder))


def _is_cells(traces: TraceSet) -> bool:
    sizes = np.abs(traces.sizes)
    return bool((sizes == 1).any() and ((sizes == 1) | (sizes == _FRONT_DUMMY)).all())


def _as_cells_if_some_are(parts: list[TraceSet], folder: Path) -> list[TraceSet]:
    """The files of a folder that mixes cells with Tor's captures, all as cells."""
    are_cells = [_is_cells(part) or not part.sizes.size for part in parts]
    cells = (part for part, is_cells in zip(parts, are_cells, strict=True) if is_cells)
    if not any(part.unit == "cell" or part.sizes.size >= _MIN_CELLS for part in cells):
        return parts
    if others := [part for part, is_cells in zip(parts, are_cells, strict=True) if not is_cells]:
        tor.require_tor(TraceSet.concatenate(others), f"{folder} holds traces")
    pairs = zip(parts, are_cells, strict=True)
    return [part.as_cells() if is_cells else tor.to_cells(part) for part, is_cells in pairs]


def _read_file(path: Path, hints: Hints, read_capture: ReadCapture | None) -> TraceSet:
    """One file's traces, with only the labels that it holds itself."""
    if not path.is_file():
        raise UserError(f"There is no trace file or folder at {path}.")
    try:
        start = _first_bytes(path)
        refuse_lfs_pointer(path, start)
        if _PICKLE.match(start) or path.suffix.lower() in (".pkl", ".pickle"):
            raise _Pickle(
                f"{path} is a pickle, and loading one can run any code. If you trust it, "
                "save its arrays with numpy.savez(file, X=..., y=...) and give that file."
            )
        if is_capture(path):
            if read_capture is None:
                raise UserError(
                    f"{path} is a packet capture or a damaged gzip file. Read captures with "
                    "`CaptureReader.load`, or convert them with `telltrace traffic convert`."
                )
            return read_capture(path)
        for mark, what in _OTHER_FORMATS.items():
            if re.match(mark, start, re.DOTALL):
                raise NotTraces(f"{path} {what}")
        try:
            if start.startswith(b"PK\x03\x04"):
                return wflib.read_npz(path, hints)
            return _with_recorded_unit(_read_text(_contents(path), hints), path)
        except UserError as error:
            comma = "," if str(error).startswith("line ") else ":"
            raise type(error)(f"{path}{comma} {error}") from None
    except OSError as error:
        raise UserError(f"{path} cannot be read: {error.strerror}.") from None


def _contents(path: Path) -> bytes:
    """A text file's bytes, unpacked if it is gzipped."""
    size = path.stat().st_size
    if size > LARGEST_TEXT:
        raise UserError(f"it is over {LARGEST_TEXT >> 30} GiB of text. Split it by trace.")
    limit = min(max(MAX_INFLATED * size, _SMALL_TEXT), LARGEST_TEXT)
    try:
        with _open_unpacked(path) as file:
            data = file.read(limit + 1)
    except _GZIP_ERRORS:
        raise UserError("it is a damaged gzip file. Copy or make it again.") from None
    if len(data) > limit:
        raise UserError(f"it unpacks to over {limit:,} bytes. If it is sound, unpack it.")
    return data


def _read_text(data: bytes, hints: Hints) -> TraceSet:
    if not any(map(str.isdecimal, hints.columns)) and (plain := read_plain(data)):
        return plain
    from ftfy import guess_bytes  # clean Wang text need not wait for this import, or pandas'

    text = guess_bytes(data)[0].removeprefix("\ufeff").replace("\r\n", "\n").replace("\r", "\n")
    if re.match(r"\s*(\[\s*)?\{", text):
        refuse_flow_log(re.findall(r'"([^"]*)"\s*:\s*["\d]', text[:2000]))
        return read_siby(text)
    if is_zhuo(text):
        return read_zhuo(text)
    if tor.CELL_EVENT in text:
        return tor.read_circpad(text)
    from traffic_fingerprinting.formats.packet_table import read_packet_table

    return read_packet_table(text, hints)


def _with_recorded_unit(traces: TraceSet, path: Path) -> TraceSet:
    """An exported file's traces, with the unit and resolution that its folder records for it."""
    if not (record := path.with_name(UNITS)).is_file():
        return traces
    status = record.stat()
    entry = _recorded_units(record, status.st_mtime_ns, status.st_size).get(path.name)
    return replace(traces, **entry) if entry else traces


@lru_cache(maxsize=1)  # a folder's files are read one after another
def _recorded_units(record: Path, *version: int) -> dict[str, dict[str, Any]]:
    try:
        rows = map(json.loads, record.read_bytes().splitlines())
        return {row["file"]: {key: row[key] for key in ("unit", "resolution")} for row in rows}
    except (ValueError, KeyError, TypeError):
        raise UserError(f"{record} beside it is damaged. Export the traces again.") from None


def _open_unpacked(path: Path) -> IO[bytes]:
    """The file opened for reading, through gzip if it is gzipped."""
    with path.open("rb") as file:
        is_packed = file.read(2) == _GZIP
    return cast(IO[bytes], gzip.open(path)) if is_packed else path.open("rb")


def _first_bytes(path: Path, size: int = _START) -> bytes:
    """A file's first bytes after unpacking, or gzip's magic number if that fails."""
    try:
        with _open_unpacked(path) as file:
            return file.read(size)
    except _GZIP_ERRORS:
        return _GZIP


def is_capture(path: Path) -> bool:
    """Whether a file is for the capture reader, which also saves what it can of a damaged gzip."""
    start = _first_bytes(path)
    return bool(_CAPTURE.match(start) or CAPTURE_SUFFIX.search(path.name)) or start == _GZIP


def has_non_trace_name(name: str) -> bool:
    """Whether a name is that of a note, log, picture, script, model or backup."""
    return bool(_OTHER_NAMES.fullmatch(name) or _BACKUP_NAMES.fullmatch(name))


def refuse_lfs_pointer(path: Path, start: bytes) -> None:
    """Refuse the stub that Git LFS leaves in place of a large file."""
    if start.startswith(b"version https://git-lfs."):
        raise UserError(
            f"{path} is a Git LFS pointer, which stands in for the real file. "
            "Fetch that with `git lfs pull`."
        )


def _candidate_files(top: Path, skipped: Skipped) -> list[FoundFile]:
    """The file `top`, or the files under it that may hold traces. `skipped` counts the rest."""
    entries = [entry for entry in walk(top, skipped) if entry.path.name not in (ABOUT, UNITS)]
    crawls = {
        path.parent.parent for path, _ in entries if naming.CRAWLED.fullmatch(path.parent.name)
    }
    kept = []
    for path, error in entries:
        if not (error or os.access(path, os.R_OK)):
            error = "It cannot be read: Permission denied."
        if error or path == top or not (reason := _reason_to_skip(path, crawls)):
            kept.append(FoundFile(path, error))
        else:
            skipped.add(path, reason)
    return kept


def _reason_to_skip(path: Path, crawls: set[Path]) -> str:
    if has_non_trace_name(path.name) and not _starts_like_trace(path):
        return "named as a note, log, picture, script, model or backup"
    if _WFLIB_DERIVED.fullmatch(path.name) and path.with_name("train.npz").exists():
        return "derived by WFlib from the traces beside it"
    folders = (folder.name for folder in path.parents if folder.parent in crawls) if crawls else ()
    if any(name == "logs" or name.startswith("captcha_") for name in folders):
        return "among a crawl's logs, or its visits that met a captcha"
    return ""


def _starts_like_trace(path: Path) -> bool:
    if _BACKUP_NAMES.fullmatch(path.name):
        return False
    start = _first_bytes(path, _LOG_START if path.suffix.lower() == ".log" else _START)
    lines = [line.strip() for line in start[:_START].splitlines() if line.strip()]
    packets = sum(bool(_PACKET_LINE.fullmatch(line)) for line in lines)
    is_listing = 2 * packets > len(lines) and path.stem.lower() != "labels"
    return bool(_CAPTURE.match(start)) or is_listing or tor.CELL_EVENT.encode() in start
