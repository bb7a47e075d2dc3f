"""Captures, and traces in any format that can be read, into the formats that can be written."""

from collections.abc import Iterable, Iterator
from functools import partial
from operator import attrgetter
from pathlib import Path
from typing import Any

from forensic_core import progress
from forensic_core.errors import UserError
from forensic_core.fanout import fan_out
from forensic_core.files import AnyPath, Entry, Skipped, as_paths, write_text
from traffic_fingerprinting import datasets
from traffic_fingerprinting.capture.reading import CaptureReader
from traffic_fingerprinting.capture.visits import split_set
from traffic_fingerprinting.formats import check_destination, export, find_traces, finding, writing
from traffic_fingerprinting.formats.remarks import recording
from traffic_fingerprinting.traces import Trace, TraceSet

Row = dict[str, Any]

_BYTES_WORTH_WORKERS = 2**27  # below this, starting workers takes longer than the reading


def convert(
    paths: AnyPath | Iterable[AnyPath],
    output: Path | str,
    reader: CaptureReader | None = None,
    to: str | None = None,
) -> Iterator[Row]:
    """Write each file's traces, and yield its `path` with what was written, or an `error`.

    `to` is a format of `formats.export`. A text file that is already there is never replaced: it
    must hold what would have been written. `wflib` gathers all the traces in one new file.
    A lone path may be the name of a data set.
    """
    paths, output, reader = as_paths(paths), Path(output), reader or CaptureReader()
    if len(paths) == 1 and (name := str(paths[0])) in datasets.NAMES and not paths[0].exists():
        yield _export_named(
            name, check_destination(output, to), reader, writing.format_for(output, to)
        )
        return
    if (to := writing.format_for(output, to)) not in writing.TEXT_FORMATS:
        yield from _gather(paths, check_destination(output, to), reader, to)
        return
    if output.is_file():
        raise UserError(f"{output} is a file. Give a folder to write the traces in.")
    inputs = {path: _inputs(path) for path in paths}
    jobs = [(source, output / name) for name, source in _name_outputs(inputs).items()]
    for entries in inputs.values():
        yield from ({"path": str(path), "error": error} for path, error in entries if error)
    size = sum(source.stat().st_size for source, _ in jobs)
    rows = fan_out(
        partial(_convert_one, reader, to, Path.cwd()),
        jobs,
        workers=-1 if size > _BYTES_WORTH_WORKERS else 1,
    )
    yield from progress.track(rows, "Converting", len(jobs))


def _export_named(name: str, output: Path, reader: CaptureReader, to: str) -> Row:
    traces = datasets.load(name, reader if reader.split else None)
    written = export(traces, output, to)
    return {"path": name, "packets": len(traces.sizes), "traces": list(map(str, written))}


def _gather(paths: list[Path], output: Path, reader: CaptureReader, to: str) -> Iterator[Row]:
    """Such a file keeps no sizes, so offloaded frames must be cut first."""
    sets = [reader.load(path) for path in paths]
    for i, path in enumerate(paths):  # one of several folders is a site's, as in the other formats
        if len(paths) > 1 and path.is_dir() and not any("/" in name for name in sets[i].names):
            sets[i] = sets[i].labelled([path.resolve().name] * len(sets[i]))
    export(TraceSet.concatenate(sets), output, to)
    for path, traces in zip(paths, sets, strict=True):
        yield {"path": str(path), "packets": len(traces.sizes), "traces": [str(output)]}


def _inputs(path: Path) -> list[Entry]:
    """Where a folder holds captures, its other files are notes or earlier results."""
    entries, skipped = find_traces(path), Skipped()
    others = {file for file, error in entries if not error and not _is_capture(file)}
    if len(others) == sum(not error for _, error in entries):
        return entries
    for file in sorted(others):
        skipped.add(file, "beside captures, and not one")
    skipped.note()
    return [entry for entry in entries if entry.path not in others]


def _is_capture(file: Path) -> bool:
    try:
        return finding.is_capture(file, finding.start_of(file))
    except OSError:
        return True  # and its reader says what is wrong


def _name_outputs(inputs: dict[Path, list[Entry]]) -> dict[Path, Path]:
    """Each file by the name of its trace, which lacks a suffix so far."""
    sources: dict[str, tuple[Path, Path]] = {}
    for path, entries in inputs.items():
        for source in (file for file, error in entries if not error):
            name = source.relative_to(path) if path.is_dir() else Path(source.name)
            if path.is_dir() and len(inputs) > 1:
                name = path.resolve().name / name
            name = name.with_name(writing.without_suffix(name.name) or name.name)
            _, other = sources.setdefault(str(name).casefold(), (name, source))
            if other.resolve() != source.resolve():
                raise UserError(
                    f"{other} and {source} would both become {name}. "
                    "Rename one, or give the folder that holds both."
                )
    return dict(sources.values())


def _convert_one(reader: CaptureReader, to: str, home: Path, job: tuple[Path, Path]) -> Row:
    """Paths are relative to `home`, as a worker may run in another folder."""
    source, stem = job
    suffix, text = writing.TEXT_FORMATS[to]
    row: Row = {}
    try:
        if _is_capture(home / source):
            capture = reader.read(home / source)
            traces, warnings = TraceSet.from_traces([capture.trace]), capture.warnings
            row["left_out"] = capture.left_out
        else:
            with recording() as notes:
                traces = reader.read_all(home / source, attrgetter("trace"))
            warnings = [note.removeprefix(f"{home / source}: ") for note in notes]
        visits = _visits(traces, stem, suffix, reader.split)
        for target, visit in visits.items():
            _write_once(home / target, text(visit))
    except UserError as error:
        return {"path": str(source), "error": str(error)}
    packets = sum(len(visit.sizes) for visit in visits.values())
    row = {"path": str(source), "packets": packets, "traces": list(visits), **row}
    return row | ({"warning": " ".join(warnings)} if warnings else {})


def _visits(traces: TraceSet, stem: Path, suffix: str, split: float | None) -> dict[str, Trace]:
    """Each visit by its file's name. A file of many traces becomes a folder for each site."""
    visits = split_set(traces, split) if split else traces
    if len(traces) > 1:
        names = [
            f"{stem.parent / name}" for name in writing.names_by_site(visits, stem.name, suffix)
        ]
    else:
        names = [f"{stem}{f'-{i}' if split else ''}{suffix}" for i in range(len(visits))]
    return dict(zip(names, visits, strict=True))


def _write_once(target: Path, text: str) -> None:
    if not target.exists():
        write_text(target, text)
    elif not target.is_file() or target.read_bytes() != text.encode():
        raise UserError(f"{target} exists and differs. Remove it, or choose another folder.")
