"""From a trained network to a scanner, on validation images alone."""

import math

import numpy as np
from scipy.optimize import minimize, minimize_scalar
from scipy.special import expit, log_softmax

from attack_attribution.fingerprint.network import Network
from attack_attribution.recipe.shards import Described
from attack_attribution.recipe.targets import targets
from attack_attribution.scanning import pooling
from attack_attribution.scanning.scanner import Scanner
from forensic_core import progress

#: The share of harmless validation images, half of them noisy, that may be called adversarial.
FALSE_ALARMS = 0.007


def calibrate(network: Network, names: dict[str, list[str]], validation: Described) -> Scanner:
    images = [pooling.pool(network.logits(features)) for features in validation.features]
    logits = {head: np.array([image[head] for image in images]) for head in network.heads_}
    wanted = targets(validation, names)
    sharpness = {head: _sharpness(logits[head], wanted[head]) for head in logits}

    odds = pooling.log_odds(logits["attacked"])
    harmless, attacked = (odds[wanted["attacked"][:, answer] > 0] for answer in (0, 1))
    slope, offset = _platt(harmless, attacked)
    highest = np.quantile(expit(slope * harmless + offset), 1 - FALSE_ALARMS)
    threshold = max(0.5, math.ceil(100 * highest) / 100)
    caught = np.mean(expit(slope * attacked + offset) >= threshold)
    progress.note(
        f"Set for {FALSE_ALARMS:.1%} false alarms on {len(harmless)} harmless validation images, "
        f"it catches {caught:.0%} of {len(attacked)} attacked ones."
    )
    return Scanner(
        network=network,
        names=names,
        sharpness=sharpness | {"attacked": slope},
        offset=offset,
        threshold=threshold,
    )


def _sharpness(logits: np.ndarray, wanted: np.ndarray) -> float:
    """The inverse temperature with the least cross-entropy."""

    def loss(factor: float) -> float:
        return -np.sum(wanted * log_softmax(factor * logits, axis=1))

    return float(minimize_scalar(loss, bounds=(0.1, 3), method="bounded").x)


def _platt(harmless: np.ndarray, attacked: np.ndarray) -> tuple[float, float]:
    """The slope and offset of a logistic fit in which both kinds weigh the same."""

    def loss(line: np.ndarray) -> float:
        alarms, misses = np.polyval(line, harmless), -np.polyval(line, attacked)
        return np.logaddexp(0, alarms).mean() + np.logaddexp(0, misses).mean()

    slope, offset = minimize(loss, [1, 0], bounds=[(0.1, 3), (None, None)]).x
    return float(slope), float(offset)
