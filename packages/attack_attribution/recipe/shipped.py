"""The recipe of the scanner that comes with Telltrace."""

from collections.abc import Sequence

from attack_attribution import corpus, protocols
from attack_attribution.images import photos
from attack_attribution.images.photos import Photo
from attack_attribution.recipe import debian
from attack_attribution.recipe.training import Recipe
from attack_attribution.scanning import Scanner

STRANGERS = "attack_attribution.recipe.strangers"
VICTIMS = {"resnet50": 576, "vgg16": 384, "vit": 176}
UNNAMED = {
    "resnet18": 96,
    f"{STRANGERS}:mobilenet": 96,
    f"{STRANGERS}:small_mobilenet": 96,
    f"{STRANGERS}:regnet": 96,
    f"{STRANGERS}:convnext": 64,
    f"{STRANGERS}:inception": 64,
}
EXAMPLES = 180_000
#: Views under the paper's PGD attacks: the same ones as `+exp=pgd_attrib profile=full` makes.
PAPER_VIEWS, PAPER_VIEW_SIZE, PAPER_VICTIMS = 112, 128, ("resnet50", "vgg16")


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
    split = photos.split(source)
    # Mostly the noise of their random start, these are the hardest to tell from harmless noise.
    attacks = [item for item in protocols.grid("released", trained_only=True) if item.random_start]
    views = photos.tiles(split.train, PAPER_VIEW_SIZE, round(scale * PAPER_VIEWS))
    jobs = [job for job in corpus.every_attack(views, PAPER_VICTIMS, attacks) if job.attack]
    return recipe.train(split, [*packages, photos.samples()], corpus.generate(jobs))
