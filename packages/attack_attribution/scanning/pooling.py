"""From the network's answers for each tile to answers for the image."""

import math
from collections.abc import Mapping

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from scipy.special import expit

#: A region is a square of this many tiles a side -> the log-odds that it must make up for.
#: One tile alone is fooled by an odd texture more easily than four together.
REGIONS = {1: 4.0, 2: 0.0}


def log_odds(logits: np.ndarray) -> np.ndarray:
    return logits[..., 1] - logits[..., 0]


def evidence(tile_odds: np.ndarray) -> float:
    """The log-odds of the most suspect region, less the log of the number of regions searched.

    That discount keeps a large clean image from raising more alarms than a small one. The whole
    image is a region too, and the only one of its size.
    """
    scores = [tile_odds.mean()]
    for side, handicap in REGIONS.items():
        window = np.minimum(side, tile_odds.shape)
        regions = sliding_window_view(tile_odds, tuple(window)).mean(axis=(2, 3))
        scores.append(regions.max() - math.log(regions.size) - handicap)
    return float(max(scores))


def pool(logits: Mapping[str, np.ndarray]) -> dict[str, np.ndarray]:
    """One vector of logits for each head, from (rows, columns, answers) for each.

    Compression is judged on the whole image, and the attack on the tiles that show it.
    """
    odds = log_odds(logits["attacked"])
    weights = expit(odds - max(0.0, odds.max() / 2)) + 1e-12
    pooled = {name: np.average(tiles, (0, 1), weights) for name, tiles in logits.items()}
    pooled["compressed"] = logits["compressed"].mean(axis=(0, 1))
    pooled["attacked"] = np.array([0, evidence(odds)])
    return pooled
