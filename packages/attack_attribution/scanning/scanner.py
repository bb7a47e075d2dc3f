"""Any detector with a calibration: pixels in, a verdict out."""

import functools
import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import ClassVar, TypeAlias

import numpy as np
from scipy.special import expit

from attack_attribution.detector import Detector
from attack_attribution.images.reading import to_bytes
from attack_attribution.scanning import format_1
from attack_attribution.scanning.calibration import FPR, Calibration
from attack_attribution.scanning.sighting import PATCHED, REGION, TILE, Sighting, look
from attack_attribution.scanning.verdict import Verdict
from forensic_core import model_file
from forensic_core.errors import UserError, parameter
from forensic_core.estimator import Method, State

SHIPPED = Path(__file__).with_name("scanner.safetensors")
LOWEST_FPR, HIGHEST_FPR = 0.001, 0.5
#: An image is called clean only if an attack of this epsilon would have been caught.
CLEAN_LIMIT = 4
#: Nor is it, if this many times the false alarms would have flagged it.
NEAR_MISS = 4
#: A flat image's values span at most this many grey levels in each channel.
FLAT_RANGE = 1
#: What lies between the grey levels of a floating-point image is scanned this many times as strong.
FRACTION_GAIN = 10

#: A verdict, and heat from 0 to 1 that covers the image evenly. Only an alarm's reaches 0.5.
Examined: TypeAlias = tuple[Verdict, np.ndarray | None]


@dataclass(kw_only=True)
class Scanner(Method):
    """Made by `attack_attribution.train`, or by `load_scanner` from any detector's model file."""

    version: ClassVar[int] = 2

    detector: Detector
    calibration: Calibration

    @classmethod
    def migrate(cls, version: int, settings: State, learned: State) -> tuple[State, State]:
        return format_1.migrated(**settings) if version == 1 else settings, learned

    def scan(self, pixels: np.ndarray, fpr: float = FPR) -> Verdict:
        """The verdict on (H, W, 3) grey levels, with false alarms on `fpr` of honest images."""
        return self.examine(pixels, fpr)[0]

    def examine(self, pixels: np.ndarray, fpr: float = FPR) -> Examined:
        check_fpr(fpr)
        return self.examine_all([pixels], fpr)[0]

    def examine_all(self, images: Sequence[np.ndarray], fpr: float = FPR) -> list[Examined]:
        """As `examine` of each, and much quicker for many small images. Any `fpr` is taken."""
        obstacles = [self._obstacle(image) for image in images]
        views = [[] if why else _views(x) for x, why in zip(images, obstacles, strict=True)]
        flat = [view for each in views for view in each]
        sightings = iter(look(self.detector, gauge_for(self.detector), flat) if flat else ())
        examined = []
        for each, why in zip(views, obstacles, strict=True):
            gains = (1, FRACTION_GAIN)[: len(each)]
            judged = [self.judge(next(sightings), fpr / len(each), gain) for gain in gains]
            alarms = (item for item in judged if item[0].verdict == "adversarial")
            examined.append(
                next(alarms, judged[0]) if judged else (Verdict("inconclusive", reason=why), None)
            )
        return examined

    def judge(self, sighting: Sighting, fpr: float = FPR, gain: float = 1) -> Examined:
        """The verdict on what the detector saw in an image whose detail `gain` amplified."""
        alarm, limits = self.calibration.alarm, self.calibration.limits
        surprises = alarm.surprises(sighting)
        surprise, measure = float(surprises.max()), int(surprises.argmax())
        limit = limits.limit(sighting.conditions, fpr) if limits else None
        found = Verdict("clean", round(alarm.probability(surprise), 6), limit=limit)
        if flagged := surprise >= -math.log(fpr):
            attack = self.calibration.naming.describe(
                sighting.pooled(measure), self.detector.answers, gain
            )
            found = replace(found, verdict="adversarial", **attack)
        elif reason := _doubt(
            sighting, limit, near=surprise >= -math.log(NEAR_MISS * min(fpr, FPR))
        ):
            found = replace(found, verdict="inconclusive", reason=reason)

        # Heat is a tile's evidence against the threshold that was passed, or else against a tile's.
        measure = measure if flagged else TILE
        odds = sighting.map(measure)
        threshold = alarm.thresholds(sighting.conditions, fpr)[measure]
        threshold += math.log(odds.size) * (measure in (REGION, TILE, PATCHED))
        return found, expit((odds - (min(threshold, odds.max()) if flagged else threshold)) / 3)

    def _obstacle(self, pixels: np.ndarray) -> str | None:
        if min(pixels.shape[:2]) < (smallest := self.detector.smallest):
            return f"The image is under {smallest} pixels on a side, too small to judge."
        if np.max(pixels.max(axis=0).max(axis=0) - pixels.min(axis=0).min(axis=0)) <= FLAT_RANGE:
            return "The image is one flat colour, with no texture to judge."
        return None


@functools.cache
def shipped_scanner() -> Scanner:
    return model_file.load(SHIPPED, Scanner)


def gauge_for(detector: Detector) -> Detector:
    """What judges an image's compression: the detector if it can, and else the shipped one."""
    return detector if "loss" in detector.answers else shipped_scanner().detector


def check_fpr(fpr: float) -> None:
    if not LOWEST_FPR <= fpr <= HIGHEST_FPR:
        raise UserError(
            f"{parameter('fpr')} must be a fraction from {LOWEST_FPR} to {HIGHEST_FPR}, not {fpr}."
        )


def _views(pixels: np.ndarray) -> list[np.ndarray]:
    """The image in whole grey levels and, if it has more, with what rounding loses amplified."""
    whole = to_bytes(pixels)
    if pixels.dtype == np.uint8:
        return [whole]
    return [whole, to_bytes(whole + FRACTION_GAIN * (pixels - whole))]


def _doubt(sighting: Sighting, limit: float | None, near: bool) -> str | None:
    """Why an image in which nothing was found cannot be called clean."""
    reach = f"epsilon {limit:g} or more" if limit else None
    if near:
        signs = "The image shows signs of an attack, but harmless noise can look the same."
        return f"{signs} An attack of {reach} would usually be plainer." if reach else signs
    if limit and limit <= CLEAN_LIMIT:
        return None
    image = sighting.conditions
    causes = {
        "compressed": image.loss > 1.5,
        "small": image.size < 6.8,
        "grey": image.grey,
        "busy": image.texture > 2,
    }
    why = " and ".join(cause for cause, holds in causes.items() if holds)
    where = f"an image this {why}" if why else "an image like this"
    if reach:
        return f"No attack was found, but in {where} only one of {reach} would reliably show."
    return f"No attack was found, but in {where} not even a strong one would reliably show."
