"""Naming the attack that made an exactly known perturbation.

The values show the bound and the steps: sign steps leave periodic peaks, and momentum drives most
values to the bound. Their arrangement tells a gradient from noise, stripes, a patch or an edit.
"""

import functools
from collections.abc import Iterable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Self

import numpy as np
from scipy.special import softmax

from attack_attribution import estimates
from attack_attribution.classes import CLEAN, UNKNOWN, AttackClass
from attack_attribution.detectors._networks.perceptron import Perceptron
from forensic_core import model_file
from forensic_core.estimator import Method

SHIPPED = Path(__file__).with_name("attributor.safetensors")
#: The base-2 logarithms that estimates are chosen from. They are finer than a blind scan's.
SCALES = {"step_size": np.arange(-5, 5.1, 1 / 6), "steps": np.arange(1, 7.1, 1 / 6)}
#: A family less likely than this is called unknown.
NAMING_CONFIDENCE = 0.5

#: An original, a change to it in whole grey levels, and what made that change.
LabelledChange = tuple[np.ndarray, np.ndarray, AttackClass]

#: A larger image is judged by the square of this side that changed most.
WINDOW = 256
#: Levels next to zero, and next to the bound, that are counted one by one.
COUNTED = 18
#: The periods at which peaks are sought: in grey levels, and as shares of the bound.
PERIODS, SHARES = np.array([2, 2.5, 3, 4, 5, 6, 8]), 1 / np.array([2, 2.5, 3, 4, 5, 6, 8, 10])
#: Rows and columns between two values that are compared.
LAGS = ((0, 1), (1, 0), (1, 1), (0, 2), (2, 0), (0, 3), (0, 4), (4, 0), (0, 8), (8, 0))
#: A floating-point change is amplified until it reaches this level.
AMPLIFIED = 16


@dataclass(kw_only=True)
class Attributor(Method):
    """A perceptron that names the family and the steps of an attack from its perturbation."""

    network: Perceptron = field(default_factory=lambda: Perceptron(width=160, epochs=40))

    def fit(self, examples: Iterable[LabelledChange]) -> Self:
        """Fit to labelled changes. Edits, noise and compression have the family `CLEAN`."""
        features, meanings = zip(*((describe(*pair), m) for *pair, m in examples), strict=True)
        self.families_ = sorted({meaning.family for meaning in meanings})
        self.bounded_ = sorted({meaning.family for meaning in meanings if meaning.epsilon})
        self.stepped_ = sorted({meaning.family for meaning in meanings if meaning.steps})
        named = np.array([meaning.family for meaning in meanings])
        targets = {"family": named[:, None] == self.families_}
        for name, scale in SCALES.items():
            values = np.array([None if m.steps == 1 else getattr(m, name) for m in meanings], float)
            targets[name] = estimates.shared_between(scale, np.log2(values))
        self.network.fit(np.array(features), targets)
        return self

    def attribute(self, original: np.ndarray, change: np.ndarray) -> dict[str, Any] | None:
        """Return a `Verdict`'s fields for an (H, W, 3) change, or None if it is no plain attack."""
        unit = _unit_of(change)
        logits = self.network.logits(describe(original, np.round(change / unit)))
        shares = {name: softmax(values) for name, values in logits.items()}
        attacked = 1 - shares["family"][self.families_.index(CLEAN)]
        if attacked < NAMING_CONFIDENCE:
            return None
        sure = shares["family"].max() >= NAMING_CONFIDENCE
        family = self.families_[shares["family"].argmax()] if sure else UNKNOWN
        bound = float(f"{_bound_of(change):.4g}")
        found: dict[str, estimates.Estimate | None] = dict.fromkeys(["epsilon", *SCALES])
        if family in (*self.bounded_, UNKNOWN):
            found["epsilon"] = bound, (bound, bound)
        if family == "fgsm":
            found |= {"step_size": found["epsilon"], "steps": (1, (1, 1))}
        elif family in self.stepped_:
            for name, factor in (("step_size", unit), ("steps", 1)):
                found[name] = estimates.summarise(SCALES[name] + np.log2(factor), shares[name])
        values = {name: item and item[0] for name, item in found.items()}
        return {
            "probability": round(float(attacked), 4),
            "attack": family,
            **values,
            "steps": values["steps"] and round(values["steps"]),
            "intervals": {name: item and item[1] for name, item in found.items()},
        }


@functools.cache
def shipped_attributor() -> Attributor:
    """Return the attributor that comes with Telltrace. `attributor_recipe` trains it."""
    return model_file.load(SHIPPED, Attributor)


def _unit_of(change: np.ndarray) -> float:
    """The unit, in grey levels, to which a change is rounded: under 1 if it is not whole."""
    whole = np.array_equal(change, change.round())
    return 1.0 if whole else min(1.0, float(np.abs(change).max()) / AMPLIFIED)


def _bound_of(change: np.ndarray) -> float:
    """The largest change, less the level that truncating to 8 bits can add on one side."""
    low, high = sorted([abs(float(change.min())), abs(float(change.max()))])
    return low if low >= 1 and high - low == 1 else high


def describe(original: np.ndarray, change: np.ndarray) -> np.ndarray:
    """Return the feature vector of an (H, W, 3) change in whole levels, which is not all zero."""
    changed_share = np.mean(change != 0)
    window = _most_changed(change)
    original, change = original[window].astype(np.float32), change[window].astype(np.float32)
    bound = _bound_of(change)
    # Near black and white, clipping distorts both the bound and the peaks.
    free = np.abs(original - 127.5) <= 127.5 - min(bound, 32)
    values = (
        change[free] if np.count_nonzero(change[free]) > 0.1 * np.count_nonzero(change) else change
    )
    parts = [
        np.log([changed_share]),
        _sizes(values.ravel(), bound),
        _support(change != 0),
        _arrangement(change),
        _image_correlations(original, change),
    ]
    return np.concatenate(parts).astype(np.float32)


def _most_changed(change: np.ndarray) -> tuple[slice, ...]:
    def segment(values: np.ndarray) -> slice:
        sums = np.convolve(values, np.ones(min(WINDOW, len(values))), "valid")
        start = int(sums.argmax())
        return slice(start, start + WINDOW)

    rows = segment(np.abs(change).sum(axis=(1, 2)))
    return rows, segment(np.abs(change[rows]).sum(axis=(0, 2)))


def _sizes(values: np.ndarray, bound: float) -> np.ndarray:
    levels = np.arange(257)
    shares = np.bincount(np.abs(values).astype(int), minlength=len(levels)) / len(values)
    below = bound - levels
    near_bound = np.bincount(below.clip(0).astype(int), shares, COUNTED)[:COUNTED]
    relative = np.diff(np.interp(np.linspace(0, bound, 13), levels, shares.cumsum()))
    periods = np.r_[PERIODS, bound * SHARES][:, None]
    # The bound itself is a peak of every period counted from it, and says nothing of the step.
    inner = shares * (below > 0) / max(shares[below > 0].sum(), 1e-3)
    peaks = [np.cos(2 * np.pi * start / periods) @ inner for start in (levels, below)]
    moments = np.array([(shares @ levels**power) ** (1 / power) for power in (1.0, 2.0, 4.0, 8.0)])
    counted = np.r_[shares[:COUNTED], near_bound, relative]
    skew = [values.mean() / moments[1], values.mean().clip(-1, 1)]
    logs = np.log(np.r_[bound, moments[1], moments / bound])
    return np.r_[np.log(counted + 1e-3), counted[COUNTED : COUNTED + 3], *peaks, logs, skew]


def _support(changed: np.ndarray) -> np.ndarray:
    pixels = changed[..., 0] | changed[..., 1] | changed[..., 2]
    box = pixels.any(axis=0).sum() * pixels.any(axis=1).sum()
    beside = (
        np.mean(np.logical_and(*_shifted_pair(pixels, *lag))) for lag in ((0, 1), (1, 0), (4, 4))
    )
    share = pixels.mean()
    return np.r_[share, changed.mean() / share, pixels.sum() / box, np.array([*beside]) / share]


def _arrangement(change: np.ndarray) -> np.ndarray:
    grey = change @ np.full((3, 1), 1 / 3, np.float32)
    size = np.abs(change) - np.abs(change).mean()
    found = [
        _cosine(*_shifted_pair(plane, *lag))
        for plane in (grey, change - grey, size)
        for lag in LAGS
    ]
    found += [np.mean(np.equal(*_shifted_pair(change, *lag))) for lag in LAGS[:3]]
    for plane in (change, size):
        found += [_cosine(plane[..., one], plane[..., one - 1]) for one in range(3)]
    return np.array(found)


def _image_correlations(original: np.ndarray, change: np.ndarray) -> np.ndarray:
    """Correlations with the image's tones and edges, which edits have and attacks hardly do."""
    edges, steps = (np.subtract(*_shifted_pair(plane, 1, 1)) for plane in (original, change))
    centred = [plane - plane.mean() for plane in (original, change, np.abs(edges), np.abs(steps))]
    return np.array([_cosine(edges, steps), _cosine(*centred[:2]), _cosine(*centred[2:])])


def _shifted_pair(plane: np.ndarray, rows: int, columns: int) -> tuple[np.ndarray, np.ndarray]:
    height, width = plane.shape[:2]
    return plane[rows:, columns:], plane[: height - rows, : width - columns]


def _cosine(first: np.ndarray, second: np.ndarray) -> float:
    first, second = first.ravel(), second.ravel()
    return float(first @ second / (np.linalg.norm(first) * np.linalg.norm(second) + 1e-6))
