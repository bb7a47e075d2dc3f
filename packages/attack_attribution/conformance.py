"""A check for the authors of detectors, on crops of a photo that comes with scikit-image."""

import numpy as np
from skimage import data

from attack_attribution.detector import Detector
from forensic_core.conformance import check_classifier

_SIDE, _NOISE = 64, 8


def check_detector(detector: Detector) -> Detector:
    """Raise AssertionError unless it passes `check_classifier`. Returns a fitted copy.

    It learns to tell clean crops from noisy ones, and is tested on crops of several sizes.
    """
    photo, rng = data.astronaut(), np.random.default_rng(0)
    clean = [photo[top : top + _SIDE, 200 : 200 + _SIDE] for top in range(0, len(photo), _SIDE)]
    noisy = [
        (crop + rng.choice([-_NOISE, _NOISE], crop.shape)).clip(0, 255).astype(np.uint8)
        for crop in clean
    ]
    labels = np.repeat(["clean", "noisy"], len(clean))
    test = [photo[:height, :width] for height, width in [(64, 64), (64, 96), (128, 80)]]
    return check_classifier(detector, [*clean, *noisy], labels, test)
