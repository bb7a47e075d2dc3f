"""Trace files in the field's formats. Readers convert at the edge: positive is outgoing."""

from traffic_fingerprinting.formats.folder import read_file, read_traces
from traffic_fingerprinting.formats.wang import write_wang
from traffic_fingerprinting.formats.wflib import write_wflib

__all__ = ["read_file", "read_traces", "write_wang", "write_wflib"]
