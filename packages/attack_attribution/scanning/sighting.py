"""What a detector sees in one image at several scales, pooled into a few measures of evidence."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from itertools import islice

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from PIL import Image
from scipy.special import expit, log_softmax, softmax

from attack_attribution.classes import PATCH
from attack_attribution.detector import HIDDEN, Detector, Reading
from attack_attribution.scanning.conditions import Conditions

#: An image is also scanned so many times smaller, as long as it keeps this many pixels a side.
REDUCTIONS, SMALLEST_REDUCED = (2, 3, 4, 6, 9, 14), 56
#: The share of the shorter side that a victim's usual crop keeps: 224 px of 256.
CROP = 7 / 8
#: The measures of evidence. Each has its own threshold, since honest images vary far more in one
#: tile than in all.
MEASURES = ("whole", "region", "tile", "reduced", "patch")
WHOLE, REGION, TILE, REDUCED, PATCHED = range(len(MEASURES))
#: Evidence that there was no way to gather.
NONE = -1e3
#: How much a family counts as evidence against a whole image, where that is not fully. The faint
#: colour that a generator leaves looks like a weak L2 attack, and stripes or blotches in a photo
#: like a weak attack of the other two, which are plain when they are real.
WEIGHTS = {"l2": 0.1, "translation_invariant": 0.1, "square": 0.01}


@dataclass(frozen=True)
class Sighting:
    #: By how much the image was reduced -> the detector's reading of that.
    readings: dict[int, Reading]
    conditions: Conditions
    #: The detector's answers to `family`.
    families: Sequence[str] = ()
    #: By reduction, what the detector made of its places together, where it can do that.
    overall: Mapping[int, Reading] = field(default_factory=dict)

    def odds(self, reduction: int = 1) -> np.ndarray:
        """(rows, columns) log-odds of an attack."""
        logits = self.readings[reduction]["attacked"]
        return logits[..., 1] - logits[..., 0]

    @cached_property
    def evidence(self) -> np.ndarray:
        """One number for each of `MEASURES`.

        The most suspect place is discounted by the number of places, so that a large clean image
        raises no more alarms than a small one.
        """
        odds = self.odds()
        regions = sliding_window_view(odds, tuple(np.minimum(2, odds.shape))).mean(axis=(2, 3))
        region, tile, patch = (
            values.max() - math.log(values.size) for values in (regions, odds, self.map(PATCHED))
        )
        reduced = max(self._reduced.values(), default=NONE)
        return np.array([self._all_over(1), region, tile, reduced, patch])

    def map(self, measure: int) -> np.ndarray:
        """(rows, columns) the log-odds that a measure pools.

        A patch shows in one tile alone, so only the odds of that family count: they are low in
        the noisy tiles of honest images.
        """
        odds = self.odds(self.reduction_for(measure))
        if measure != PATCHED:
            return odds
        if PATCH not in self.families:
            return np.full_like(odds, NONE)
        return (
            odds + log_softmax(self.readings[1]["family"], axis=-1)[..., self.families.index(PATCH)]
        )

    def reduction_for(self, measure: int) -> int:
        """The scale at which a measure found its evidence."""
        return max(self._reduced, key=self._reduced.__getitem__) if measure == REDUCED else 1

    def pooled(self, measure: int) -> Reading:
        """One vector of logits for each question, from the places that show the attack."""
        reduction, odds = self.reduction_for(measure), self.map(measure)
        if measure in (WHOLE, REDUCED) and reduction in self.overall:
            return self.overall[reduction]
        weights = expit(odds - max(0.0, odds.max() / 2)) + 1e-12
        return {q: np.average(x, (0, 1), weights) for q, x in self.readings[reduction].items()}

    @cached_property
    def _reduced(self) -> dict[int, float]:
        return {k: self._all_over(k) for k in self.readings if k != 1}

    def _all_over(self, reduction: int) -> float:
        """The places' joint answer is the keener, and their mean is misled less often."""
        apart = float(_covered(self.odds(reduction), reduction).mean())
        if reduction not in self.overall:
            return apart
        logits = self.overall[reduction]
        weights = [WEIGHTS.get(family, 1) for family in self.families]
        joint = np.diff(logits["attacked"])[0] + math.log(softmax(logits["family"]) @ weights)
        return float(apart + joint) / 2


def look(detector: Detector, gauge: Detector, images: Sequence[np.ndarray]) -> list[Sighting]:
    """`gauge` judges the compression: the detector itself, or one that can where it cannot."""
    smallest = max(SMALLEST_REDUCED, detector.smallest)
    scales = [
        [1, *(k for k in REDUCTIONS if min(image.shape[:2]) >= k * smallest)] for image in images
    ]
    views = [_reduce(image, k) for image, ks in zip(images, scales, strict=True) for k in ks]
    found = iter(detector.read(views))
    readings = [dict(zip(ks, islice(found, len(ks)), strict=True)) for ks in scales]
    gauged = [each[1] for each in readings] if gauge is detector else gauge.read(images)
    losses = (softmax(x["loss"].mean(axis=(0, 1))) @ gauge.answers["loss"] for x in gauged)
    conditions = map(Conditions.of, images, losses)
    return [_sighting(detector, *each) for each in zip(readings, conditions, strict=True)]


def _sighting(detector: Detector, readings: dict[int, Reading], conditions: Conditions) -> Sighting:
    overall = {}
    for k, reading in readings.items():
        if together := detector.overall({q: _covered(x, k) for q, x in reading.items()}):
            overall[k] = together
        reading.pop(HIDDEN, None)  # large, and of no more use
    return Sighting(readings, conditions, list(detector.answers["family"]), overall)


def _covered(places: np.ndarray, reduction: int) -> np.ndarray:
    """Those that an attack would cover. A victim sees only the middle square of what it resizes."""
    if reduction == 1:
        return places
    side = math.ceil(CROP * min(places.shape[:2]))
    top, left = ((length - side) // 2 for length in places.shape[:2])
    return places[top : len(places) - top, left : places.shape[1] - left]


def _reduce(image: np.ndarray, reduction: int) -> np.ndarray:
    if reduction == 1:
        return image
    height, width = (length - length % reduction for length in image.shape[:2])
    return np.asarray(Image.fromarray(image).reduce(reduction, (0, 0, width, height)))
