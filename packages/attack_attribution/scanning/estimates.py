"""An attack's parameters as distributions over logarithmic scales."""

import numpy as np

from attack_attribution.fingerprint.network import shared_between

#: The base-2 logarithms between which the network chooses.
SCALES = {
    "epsilon": np.arange(-0.5, 6.1, 0.25),
    "step_size": np.arange(-5, 4.6, 0.5),
    "steps": np.arange(1.5, 5.6, 0.5),
}
#: An image whose 90 % interval spans a greater ratio does not determine the parameter.
WIDEST_RATIO = 3.0


def target(parameter: str, value: float | None) -> np.ndarray:
    scale = SCALES[parameter]
    return np.zeros(len(scale)) if value is None else shared_between(scale, np.log2(value))


def summarise(parameter: str, shares: np.ndarray) -> tuple[float, tuple[float, float]] | None:
    """The median and the 90 % interval, or None where that is too wide to mean anything."""
    scale = SCALES[parameter]
    half = (scale[1] - scale[0]) / 2
    edges = np.r_[scale - half, scale[-1] + half]
    quantiles = 2 ** np.interp([0.05, 0.5, 0.95], np.r_[0, shares.cumsum()], edges)
    low, median, high = (float(f"{value:.3g}") for value in quantiles)
    return (median, (low, high)) if high <= WIDEST_RATIO * low else None
