from dataclasses import replace
from itertools import permutations

import numpy as np
import pytest
import torch
from toy_pages import visit_pages

from forensic_core.errors import NotApplicable
from traffic_fingerprinting.attacks import ATTACKS
from traffic_fingerprinting.attacks._svm import SVM
from traffic_fingerprinting.attacks.cumul import Cumul, cumul_features
from traffic_fingerprinting.attacks.rf import aggregation_matrices
from traffic_fingerprinting.attacks.triplet import TripletFingerprinting, triplet_loss
from traffic_fingerprinting.attacks.varcnn import VarCNN, _CausalBlock, metadata
from traffic_fingerprinting.traces import Trace, TraceSet

TRAIN, TEST = visit_pages(range(3), 8), visit_pages(range(3), 3, seed=1)
EXAMPLE = Trace(np.array([724, -1448, -1448, 362]), np.array([0, 0.5, 0.55, 7]))


@pytest.mark.parametrize("name", ["tiktok", "rf"])
def test_networks_need_times(name):
    with pytest.raises(NotApplicable, match="times"):
        ATTACKS.create(name).fit(replace(TRAIN, times=None), TRAIN.labels)


def test_cumul_learns_even_from_one_visit():
    assert (Cumul().fit(TRAIN, TRAIN.labels).predict(TEST) == TEST.labels).mean() > 0.8
    once = visit_pages(range(3), 1)
    assert (Cumul().fit(once, once.labels).predict(once) == once.labels).all()


def test_cumul_features_worked_example():
    features = cumul_features(Trace(np.array([100, -200, -100])), 4)
    assert features.tolist() == [1, 2, 100, 300, -100, 0, 100, 200]


@pytest.mark.parametrize("classes", [2, 5])
def test_svm_votes_agree_with_scikit_learn(classes):
    rng = np.random.default_rng(0)
    points, queries = rng.normal(size=(60, 3)), rng.normal(size=(80, 3))
    targets, machine = np.arange(60) % classes, SVM(cost=10, gamma=0.5)
    reference = machine.trained(points, targets).set_params(break_ties=True)
    votes = machine.fit(points, targets).votes(queries)
    np.testing.assert_array_equal(votes.argmax(axis=1), reference.predict(queries))


def test_tiktok_sees_signed_times():
    channels = ATTACKS.create("tiktok")._values(TraceSet.from_traces([EXAMPLE]))
    np.testing.assert_allclose(channels[0], [0, -0.5, -0.55, 7])


def test_aggregation_matrix_worked_example():
    ((packets, volume),) = aggregation_matrices(TraceSet.from_traces([EXAMPLE]), 5, 2.0)
    assert packets.tolist() == [[1, 0, 0, 0, 1], [0, 2, 0, 0, 0]]
    assert volume[0, 0] == 2 * volume[0, 4]


def test_rf_has_the_published_shapes():
    attack = ATTACKS.create("rf")
    attack.channels_ = 1
    network = attack._build(7).eval()
    joint = [type(layer) for layer in network].index(torch.nn.Unflatten)
    matrix = torch.zeros(1, 1, 2, 1800)
    assert network[: joint + 1](matrix).shape == (1, 32, 1, 592)
    assert network(matrix).shape == (1, 7)


@pytest.mark.slow
@pytest.mark.parametrize(
    "attack",
    [
        VarCNN(width=4, epochs=20, batch_size=8, length=32),
        TripletFingerprinting(epochs=8, length=32),
    ],
)
def test_the_newer_networks_learn_without_times(attack):
    attack.fit(replace(TRAIN, times=None), TRAIN.labels)
    assert np.mean(attack.predict(TEST) == TEST.labels) > 0.8


def test_varcnn_sees_gaps_and_totals():
    traces = TraceSet.from_traces([EXAMPLE, EXAMPLE])
    np.testing.assert_allclose(VarCNN()._values(traces)[-1], [0, 0.5, 0.05, 6.45] * 2)
    assert metadata(traces)[0].tolist() == [4, 2, 2, 0.5, 0.5, 7, 1.75]


def test_varcnns_blocks_are_causal_and_dilated():
    block = _CausalBlock(8, 8, (4, 8), stride=1, project=False).eval()
    inputs = torch.rand(1, 8, 1, 60, requires_grad=True)
    block(inputs)[..., 40].sum().backward()
    assert np.flatnonzero(inputs.grad.abs().sum(dim=1)).tolist() == [*range(16, 41, 4)]


def test_the_triplet_loss_agrees_with_a_loop():
    points = torch.randn(7, 3, generator=torch.Generator().manual_seed(0))
    targets = torch.tensor([0, 0, 0, 1, 1, 2, 3])
    cosine = torch.cosine_similarity(points[:, None], points, dim=2)
    losses = [
        float(cosine[a, n] - cosine[a, p]) + 0.1
        for a, p, n in permutations(range(7), 3)
        if targets[a] == targets[p] != targets[n]
    ]
    expected = np.mean([loss for loss in losses if loss > 0])
    assert float(triplet_loss(points, targets, 0.1)) == pytest.approx(expected, abs=1e-6)


def test_triplet_says_when_no_site_has_two_visits():
    once = visit_pages(range(3), 1)
    with pytest.raises(NotApplicable, match="two visits"):
        TripletFingerprinting().fit(once, once.labels)


def test_cumul_directions_is_cumul_with_the_sizes_hidden():
    settings = {"cost": 2.0**11, "gamma": 0.5}
    blind = ATTACKS.create("cumul_directions", **settings).fit(TRAIN, TRAIN.labels)
    on_cells = ATTACKS.create("cumul", **settings).fit(TRAIN.as_cells(), TRAIN.labels)
    resized = replace(TEST, sizes=np.sign(TEST.sizes) * 77)
    assert (blind.predict_proba(resized) == on_cells.predict_proba(TEST.as_cells())).all()
