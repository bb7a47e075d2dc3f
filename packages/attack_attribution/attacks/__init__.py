"""Making adversarial images.

`Attack` and `Attacker` run one stated setting through Foolbox or a plug-in: the paper's attacks,
and all that a detector is tested on. `FAMILIES` are our own, whose settings are drawn at random
for a detector to learn from.
"""

from attack_attribution.attacks import protocols
from attack_attribution.attacks.adapter import Attack, Attacker, as_tensor
from attack_attribution.attacks.families import FAMILIES
from attack_attribution.attacks.family import Family

__all__ = ["FAMILIES", "Attack", "Attacker", "Family", "as_tensor", "protocols"]
