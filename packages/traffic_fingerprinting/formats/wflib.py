"""WFlib's npz: `X` holds direction times timestamp, padded with zeros, and `y` the labels."""

import zipfile
import zlib
from pathlib import Path

import numpy as np

from forensic_core.errors import UserError
from forensic_core.files import atomic
from traffic_fingerprinting.formats.naming import number_sites
from traffic_fingerprinting.formats.packets import make_trace
from traffic_fingerprinting.traces import TraceSet

LARGEST_UNPACKED = 16 * 2**30  # WFlib's own largest set unpacks to 8.5 GB
_FIRST_TIME = 1e-6  # a packet at 0 would lose its sign, and read as padding


def read_npz(path: Path) -> TraceSet:
    """Cells. The file does not say whether its last class is the unmonitored one."""
    try:
        with np.load(path, allow_pickle=False) as file:
            if sum(entry.file_size for entry in file.zip.infolist()) > LARGEST_UNPACKED:
                raise UserError(f"{path} unpacks to over {LARGEST_UNPACKED >> 30} GiB. Split it.")
            rows, labels = file["X"], file["y"]
    except (KeyError, ValueError, EOFError, MemoryError, zipfile.BadZipFile, zlib.error) as error:
        raise UserError(
            f"{path} is not an npz file with plain arrays X and y ({error}). "
            "Arrays of objects are pickles, which can run code, and are never loaded."
        ) from None
    numeric = rows.dtype.kind in "if" and np.isfinite(rows).all()
    if not numeric or rows.ndim != 2 or labels.shape != rows.shape[:1]:
        raise UserError(f"{path}: X must hold a row of finite signed numbers for each label in y.")
    if labels.dtype.kind == "f" and (labels % 1 == 0).all():
        labels = labels.astype(int)
    # Where only directions are stored, all times are equal, and so count as absent.
    traces = (make_trace(np.sign(row), np.abs(row)) for row in rows)
    return TraceSet.from_traces(traces, unit="cell", labels=labels)


def write_wflib(traces: TraceSet, path: Path | str, length: int | None = None) -> list[str]:
    """Write a new npz with `length` packets a trace (default: all). The format drops sizes.

    It also numbers its sites, so this returns their names in that order.
    """
    path = Path(path)
    if path.exists():
        raise UserError(f"{path} already exists. Name a new file.")
    sites, numbers = number_sites(traces)
    values = np.sign(traces.sizes) * (1.0 if traces.times is None else traces.times + _FIRST_TIME)
    rows = traces.head(values, length or int(traces.lengths.max(initial=0)))
    with atomic(path) as draft, draft.open("wb") as file:
        np.savez_compressed(file, X=rows, y=numbers)
    return sites
