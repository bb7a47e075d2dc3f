"""Captures into Wang text files."""

import re
from collections.abc import Iterator, Sequence
from functools import partial
from pathlib import Path
from typing import Any

from forensic_core import progress
from forensic_core.errors import UserError
from forensic_core.fanout import fan_out
from forensic_core.files import find_files, write_text
from traffic_fingerprinting.capture.reading import CaptureReader
from traffic_fingerprinting.capture.visits import split_set
from traffic_fingerprinting.formats.wang import wang_text
from traffic_fingerprinting.traces import TraceSet

_SUFFIX = re.compile(r"\.(pcapng|pcap|cap|dmp)(\d*)(\.gz)?$", re.IGNORECASE)
_BYTES_WORTH_WORKERS = 2**27  # below this, starting workers takes longer than the reading


def convert(
    paths: Sequence[Path | str], output: Path | str, reader: CaptureReader | None = None
) -> Iterator[dict[str, Any]]:
    """Write a trace for each capture, and yield its `path` with what was written, or an `error`.

    A file that is already there is never replaced: it must hold what would have been written.
    """
    if Path(output).is_file():
        raise UserError(f"{output} is a file. Give a folder to write the traces in.")
    sources = _name_outputs(list(map(Path, paths)))
    jobs = [(source, Path(output) / name) for name, source in sources.items()]
    size = sum(source.stat().st_size for source in sources.values() if source.is_file())
    rows = fan_out(
        partial(_convert_one, reader or CaptureReader(), Path.cwd()),
        jobs,
        workers=-1 if size > _BYTES_WORTH_WORKERS else 1,
    )
    yield from progress.track(rows, "Converting", len(jobs))


def _name_outputs(paths: Sequence[Path]) -> dict[Path, Path]:
    """Each capture by the name of its trace, which lacks a suffix so far."""
    sources: dict[str, tuple[Path, Path]] = {}
    for path in paths:
        for source in _captures_under(path) if path.is_dir() else [path]:
            name = source.relative_to(path) if path.is_dir() else Path(source.name)
            if path.is_dir() and len(paths) > 1:
                name = path.resolve().name / name
            # tcpdump numbers the parts of a long capture after the suffix.
            name = name.with_name(_SUFFIX.sub(r"\2", name.name) or name.name)
            _, other = sources.setdefault(str(name).casefold(), (name, source))
            if other.resolve() != source.resolve():
                raise UserError(
                    f"{other} and {source} would both become {name}.txt. "
                    "Rename one, or give the folder that holds both."
                )
    return dict(sources.values())


def _captures_under(folder: Path) -> list[Path]:
    files = find_files([folder])
    captures = [file for file in files if _SUFFIX.search(file.name)]
    if not captures:
        raise UserError(f"There is no .pcap, .pcapng or .cap file under {folder}.")
    if others := [file for file in files if not _SUFFIX.search(file.name)]:
        progress.note(f"Skipped {len(others):,} not named as captures, such as {others[0]}.")
    return captures


def _convert_one(reader: CaptureReader, home: Path, job: tuple[Path, Path]) -> dict[str, Any]:
    """Paths are relative to `home`, as a worker may run in another folder."""
    source, stem = job
    try:
        capture = reader.read(home / source)
        visits = {f"{stem}.txt": capture.trace}
        if reader.split:
            parts = split_set(TraceSet.from_traces([capture.trace]), reader.split)
            visits = {f"{stem}-{number}.txt": visit for number, visit in enumerate(parts)}
        for target, visit in visits.items():
            _write_once(home / target, wang_text(visit))
    except UserError as error:
        return {"path": str(source), "error": str(error)}
    packets = sum(len(visit.sizes) for visit in visits.values())
    row = {"path": str(source), "packets": packets, "traces": list(visits)}
    return row | ({"warning": " ".join(capture.warnings)} if capture.warnings else {})


def _write_once(target: Path, text: str) -> None:
    if not target.exists():
        write_text(target, text)
    elif not target.is_file() or target.read_bytes() != text.encode():
        raise UserError(f"{target} exists and differs. Remove it, or choose another folder.")
