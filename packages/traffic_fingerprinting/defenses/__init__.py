"""The defenses, one to a module. Modules that start with `_` are shared parts."""

from traffic_fingerprinting.defense import Defended, Defense
from traffic_fingerprinting.defenses._simulation import (
    Overheads,
    as_cells_if_uniform,
    format_overhead,
    header_bytes_of,
    simulate,
)
from traffic_fingerprinting.defenses._specs import DEFENSES, Spec, Variant, range_sweeps, variants

__all__ = [
    "DEFENSES",
    "Defended",
    "Defense",
    "Overheads",
    "Spec",
    "Variant",
    "as_cells_if_uniform",
    "format_overhead",
    "header_bytes_of",
    "range_sweeps",
    "simulate",
    "variants",
]
