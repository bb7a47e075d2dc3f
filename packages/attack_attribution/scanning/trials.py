"""Scoring held-out benign images and their attacked twins, to calibrate a detector."""

import functools
import math
from collections.abc import Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from attack_attribution.classes import NOISE_SHARES, AttackClass
from attack_attribution.corpus.dataset import Mixture, PairDataset
from attack_attribution.corpus.store import Corpus
from attack_attribution.images.photos import Photo
from attack_attribution.scanning.scanner import Scanner
from attack_attribution.scanning.scores import Scored
from forensic_core import progress
from forensic_core.fanout import fan_out

#: The benign images that the false-alarm rate speaks of. Half are edited, and a tenth are noisy.
MIXTURE = Mixture(
    {32: 0.11, 64: 0.11, 128: 0.08, 224: 0.37, 256: 0.08, 384: 0.15, 512: 0.1, 1024: 0.1},
    edited=0.5,
    noisy=0.02,
    twins=NOISE_SHARES["twin"],
    noisy_benign=NOISE_SHARES["other"],
    own_photo=0,
    resized=0.12,
    pasted=0,
    visibility=0,
    retouched=0.05,
)
#: Photos that are only cropped, resized and compressed, for a calibration on a user's own.
PLAIN = replace(MIXTURE, edited=0, noisy=0, twins=0, noisy_benign=0, retouched=0)
_PAIRS_IN_JOB = 100


@dataclass(frozen=True)
class Trial:
    """A benign image and, unless it is a user's file as it lies, the same under an attack.

    Attributes:
        photo: The digest of the photo that both come from.
        strength: The attack's epsilon, or what stands for it: see `Example`.
        is_bounded: Whether the attack covers the image and has an epsilon of its own.
    """

    photo: str
    benign: Scored
    attacked: Scored | None = None
    meaning: AttackClass = field(default_factory=AttackClass)
    strength: float = 0
    is_bounded: bool = True


def run(
    scanner: Scanner,
    corpus: Corpus,
    photos: Sequence[Photo],
    pairs: int,
    mixture: Mixture = MIXTURE,
) -> list[Trial]:
    """Return `pairs` trials on each photo, with the attacks that are not known to have failed."""
    working = corpus.where(np.array([record.fooled is not False for record in corpus.records]))
    sides = {x: share for x, share in mixture.sides.items() if x >= scanner.detector.smallest}
    whole = PairDataset(
        Corpus.join([working]).manifest, photos, replace(mixture, sides=sides), pairs
    )
    jobs = list(whole.split(math.ceil(_PAIRS_IN_JOB / pairs)))
    done = progress.track(fan_out(functools.partial(_run, scanner), jobs), "Calibrating", len(jobs))
    return [trial for trials in done for trial in trials]


def as_they_are(scanner: Scanner, photos: Sequence[Photo]) -> list[Trial]:
    """Return a trial of each photo itself, with no attack, unless it is too small or flat."""
    jobs = [photos[first : first + _PAIRS_IN_JOB] for first in range(0, len(photos), _PAIRS_IN_JOB)]
    done = progress.track(fan_out(functools.partial(_scan, scanner), jobs), "Scanning", len(jobs))
    return [trial for trials in done for trial in trials]


def _run(scanner: Scanner, dataset: PairDataset) -> list[Trial]:
    trials = []
    for photo, pairs in zip(dataset.photos, dataset, strict=True):
        for benign, attacked in pairs:
            first, second = scanner.score([benign.pixels, attacked.pixels])
            meaning, strength = attacked.meaning, attacked.strength
            bounded = bool(meaning.epsilon) and not attacked.is_local
            trials.append(Trial(photo.digest, first, second, meaning, strength, bounded))
    return trials


def _scan(scanner: Scanner, photos: Sequence[Photo]) -> list[Trial]:
    images = ((photo.digest, photo.pixels()) for photo in photos)
    return [Trial(name, scanner.score([x])[0]) for name, x in images if not scanner.obstacle(x)]
