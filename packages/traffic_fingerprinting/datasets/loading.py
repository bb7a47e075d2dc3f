"""Loading labelled traffic: a named data set, or the user's own captures and trace files."""

import os
from collections.abc import Callable
from dataclasses import fields, replace
from functools import partial
from pathlib import Path

import numpy as np

from forensic_core import cache, catalogue, progress
from forensic_core.errors import UserError
from forensic_core.files import atomic
from traffic_fingerprinting.capture.reading import CaptureReader
from traffic_fingerprinting.datasets.copies import copies
from traffic_fingerprinting.formats import Hints, naming, read_traces
from traffic_fingerprinting.formats.notes import collect_notes
from traffic_fingerprinting.lab import embedded
from traffic_fingerprinting.traces import Trace, TraceSet

Source = str | Path

_READING_VERSION = 3  # raise when the same files come to give other visits

LAB_SETS = ("lab_shadowsocks", "lab_ssh", "lab_tls")
DOH_SETS = ("doh750", "doh_padded", "doh_tor")
_PARSED_VERSION = 2  # raise when a reader changes what it returns for these sets
_STATISTICS = 6  # words that open each alexa200 sequence and are not packets


def _resolve(source: Source) -> Source:
    """A `Path` for files, or a `str` for a set's name. A path that exists wins over a name."""
    if isinstance(source, Path) or os.path.lexists(source) or source != Path(source).name:
        return Path(source)
    if source not in NAMES:
        raise UserError(
            f"There is no file, folder or traffic data set named {source!r}. "
            f"The sets are: {', '.join(sorted(NAMES))}."
        )
    return source


def load(source: Source, reader: CaptureReader | None = None) -> TraceSet:
    """Every trace of a named set, or of the captures and trace files at a path.

    Empty traces and copies are kept, so that they can be counted. A named set comes as it was
    published, unless a `reader` is given to prepare it like any other files.
    """
    source = _resolve(source)
    if isinstance(source, Path):
        return (reader or CaptureReader()).load(source)
    return reader.prepare(load_named(source)) if reader else load_named(source)


def visits(source: Source, reader: CaptureReader | None = None) -> TraceSet:
    """The `usable` traces that `load` finds. A named set keeps the repeats that it came with."""
    traces = load(source, reader)
    return usable(traces) if isinstance(_resolve(source), Path) else traces.without_empty()


def usable(traces: TraceSet) -> TraceSet:
    """The traces that can be learned from: single visits to known sites, without copies."""
    traces = single_visits(traces)
    if (copied := copies(traces)).any():
        _note_left_out(traces, traces.names[copied].tolist(), "are exact copies of others")
        traces = traces.take(~copied)
    return traces


def single_visits(traces: TraceSet) -> TraceSet:
    """The traces that hold one load. One whose site is unknown is refused."""
    traces = traces.without_empty()
    if (several := traces.has_several_loads).any():
        if several.all():
            raise UserError("Every trace holds several loads. Learning needs single visits.")
        _note_left_out(traces, traces.names[several].tolist(), "hold several loads")
        traces = traces.take(~several)
    if len(unlabelled := traces.names[traces.labels == ""]):
        raise UserError(
            f"The site of {unlabelled[0]} is unknown. Use one folder for each site, "
            "or name files <site>-<visit>."
        )
    return traces


def fingerprint(source: Source) -> str:
    """A digest that changes whenever the visits do. A catalogued set need not be fetched."""
    if isinstance(source, Path) or source not in NAMES:
        return cache.key(_READING_VERSION, cache.digest_files([Path(_resolve(source))]))
    return load_named(source).digest() if source in LAB_SETS else catalogue.fingerprint(source)


def _note_left_out(traces: TraceSet, names: list[str], why: str) -> None:
    progress.note(
        f"{len(names):,} of {len(traces):,} traces {why}, such as {names[0]}. They were left out."
    )


def load_named(name: str) -> TraceSet:
    """A named set as published, with each site's visits in order. Parsing it is cached."""
    if name in LAB_SETS:
        return naming.with_splits_and_groups(embedded.load(name.removeprefix("lab_")))
    folder = catalogue.locate(name)
    key = cache.key(_PARSED_VERSION, catalogue.fingerprint(name))
    parsed = cache.cache_dir("traces") / f"{name}-{key}.npz"
    if (traces := cache.read(parsed, _load_parsed)) is None:
        traces = _READERS[name](folder)
        with atomic(parsed) as draft:
            np.savez(draft, **{k: v for k, v in vars(traces).items() if v is not None})
    return traces


def _load_parsed(path: Path) -> TraceSet:
    with np.load(path) as file:
        arrays = {field.name: file.get(field.name) for field in fields(TraceSet)}
    return TraceSet(**arrays | {name: arrays[name].item() for name in ("unit", "resolution")})


def round_dates(traces: TraceSet) -> np.ndarray:
    """For the DoH sets: each trace's round as `yymmdd` and the rest of its file's name."""
    rounds = (name.partition("#")[0] for name in traces.names)
    return np.array([name[6:8] + name[3:5] + name[:2] + name[8:] for name in rounds])


def _alexa200(folder: Path) -> TraceSet:
    traces = read_traces(folder)
    return traces.with_packets(Trace(trace.sizes[_STATISTICS:]) for trace in traces)


def _alexa23(folder: Path) -> TraceSet:
    (packets300,) = (path for path in folder.rglob("KF300") if "__MACOSX" not in path.parts)
    with collect_notes():  # Zhuo writes outgoing as negative, which the reader would remark on
        parts = {name: read_traces(packets300 / name) for name in ("train", "test")}
    traces = TraceSet.concatenate(
        [replace(part, names=f"{name}/" + part.names) for name, part in parts.items()]
    )
    return naming.with_splits_and_groups(replace(traces, sizes=-traces.sizes))


def _doh(folder: Path) -> TraceSet:
    traces = read_traces(folder)
    return traces.take(np.lexsort([round_dates(traces), traces.labels.astype(int)]))


# Five files of these two sets step back in time by under a millisecond.
_read_sorted = partial(read_traces, hints=Hints(sort=True))

_READERS: dict[str, Callable[[Path], TraceSet]] = {
    "alexa74": read_traces,
    "alexa200": _alexa200,
    "alexa23": _alexa23,
    "alexa200_open": read_traces,
    "ssh79": partial(_read_sorted, unit="frame"),
    "https25": _read_sorted,
    **dict.fromkeys(DOH_SETS, _doh),
    "wang14": read_traces,
}
NAMES = (*_READERS, *LAB_SETS)
