"""The whole recipe: attack, transplant, describe, fit and calibrate."""

from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np

from attack_attribution import photos
from attack_attribution.classes import AttackClass
from attack_attribution.fingerprint.network import Network
from attack_attribution.fingerprint.tiles import SMALLEST, TILE
from attack_attribution.photos import Photo
from attack_attribution.recipe import bank, shards
from attack_attribution.recipe.calibration import calibrate
from attack_attribution.recipe.shards import Described
from attack_attribution.recipe.targets import targets
from attack_attribution.recipe.transplanting import Donors
from attack_attribution.scanning.scanner import Scanner
from attack_attribution.scanning.verdict import UNKNOWN
from forensic_core.errors import UserError

FAMILIES = ("fgsm", "pgd", "momentum", "l2")
#: Attacks and examples for validation, as shares of those for training.
VALIDATION_ATTACKS, VALIDATION_EXAMPLES = 0.1, 0.04
#: Training examples are single tiles. Validation ones are images of four, to be pooled.
TRAINING_SIDES, VALIDATION_SIDES = {TILE: 0.88, 80: 0.04, SMALLEST: 0.08}, {2 * TILE: 1.0}
#: The attacked photos' share of the hosts, when there are other clean images too.
PHOTO_SHARE = 0.4
FEWEST_EXAMPLES = 30


@dataclass(kw_only=True)
class Recipe:
    #: Victim -> how many attacks to run on it. Each yields about three perturbations.
    victims: dict[str, int]
    #: The same for victims that the scanner should call unknown.
    strangers: dict[str, int] = field(default_factory=dict)
    examples: int = 60_000
    #: Families and victims to withhold, to measure what happens to an unfamiliar one.
    leave_out: list[str] = field(default_factory=list)
    epochs: int = 30
    seed: int = 0

    def train(self, split: photos.Split, clean: Sequence[Sequence[Photo]] = ()) -> Scanner:
        """Attack the split's training photos. `clean` holds further sources of honest images."""
        if not split.train:
            raise UserError("Training needs at least two different photos. Give more.")
        names = {
            head: [name for name in (*answers, UNKNOWN) if name not in self.leave_out]
            for head, answers in (("family", FAMILIES), ("victim", self.victims))
        }
        training, validation = self.describe(split, clean)
        network = Network(epochs=self.epochs, seed=self.seed)
        network.fit(training.features[:, 0, 0], targets(training, names))
        return calibrate(network, names, validation)

    def describe(
        self, split: photos.Split, clean: Sequence[Sequence[Photo]]
    ) -> tuple[Described, Described]:
        """Training and validation examples, which share no photo and no perturbation."""
        parts = [hold_back(source) for source in clean]
        kept, checked = [part.train for part in parts], [part.validation for part in parts]
        return (
            self._part(split.train, kept, 1, 1, TRAINING_SIDES),
            self._part(
                split.validation, checked, VALIDATION_ATTACKS, VALIDATION_EXAMPLES, VALIDATION_SIDES
            ),
        )

    def _part(
        self,
        attacked: Sequence[Photo],
        clean: Sequence[Sequence[Photo]],
        attack_share: float,
        example_share: float,
        sides: dict[int, float],
    ) -> Described:
        everyone = self.victims | self.strangers
        attacks = {name: max(1, int(count * attack_share)) for name, count in everyone.items()}
        donors = Donors(tuple(bank.fill(attacked, attacks, self.seed)), tuple(self.victims))
        count = max(FEWEST_EXAMPLES, round(self.examples * example_share))
        made = shards.describe(_hosts(attacked, clean, count), donors, sides, self.seed)
        meanings = (AttackClass.parse(label) if label else AttackClass() for label in made.labels)
        withheld = [m.family in self.leave_out or m.victim in self.leave_out for m in meanings]
        return made.take(~np.array(withheld))


def hold_back(source: Sequence[Photo]) -> photos.Split:
    """Every seventh photo for validation, and none for testing. Copies count once."""
    ordered = [photo for _, photo in sorted({photo.digest: photo for photo in source}.items())]
    return photos.Split([p for i, p in enumerate(ordered) if i % 7], ordered[::7], [])


def _hosts(attacked: Sequence[Photo], clean: Sequence[Sequence[Photo]], count: int) -> list[Photo]:
    """`count` photos, repeats together. A source weighs as the square root of its size."""
    others = [(photo, len(source) ** -0.5) for source in clean for photo in source]
    total = sum(weight for _, weight in others) or 1
    weights = [PHOTO_SHARE / len(attacked)] * len(attacked)
    weights += [(1 - PHOTO_SHARE) * weight / total for _, weight in others]
    candidates = [*attacked, *(photo for photo, _ in others)]
    ends = np.cumsum(weights)
    return [
        candidates[i] for i in np.searchsorted(ends, (np.arange(count) + 0.5) / count * ends[-1])
    ]
