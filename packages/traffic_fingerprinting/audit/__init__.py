"""How much a tunnel leaks, what a defense would cost, and whether the data can be trusted."""

from traffic_fingerprinting.audit.advice import Advice
from traffic_fingerprinting.audit.auditing import Audit, audit
from traffic_fingerprinting.audit.bounds import Bounds
from traffic_fingerprinting.audit.exposure import Exposure
from traffic_fingerprinting.audit.scenarios import Result, Skipped

__all__ = ["Advice", "Audit", "Bounds", "Exposure", "Result", "Skipped", "audit"]
