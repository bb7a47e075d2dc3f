"""Noticing traffic that is unlike the training visits: another tunnel, or pages that changed."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Self

import numpy as np

from forensic_core.conformal import group_weights
from forensic_core.estimator import Method
from traffic_fingerprinting.identification.calibration import SiteCalibration
from traffic_fingerprinting.identification.verdict import OTHER_TUNNEL, OVERLAPPED, OVERSIZE, Load
from traffic_fingerprinting.tokens import FULL_PACKET
from traffic_fingerprinting.traces import TraceSet

DRIFTED = (
    "These scores are unlike those at training, so the pages, the browser or the network may have "
    "changed, and the promised rates may not hold. Record about three new visits to each site, "
    "and run `telltrace traffic update MODEL NEW -o OUT`."
)

MIN_LOADS = 10  # in a batch that is tested
_MAX_PER_SITE = 3  # loads with the same best site count as at most this many
_MAX_OVERLAPPED = 0.1  # overlap lowers evidence too, so with more of it drift cannot be seen
_LOW_QUANTILE = 0.9  # the quantile of unknown visits under which evidence is low
_EXCESS_RATIO, _DEVIATIONS = 1.5, 3  # times the expected count, plus binomial standard deviations

# The tunnel check.
_MIN_SITES = 3  # with fewer, a size that all share may belong to the sites
_COMMON_SHARE = 0.5  # the share of visits that hold a size of the tunnel's
_NEIGHBOUR_SIZES = 8  # a tunnel's size must be commoner than this many sizes on each side
_THRESHOLD_FACTOR = 0.6  # times the first percentile of the training visits' scores


@dataclass(kw_only=True)
class TunnelCheck(Method):
    """Learns the packet sizes that come with a tunnel and a browser, whatever the site."""

    def fit(self, visits: TraceSet) -> Self:
        """Learn from labelled single visits."""
        self.resolution_ = visits.resolution
        _, site, counts = np.unique(visits.labels, return_inverse=True, return_counts=True)
        rows, sizes = self._distinct_sizes(visits)
        shares = np.bincount(sizes, 1 / counts[site[rows]], 2 * FULL_PACKET) / len(counts)
        around = np.convolve(
            shares, np.full(2 * _NEIGHBOUR_SIZES + 1, 1 / (2 * _NEIGHBOUR_SIZES + 1)), "same"
        )
        common = (shares > _COMMON_SHARE) & (len(counts) >= _MIN_SITES)
        self.weights_ = common * shares * np.maximum(shares - around, 0)
        self.threshold_ = _THRESHOLD_FACTOR * float(np.quantile(self._scores(visits), 0.01))
        return self

    def is_other_tunnel(self, traces: TraceSet) -> np.ndarray:
        """Return whether each trace, (n,), has far fewer of those sizes than training visits do."""
        return self._scores(traces) < self.threshold_

    def _scores(self, traces: TraceSet) -> np.ndarray:
        rows, sizes = self._distinct_sizes(traces)
        return np.bincount(rows, self.weights_[sizes], len(traces))

    def _distinct_sizes(self, traces: TraceSet) -> tuple[np.ndarray, np.ndarray]:
        """Return the trace and the size plus `FULL_PACKET` of each distinct size below full."""
        sizes = traces.binned(self.resolution_).sizes
        small = np.abs(sizes) < FULL_PACKET
        rows = traces.packet_rows[small]
        keys = np.unique(rows * 2 * FULL_PACKET + sizes[small] + FULL_PACKET)
        return np.divmod(keys, 2 * FULL_PACKET)


class DriftMonitor:
    """Tests whether a batch's evidence fits any mixture of known and unknown visits.

    Unknown visits score low and known ones high. Pages that have changed score in between.
    """

    def __init__(self, calibration: SiteCalibration) -> None:
        self._calibration = calibration
        self._loads: list[tuple[str, float, str]] = []

    def add(self, loads: Iterable[Load]) -> None:
        """Add these loads to the batch."""
        self._loads += [(x.candidates[0].label, x.evidence, x.reason or "") for x in loads]

    def has_drifted(self) -> bool:
        """Return whether the batch is of another tunnel, or has too much middling evidence."""
        calibration = self._calibration
        if len(self._loads) < MIN_LOADS:
            return False
        sites, evidence, reasons = map(np.array, zip(*self._loads, strict=True))
        if np.mean(reasons == OTHER_TUNNEL) > 0.5:
            return True
        if np.isin(reasons, [OVERLAPPED, OVERSIZE]).mean() > _MAX_OVERLAPPED:
            return False
        if not (calibration.unknown_sites and len(calibration.known_)):
            return False
        (low,), high = calibration.unknown_quantiles(_LOW_QUANTILE), np.median(calibration.known_)
        if low >= high:
            return False
        # A site's visits score alike, so many of them count as only a few.
        weights = np.minimum(_MAX_PER_SITE * group_weights(sites), 1)
        below, between, above = np.bincount(np.digitize(evidence, [low, high]), weights, 3)
        expected = below * (1 - _LOW_QUANTILE) / _LOW_QUANTILE + above
        return bool(between > _EXCESS_RATIO * expected + _DEVIATIONS * np.sqrt(weights.sum() / 4))
