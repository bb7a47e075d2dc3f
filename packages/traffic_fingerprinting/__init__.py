"""Website fingerprinting from packet sizes: capture -> trace -> defense -> attack -> verdict.

Each step is a subpackage that lists its own public names: `capture`, `formats`, `datasets`,
`defenses`, `attacks`, `identification`, `audit` and `lab`. They all pass traces as a `TraceSet`.
"""

from traffic_fingerprinting.traces import Trace, TraceSet

__all__ = ["Trace", "TraceSet"]
