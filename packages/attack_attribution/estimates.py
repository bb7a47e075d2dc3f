"""Estimating a quantity by classification over the points of a scale, which gives an interval."""

import numpy as np

#: The base-2 logarithms between which a detector chooses, for each parameter of an attack.
SCALES = {
    "epsilon": np.arange(-0.5, 6.1, 0.25),
    "step_size": np.arange(-5, 4.6, 1 / 3),
    "steps": np.arange(1.5, 7, 0.25),
}
#: An image whose 90 % interval spans a greater ratio does not determine the parameter.
WIDEST_RATIO = 3.0

Estimate = tuple[float, tuple[float, float]]


def shared_between(points: np.ndarray, values: np.ndarray | float) -> np.ndarray:
    """Return (..., points) soft labels, split between the two points nearest each value.

    Their mean is the value. A NaN gets zeros.
    """
    places = np.asarray(np.interp(values, points, np.arange(len(points))))
    return np.nan_to_num(np.maximum(0, 1 - np.abs(np.arange(len(points)) - places[..., None])))


def summarise(scale: np.ndarray, shares: np.ndarray) -> Estimate | None:
    """Return the median and 90 % interval of a distribution, or None if that is too wide."""
    half = (scale[1] - scale[0]) / 2
    edges = np.r_[scale - half, scale[-1] + half]
    quantiles = 2 ** np.interp([0.05, 0.5, 0.95], np.r_[0, shares.cumsum()], edges)
    low, median, high = (float(f"{value:.3g}") for value in quantiles)
    return (median, (low, high)) if high <= WIDEST_RATIO * low else None
