"""Each named set as a TraceSet, with each site's visits in the order they were made."""

from collections.abc import Callable
from dataclasses import fields, replace
from functools import partial
from importlib import import_module
from pathlib import Path

import numpy as np

from forensic_core import cache, catalogue
from forensic_core.errors import unknown
from forensic_core.files import atomic
from traffic_fingerprinting.formats import read_traces
from traffic_fingerprinting.traces import Trace, TraceSet

LAB_SETS = ("lab_shadowsocks", "lab_ssh", "lab_tls")
_PARSED_VERSION = 1  # raise when a reader changes what it returns
_STATISTICS = 6  # words that open each alexa200 sequence and are not packets


def load(source: str | Path) -> TraceSet:
    """A named set, or the traces at a `Path`. Empty traces are kept, so they can be counted."""
    if isinstance(source, Path):
        return read_traces(source)
    if source in LAB_SETS:
        lab = import_module("traffic_fingerprinting.lab.embedded")
        return lab.load(source.removeprefix("lab_"))
    if source not in _READERS:
        raise unknown("traffic data set", source, [*_READERS, *LAB_SETS])
    folder = catalogue.locate(source)
    parsed = cache.cache_dir("traces") / f"{source}-{cache.key(_PARSED_VERSION, str(folder))}.npz"
    if not parsed.exists():
        traces = _READERS[source](folder)
        with atomic(parsed) as draft:
            np.savez(draft, **{k: v for k, v in vars(traces).items() if v is not None})
    with np.load(parsed) as file:
        arrays = {field.name: file.get(field.name) for field in fields(TraceSet)}
    return TraceSet(**arrays | {name: arrays[name].item() for name in ("unit", "resolution")})


def round_dates(traces: TraceSet) -> np.ndarray:
    """For doh750: each trace's round as `yymmdd` and the rest of the file's name, which sorts."""
    rounds = (name.partition("#")[0] for name in traces.names)
    return np.array([name[6:8] + name[3:5] + name[:2] + name[8:] for name in rounds])


def _alexa200(folder: Path) -> TraceSet:
    traces = read_traces(folder)
    return TraceSet.from_traces(
        (Trace(trace.sizes[_STATISTICS:]) for trace in traces),
        labels=traces.labels,
        names=traces.names,
        resolution=traces.resolution,
    )


def _alexa23(folder: Path) -> TraceSet:
    (packets300,) = (path for path in folder.rglob("KF300") if "__MACOSX" not in path.parts)
    parts = {name: read_traces(packets300 / name) for name in ("train", "test")}
    traces = TraceSet.concatenate(
        [replace(part, names=f"{name}/" + part.names) for name, part in parts.items()]
    )
    return replace(traces, sizes=-traces.sizes)  # Zhuo writes outgoing as negative


def _doh750(folder: Path) -> TraceSet:
    traces = read_traces(folder)
    return traces.take(np.lexsort([round_dates(traces), traces.labels.astype(int)]))


_READERS: dict[str, Callable[[Path], TraceSet]] = {
    "alexa74": read_traces,
    "alexa200": _alexa200,
    "alexa23": _alexa23,
    "alexa200_open": read_traces,
    "ssh79": partial(read_traces, unit="frame"),
    "https25": read_traces,
    "doh750": _doh750,
    "wang14": read_traces,
}
