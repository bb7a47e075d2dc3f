"""Trace files in the field's formats. Readers convert at the edge: positive is outgoing."""

from traffic_fingerprinting.formats.folder import read_file, read_traces, trace_files
from traffic_fingerprinting.formats.wang import write_wang
from traffic_fingerprinting.formats.wflib import write_wflib

__all__ = ["read_file", "read_traces", "trace_files", "write_wang", "write_wflib"]
