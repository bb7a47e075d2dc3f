"""Evidence from the model's gradient: whether an image's detail follows it, and where.

Photos have little fine detail in colour, and gradients have much, so a match there is no accident.
Images are (H, W, 3) grey levels, and planes are (3, H, W): brightness and two colour differences.
"""

from functools import partial
from itertools import product
from typing import TYPE_CHECKING

import numpy as np
from scipy.ndimage import correlate, gaussian_filter, uniform_filter

from attack_attribution.consistency import edits

if TYPE_CHECKING:  # these import torch, or this module
    from torch import Tensor

    from attack_attribution.consistency.model import ProtectedModel
    from attack_attribution.consistency.response import Response

#: At either threshold, a perturbation was made for this network and did not merely transfer.
OWN_ALIGNMENT, OWN_RESEMBLANCE = 6.5, 0.035
#: The share of the second threshold that grows as images shrink, as chance resemblance does.
CHANCE_SHARE = 0.8

_floats = partial(np.array, dtype=np.float32)
_TO_PLANES = _floats([[1, 1, 1], [1, 0, -1], [1, -2, 1]]) / np.sqrt(_floats([[3], [2], [6]]))
_SIGNS = _floats(list(product((-1, 1), repeat=3))) @ _TO_PLANES.T
#: A value, as its neighbours predict it: by their mean, and by a quadratic through them.
_MEAN = _floats([[[1, 1, 1], [1, 0, 1], [1, 1, 1]]]) / 8
_QUADRATIC = _floats([[[-3, 8, -3], [8, 0, 8], [-3, 8, -3]]]) / 20
_HIGH_PASS = _floats([[[0, -1, 0], [-1, 4, -1], [0, -1, 0]]]) / 4
#: The variance of a plane that has no detail but its rounding, in squared grey levels.
_FLOOR = 0.25
#: The amplitudes of sign noise that are sought, and the least strength of its periodic histogram.
_AMPLITUDES, _PLAIN_COMB = np.arange(2, 33), 0.05


def white_box_evidence(model: "ProtectedModel", pixels: np.ndarray, response: "Response") -> float:
    """Return a score of 1 or more if the attack was made with this classifier's gradient."""
    reached, restored = response.prediction, response.restored

    def objective(logits: "Tensor") -> "Tensor":
        """What attacks raise: away from the true class, or towards the one that they reached."""
        return _log_odds(logits, reached) * (restored != reached) - _log_odds(logits, restored)

    before = denoised(pixels).clip(0, 255)
    cosine = resemblance(pixels - before, model.gradient(before, objective))
    smallness = max(1, edits.USUAL_SIDE / np.sqrt(pixels.size / 3))
    needed = OWN_RESEMBLANCE * (1 + CHANCE_SHARE * (smallness - 1))
    return float(max(cosine / needed, response.alignment / OWN_ALIGNMENT))


def saliency(
    model: "ProtectedModel", pixels: np.ndarray, response: "Response"
) -> np.ndarray | None:
    """Return (H, W) values from 0 to 1: how much the detail at each place moves the output.

    It is None for a model without a gradient.
    """
    gradient = model.gradient(pixels, response.objective)
    effect = np.abs((pixels - edits.smoothed(pixels, 60)) * gradient).sum(axis=2)
    effect = gaussian_filter(effect, min(effect.shape) / 100)
    return (effect / np.quantile(effect, 0.99)).clip(0, 1) if np.quantile(effect, 0.99) else None


def _log_odds(logits: "Tensor", label: int) -> "Tensor":
    others = logits.clone()
    others[label] = -np.inf
    return logits[label] - others.logsumexp(0)


def alignment(pixels: np.ndarray, gradient: np.ndarray) -> float:
    """Return a matched filter for a perturbation along `gradient`: near N(0, 1) without one."""
    detail, direction = (correlate(_planes(image), _HIGH_PASS) for image in (pixels, gradient))
    brightness, colour = detail[:1], detail[1:]
    # At an edge, colour changes in step with brightness, and the network looks at edges.
    coupling = _local_mean(colour * brightness, 7) / (_local_mean(brightness**2, 7) + 1)
    colour, direction = colour - coupling * brightness, direction[1:] - coupling * direction[:1]
    terms = _unit(colour * direction / (_local_mean(colour**2, 7) + _FLOOR))
    return float(terms.sum())


def resemblance(perturbation: np.ndarray, gradient: np.ndarray) -> float:
    """Return the cosine of their colour differences, with every region weighing the same."""
    change, direction = _planes(perturbation)[1:], _unit(_planes(gradient)[1:])
    change = change / np.sqrt(_local_mean(change**2, 5) + _FLOOR)
    direction = direction / np.sqrt(_local_mean(direction**2, 9) + 1e-10)
    return float(np.sum(_unit(change) * _unit(direction)))


def denoised(pixels: np.ndarray) -> np.ndarray:
    """Return an estimate of the image before an attack, which keeps as much detail as it can."""
    planes = _planes(pixels)
    noise = 1.3 * float(np.median(np.abs(correlate(planes[1:], _HIGH_PASS))))
    smooth = edits.smoothed(pixels, max(3, 3 * noise))
    if amplitude := _sign_amplitude(pixels):
        return _without_signs(planes, _planes(smooth), amplitude).transpose(1, 2, 0) @ _TO_PLANES
    return smooth


def _sign_amplitude(pixels: np.ndarray) -> int | None:
    """The amplitude of any sign noise. Neighbours' colours differ by its even multiples."""
    steps = np.abs(np.diff(np.diff(pixels.round().astype(int), axis=2), axis=1)).ravel()
    shares = np.bincount(steps) / max(1, len(steps))
    phases = np.pi * np.arange(len(shares)) / _AMPLITUDES[:, None]
    combs = (np.cos(phases) - np.cos(phases / 2)) @ shares
    return int(_AMPLITUDES[combs.argmax()]) if combs.max() > _PLAIN_COMB else None


def _without_signs(planes: np.ndarray, guess: np.ndarray, amplitude: int) -> np.ndarray:
    """Weigh each pixel's eight patterns of signs by how well what is left fits its neighbours."""
    patterns, variance = amplitude * _SIGNS, np.float32(0.3 * amplitude**2)
    for predictor in 3 * [_MEAN] + 3 * [_QUADRATIC]:
        expected = correlate(guess, predictor, mode="mirror")
        precision = 1 / (_local_mean((guess - expected) ** 2 + variance, 5) + _FLOOR)
        fit = np.tensordot(patterns, (planes - expected) * precision, 1)
        fit -= np.tensordot(patterns**2 / 2, precision, 1)
        weights = np.exp(fit - fit.max(axis=0))
        weights /= weights.sum(axis=0)
        change = np.tensordot(patterns.T, weights, 1)
        guess, variance = planes - change, np.tensordot(patterns.T**2, weights, 1) - change**2
    return guess


def _planes(image: np.ndarray) -> np.ndarray:
    return np.tensordot(_TO_PLANES, image.astype(np.float32), (1, 2))


def _local_mean(planes: np.ndarray, side: int) -> np.ndarray:
    return uniform_filter(planes, side, axes=(1, 2))


def _unit(values: np.ndarray) -> np.ndarray:
    return values / (np.linalg.norm(values) or 1)
