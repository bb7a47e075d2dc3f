import subprocess
import sys
from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.optimize import approx_fprime
from scipy.sparse import csr_array, random_array
from scipy.spatial.distance import cdist
from scipy.special import softmax
from toy_pages import any_trace, visit_pages

from forensic_core import model_file
from forensic_core.conformance import check_classifier
from forensic_core.errors import UserError
from forensic_core.predictions import UNMONITORED
from traffic_fingerprinting import datasets
from traffic_fingerprinting.attacks._ngram import features, fitting, kernel
from traffic_fingerprinting.attacks._ngram.features import (
    FAMILIES,
    PROFILES,
    Embedder,
    count_family,
    measure_profile,
    stack,
)
from traffic_fingerprinting.attacks.ngram import NGram
from traffic_fingerprinting.datasets.splitting import visit_numbers
from traffic_fingerprinting.traces import Trace, TraceSet

TRAIN, TEST = visit_pages(range(8), 7), visit_pages(range(8), 3, seed=1)


def fit(traces, **options):
    return NGram(**options).fit(traces, traces.labels)


def accuracy(attack, traces):
    return np.mean(attack.predict(traces) == traces.labels)


@pytest.mark.parametrize("expert_size", [2000, 10])
def test_conforms_and_learns_whole_or_by_experts(expert_size):
    attack = NGram(expert_size=expert_size)
    fitted = check_classifier(attack, TRAIN, TRAIN.labels, TEST)
    assert accuracy(fitted, TEST) == 1
    assert (fitted.dual_.nnz < len(TRAIN) * 8) == (expert_size < len(TRAIN))


def test_a_site_larger_than_an_expert_is_shared_out():
    attack = fit(visit_pages(range(2), 60), expert_size=20)
    test = visit_pages(range(2), 4, seed=1)
    scores = attack._regress(attack.embedder_.embed(test, attack.weights_))
    np.testing.assert_allclose(scores, np.repeat(np.eye(2), 4, axis=0), atol=0.3)


def test_a_site_with_few_visits_is_not_outvoted():
    (split,) = datasets.splits("lab_tls")
    train, recalls = split.train, []
    for rare, common in np.unique(train.labels)[:12].reshape(-1, 2):
        few = (train.labels == rare) & (visit_numbers(train) < 2)
        attack = fit(train.take(few | (train.labels == common)))
        tested = (split.test[split.test.labels == site] for site in (rare, common))
        recalls.append([accuracy(attack, visits) for visits in tested])
    assert (np.mean(recalls, axis=0) > 0.8).all(), np.mean(recalls, axis=0)


def test_an_expert_is_discounted_where_it_missed_the_neighbours():
    # Site 0's expert saw traces 0 and 1 only, site 1's all twenty.
    dual = csr_array(np.column_stack([np.arange(20) < 2, np.ones(20)]))
    similarity = np.zeros((2, 20))
    similarity[0, :2] = similarity[1, 1:5] = 1
    np.testing.assert_allclose(kernel.coverage(similarity, dual), [[1, 1], [0.25, 1]], atol=0.05)


def test_uses_whatever_the_traces_hold():
    def untimed(traces):
        return replace(traces, times=None)

    for strip, gone, kept in (TraceSet.as_cells, "bigrams", "clock"), (untimed, "clock", "bigrams"):
        attack = fit(strip(TRAIN))
        assert gone not in attack.weights_ and kept in attack.weights_
        assert accuracy(attack, strip(TEST)) > 0.85


@pytest.mark.parametrize("visits", [1, 6])
def test_unknown_sites_score_below_known_sites(visits):
    attack = fit(visit_pages(range(8), visits))
    known = attack.predict_proba(TEST).max(axis=1)
    unknown = attack.predict_proba(visit_pages(range(50, 70), 1)).max(axis=1)
    assert np.median(known) > max(0.9, unknown.max())


def test_unmonitored_is_the_answer_for_new_sites():
    def unknown(sites):
        return visit_pages(sites, 1).labelled([UNMONITORED] * len(sites))

    # "zebra" sorts after the unmonitored class, so the columns must be kept apart.
    def renamed(traces):
        return traces.labelled(np.where(traces.labels == "site0", "zebra", traces.labels))

    attack = fit(TraceSet.concatenate([renamed(TRAIN), unknown(range(100, 140))]))
    assert accuracy(attack, renamed(TEST)) == 1
    assert accuracy(attack, unknown(range(200, 220))) == 1


def test_is_unsure_when_there_is_nothing_to_learn():
    noise = visit_pages(range(100, 220), 1).labelled(np.arange(120) % 4)
    assert fit(noise).predict_proba(TEST).max(axis=1).mean() < 0.4


@settings(max_examples=15)
@given(st.lists(any_trace(), min_size=2, max_size=5), st.integers(1, 3))
def test_odd_and_repeated_traces_give_probabilities(traces, copies):
    labels = np.arange(len(traces) * copies) % 2
    traces = TraceSet.from_traces(traces * copies, labels=labels)
    attack = fit(traces)
    with attack.trusting_direction():
        np.testing.assert_allclose(attack.predict_proba(traces).sum(axis=1), 1)


@settings(max_examples=15)
@given(st.lists(any_trace(), min_size=2, max_size=4))
def test_features_ignore_neighbouring_traces(traces):
    together = features.Sequences.of(TraceSet.from_traces(traces))
    alone = features.Sequences.of(TraceSet.from_traces(traces[1:2]))
    for name in PROFILES:
        np.testing.assert_allclose(
            measure_profile(name, together)[1], measure_profile(name, alone)[0], rtol=1e-6
        )
    for name in FAMILIES:
        keys, counts = count_family(name, together, 0)
        second = keys.astype(np.uint32) == 1
        np.testing.assert_equal((keys[second], counts[second]), count_family(name, alone, 1))


def test_tokens_are_tf_idf_cosines(monkeypatch):
    from sklearn.feature_extraction.text import TfidfVectorizer

    monkeypatch.setattr(features, "_CHUNK_PACKETS", 100)
    postings = Embedder().learn(TRAIN)[0]["bigrams"]
    vectoriser = TfidfVectorizer(
        analyzer=lambda trace: list(zip(trace.sizes, trace.sizes[1:], strict=False)),
        sublinear_tf=True,
    )
    rows = vectoriser.fit_transform(list(TRAIN))
    np.testing.assert_allclose(
        (postings.T @ postings).toarray(), (rows @ rows.T).toarray(), atol=1e-5
    )


def test_only_the_start_of_a_very_long_trace_is_read():
    long = TraceSet.from_traces([Trace(np.ones(features.MAX_PACKETS + 5)), Trace(np.ones(3))])
    assert np.diff(features.Sequences.of(long).offsets).tolist() == [features.MAX_PACKETS, 3]


@pytest.mark.parametrize("lower", [False, True])
def test_similarity_agrees_with_plain_algebra(lower):
    rng = np.random.default_rng(0)
    tokens = random_array((300, 80), density=0.14, format="csr", dtype=np.float32, rng=rng)
    profiles = rng.normal(0, 0.3, (300, 5)).astype(np.float32)
    embedding = kernel.Embedding(tokens, {"p": profiles})
    distances = np.sqrt(cdist(profiles, profiles, "sqeuclidean") + kernel._SMOOTHING)
    expected = (tokens @ tokens.T).toarray() + 0.4 * np.exp(-2 * distances)
    found = embedding.index().similarity(embedding, {"p": 0.4}, lower)
    part = np.tril if lower else np.asarray
    np.testing.assert_allclose(part(found), part(expected), atol=1e-4)


def test_leaving_out_agrees_with_refitting():
    postings, profiles = Embedder().learn(TRAIN)
    weights = dict.fromkeys([*postings, *profiles], 0.04)
    embedding = kernel.Embedding(stack(postings, weights).T.tocsr(), profiles)
    sites, groups = np.arange(56) // 7 - 1, np.full(56, -1)
    groups[[0, 1, 2, 20]] = 5, 5, 5, 9
    dual, shifts = fitting.solve(
        embedding, embedding.index(), weights, sites, groups, ridge=0.1, expert_size=100
    )
    gram = embedding.index().similarity(embedding, weights)
    for group in 5, 9:
        out, kept = groups == group, groups != group
        system = gram[kept][:, kept] + 0.1 * np.eye(kept.sum())
        refitted = gram[out][:, kept] @ np.linalg.solve(system, sites[kept, None] == np.arange(7))
        np.testing.assert_allclose((gram @ dual + shifts)[out], refitted, atol=1e-4)


def test_weighting_gradient_agrees_with_differences():
    rng = np.random.default_rng(0)
    points = rng.normal(size=(3, 12, 6))
    data = points @ points.transpose(0, 2, 1), np.arange(12) % 3, 0.5
    start = rng.normal(size=4)
    expected = approx_fprime(start, lambda x: fitting.leave_one_out_loss(x, *data)[0])
    np.testing.assert_allclose(fitting.leave_one_out_loss(start, *data)[1], expected, atol=1e-4)


def test_calibration_recovers_the_true_softmax():
    rng = np.random.default_rng(0)
    scores = rng.uniform(0, 0.6, (3000, 4))
    logits = 12 * np.column_stack([scores, np.full(3000, 0.45)])
    sites = (logits + rng.gumbel(size=logits.shape)).argmax(axis=1)
    found = fitting.calibrate(scores, np.where(sites == 4, -1, sites), open_world=True)
    np.testing.assert_allclose(found, [12, 0.45], rtol=0.08)


def test_a_sample_without_errors_leaves_room_for_smaller_margins_and_for_doubt():
    sites = np.arange(200) % 20
    inverse_temperature, _ = fitting.calibrate(0.8 * np.eye(20)[sites], sites, open_world=False)
    clear, drifted, close = softmax(
        inverse_temperature * np.outer([0.8, 0.4, 0.05], np.eye(20)[0]), 1
    )[:, 0]
    assert 1 - 1e-6 > clear > drifted > 0.9 and close < 0.2


def test_saved_sample_still_predicts(samples):
    attack = model_file.load(samples / "ngram_v1.safetensors", NGram)
    expected = np.loadtxt(samples / "ngram_v1_scores.txt")
    queries = attack.embedder_.embed(visit_pages(range(3), 1, seed=1), attack.weights_)
    np.testing.assert_allclose(attack._regress(queries), expected, atol=1e-4)


def test_prediction_loads_no_heavy_library():
    code = (
        "import sys, traffic_fingerprinting.attacks.ngram;"
        "sys.exit(bool({'sklearn', 'torch', 'scipy.optimize'} & set(sys.modules)))"
    )
    assert subprocess.run([sys.executable, "-c", code]).returncode == 0


def test_bad_settings_are_refused():
    with pytest.raises(UserError, match="ridge"):
        NGram(ridge=0)
