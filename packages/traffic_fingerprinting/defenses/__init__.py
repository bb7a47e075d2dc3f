"""The defenses, one to a module. Modules that start with `_` are shared parts."""

from forensic_core.registry import Registry
from traffic_fingerprinting.defense import Defense

DEFENSES: Registry[Defense] = Registry("defense", __name__, Defense)
