"""Named data sets and folders of traces, and the splits that reported figures use."""

from traffic_fingerprinting.datasets.loading import load
from traffic_fingerprinting.datasets.protocols import splits
from traffic_fingerprinting.datasets.splitting import Split

__all__ = ["Split", "load", "splits"]
