"""One score from a model's response and the scanner's p-value, with its null distribution."""

import functools
import math
from collections.abc import Sequence
from copy import copy
from dataclasses import dataclass, replace
from pathlib import Path
from typing import ClassVar, NamedTuple, Self

import numpy as np

from attack_attribution.consistency.response import FIRST_COPIES, Response
from forensic_core import model_file
from forensic_core.conformal import NullDistribution
from forensic_core.estimator import Method

SHIPPED = Path(__file__).with_name("fusion.safetensors")
#: A smaller p-value of the pixels adds nothing. The scanner then raises its own alarm.
_LEAST_P_VALUE = 1e-4


class LabelledResponse(NamedTuple):
    """An image that a fusion is fitted to.

    Attributes:
        response: With all its copies.
        p_value: The scanner's, on the image as the model received it.
        weight: How much an attack counts, up to 1. It is 0 for a benign image.
        network: The name of the model that responded.
    """

    response: Response
    p_value: float
    weight: float
    network: str


@dataclass(kw_only=True)
class Fusion(Method):
    """A two-stage logistic regression: on the first copies and, if it scores high, on all of them.

    Settings:
        doubted: The share of benign images that go on to the second stage.
        cleared: The share of benign images that are called clean, or fewer if more than
            `miss_rate` of the working attacks would be.
        prior_weight: How many of a user's benign images the fitted null counts for.
    """

    version: ClassVar[int] = 1

    doubted: float = 0.2
    cleared: float = 0.91
    miss_rate: float = 0.15
    prior_weight: float = 200

    def fit(self, examples: Sequence[LabelledResponse]) -> Self:
        """Fit to several networks' responses. The null scores are cross-validated by network."""
        from scipy.stats import rankdata
        from sklearn.linear_model import LogisticRegression
        from sklearn.model_selection import LeaveOneGroupOut, cross_val_predict

        responses, scanned, weights, networks = zip(*examples, strict=True)
        attacked, counts = np.array(weights) > 0, np.array([x or 1 for x in weights])
        # Photos get high p-values. The null must also hold for noisier images, which get any.
        p_values = np.array(scanned, float)
        p_values[~attacked] = (rankdata(p_values[~attacked]) - 0.5) / np.sum(~attacked)
        firsts = [replace(x, copies=x.copies[:FIRST_COPIES], alignment=0) for x in responses]
        cross_validated = functools.partial(
            cross_val_predict,
            cv=LeaveOneGroupOut(),
            params={"sample_weight": counts},
            method="decision_function",
        )
        self.weights_, held_out = [], []
        for stage in (firsts, responses):
            inputs = np.array([*map(_inputs, stage, p_values)])
            regression = LogisticRegression(C=10, max_iter=1000).fit(inputs, attacked, counts)
            self.weights_.append(np.append(regression.coef_, regression.intercept_))
            held_out.append(cross_validated(regression, inputs, attacked, groups=networks))
        self.doubt_from_ = float(np.quantile(held_out[0][~attacked], 1 - self.doubted))
        scores = np.where(held_out[0] < self.doubt_from_, *held_out)
        missed = np.quantile(
            scores[attacked], self.miss_rate, weights=counts[attacked], method="inverted_cdf"
        )
        self.clean_below_ = float(min(missed, np.quantile(scores[~attacked], self.cleared)))
        self.null_scores_ = scores[~attacked].astype(np.float32)
        self.null_weights_ = np.ones_like(self.null_scores_)
        return self

    def score(self, response: Response, p_value: float) -> float:
        """Return the log-odds of an attack on the model, given the scanner's p-value."""
        weights = self.weights_[len(response.copies) > FIRST_COPIES]
        return float(weights @ [*_inputs(response, p_value), 1])

    def log_p_value(self, score: float) -> float:
        """Return the logarithm of the share of benign images that score at least as high."""
        return float(NullDistribution(self.null_scores_, self.null_weights_).log_p_values(score))

    def calibrated(self, scores: Sequence[float]) -> Self:
        """Return a copy whose null distribution is refitted to these benign scores.

        A few scores give the null's location, but not its tail. So the fitted null is shifted to
        them, and kept as a prior.
        """
        own, fitted = np.array(scores, np.float32), self.null_scores_
        moved = fitted + _upper_mean(own) - _upper_mean(fitted)
        prior = np.full_like(moved, self.prior_weight / len(moved))
        calibrated = copy(self)
        calibrated.null_scores_ = np.concatenate([own, moved])
        calibrated.null_weights_ = np.concatenate([np.ones_like(own), prior])
        return calibrated


@dataclass(kw_only=True)
class Fusions(Method):
    """A fusion for encoders, and one for each range of the number of classes.

    Settings:
        classifiers: By the least number of classes that each serves.
    """

    encoders: Fusion
    classifiers: dict[int, Fusion]

    def for_response(self, response: Response) -> Fusion:
        """Return the fusion for the model that gave this response."""
        if response.is_embedding:
            return self.encoders
        return self.classifiers[max(x for x in self.classifiers if x <= len(response.output))]


@functools.cache
def shipped_fusions() -> Fusions:
    """Return the fusions that come with Telltrace. `attack_attribution.fusion_recipe` fits them."""
    return model_file.load(SHIPPED, Fusions)


def _inputs(response: Response, p_value: float) -> list[float]:
    return [*response.features(), -math.log(max(p_value, _LEAST_P_VALUE))]


def _upper_mean(scores: np.ndarray) -> np.floating:
    return scores[scores >= np.quantile(scores, 0.75)].mean()
