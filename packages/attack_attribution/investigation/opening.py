"""From the names that a user gives to an investigator."""

import math
from collections.abc import Iterator
from itertools import islice

import numpy as np

from attack_attribution import victims
from attack_attribution.images import reading
from attack_attribution.investigation.classifier import Classifier
from attack_attribution.investigation.investigator import MOST_CLEAN, Investigator
from attack_attribution.investigation.witness import Witness
from attack_attribution.scanning.scanner import Scanner
from forensic_core import progress
from forensic_core.errors import UserError
from forensic_core.files import AnyPath, Skipped


def open_investigation(scanner: Scanner, classifier: str, clean: AnyPath | None) -> Investigator:
    """A bad name or a failed download is one error here, and not one for each image."""
    victims.load(classifier)
    investigator = Investigator(Witness(Classifier(classifier)))
    if clean is None:
        return investigator
    return investigator.calibrated(scanner, progress.track(_sample(clean), "Calibrating"))


def _sample(clean: AnyPath) -> Iterator[np.ndarray]:
    """Spread evenly over the folder, whose first images may all be of one class."""
    count = sum(part.count for part in reading.find_parts(clean, Skipped()))
    stride, seen, skipped = math.ceil(count / MOST_CLEAN), 0, Skipped()
    for part in reading.find_parts(clean, skipped):
        if (first := -seen % stride) < part.count:  # or else it need not be decoded
            for origin, pixels in islice(part.images(), first, part.count, stride):
                if isinstance(pixels, UserError):
                    progress.note(f"{origin.path}: {pixels}")
                else:
                    yield pixels
        seen += part.count
    skipped.note()
