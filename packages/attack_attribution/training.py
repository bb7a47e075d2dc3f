"""From photos to a scanner: attack, learn and calibrate."""

from collections.abc import Mapping, Sequence
from typing import Any, TypeVar

import numpy as np

from attack_attribution.classes import CLEAN, UNKNOWN, AttackClass
from attack_attribution.corpus import reference, sampling
from attack_attribution.corpus.store import Corpus
from attack_attribution.detector import Detector
from attack_attribution.detectors.wide import Wide
from attack_attribution.images import photos
from attack_attribution.images.photos import Photo, Split
from attack_attribution.scanning import trials
from attack_attribution.scanning.calibration import Calibration
from attack_attribution.scanning.scanner import Scanner, shipped_scanner
from forensic_core.errors import UserError

#: The share of each source that is held back for the calibration, and of the attacks made on it.
HELD_BACK = 1 / 8
#: Trials for the calibration, for each training example; and the fewest and the most.
TRIALS, FEWEST_TRIALS, MOST_TRIALS = 0.06, 60, 9000
#: What a user's own attacked images are called.
OWN_FAMILY = "own"

D = TypeVar("D", bound=Detector)


def learn(detector: D, corpus: Corpus, **material: Any) -> D:
    """Fit any detector to a corpus. `material` is whatever else its `fit` takes."""
    corpus = corpus.without_failures()
    if not corpus.column("linf").any():
        raise UserError("The attacks left the images unchanged. Give them a larger epsilon.")
    return detector.fit(corpus, corpus.labels, **material)


def train(
    source: Sequence[Photo],
    victims: Mapping[str, int],
    *,
    clean: Sequence[Sequence[Photo]] = (),
    attacked: Sequence[Photo] = (),
    examples: int = 20_000,
    seed: int = 0,
) -> Scanner:
    """A scanner for your own photos and victims, which goes on from the shipped one.

    `victims` says how many attacks to run on each. `clean` holds further sources of honest images,
    and `attacked` images that were attacked in a way of your own.
    """
    split, *others = (held_back(each) for each in (source, *clean, photos.samples()))
    learned, tried = sample_attacks(split, victims, seed)
    # Attacks on other networks teach it that not every attack is on one of these.
    strangers = reference.corpus()
    fourth = np.arange(len(strangers)) % 4 == 0
    learned, tried = (
        Corpus.join([learned, strangers.where(~fourth)]),
        Corpus.join([tried, strangers.where(fourth)]),
    )

    own = [*attacked, *split.train[: len(attacked)]]
    labels = [
        AttackClass(UNKNOWN, OWN_FAMILY).label if i < len(attacked) else CLEAN
        for i in range(len(own))
    ]
    teacher = shipped_scanner().detector
    assert isinstance(teacher, Wide)
    detector = learn(
        Wide(examples=examples, squares=examples // 4, victims=list(victims), seed=seed),
        learned,
        hosts=[each.train for each in (split, *others)],
        as_they_are=(photos.Pixels(own), labels),
        teacher=teacher,
    )
    return calibrated(detector, tried, [each.validation for each in (split, *others)])


def held_back(source: Sequence[Photo]) -> Split:
    return photos.split(source, validation=HELD_BACK, test=0)


def sample_attacks(
    split: Split, victims: Mapping[str, int], seed: int = 0
) -> tuple[Corpus, Corpus]:
    """Attacks on the training photos to learn from, and on the validation photos to calibrate."""
    fewer = {victim: max(1, int(count * HELD_BACK)) for victim, count in victims.items()}
    return sampling.sample(split.train, victims, seed), sampling.sample(
        split.validation, fewer, seed
    )


def calibrated(detector: Wide, corpus: Corpus, sources: Sequence[Sequence[Photo]]) -> Scanner:
    """The detector as a scanner, measured on attacks and photos that it did not learn from."""
    examples = detector.examples + detector.fresh_examples
    count = int(np.clip(TRIALS * examples, FEWEST_TRIALS, MOST_TRIALS))
    done = trials.run(detector, detector, corpus, sources, count)
    return Scanner(detector=detector, calibration=Calibration.measure(done, detector.answers))
