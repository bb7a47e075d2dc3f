import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from sklearn.metrics import precision_recall_fscore_support

from forensic_core.evaluation import multi_label

LABELS = st.sets(st.sampled_from("abcd"))


@settings(max_examples=15, deadline=None)
@given(st.lists(st.tuples(LABELS, LABELS), max_size=8))
def test_the_rates_agree_with_scikit_learn(rows):
    answers, truth = zip(({"a"}, {"a", "b"}), *rows, strict=True)
    tables = [[[label in row for label in "abcd"] for row in side] for side in (truth, answers)]
    metrics = multi_label(answers, truth)
    expected = precision_recall_fscore_support(*tables, average="micro")[:3]
    assert [metrics[name] for name in ("precision", "recall", "f1")] == pytest.approx(expected)
    assert metrics["exact"] == sum(map(set.__eq__, answers, truth)) / len(truth)


def test_a_perfect_sample_is_not_certain():
    metrics = multi_label([["a", "b"]] * 10, [["b", "a"]] * 10)
    assert metrics["f1"] == 1 and metrics["f1_low"] < 0.8
