"""Writing traces so that they read back with the same sites, groups, splits and units.

Nothing is ever replaced, and a file or folder appears whole or not at all.
"""

import json
import os
import re
from collections import Counter
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path, PurePosixPath
from typing import Any

import numpy as np

from forensic_core import progress
from forensic_core.errors import UserError, unknown
from forensic_core.files import atomic, check_writable
from forensic_core.predictions import UNMONITORED
from traffic_fingerprinting.formats import maybenot, naming, reading, tor
from traffic_fingerprinting.formats.text import wang_text
from traffic_fingerprinting.formats.wflib import is_overpacked
from traffic_fingerprinting.traces import Trace, TraceSet

_TRACE_SUFFIX = re.compile(r"\.(txt|cell|log|trace|csv|tsv|json|npz|sto|query)(\.gz)?$", re.I)
_FIRST_TIME = 1e-6  # in WFlib's rows, a packet at 0 would lose its sign and read as padding


#: The formats with a file for each trace: its suffix and its text.
TEXT_FORMATS: dict[str, tuple[str, Callable[[Trace], str]]] = {
    "wang": (".txt", wang_text),
    "maybenot": (".log", maybenot.log_text),
}


def format_for(output: Path, to: str | None) -> str:
    """The format that is named or, failing that, the one that suits the output's name."""
    to = to or ("wflib" if output.suffix.lower() == ".npz" else "wang")
    if to not in (formats := [*TEXT_FORMATS, "wflib"]):
        raise unknown("trace format", to, formats)
    return to


def check_destination(output: Path | str, to: str | None = None) -> Path:
    """The folder or file that `export` would write. One that cannot be written is refused."""
    output = Path(output)
    is_folder = format_for(output, to) in TEXT_FORMATS
    output = output / "traces.npz" if output.is_dir() and not is_folder else output
    _check_new(output, is_folder)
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
        to: `wang`, a file for each trace and laid out like their source; `maybenot`, laid out for
            its simulator; or `wflib`. The default is `wang`, or `wflib` for a `.npz` output.
        about: JSON values that say how the traces were made. They are stored beside them.
    """
    to = format_for(Path(output), to)
    output = check_destination(output, to)
    if to == "maybenot":
        about = {**(about or {}), "classes": maybenot.class_names(traces)}
    record = json.dumps(about, indent=2) + "\n" if about else ""
    if to not in TEXT_FORMATS:
        sites, groups = list(_number_sites(traces)), traces.groups
        write_wflib(traces, output, sites=sites, groups=groups, splits=traces.splits, about=record)
        return [output]
    suffix, text = TEXT_FORMATS[to]
    names = [_own_name(name, suffix) for name in traces.names.tolist()]
    is_safe = not any(naming.UNSAFE.search(p) or not p for name in names for p in name.split("/"))
    if to == "maybenot":
        names = maybenot.log_names(traces)
    elif not (is_safe and reads_back(traces, names)):
        names = names_by_site(traces, "trace", suffix)
    with _new_folder(output) as draft:
        _write_files(traces, draft, names, text)
        if record:
            (draft / reading.ABOUT).write_text(record, encoding="utf-8")
    return [output / name for name in names]


def write_wang(traces: TraceSet, folder: Path | str) -> list[str]:
    """Write a new folder of `<site>-<visit>` and unmonitored `<index>` files.

    The format numbers its sites, so this returns their names in that order.
    """
    numbers = _number_sites(traces)
    if (traces.labels == "").any():
        raise UserError("Wang text has one site for each trace, and some of these have several.")
    names, visits = [], Counter[str]()
    for site in traces.labels.tolist():
        names.append(
            f"{visits[site]}" if site == UNMONITORED else f"{numbers[site]}-{visits[site]}"
        )
        visits[site] += 1
    with _new_folder(Path(folder)) as draft:
        _write_files(traces, draft, names, wang_text)
    return list(numbers)


def write_wflib(
    traces: TraceSet, path: Path | str, length: int | None = None, **extras: Any
) -> list[str]:
    """Write a new npz of directions and times: of each cell for Tor, and else of each packet.

    `length` cuts or pads each trace, and `extras` are stored as further arrays. The format numbers
    its sites, so this returns their names in that order.
    """
    numbers, sets = _number_sites(traces), traces.label_sets
    if tor.looks_like_tor(traces):
        progress.note("This is Tor's traffic, so it is written as cells.")
        traces = tor.to_cells(traces)
    elif traces.has_sizes:
        progress.note("WFlib's format holds directions and times, so the sizes are left out.")
    if all(len(sites) == 1 for sites in sets):
        y = np.array([numbers[site] for (site,) in sets], np.int64)
    else:
        y = np.array([[site in sites for site in numbers] for sites in sets], np.int64)
    values = np.sign(traces.sizes) * (1.0 if traces.times is None else traces.times + _FIRST_TIME)
    rows = traces.head(values, length or int(traces.lengths.max(initial=0)))
    _check_new(Path(path), is_folder=False)
    with atomic(Path(path)) as draft, draft.open("wb") as file:
        np.savez_compressed(file, X=rows, y=y, **extras)
        if is_overpacked(rows.size, len(rows), file.tell()):  # or the reader would refuse it
            file.seek(0)
            np.savez(file, X=rows, y=y, **extras)
    return list(numbers)


def record_unit(file: Path, traces: TraceSet) -> None:
    """Note beside a text file what its sizes measure, unless it would read back so anyway.

    The field's formats have no place for this, and their other readers allow no comments.
    """
    record = file.with_name(reading.UNITS)
    if traces.unit in ("frame", "record") or traces.resolution > 1 or record.exists():
        row = {"file": file.name, "unit": traces.unit, "resolution": traces.resolution}
        record.parent.mkdir(parents=True, exist_ok=True)
        with record.open("a", encoding="utf-8") as lines:  # one short write, so workers can share
            lines.write(json.dumps(row) + "\n")


def reads_back(traces: TraceSet, names: list[str]) -> bool:
    """Whether files at these relative paths would keep the traces' sites, splits and groups."""
    blank = np.zeros(len(traces), str)
    reread = traces.labelled(list(map(naming.site_of, names)))
    reread = naming.with_splits_and_groups(
        replace(reread, names=np.array(names), groups=blank, splits=blank)
    )
    return bool(
        len({name.casefold() for name in names}) == len(names)
        and (reread.labels == traces.labels).all()
        and (reread.splits == traces.splits).all()
        and (reread.groups == traces.groups)[traces.groups != ""].all()
        and not any(traces.tabs.flat)
    )


def names_by_site(traces: TraceSet, stem: str, suffix: str) -> list[str]:
    """`SPLIT/SITE/GROUP/STEM.NUMBER` for each trace, less the parts that it lacks."""
    if any(traces.tabs.flat):
        progress.note("Traces of several loads go in folders such as `a+b`, read as one site.")
    rows = zip(traces.splits, map("+".join, traces.label_sets), traces.groups, strict=True)
    folders = ([split, *map(naming.folder_name, sites)] for split, *sites in rows)
    return [
        "/".join([*filter(None, parts), f"{stem}.{row}{suffix}"])
        for row, parts in enumerate(folders)
    ]


def without_suffix(name: str) -> str:
    """A file's name less its format's suffix. The number that tcpdump puts after that stays."""
    return _TRACE_SUFFIX.sub("", reading.CAPTURE_SUFFIX.sub(r"\2", name))


def _own_name(name: str, suffix: str) -> str:
    """The file for a trace: `a.txt` for `a.pcap`, and `a.at3000.txt` for `a.pcap@3.000`."""
    file, *start = re.split(r"@(\d+)\.(\d+)$", name)
    is_wang = name.endswith(".cell") or without_suffix(file) == name
    if is_wang and suffix == ".txt" and not reading.has_non_trace_name(PurePosixPath(name).name):
        return name  # such as `0-1`
    return without_suffix(file) + (f".at{''.join(start)}" if start else "") + suffix


def _number_sites(traces: TraceSet) -> dict[str, int]:
    """A number for each site, with unmonitored last."""
    if not all(label_sets := traces.label_sets):
        raise UserError(
            f"This format needs a site for every trace, and {traces.names[label_sets.index(())]} "
            "has none. Use one folder for each site, or name files <site>-<visit>."
        )
    sites = naming.sorted_sites(set().union(*label_sets))
    return {site: number for number, site in enumerate(sites)}


def _write_files(
    traces: TraceSet, folder: Path, names: list[str], text: Callable[[Trace], str]
) -> None:
    for trace, name in zip(progress.track(traces, "Writing"), names, strict=True):
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(text(trace).encode())
        record_unit(folder / name, traces)


def _check_new(path: Path, is_folder: bool) -> None:
    if os.path.lexists(path) and not (is_folder and path.is_dir() and not any(path.iterdir())):
        wanted = "a new or empty folder" if is_folder else "a new file"
        raise UserError(f"{path} already exists. Name {wanted}.")
    check_writable(path)


@contextmanager
def _new_folder(folder: Path) -> Iterator[Path]:
    _check_new(folder, is_folder=True)
    with atomic(folder.resolve()) as draft:
        draft.mkdir()
        yield draft
