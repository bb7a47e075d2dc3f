"""One attack family a module."""

from attack_attribution.attacks.family import Family
from forensic_core.registry import Registry

FAMILIES: Registry[Family] = Registry("image attack", __name__, Family)
