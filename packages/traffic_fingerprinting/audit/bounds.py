"""What a better attacker could do, estimated from neighbours among an attack's held-out scores.

As in DeepSE-WF (Veicht et al., PETS 2023), the neighbours are found in what an attack makes of
traces that it did not learn from, rather than among raw packets.
"""

from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np
from scipy.special import digamma, entr
from sklearn.metrics import pairwise_distances_chunked

_NEIGHBOURS = 3
_FEWEST_VISITS = 4  # tested, for the usual site; with fewer, a nearest neighbour says little
_VISITS_A_VOTER, _MOST_VOTERS = 6, 10
_JITTER = 1e-6  # breaks the ties among equal traces at random


@dataclass(frozen=True)
class Bounds:
    """Estimates for any attacker who sees what these attacks see.

    Attributes:
        bayes_error: A lower bound on the share of visits that the best such attacker gets wrong.
        leakage_bits: What a visit reveals of its site: their mutual information.
        secret_bits: What there is to reveal: the entropy of the site.
        anonymity_sets: For each site with two tested visits or more, among how many sites
            its visits hide, from 1 to all of them.
    """

    bayes_error: float
    leakage_bits: float
    secret_bits: float
    anonymity_sets: dict[str, float]


def estimate(
    representations: Iterable[np.ndarray], truth: np.ndarray, error: float, seed: int = 0
) -> Bounds:
    """The bounds from whichever (n, d) representation of the visits gives most away.

    `error` is that of the best attack at hand, which no estimate may contradict.
    """
    sites, site, visits = np.unique(truth, return_inverse=True, return_counts=True)
    rng = np.random.default_rng(seed)
    missed, surprises = zip(
        *(_neighbours(points, site, rng) for points in representations), strict=True
    )
    nearest_error = min(missed) if np.median(visits) >= _FEWEST_VISITS else error
    guessing_error = 1 - visits.max() / len(site)

    # Ross's estimator (PLoS ONE 2014): a site's surprise before the visit is seen, less after.
    paired = visits[site] > 1
    surprise = min(surprises, key=np.sum)
    gains = digamma(len(site)) - digamma(visits[site]) - surprise
    secret = entr(visits / len(site)).sum()
    by_fano = secret - entr([error, 1 - error]).sum() - error * np.log(len(sites) - 1)
    leakage = max(gains[paired].mean() if paired.any() else 0, by_fano)
    sets = np.exp(np.bincount(site, surprise) / visits).clip(1, len(sites))
    return Bounds(
        bayes_error=float(min(cover_hart(nearest_error, len(sites)), error, guessing_error)),
        leakage_bits=float(np.clip(leakage, 0, secret) / np.log(2)),
        secret_bits=float(secret / np.log(2)),
        anonymity_sets=dict(
            zip(sites[visits > 1].tolist(), sets[visits > 1].tolist(), strict=True)
        ),
    )


def cover_hart(nearest_error: float, classes: int) -> float:
    """The least Bayes error that allows this nearest-neighbour error (Cherubin, PETS 2017)."""
    worst = (classes - 1) / classes
    return worst * (1 - max(1 - nearest_error / worst, 0) ** 0.5)


def _neighbours(
    points: np.ndarray, site: np.ndarray, rng: np.random.Generator
) -> tuple[float, np.ndarray]:
    """The share of visits whose nearest is another site's, and each one's surprise in nats.

    The surprise grows with the visits that lie as near as a few of its own site's; (n,).
    """
    visits = np.bincount(site)
    counts = np.minimum(visits[site] - 1, _NEIGHBOURS)
    # With plenty of visits, the next few err as often as the nearest, and steady the estimate.
    voters = int(np.clip(np.median(visits) // _VISITS_A_VOTER, 1, _MOST_VOTERS))

    def measure(distances: np.ndarray, start: int) -> tuple[np.ndarray, np.ndarray]:
        rows = np.arange(len(distances))
        distances[rows, start + rows] = np.inf
        own, wanted = site[start + rows], counts[start + rows]
        ours = np.sort(np.where(own[:, None] == site, distances, np.inf), axis=1)
        within = (distances <= ours[rows, wanted - 1, None]).sum(axis=1)
        nearest = np.argpartition(distances, voters - 1, axis=1)[:, :voters]
        return (site[nearest] != own[:, None]).mean(axis=1), np.where(wanted, within, 1)

    jittered = points + rng.normal(0, _JITTER, points.shape)
    chunks = pairwise_distances_chunked(jittered, reduce_func=measure, working_memory=32)
    missed, within = map(np.concatenate, zip(*chunks, strict=True))
    return float(missed.mean()), digamma(within) - digamma(np.maximum(counts, 1))
