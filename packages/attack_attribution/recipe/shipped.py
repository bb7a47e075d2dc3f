"""The recipe of the scanner that comes with Telltrace."""

from collections.abc import Sequence

from attack_attribution import photos
from attack_attribution.photos import Photo
from attack_attribution.recipe import debian
from attack_attribution.recipe.training import Recipe
from attack_attribution.scanning import Scanner

STRANGERS = "attack_attribution.recipe.strangers"
VICTIMS = {"resnet50": 256, "vgg16": 160, "vit": 64}
UNNAMED = {"resnet18": 64, f"{STRANGERS}:mobilenet": 96, f"{STRANGERS}:inception": 48}
EXAMPLES = 60_000


def retrain(source: Sequence[Photo], scale: float = 1, leave_out: Sequence[str] = ()) -> Scanner:
    """Train on the training photos of `source`, with `scale` times the attacks and examples."""
    victims, strangers = (
        {name: round(scale * count) for name, count in counts.items()}
        for counts in (VICTIMS, UNNAMED)
    )
    recipe = Recipe(
        victims=victims,
        strangers=strangers,
        examples=round(scale * EXAMPLES),
        leave_out=list(leave_out),
    )
    packages = [debian.images(*package) for package in debian.TRAINING.items()]
    return recipe.train(photos.split(source), [*packages, photos.samples()])
