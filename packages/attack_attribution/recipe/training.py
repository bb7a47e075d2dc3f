"""The whole recipe: attack, transplant, describe, fit and calibrate."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np

from attack_attribution.classes import CLEAN, AttackClass
from attack_attribution.corpus import Corpus
from attack_attribution.fingerprint.network import Network
from attack_attribution.fingerprint.tiles import SMALLEST, TILE
from attack_attribution.images import photos
from attack_attribution.images.photos import Photo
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
VALIDATION_ATTACKS, VALIDATION_EXAMPLES = 0.16, 0.02
#: Further training examples from a corpus, as such a share.
CORPUS_EXAMPLES = 0.08
#: Further examples on photos with coarsely quantised colour, as a share of the others.
REQUANTISED_EXAMPLES = 0.11
#: Training examples are single tiles. Validation ones are images of four, to be pooled.
TRAINING_SIDES, VALIDATION_SIDES = {TILE: 0.88, 80: 0.04, SMALLEST: 0.08}, {2 * TILE: 1.0}
#: The attacked photos' share of the hosts, when there are other clean images too.
PHOTO_SHARE = 0.4
#: Fewer would hold too few harmless images to set a threshold for so few false alarms.
FEWEST_EXAMPLES = 200


@dataclass(kw_only=True)
class Recipe:
    #: Victim -> how many attacks to run on it. Each yields three or four perturbations.
    victims: dict[str, int]
    #: The same for victims that the scanner should call unknown.
    strangers: dict[str, int] = field(default_factory=dict)
    examples: int = 60_000
    #: Families and victims to withhold, to measure what happens to an unfamiliar one.
    leave_out: list[str] = field(default_factory=list)
    epochs: int = 20
    seed: int = 0

    def train(
        self,
        split: photos.Split,
        clean: Sequence[Sequence[Photo]] = (),
        corpus: Corpus | None = None,
    ) -> Scanner:
        """Attack the split's training photos, and calibrate on its validation photos.

        `clean` holds further sources of honest images, and `corpus` further attacked images of
        the training photos.
        """
        if not split.train:
            raise UserError("Training needs at least two different photos. Give more.")
        names = {
            head: [name for name in (*answers, UNKNOWN) if name not in self.leave_out]
            for head, answers in (("family", FAMILIES), ("victim", self.victims))
        }
        training, validation = map(self._without_left_out, self._describe(split, clean, corpus))
        network = Network(epochs=self.epochs, seed=self.seed)
        network.fit(training.features[:, 0, 0], targets(training, names))
        return calibrate(network, names, validation)

    def _describe(
        self, split: photos.Split, clean: Sequence[Sequence[Photo]], corpus: Corpus | None
    ) -> tuple[Described, Described]:
        """Training and validation examples, which share no photo and no perturbation."""
        sources = [hold_back(source) for source in clean]
        files = self._attack(split.train, 1)
        hosts = _hosts(split.train, [source.train for source in sources], self.examples)
        training = [self._transplant(files, hosts, TRAINING_SIDES)]
        hosts = _hosts(split.train, [], REQUANTISED_EXAMPLES * len(hosts))
        training.append(self._transplant(files, hosts, TRAINING_SIDES, requantised=True))
        if corpus:
            hosts = _hosts(split.train, [], CORPUS_EXAMPLES * self.examples)
            training.append(self._transplant([bank.adopt(corpus)], hosts, TRAINING_SIDES))

        files = self._attack(split.validation, VALIDATION_ATTACKS)
        others = [source.validation for source in sources]
        hosts = _hosts(split.validation, others, VALIDATION_EXAMPLES * self.examples)
        validation = [self._transplant(files, hosts, VALIDATION_SIDES)]
        hosts = hosts[:: round(1 / REQUANTISED_EXAMPLES)]
        validation.append(self._transplant(files, hosts, VALIDATION_SIDES, requantised=True))
        return Described.join(training), Described.join(validation)

    def _attack(self, source: Sequence[Photo], share: float) -> list[Path]:
        everyone = self.victims | self.strangers
        counts = {victim: max(1, int(share * count)) for victim, count in everyone.items()}
        return bank.fill(source, counts, self.seed)

    def _transplant(
        self,
        files: Sequence[Path],
        hosts: Sequence[Photo],
        sides: dict[int, float],
        requantised: bool = False,
    ) -> Described:
        donors = Donors(tuple(files), tuple(self.victims))
        return shards.describe(hosts, donors, sides, self.seed, requantised)

    def _without_left_out(self, examples: Described) -> Described:
        meanings = (AttackClass.parse(label or CLEAN) for label in examples.labels)
        kept = [{meaning.family, meaning.victim}.isdisjoint(self.leave_out) for meaning in meanings]
        return examples.take(np.array(kept))


def hold_back(source: Sequence[Photo]) -> photos.Split:
    """Every seventh photo for validation, and none for testing. Copies count once."""
    ordered = [photo for _, photo in sorted({photo.digest: photo for photo in source}.items())]
    return photos.Split([p for i, p in enumerate(ordered) if i % 7], ordered[::7], [])


def _hosts(
    attacked: Sequence[Photo], clean: Sequence[Sequence[Photo]], wanted: float
) -> list[Photo]:
    """So many photos, repeats together. A source weighs as the square root of its size."""
    count = max(FEWEST_EXAMPLES, round(wanted))
    others = [(photo, len(source) ** -0.5) for source in clean for photo in source]
    total = sum(weight for _, weight in others) or 1
    weights = [PHOTO_SHARE / len(attacked)] * len(attacked)
    weights += [(1 - PHOTO_SHARE) * weight / total for _, weight in others]
    candidates = [*attacked, *(photo for photo, _ in others)]
    ends = np.cumsum(weights)
    return [
        candidates[i] for i in np.searchsorted(ends, (np.arange(count) + 0.5) / count * ends[-1])
    ]
