from unittest.mock import patch

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.stats import binomtest
from sklearn import metrics as reference

from forensic_core import evaluation
from forensic_core.evaluation import auroc, roc_curve, separation
from forensic_core.predictions import UNMONITORED, ClassTable, Predictions

seeds = st.integers(0, 10_000)
label_sets = st.sets(st.sampled_from("abcd"))


def record(names, scores, **columns):
    return Predictions.from_scores(ClassTable.of(names, **columns), np.array(scores, dtype=float))


def noisy(seed, names="abcdefg", n=80):
    rng = np.random.default_rng(seed)
    actual = np.resize(np.arange(len(names)), n)
    actual[len(names) :] = rng.integers(len(names), size=n - len(names))
    scores = rng.random((n, len(names))) + 0.4 * np.eye(len(names))[actual]
    return record(names, scores / scores.sum(1, keepdims=True)), np.array(list(names))[actual]


@settings(max_examples=8)
@given(seeds)
def test_closed_world_agrees_with_scikit_learn(seed):
    predictions, truth = noisy(seed)
    answers, scores = predictions.labels, predictions.scores
    ours = evaluation.closed_world(predictions, truth, top_k=3)
    indicators = truth[:, None] == np.array(predictions.classes.names)
    expected = {
        "accuracy": reference.accuracy_score(truth, answers),
        "balanced_accuracy": reference.balanced_accuracy_score(truth, answers),
        "macro_f1": reference.f1_score(truth, answers, average="macro"),
        "top3_accuracy": reference.top_k_accuracy_score(truth, scores, k=3),
        "mean_average_precision": reference.average_precision_score(indicators, scores),
    }
    assert {name: ours[name] for name in expected} == pytest.approx(expected)
    assert ours["accuracy_low"] < ours["accuracy"] < ours["accuracy_high"]
    counts = evaluation.confusion_matrix(predictions, truth)
    assert (counts == reference.confusion_matrix(truth, answers)).all()


@given(st.lists(st.tuples(st.booleans(), st.integers(0, 4)), min_size=1, max_size=30))
def test_average_precision_handles_ties_as_scikit_learn_does(rows):
    relevant, scores = map(np.array, zip(*[(True, 2), *rows], strict=True))
    expected = reference.average_precision_score(relevant, scores)
    assert evaluation.average_precision(relevant, scores) == pytest.approx(expected)


def test_abstentions_and_unlearned_classes_are_errors():
    predictions = record("ab", [[1, 0], [0, 0], [0, 1], [0, 1]])
    scored = evaluation.closed_world(predictions, np.array(list("aabz")))
    assert scored["accuracy"] == scored["top5_accuracy"] == 0.5
    assert scored["balanced_accuracy"] == pytest.approx((0.5 + 1 + 0) / 3)


@given(st.integers(0, 30), st.integers(1, 30))
def test_a_rate_has_wilsons_interval(hits, misses):
    ours = evaluation.rate("x", np.arange(hits + misses) < hits)
    expected = binomtest(hits, hits + misses).proportion_ci(method="wilson")
    assert (ours["x_low"], ours["x_high"]) == pytest.approx(tuple(expected), abs=1e-6)


def test_copies_of_one_photo_do_not_narrow_an_interval():
    hits = np.arange(40) < 30
    alone = evaluation.rate("x", hits)
    copied = evaluation.rate("x", np.repeat(hits, 25), np.repeat(np.arange(40), 25))
    assert copied["x_high"] - copied["x_low"] > 0.85 * (alone["x_high"] - alone["x_low"])
    assert evaluation.rate("x", np.ones(1000), np.arange(1000) % 10)["x_low"] < 0.75


def test_a_true_positive_names_the_right_site():
    predictions = record(["a", "b", UNMONITORED], np.eye(3)[[0, 1, 2, 0, 0, 2, 2, 2, 2]])
    truth = np.array(["a"] * 4 + [UNMONITORED] * 5)
    scored = evaluation.open_world(predictions, truth, base_rate=0.1)
    assert (scored["tpr"], scored["fpr"]) == (0.5, 0.2)
    assert scored["bdr"] == pytest.approx(0.05 / (0.05 + 0.18))
    assert evaluation.open_world(predictions, truth)["bdr"] == pytest.approx(2 / 3)


@given(seeds)
def test_precision_and_recall_agree_with_scikit_learn_on_one_site(seed):
    predictions, truth = noisy(seed, ["a", UNMONITORED])
    curve = evaluation.precision_recall(predictions, truth)
    precision, recall, _ = reference.precision_recall_curve(truth == "a", predictions.scores[:, 0])
    assert curve["precision"] == pytest.approx(precision[-2::-1])
    assert curve["recall"] == pytest.approx(recall[-2::-1])


def test_precision_at_a_base_rate_counts_wrong_names_and_false_alarms():
    truth = ["a"] * 4 + [UNMONITORED] * 10
    answers = ["a", "a", "b", ""] + ["a"] + [UNMONITORED] * 9
    assert evaluation.open_world_rates(answers, truth)["precision"] == pytest.approx(2 / 4)
    rare = evaluation.open_world_rates(answers, truth, base_rate=0.01)
    assert rare["precision"] == pytest.approx(0.005 / (0.0075 + 0.099))


def test_no_false_alarm_in_a_few_visits_is_no_proof_of_precision():
    truth = ["a"] * 20 + [UNMONITORED] * 20
    rates = evaluation.open_world_rates(truth, truth, base_rate=0.01)
    assert rates["precision"] == 1 and rates["precision_low"] < 0.1


@given(seeds)
def test_the_curve_passes_through_the_precision_at_a_threshold(seed):
    predictions, truth = noisy(seed, ["a", "b", UNMONITORED])
    curve = evaluation.precision_recall(predictions, truth, base_rate=0.01)
    answers, scores = evaluation.monitored_confidence(predictions)
    answers = np.where(scores >= curve["threshold"][20], answers, "")
    with patch.object(evaluation.intervals, "RESAMPLES", 1):
        rates = evaluation.open_world_rates(answers, truth, base_rate=0.01)
    assert rates["precision"] == pytest.approx(curve["precision"][20])


def test_a_threshold_keeps_its_promise_on_new_scores():
    draws = np.random.default_rng(0).random((2000, 99))
    false_alarms = np.mean([1 - evaluation.threshold_at(scores, 0.05) for scores in draws])
    assert false_alarms == pytest.approx(0.05, abs=0.002)


def test_summing_and_arg_max_can_disagree():
    predictions = record("abc", [[0.4, 0.3, 0.3]], kind=["clean", "attacked", "attacked"])
    assert evaluation.merge(predictions, "kind").labels == ["attacked"]
    assert evaluation.merge(predictions, "kind", "argmax").labels == ["clean"]


def test_estimates_are_weighted_within_the_meta_class():
    scores = [[0.2, 0.2, 0.6], [0.9, 0.1, 0], [1, 0, 0]]
    predictions = record("abc", scores, family=["none", "pgd", "pgd"], step=[None, 1, 3])
    predicted = evaluation.estimate(predictions, "step", "family")
    assert predicted == pytest.approx([2.5, np.nan, np.nan], nan_ok=True)
    known = evaluation.estimate(predictions, "step", "family", np.array(["pgd"] * 3))
    assert known == pytest.approx([2.5, 1, 2])


def test_rmse_stands_beside_the_constant_guess():
    truth = np.array([8, 8, 8, 12, 16])
    scored = evaluation.estimation_error(np.full(5, 8.0), truth, settings=truth)
    assert scored["rmse"] == pytest.approx(np.sqrt((0 + 16 + 64) / 3))
    assert scored["constant_rmse"] == pytest.approx(3.266, abs=0.001)
    plain = evaluation.estimation_error(np.full(5, 8.0), truth)
    assert plain["rmse"] == pytest.approx(reference.root_mean_squared_error(truth, [8] * 5))


@settings(max_examples=15)
@given(st.lists(st.tuples(label_sets, label_sets), max_size=8))
def test_multi_label_rates_agree_with_scikit_learn(rows):
    answers, truth = zip(({"a"}, {"a", "b"}), *rows, strict=True)
    tables = [[[label in row for label in "abcd"] for row in side] for side in (truth, answers)]
    metrics = evaluation.multi_label(answers, truth)
    expected = reference.precision_recall_fscore_support(*tables, average="micro")[:3]
    assert [metrics[name] for name in ("precision", "recall", "f1")] == pytest.approx(expected)
    assert metrics["exact"] == sum(map(set.__eq__, answers, truth)) / len(truth)


def test_a_perfect_sample_of_several_labels_is_not_certain():
    metrics = evaluation.multi_label([["a", "b"]] * 10, [["b", "a"]] * 10)
    assert metrics["f1"] == 1 and metrics["f1_low"] < 0.8


@pytest.mark.parametrize("seed", range(3))
def test_area_and_curve_agree_with_scikit_learn_on_tied_scores(seed):
    rng = np.random.default_rng(seed)
    positive = rng.random(80) < 0.4
    scores = (rng.normal(size=80) + positive).round(seed)
    area = auroc(positive, scores)
    assert area["auroc"] == pytest.approx(reference.roc_auc_score(positive, scores))
    assert area["auroc_low"] < area["auroc"] < area["auroc_high"]
    fpr, tpr, _ = reference.roc_curve(positive, scores, drop_intermediate=False)
    curve = roc_curve(positive, scores)
    assert curve.tpr == pytest.approx([tpr[fpr <= limit + 1e-9].max() for limit in curve.fpr])
    assert separation(positive, scores)["tpr_at_1_fpr"] == pytest.approx(tpr[fpr <= 0.01].max())


def test_a_perfect_small_sample_is_not_certain():
    positive = np.arange(20) < 10
    assert auroc(positive, positive * 1.0)["auroc_low"] < 0.8
    assert separation(positive, positive * 1.0)["tpr_at_1_fpr_low"] < 0.8


@pytest.mark.parametrize("positive", [[], [True] * 3, [False] * 3])
def test_one_kind_of_row_has_no_curve(positive):
    scores = np.arange(len(positive))
    assert np.isnan(auroc(positive, scores)["auroc"])
    assert np.isnan(separation(positive, scores)["tpr_at_1_fpr"])
