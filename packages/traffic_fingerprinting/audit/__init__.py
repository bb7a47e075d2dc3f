"""Auditing a tunnel: its leakage, the costs of defenses, and flaws in the data.

`pipeline.audit` measures, `summary` turns its result into one JSON object, and `report`
renders that object as text and as a page.
"""

from traffic_fingerprinting.audit.bounds import Bounds
from traffic_fingerprinting.audit.measurement import NotMeasured, Result
from traffic_fingerprinting.audit.pipeline import Audit, audit
from traffic_fingerprinting.audit.search import Advice

__all__ = ["Advice", "Audit", "Bounds", "NotMeasured", "Result", "audit"]
