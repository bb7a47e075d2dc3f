"""The attacks, one to a module. Modules that start with `_` are shared parts."""

from forensic_core.registry import Registry
from traffic_fingerprinting.attack import Attack

ATTACKS: Registry[Attack] = Registry("attack", __name__, Attack)
