"""From the names that a user gives to an investigator."""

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
    stride, skipped = max(1, count // MOST_CLEAN), Skipped()
    wanted, seen = range(0, stride * MOST_CLEAN, stride), 0
    for part in reading.find_parts(clean, skipped):
        places = range(seen, seen := seen + part.count)
        if any(place in wanted for place in places):
            images = islice(part.images(), -places.start % stride, part.count, stride)
            for origin, pixels in images:
                if isinstance(pixels, UserError):
                    progress.note(f"{origin.path}: {pixels}")
                else:
                    yield pixels
    skipped.note()
