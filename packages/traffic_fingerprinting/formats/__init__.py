"""Trace files in the field's formats. Readers convert at the edge: positive is outgoing.

`finding` picks a folder's files and `folder` reads them. A text file goes from `grid` (cells)
through `sequences` (one row a visit) and `columns` (their roles) to `table` (traces).
"""

from traffic_fingerprinting.formats.finding import find_traces, trace_files
from traffic_fingerprinting.formats.folder import read_traces
from traffic_fingerprinting.formats.hints import Hints
from traffic_fingerprinting.formats.wang import write_wang
from traffic_fingerprinting.formats.wflib import write_wflib
from traffic_fingerprinting.formats.writing import check_destination, export

__all__ = [
    "Hints",
    "check_destination",
    "export",
    "find_traces",
    "read_traces",
    "trace_files",
    "write_wang",
    "write_wflib",
]
