"""`python -m attack_attribution.demo.recording`: make the demonstration's attacks again."""

from typing import Any

import foolbox
import numpy as np
import torch

from attack_attribution import demo, victims
from forensic_core import training

#: For each photo: the victim, the attack, and its epsilon in grey levels.
ATTACKS = {
    "cat": ("resnet50", foolbox.attacks.FGSM(), 4),
    "coffee": ("resnet50", foolbox.attacks.LinfPGD(abs_stepsize=2 / 255, steps=10), 8),
    "astronaut": ("vgg16", foolbox.attacks.FGSM(), 8),
}


def perturbation(name: str) -> np.ndarray:
    """Return an untargeted attack's change to the named photo: (side, side, 3) grey levels."""
    victim, attack, epsilon = ATTACKS[name]
    model = foolbox.PyTorchModel(victims.load(victim), bounds=(0, 1), device=training.device())
    pixels = torch.tensor(np.array(demo.clean(name)), device=training.device())
    image = pixels.permute(2, 0, 1)[None] / 255
    with training.seeded(0):
        result = attack.run(model, image, model(image).argmax(1), epsilon=epsilon / 255)
    return (255 * (result - image))[0].permute(1, 2, 0).round().to(torch.int8).cpu().numpy()


if __name__ == "__main__":
    changes: dict[str, Any] = {name: perturbation(name) for name in ATTACKS}
    np.savez_compressed(demo.PERTURBATIONS, **changes)
