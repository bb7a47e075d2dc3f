"""How much a tunnel leaks, what a defense would cost, and whether the data can be trusted."""

from traffic_fingerprinting.audit.auditing import Audit, audit

__all__ = ["Audit", "audit"]
