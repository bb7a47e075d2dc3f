"""First-order statistics, which show an attack's strength and family, and any compression.

FGSM moves every value by exactly epsilon, momentum moves most that far, a random start spreads
them evenly, and an L2 attack moves few far. Pixels are (n, 3, H, W) float32 grey levels.
"""

import numpy as np

from attack_attribution.fingerprint.correlations import BLOCK, block_means
from attack_attribution.fingerprint.kernels import box_mean, histograms

#: Blocks are sorted into this many equal groups, from flat to busy. Flat ones show an attack best.
GROUPS = 3
LEVELS = 128
SHAPE_BINS = 14
_QUANTILES = np.array([0.03, 0.2, 0.5, 0.8, 0.97])
#: Steps of a fixed size leave differences on a lattice; each column resonates with one spacing.
_COMBS = np.cos(2 * np.pi * np.arange(LEVELS)[:, None] / np.r_[3, 5, 2:34:2]).astype(np.float32)

_LUMA = np.array([0.299, 0.587, 0.114], np.float32)
_COSINES = np.cos(np.outer(np.arange(8), np.arange(8) + 0.5) * np.pi / 8) / 2
_COSINES[0] /= np.sqrt(2)
_DCT = np.kron(_COSINES, _COSINES).T.astype(np.float32)
_BAND = np.add.outer(np.arange(8), np.arange(8)).ravel()
_BANDS = (_BAND[:, None] == np.arange(1, 13)).astype(np.float32)
_QUANTISER_EDGES = np.array([0.7, 1.5, 2.5, 3.5, 4.5, 5.5, 6.5, 7.5, 9, 11, 14, 18, 25, 40])


def strength(energy: np.ndarray) -> np.ndarray:
    """Quantiles of the logarithm of (n, 3, h, w) local energies, and the channels' balance."""
    logs = np.log(energy.reshape(*energy.shape[:2], -1) + 0.02)
    logs = np.concatenate([logs, logs - np.roll(logs, 1, axis=1)], axis=1)
    return np.sort(logs)[..., (_QUANTILES * logs.shape[-1]).astype(int)]


def busyness(coarse_energy: np.ndarray) -> np.ndarray:
    """(n, H, W) each pixel's group, from the (n, H / 8, W / 8) energy of the picture's content."""
    flat = coarse_energy.reshape(len(coarse_energy), -1)
    ranks = flat.argsort(kind="stable").argsort()
    groups = (ranks * GROUPS // flat.shape[1]).astype(np.uint8).reshape(coarse_energy.shape)
    return groups.repeat(BLOCK, axis=1).repeat(BLOCK, axis=2)


def differences(planes: np.ndarray, groups: np.ndarray) -> np.ndarray:
    """How neighbouring whole values differ, in the flattest blocks and in all of them."""
    counts = histograms(np.diff(planes, axis=2), groups, GROUPS, LEVELS)
    counts += histograms(np.diff(planes, axis=3), groups, GROUPS, LEVELS)
    shares = _shares(counts)
    mean = shares @ np.arange(LEVELS, dtype=np.float32)[:, None]
    parts = [np.sqrt(shares[..., :10]), shares @ _COMBS, _shape(shares), np.log(mean + 0.05)]
    return np.concatenate(parts, axis=2)


def deviations(planes: np.ndarray, groups: np.ndarray) -> np.ndarray:
    """The shape of the values' spread about their local mean, whatever its scale."""
    quarter_levels = 4 * (planes - box_mean(planes, 3))
    return _shape(_shares(histograms(quarter_levels, groups, GROUPS, 2 * LEVELS)))


def tails(normalised: np.ndarray) -> np.ndarray:
    """The mean magnitude of a residual of unit strength: the lower, the heavier its tails."""
    return np.abs(normalised).mean(axis=(2, 3))


def exposure(pixels: np.ndarray) -> np.ndarray:
    """The shares of black and white values, where clipping halves a perturbation."""
    return np.sqrt(np.stack([(pixels == end).mean(axis=(1, 2, 3)) for end in (0, 255)], axis=1))


def quantisation(pixels: np.ndarray) -> np.ndarray:
    """JPEG's marks in the block DCT: bands set to zero, and gaps among the lowest coefficients."""
    count, _, height, width = pixels.shape
    luma = np.einsum("c,nchw->nhw", _LUMA, pixels).reshape(count, height // 8, 8, width // 8, 8)
    size = np.abs(luma.swapaxes(2, 3).reshape(count, -1, 64) @ _DCT)
    zeros = (size < 0.7).mean(axis=1, dtype=np.float32) @ _BANDS
    lowest = size[:, :, (_BAND == 1) | (_BAND == 2)].reshape(count, 1, -1)
    below = (lowest < _QUANTISER_EDGES[:, None]).mean(axis=2)
    return np.concatenate([zeros, np.sqrt(np.diff(below, append=1))], axis=1)


def content_energy(half: np.ndarray) -> np.ndarray:
    """(n, H / 8, W / 8) luma variance of each block, from planes at half resolution."""
    luma = half[:, 0]
    return block_means((luma - box_mean(half[:, :1], 2)[:, 0]) ** 2, BLOCK // 2)


def _shares(counts: np.ndarray) -> np.ndarray:
    counts = np.stack([counts[:, 0], counts.sum(axis=1)], axis=1)
    return counts / counts.sum(axis=2, keepdims=True)


def _shape(shares: np.ndarray) -> np.ndarray:
    """A histogram rebinned in quarters of its own mean."""
    bins = shares.shape[-1]
    mean = shares @ (np.arange(bins) + 0.5)
    edges = np.minimum(mean[..., None] * np.arange(SHAPE_BINS + 1) / 4, bins - 1)
    whole = edges.astype(int)
    inside = np.take_along_axis(shares, whole, axis=-1)
    below = np.take_along_axis(shares.cumsum(axis=-1), whole, axis=-1) - inside * (
        1 + whole - edges
    )
    return np.sqrt(np.diff(below).clip(min=0))
