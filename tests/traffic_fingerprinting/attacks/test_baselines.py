from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from page_loads import page_loads
from sklearn.tree import DecisionTreeClassifier

from forensic_core import model_file
from traffic_fingerprinting import symbols
from traffic_fingerprinting.attacks import _forest, _hmmer
from traffic_fingerprinting.attacks.df import DF
from traffic_fingerprinting.attacks.kfp import kfp_features, shared_leaves
from traffic_fingerprinting.attacks.knn import (
    bursts,
    distances,
    distinct_sizes,
    update_weights,
    wang_features,
)
from traffic_fingerprinting.attacks.phmm import PHMM
from traffic_fingerprinting.traces import Trace, TraceSet

TRACES = page_loads(3, 6)
CELLS = TRACES.as_cells()


@given(st.lists(st.sampled_from([1, -1]), min_size=1))
def test_bursts_agree_with_a_loop(directions):
    expected, sent, received = [], 0, 0
    for direction in directions:
        sent, received = (sent + 1, 0) if direction > 0 else (sent, received + 1)
        if received == 2:
            expected.append(sent)
            sent = received = 0
    assert bursts(np.array(directions)).tolist() == expected


def test_features_use_only_what_the_traces_have():
    assert wang_features(CELLS, distinct_sizes(CELLS)).shape[1] == 735
    sized = wang_features(TRACES, distinct_sizes(TRACES))
    assert sized[0, 735:].sum() == len(set(TRACES[0].sizes))
    kinds = TRACES, CELLS, replace(CELLS, times=None)
    assert [kfp_features(traces).shape[1] for traces in kinds] == [188, 173, 120]


def test_kfps_statistics_agree_with_numpy():
    sizes, times = TRACES[0]
    features, gaps, sent = kfp_features(TRACES)[0], np.diff(times[sizes < 0]), sizes[sizes > 0]
    expected = [gaps.mean(), gaps.std(), np.percentile(gaps, 75), gaps.max()]
    np.testing.assert_allclose(features[120:124], expected, rtol=1e-5)
    expected = [sent.sum(), sent.mean(), sent.var(), sent.std(), sent.max()]
    np.testing.assert_allclose(features[178:183], expected, rtol=1e-5)


def test_wangs_distance_skips_what_is_missing():
    points = np.random.default_rng(0).random((6, 40), np.float32)
    weights = points[0].copy()
    points[points < 0.2] = np.nan
    expected = np.nansum(abs(points[:2, None] - points) * weights, axis=2)
    np.testing.assert_allclose(distances(points[:2], points, weights), expected, rtol=1e-5)


def test_weight_moves_to_the_feature_that_tells_classes_apart():
    targets = np.repeat([0, 1], 8)
    points = np.column_stack([targets, np.random.default_rng(0).random(16)]).astype(np.float32)
    weights = np.ones(2, np.float32)
    for point in range(16):
        update_weights(weights, points, targets == targets[point], point)
    assert weights[0] > 1 > weights[1]


@pytest.mark.parametrize("rows", [30, 400])
def test_a_tree_splits_where_scikit_learns_does(rows):
    rng = np.random.default_rng(rows)
    values = rng.random((1, rows), np.float32).round(3)
    targets, draws = (3 * values[0] + 2 * rng.random(rows)).astype(int), rng.integers(3, size=rows)
    ranks = np.unique(values, return_inverse=True)[1].astype(np.int32)
    tree = _forest.grow(values, ranks, targets, draws, 0)
    peer = DecisionTreeClassifier().fit(values.T, targets, sample_weight=draws)
    assert tree[1][0] == pytest.approx(peer.tree_.threshold[0])
    seen = np.ascontiguousarray(values.T[draws > 0])
    chosen = peer.predict_proba(seen)[np.arange(len(seen)), tree[2][_forest.walk(*tree, seen)]]
    assert (chosen == peer.predict_proba(seen).max(axis=1)).all()


def test_a_forest_stops_at_its_memory_bound(monkeypatch):
    monkeypatch.setattr(_forest, "MAX_NODES", 500)
    points = np.random.default_rng(0).random((60, 4))
    forest = _forest.Forest().fit(points, np.arange(60))
    leaves = forest.leaves(points)
    assert 250 < len(forest.link_) < 600
    assert (shared_leaves(leaves[:5], leaves) == (leaves[:5, None] == leaves).sum(axis=2)).all()


def test_the_filter_agrees_with_a_plain_recurrence():
    rng = np.random.default_rng(0)
    odds, letters = rng.integers(-600, 600, (20, 13), np.int32), rng.integers(20, size=30)
    entry = int(64 * np.log2(13 * 14 * 33 / 3))
    best, row = 0, np.full(13, -np.inf)
    for letter in letters:
        row = odds[letter] + np.maximum([-np.inf, *row[:-1]], best - entry)
        best = max(best, row.max())
    assert _hmmer._segments(odds, letters, np.array([0, 30])).tolist() == [best] != [0]


def test_phmm_answers_as_a_scan_of_every_profile_does():
    train, test = page_loads(6, 3), page_loads(6, 1, seed=1)
    attack = PHMM().fit(train, train.labels)
    assert not attack._shortlist(attack._sequences(test)).all()
    filtered = attack.predict(test).tolist()
    assert filtered == attack.set_params(candidates=None).predict(test).tolist() == [*test.labels]


def test_phmm_keeps_only_the_first_packets_of_a_repeated_size():
    traces = TraceSet.from_traces([Trace(np.array([-600] * 5 + [40, -600, -900]))])
    (letters,) = PHMM(repeats=2)._sequences(traces)
    assert symbols.sizes_of(letters).tolist() == [-605, -605, 35, -905]


def test_a_phmm_saved_before_the_limit_on_repeats_stays_without_one(samples):
    attack = model_file.load(samples / "phmm_v2.safetensors", PHMM)
    assert attack == PHMM(repeats=None, fragment_share=0.5, margin=0)
    traces = page_loads(2, 3, packets=24)
    traces = replace(traces, sizes=traces.sizes // 600 * 600 + 300)
    assert attack.predict(traces).tolist() == [*traces.labels]


def test_df_fits_its_input_to_the_traces_and_learns():
    attack = DF(epochs=30, batch_size=9).fit(TRACES, TRACES.labels)
    assert (attack.channels_, attack.length_) == (2, TRACES.lengths.max())
    test = page_loads(3, 4, seed=1)
    assert np.mean(attack.predict(test) == test.labels) > 0.8
