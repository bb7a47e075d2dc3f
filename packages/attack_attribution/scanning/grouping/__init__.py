"""Which images belong together: each is sketched in a few bits, and alike sketches are joined."""

from attack_attribution.scanning.grouping.groups import Group, Groups, find_groups
from attack_attribution.scanning.grouping.sketches import Sketch, sketch

__all__ = ["Group", "Groups", "Sketch", "find_groups", "sketch"]
