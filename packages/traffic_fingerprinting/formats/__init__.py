"""Readers and writers of trace files. In every `TraceSet` that they give, positive is outgoing.

`reading` picks a folder's files and reads each in its format, and `naming` gives the sites.
A table goes from `table` (cells) through `layouts` (roles of columns) to `packet_table` (traces).
Those need pandas, and are imported only when a table is read.
"""

from traffic_fingerprinting.formats.reading import find_traces, read_traces
from traffic_fingerprinting.formats.roles import Hints
from traffic_fingerprinting.formats.writing import (
    check_destination,
    export,
    write_wang,
    write_wflib,
)

__all__ = [
    "Hints",
    "check_destination",
    "export",
    "find_traces",
    "read_traces",
    "write_wang",
    "write_wflib",
]
