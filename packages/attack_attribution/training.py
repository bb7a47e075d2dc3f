"""From photos to a scanner: attack, learn and calibrate."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import TypeVar

import numpy as np

from attack_attribution.classes import CLEAN, UNKNOWN, AttackClass
from attack_attribution.corpus import dataset, reference, sampling
from attack_attribution.corpus.store import Corpus
from attack_attribution.detector import Detector
from attack_attribution.detectors.wide import WideAndDeep
from attack_attribution.images import photos
from attack_attribution.images.cropping import TILE
from attack_attribution.images.photos import Photo, Split
from attack_attribution.scanning import trials
from attack_attribution.scanning.calibration import FPR, Calibration
from attack_attribution.scanning.scanner import Scanner, shipped_scanner
from forensic_core import progress
from forensic_core.conformal import sources_needed
from forensic_core.errors import UserError

#: The share of each source that is held out for the calibration, and of the attacks made on it.
HELD_OUT = 1 / 8
#: Trials for the calibration: for each training tile, and the fewest.
TRIALS, FEWEST_TRIALS = 0.04, 60
#: What a user's own attacked images are called.
OWN_FAMILY = "own"
#: The fewest and the most images that `calibrate` takes, and the trials that it makes of them.
FEWEST_IMAGES, MOST_IMAGES, OWN_TRIALS = 20, 2000, 1200

D = TypeVar("D", bound=Detector)


def learn(detector: D, corpus: Corpus) -> D:
    """Fit any detector to a corpus."""
    corpus = corpus.without_failures()
    if not corpus.column("linf").any():
        raise UserError("The attacks left the images unchanged. Give them a larger epsilon.")
    return detector.fit(corpus, corpus.labels)


def train(
    source: Sequence[Photo],
    victims: Mapping[str, int],
    *,
    clean: Sequence[Sequence[Photo]] = (),
    attacked: Sequence[Photo] = (),
    examples: int = 20_000,
    seed: int = 0,
) -> Scanner:
    """Return a scanner for your own photos and victims, fine-tuned from the shipped one.

    Args:
        source: Benign photos like those that you will scan.
        victims: How many attacks to run on each network.
        clean: Further sources of benign images.
        attacked: Images that were attacked in a way of your own, each all over.
        examples: About how many tiles to train on.
    """
    splits = [held_out(each) for each in (source, *clean, photos.samples())]
    fewer = {victim: max(1, int(count * HELD_OUT)) for victim, count in victims.items()}
    # Attacks on other networks teach it that not every attack is on one of these.
    others = reference.corpus()
    fourth = np.arange(len(others)) % 4 == 0
    learned, tried = (
        Corpus.join([sampling.sample(part, counts, seed=seed), others.where(rows)])
        for part, counts, rows in (
            (splits[0].train, victims, ~fourth),
            (splits[0].validation, fewer, fourth),
        )
    )
    shards: list[dataset.Shard] = [
        *dataset.shards(learned, [x.train for x in splits], dataset.IMAGES, examples, seed)
    ]
    labels = [CLEAN, *learned.labels]
    if attacked:
        own, label = (
            [*attacked, *splits[0].train[: len(attacked)]],
            AttackClass(UNKNOWN, OWN_FAMILY).label,
        )
        names = [label if row < len(attacked) else CLEAN for row in range(len(own))]
        shards += dataset.crop_shards(photos.Pixels(own), names, 2 * TILE, examples // 4, seed)
        labels.append(label)

    shipped = shipped_scanner().detector
    assert isinstance(shipped, WideAndDeep)
    detector = replace(shipped, examples=examples, victims=list(victims), seed=seed)
    detector.fit_shards(labels, [], shards, shipped)
    validation = [photo for split in splits for photo in split.validation]
    return calibrated(detector, tried, validation, max(FEWEST_TRIALS, round(TRIALS * examples)))


def held_out(source: Sequence[Photo]) -> Split:
    """Split a source into photos to learn from and photos to calibrate on."""
    return photos.split(source, validation=HELD_OUT, test=0)


def calibrated(detector: Detector, corpus: Corpus, source: Sequence[Photo], count: int) -> Scanner:
    """Return a scanner, from about `count` trials on held-out attacks and photos."""
    scanner = Scanner(detector=detector, calibration=Calibration())
    done = trials.run(scanner, corpus, source[:count], math.ceil(count / len(source)))
    scanner.calibration.fit(done, detector.answers)
    _note_power(scanner.calibration, done)
    return scanner


def calibrate(source: Sequence[Photo], scanner: Scanner | None = None) -> Scanner:
    """Return a scanner whose false-alarm rate and limits hold on benign images like these.

    The detector and its names are those of `scanner`, or else of the shipped one.
    """
    scanner = scanner or shipped_scanner()
    fresh = replace(scanner, calibration=Calibration(naming=scanner.calibration.naming))
    distinct = {photo.digest: photo for photo in source}
    own = trials.as_they_are(fresh, [distinct[key] for key in sorted(distinct)[:MOST_IMAGES]])
    needed = sources_needed(FPR)
    if len(own) < FEWEST_IMAGES:
        raise UserError(
            f"A calibration needs at least {FEWEST_IMAGES} different images that are neither tiny "
            f"nor flat, and got {len(own)}. Add more: {needed} certify a rate of {FPR:.0%}."
        )
    hosts = [distinct[trial.photo] for trial in own][:OWN_TRIALS]
    copies = trials.run(fresh, reference.corpus(), hosts, OWN_TRIALS // len(hosts), trials.PLAIN)
    fresh.calibration.fit([*own, *copies])
    reach = (
        f"They certify false-alarm rates down to {1 / (len(own) + 1):.2%}"
        if len(own) >= needed
        else f"A false-alarm rate of {FPR:.0%} needs {needed} images, so it is extrapolated"
    )
    progress.note(
        f"Calibrated on {len(own)} images. {reach}; {3 * (needed + 1)} or more make it steady."
    )
    _note_power(fresh.calibration, copies)
    return fresh


def _note_power(calibration: Calibration, done: Sequence[trials.Trial]) -> None:
    logs = np.array([calibration.log_p_value(trial.attacked) for trial in done if trial.attacked])
    progress.note(
        f"At {FPR:.0%} false alarms it catches {np.mean(logs <= math.log(FPR)):.0%} of {len(logs)} "
        "test attacks, many of them small, faint or compressed."
    )
