import math

import numpy as np
import pytest
from sklearn import metrics

from forensic_core.evaluation import auroc, roc_curve, tpr_at_fpr


@pytest.mark.parametrize("seed", range(3))
def test_area_and_curve_agree_with_scikit_learn_on_tied_scores(seed):
    rng = np.random.default_rng(seed)
    positive = rng.random(80) < 0.4
    scores = (rng.normal(size=80) + positive).round(seed)
    area = auroc(positive, scores)
    assert area["auroc"] == pytest.approx(metrics.roc_auc_score(positive, scores))
    assert area["auroc_low"] < area["auroc"] < area["auroc_high"]
    fpr, tpr, _ = metrics.roc_curve(positive, scores, drop_intermediate=False)
    curve = roc_curve(positive, scores)
    assert curve.tpr == pytest.approx([tpr[fpr <= limit + 1e-9].max() for limit in curve.fpr])
    assert tpr_at_fpr(positive, scores, 0.1)["tpr"] == pytest.approx(tpr[fpr <= 0.1].max())


def test_a_perfect_small_sample_is_not_certain():
    positive = np.arange(20) < 10
    assert auroc(positive, positive * 1.0)["auroc_low"] < 0.8
    assert tpr_at_fpr(positive, positive * 1.0, 0.01)["tpr_low"] < 0.8


@pytest.mark.parametrize("positive", [[], [True] * 3, [False] * 3])
def test_one_kind_of_row_has_no_curve(positive):
    scores = np.arange(len(positive))
    assert math.isnan(auroc(positive, scores)["auroc"])
    assert math.isnan(tpr_at_fpr(positive, scores, 0.1)["tpr"])
