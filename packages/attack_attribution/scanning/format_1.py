"""Scanners of format 1: statistics of 96 px tiles, and one threshold for all images."""

import math

import numpy as np
from scipy.special import logit

from attack_attribution.classes import ADVERSARIAL, CLEAN
from attack_attribution.detectors._fingerprint.network import Network
from attack_attribution.detectors.wide import Wide
from attack_attribution.scanning.alarm import LOSSES, SIZES, Alarm
from attack_attribution.scanning.calibration import FPR, Calibration
from attack_attribution.scanning.naming import NAMED, Naming
from attack_attribution.scanning.sighting import NONE
from forensic_core.estimator import State

_SCALES = {
    "epsilon": np.arange(-0.5, 6.1, 0.25),
    "step_size": np.arange(-5, 4.6, 0.5),
    "steps": np.arange(1.5, 5.6, 0.5),
}
#: What each measure of evidence had to make up for. The last two were not taken.
_HANDICAPS = np.array([0, 0, 4, -NONE, -NONE])


def migrated(
    network: Network,
    names: dict[str, list[str]],
    sharpness: dict[str, float],
    offset: float,
    threshold: float,
) -> State:
    """The settings of today's scanner with the same probabilities, alarms and names."""
    detector = Wide(tile=96, width=network.width, epochs=network.epochs, seed=network.seed)
    detector.classes_ = np.array([CLEAN, *names["family"]])
    detector.convolution_, detector.network_ = None, network
    bounded = [name for name in names["family"] if name != "l2"]
    detector.answers_ = {
        "attacked": [CLEAN, ADVERSARIAL],
        **names,
        **_SCALES,
        "bounded": bounded,
        "stepped": bounded,
    }

    slope, turning = sharpness["attacked"], float(logit(min(threshold, 0.99995)))
    alarm, grid = Alarm(), np.ones((len(LOSSES) * len(SIZES), 1))
    alarm.line_ = [1.0, turning + math.log(FPR)]
    alarm.spreads_ = grid * np.full(len(_HANDICAPS), 1 / slope)
    alarm.origins_ = grid * ((alarm.line_[1] - offset) / slope + _HANDICAPS)

    naming = Naming()
    naming.sharpness_ = {question: sharpness[question] for question in (*NAMED, *_SCALES)}
    naming.confidence_ = dict.fromkeys(NAMED, 0.5)
    return {
        "detector": detector,
        "calibration": Calibration(alarm=alarm, limits=None, naming=naming),
    }
