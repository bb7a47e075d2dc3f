"""Training examples as the network that answers sees them: features in place of pixels."""

import functools
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Self

import numpy as np

from attack_attribution.detectors._fingerprint import lessons
from attack_attribution.detectors._fingerprint.convolution import Convolution
from attack_attribution.detectors._fingerprint.features import by_shape
from attack_attribution.detectors._fingerprint.lessons import Lessons
from forensic_core import progress
from forensic_core.fanout import fan_out


@dataclass(frozen=True)
class Described:
    #: (n, tiles, features) the statistics, and then what the convolutional network saw.
    features: np.ndarray
    labels: np.ndarray
    #: (n,) `Storage.loss`, or NaN.
    losses: np.ndarray

    @classmethod
    def of(cls, sources: Sequence[Path | Lessons], convolution: Convolution, tiles: int) -> Self:
        """From lessons whose examples have so many tiles each."""
        work = fan_out(functools.partial(_describe, convolution, tiles), sources)
        parts = zip(*progress.track(work, "Describing", len(sources)), strict=True)
        return cls(*map(np.concatenate, parts))


def _describe(convolution: Convolution, tiles: int, source: Path | Lessons) -> list[np.ndarray]:
    part = lessons.read(source)
    seen = by_shape(convolution.describe_many, part.tiles)
    features = np.hstack([part.statistics, seen], dtype=np.float16)
    grouped = features.reshape(-1, tiles, features.shape[1])
    return [grouped, part.labels[::tiles], part.losses[::tiles]]
