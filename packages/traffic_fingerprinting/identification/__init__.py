"""From labelled captures to one model file, and from that to a verdict on a new capture."""

from traffic_fingerprinting.identification.identifier import Identifier
from traffic_fingerprinting.identification.pipeline import identify, train

__all__ = ["Identifier", "identify", "train"]
