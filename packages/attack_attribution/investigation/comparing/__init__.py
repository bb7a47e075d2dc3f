"""With the original at hand: the exact perturbation, and the attack that made it."""

from attack_attribution.investigation.comparing.comparison import Comparison, compare

__all__ = ["Comparison", "compare"]
