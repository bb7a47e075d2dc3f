"""Exports that read back with the same sites, groups and splits."""

import json
import re
from collections.abc import Callable, Mapping
from dataclasses import replace
from pathlib import Path, PurePosixPath
from typing import Any

import numpy as np

from forensic_core import progress
from forensic_core.errors import unknown
from forensic_core.predictions import UNMONITORED
from traffic_fingerprinting.formats import naming
from traffic_fingerprinting.formats.destinations import check_new_file, check_new_folder, new_folder
from traffic_fingerprinting.formats.finding import ABOUT, CAPTURE_SUFFIX, is_named_as_other
from traffic_fingerprinting.formats.wang import wang_text
from traffic_fingerprinting.formats.wflib import write_wflib
from traffic_fingerprinting.traces import Trace, TraceSet

_TRACE_SUFFIX = re.compile(r"\.(txt|cell|log|csv|tsv|json|npz|sto|query)(\.gz)?$", re.IGNORECASE)
_UNSAFE = re.compile(r'[\0-\x1f/\\:*?"<>|#]|^\.|[. ]$')  # in a file's name, on some system


def maybenot_text(trace: Trace) -> str:
    """One trace as a Maybenot log: nanoseconds, `s` for sent or `r` for received, and bytes."""
    times = np.zeros(len(trace.sizes)) if trace.times is None else trace.times
    ticks, ways = np.rint(times * 1e9).astype(np.int64), np.where(trace.sizes > 0, "s", "r")
    return "".join(map("{},{},{}\n".format, ticks.tolist(), ways, np.abs(trace.sizes).tolist()))


#: The formats with a file for each trace: its suffix and its text.
TEXT_FORMATS: dict[str, tuple[str, Callable[[Trace], str]]] = {
    "wang": (".txt", wang_text),
    "maybenot": (".log", maybenot_text),
}


def format_for(output: Path, to: str | None) -> str:
    """The format that is named or, failing that, the one that suits the output's name."""
    to = to or ("wflib" if output.suffix.lower() == ".npz" else "wang")
    if to not in (formats := [*TEXT_FORMATS, "wflib"]):
        raise unknown("trace format", to, formats)
    return to


def check_destination(output: Path | str, to: str | None = None) -> Path:
    """The folder or file that `export` would write. One that is in the way is refused."""
    output = Path(output)
    if format_for(output, to) in TEXT_FORMATS:
        check_new_folder(output)
    else:
        check_new_file(output := output / "traces.npz" if output.is_dir() else output)
    return output


def export(
    traces: TraceSet,
    output: Path | str,
    to: str | None = None,
    about: Mapping[str, Any] | None = None,
) -> list[Path]:
    """Write a new folder or file of traces, and return the files that hold them.

    Args:
        traces: What to write.
        output: A new or empty folder; for `wflib`, a new file, or a folder for `traces.npz`.
        to: `wang` or `maybenot`, a file for each trace and laid out like their source, or `wflib`.
            The default is `wflib` if `output` ends in `.npz`, and else `wang`.
        about: JSON values that say how the traces were made. They are stored beside them.
    """
    to = format_for(Path(output), to)
    output = check_destination(output, to)
    record = json.dumps(about, indent=2) + "\n" if about else ""
    if to not in TEXT_FORMATS:
        if traces.has_sizes:
            progress.note("WFlib's format holds directions and times, so the sizes are left out.")
        sites, groups = list(naming.number_sites(traces)), traces.groups
        write_wflib(traces, output, sites=sites, groups=groups, splits=traces.splits, about=record)
        return [output]
    suffix, text = TEXT_FORMATS[to]
    names = file_names(traces, suffix)
    with new_folder(output) as draft:
        for trace, name in zip(progress.track(traces, "Writing"), names, strict=True):
            (draft / name).parent.mkdir(parents=True, exist_ok=True)
            (draft / name).write_bytes(text(trace).encode())
        if record:
            (draft / ABOUT).write_text(record, encoding="utf-8")
    return [output / name for name in names]


def file_names(traces: TraceSet, suffix: str) -> list[str]:
    """Each trace's own name, if those say all that the columns do, and else one by its site."""
    names = [_own_name(name, suffix) for name in traces.names.tolist()]
    blank = np.zeros(len(traces), str)
    sites = [UNMONITORED if naming.is_unmonitored(n) else naming.site_of(n) for n in names]
    reread = replace(traces.labelled(sites), names=np.array(names, str), groups=blank, splits=blank)
    reread = naming.with_columns(reread)
    if (
        len({name.casefold() for name in names}) == len(names)
        and not any(_UNSAFE.search(part) or not part for name in names for part in name.split("/"))
        and (reread.labels == traces.labels).all()
        and (reread.splits == traces.splits).all()
        and (reread.groups == traces.groups)[traces.groups != ""].all()
        and not any(traces.tabs.flat)
    ):
        return names
    return names_by_site(traces, "trace", suffix)


def names_by_site(traces: TraceSet, stem: str, suffix: str) -> list[str]:
    """`SPLIT/SITE/GROUP/STEM.NUMBER`, less the parts that a trace lacks."""
    if any(traces.tabs.flat):
        progress.note(
            "Traces of several loads go in folders such as `a+b`, which read as one site."
        )
    sites = map("+".join, traces.label_sets)
    rows = zip(traces.splits.tolist(), sites, traces.groups.tolist(), strict=True)
    folders = ["".join(f"{_escaped(part)}/" for part in row if part) for row in rows]
    return [f"{folder}{stem}.{row}{suffix}" for row, folder in enumerate(folders)]


def without_suffix(name: str) -> str:
    """tcpdump numbers the parts of a long capture after the suffix, so that number stays."""
    return _TRACE_SUFFIX.sub("", CAPTURE_SUFFIX.sub(r"\2", name))


def _own_name(name: str, suffix: str) -> str:
    """`a.pcap` becomes `a.txt`, and its visit `a.pcap@3.000` becomes `a.at3000.txt`."""
    file, *start = re.split(r"@(\d+)\.(\d+)$", name)
    is_wang = name.endswith(".cell") or without_suffix(file) == name
    if is_wang and suffix == ".txt" and not is_named_as_other(PurePosixPath(name).name):
        return name  # such as `0-1`
    return without_suffix(file) + (f".at{''.join(start)}" if start else "") + suffix


def _escaped(part: str) -> str:
    return _UNSAFE.sub(lambda found: f"%{ord(found[0]):02X}", part)
