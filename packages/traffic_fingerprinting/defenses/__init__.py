"""The defenses, one to a module. Modules that start with `_` are shared parts."""

from traffic_fingerprinting.defense import Defended, Defense
from traffic_fingerprinting.defenses._cells import as_cells_if_uniform, simulate
from traffic_fingerprinting.defenses._registry import DEFENSES
from traffic_fingerprinting.defenses._specs import Spec, Variant, variants

__all__ = [
    "DEFENSES",
    "Defended",
    "Defense",
    "Spec",
    "Variant",
    "as_cells_if_uniform",
    "simulate",
    "variants",
]
