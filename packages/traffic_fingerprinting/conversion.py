"""`traffic convert`: captures and trace files of any format into those that can be written."""

from collections.abc import Iterable, Iterator
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

from forensic_core import progress
from forensic_core.errors import UserError
from forensic_core.fanout import fan_out
from forensic_core.files import AnyPath, FoundFile, Skipped, as_paths, check_writable, write_text
from forensic_core.predictions import UNMONITORED
from traffic_fingerprinting import datasets
from traffic_fingerprinting.capture.preparation import split_visits
from traffic_fingerprinting.capture.reading import CaptureReader
from traffic_fingerprinting.formats import (
    check_destination,
    export,
    find_traces,
    read_traces,
    writing,
)
from traffic_fingerprinting.formats.naming import named_after, site_of, with_splits_and_groups
from traffic_fingerprinting.formats.notes import collect_notes
from traffic_fingerprinting.formats.reading import CAPTURE_SUFFIX, is_capture
from traffic_fingerprinting.formats.text import wang_text
from traffic_fingerprinting.traces import TraceSet

Row = dict[str, Any]

_BYTES_WORTH_WORKERS = 2**27  # below this, starting workers takes longer than the reading


class _Conversion(NamedTuple):
    source: Path
    name: str  # its path from the folder that was given, or its own name
    stem: str  # the path of its trace within the output, without a suffix
    is_from_folder: bool


def convert(
    paths: AnyPath | Iterable[AnyPath],
    output: Path | str,
    reader: CaptureReader | None = None,
    to: str | None = None,
) -> Iterator[Row]:
    """Write each input's traces, and yield its `path` with what was written, or with an `error`.

    Args:
        paths: Captures, trace files and folders, or the name of one data set.
        output: A folder; a new one for `maybenot`, and one new file for `wflib`. A text file that
            is already there is never replaced: it must hold what would have been written.
        reader: How to read the inputs.
        to: A format of `formats.export`.
    """
    paths, output, reader = as_paths(paths), Path(output), reader or CaptureReader()
    to = writing.format_for(output, to)
    if len(paths) == 1 and (name := str(paths[0])) in datasets.NAMES and not paths[0].exists():
        check_destination(output, to)
        traces = datasets.load(name, reader if reader.split or to == "maybenot" else None)
        written = list(map(str, export(traces, output, to)))
        yield {"path": name, "packets": len(traces.sizes), "traces": written}
    elif to == "wang":
        yield from _to_wang(paths, output, reader)
    else:
        yield from _as_one_set(paths, check_destination(output, to), reader, to)


def _as_one_set(paths: list[Path], output: Path, reader: CaptureReader, to: str) -> Iterator[Row]:
    errors: dict[Path, str] = {}
    sets = {}
    for path in paths:
        try:
            traces = sets[path] = reader.load(path, errors.__setitem__)
        except UserError as error:
            errors[path] = str(error)
            continue
        # One of several folders is a site's, as it is in the other formats.
        if len(paths) > 1 and path.is_dir() and not any("/" in name for name in traces.names):
            sets[path] = traces.labelled([site_of(f"{path.resolve().name}/0")] * len(traces))
    yield from ({"path": str(path), "error": error} for path, error in errors.items())
    if sets:
        export(TraceSet.concatenate(list(sets.values())), output, to)
    for path, traces in sets.items():
        yield {"path": str(path), "packets": len(traces.sizes), "traces": [str(output)]}


def _to_wang(paths: list[Path], output: Path, reader: CaptureReader) -> Iterator[Row]:
    if output.is_file():
        raise UserError(f"{output} is a file. Give a folder to write the traces in.")
    check_writable(output / "trace")
    inputs = {path: find_traces(path, reader.hints) for path in paths}
    jobs = _jobs(inputs, output)
    for entries in inputs.values():
        yield from ({"path": str(path), "error": error} for path, error in entries if error)
    size = sum(job.source.stat().st_size for job in jobs)
    work = partial(_convert_one, reader, Path.cwd(), output)
    rows = fan_out(work, jobs, workers=-1 if size > _BYTES_WORTH_WORKERS else 1)
    yield from progress.track(rows, "Converting", len(jobs))


def _jobs(inputs: dict[Path, list[FoundFile]], output: Path) -> list[_Conversion]:
    """A job for each file, but for those that an earlier run wrote. Clashes are refused."""
    jobs: dict[str, _Conversion] = {}
    skipped, output = Skipped(), output.resolve()
    for top, entries in inputs.items():
        sources = [path for path, error in entries if not error]
        captures = {_stem(path) for path in sources if CAPTURE_SUFFIX.search(path.name)}
        folder = top.resolve() if top.is_dir() else None
        output_is_inside = folder and output.is_relative_to(folder)
        for source in sources:
            name = source.relative_to(top) if folder else Path(source.name)
            beside_capture = _stem(source) in captures and not CAPTURE_SUFFIX.search(source.name)
            in_output = folder and name.suffix == ".txt" and (folder / name).is_relative_to(output)
            if in_output and (beside_capture if folder == output else output_is_inside):
                skipped.add(source, "in the place of an output")
                continue
            name = folder.name / name if folder and len(inputs) > 1 else name
            stem = name if beside_capture else _stem(name)
            job = _Conversion(source, name.as_posix(), stem.as_posix(), bool(folder))
            other = jobs.setdefault(job.stem.casefold(), job).source
            if other.resolve() != source.resolve():
                raise UserError(
                    f"{other} and {source} would both become {job.stem}. "
                    "Rename one, or give the folder that holds both."
                )
    skipped.note()
    return list(jobs.values())


def _stem(path: Path) -> Path:
    return path.with_name(writing.without_suffix(path.name) or path.name)


def _convert_one(reader: CaptureReader, cwd: Path, output: Path, job: _Conversion) -> Row:
    """Convert one file. Paths are relative to `cwd`, as a worker may run in another folder."""
    source = cwd / job.source
    row: Row = {}
    try:
        if is_capture(source):
            capture = reader.read(source)
            traces = with_splits_and_groups(
                named_after(TraceSet.from_traces([capture.trace]), job.name)
            )
            row["left_out"], warnings = capture.left_out, capture.warnings
        else:
            with collect_notes() as notes:
                traces = read_traces(source, hints=reader.hints, name=job.name)
            warnings = [note.removeprefix(f"{source}: ") for note in notes]
        visits = split_visits(traces, reader.split) if reader.split else traces
        targets = [output / name for name in _names(visits, job, len(traces), reader.split)]
        for target, visit in zip(targets, visits, strict=True):
            _write_once(cwd / target, wang_text(visit), visits)
    except UserError as error:
        return {"path": str(job.source), "error": str(error)}
    files = list(map(str, targets))
    row = {"path": str(job.source), "packets": len(visits.sizes), "traces": files, **row}
    return row | ({"warning": " ".join(warnings)} if warnings else {})


def _names(visits: TraceSet, job: _Conversion, count: int, split: float | None) -> list[str]:
    """Paths for the visits of a file of `count` traces: its own name, unless that loses a site."""
    numbered = ".{}" if count > 1 else "-{}" if split else ""
    names = [job.stem + numbered.format(number) + ".txt" for number in range(len(visits))]
    site = site_of(job.name)
    has_sites = any(visits.tabs.flat) or (visits.labels != site).any()
    has_sites |= job.is_from_folder and site not in ("", UNMONITORED)
    if has_sites and not writing.reads_back(visits, names):
        return writing.names_by_site(visits, job.stem.replace("/", "."), ".txt")
    return names


def _write_once(target: Path, text: str, traces: TraceSet) -> None:
    if target.exists() and not (target.is_file() and target.read_bytes() == text.encode()):
        raise UserError(f"{target} exists and differs. Remove it, or choose another folder.")
    writing.record_unit(target, traces)
    if not target.exists():
        write_text(target, text)
