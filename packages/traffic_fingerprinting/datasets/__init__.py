"""Named data sets and users' own files, and the splits that reported figures use."""

from traffic_fingerprinting.datasets.loading import (
    LAB_SETS,
    NAMES,
    fingerprint,
    load,
    usable,
    visits,
)
from traffic_fingerprinting.datasets.protocols import splits
from traffic_fingerprinting.datasets.splitting import TraceSplit

__all__ = ["LAB_SETS", "NAMES", "TraceSplit", "fingerprint", "load", "splits", "usable", "visits"]
