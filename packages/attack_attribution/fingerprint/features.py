"""One fixed vector of statistics for each tile."""

from collections.abc import Sequence

import numpy as np

from attack_attribution.fingerprint import amplitudes, correlations, tiles
from attack_attribution.fingerprint.correlations import block_means
from attack_attribution.fingerprint.kernels import box_mean

#: Tiles described at once: few enough to stay in the processor's cache.
CHUNK = 6
#: Luma and two colour differences. Photos hold little fine detail in the latter; attacks do.
_OPPONENT = (np.array([[1, 1, 1], [1, 0, -1], [1, -2, 1]]) / np.sqrt([[3], [2], [6]])).astype("f4")
#: The energy that rounding to whole grey levels leaves in a residual.
_ROUNDING = 0.08


def describe_image(image: np.ndarray) -> np.ndarray:
    """(rows, columns, features) for a uint8 (H, W, 3) image."""
    rows = tiles.cut(image)
    return describe([tile for row in rows for tile in row]).reshape(len(rows), len(rows[0]), -1)


def describe(batch: Sequence[np.ndarray]) -> np.ndarray:
    """(n, features) float32 for uint8 tiles of one shape, whose sides are multiples of 16."""
    chunks = (np.stack(batch[start : start + CHUNK]) for start in range(0, len(batch), CHUNK))
    return np.concatenate([_describe(chunk) for chunk in chunks])


def _describe(chunk: np.ndarray) -> np.ndarray:
    count, height, width, _ = chunk.shape
    pixels = np.ascontiguousarray(chunk.transpose(0, 3, 1, 2), dtype=np.float32)
    full = (_OPPONENT @ (pixels - 128).reshape(count, 3, -1)).reshape(pixels.shape)
    half = block_means(full, 2)
    fine, fine_strength = _residual(full, 3)
    medium, medium_strength = _residual(half, 2)
    coarse, coarse_strength = _residual(block_means(half, 2), 2)
    groups = amplitudes.busyness(amplitudes.content_energy(half))
    colours = pixels - np.roll(pixels, 1, axis=1)
    parts = [
        correlations.stationary(fine, 4),
        correlations.stationary(medium, 2),
        correlations.stationary(coarse, 1),
        correlations.alternating(fine),
        correlations.periodic(fine),
        correlations.patchiness(fine),
        correlations.patchiness(medium),
        fine_strength,
        medium_strength,
        coarse_strength,
        amplitudes.tails(fine),
        amplitudes.tails(medium),
        amplitudes.differences(pixels, groups),
        amplitudes.differences(colours, groups),
        amplitudes.deviations(pixels, groups),
        amplitudes.deviations(colours, groups),
        amplitudes.exposure(pixels),
        amplitudes.quantisation(pixels),
        np.full(count, np.log(height * width)),
    ]
    return np.concatenate([part.reshape(count, -1) for part in parts], axis=1, dtype=np.float32)


def _residual(planes: np.ndarray, radius: int) -> tuple[np.ndarray, np.ndarray]:
    """High-passed planes divided by their local strength, and the quantiles of that strength."""
    residual = planes - box_mean(planes, 1)
    energy = box_mean(residual * residual, radius)
    normalised = residual / np.sqrt(energy + np.float32(_ROUNDING))
    return normalised, amplitudes.strength(energy[..., 2::4, 2::4])
