from dataclasses import replace

import numpy as np
import pytest
import torch
from toy_pages import visit_pages

from forensic_core.conformance import check_classifier
from forensic_core.errors import NotApplicable
from traffic_fingerprinting.attacks import ATTACKS
from traffic_fingerprinting.attacks._svm import SVM
from traffic_fingerprinting.attacks.cumul import Cumul, cumul_features
from traffic_fingerprinting.attacks.rf import aggregation_matrices
from traffic_fingerprinting.traces import Trace, TraceSet

TRAIN, TEST = visit_pages(range(3), 8), visit_pages(range(3), 3, seed=1)
EXAMPLE = Trace(np.array([724, -1448, -1448, 362]), np.array([0, 0.5, 0.55, 7]))


@pytest.mark.parametrize(
    ("name", "settings"),
    [("cumul", {}), ("tiktok", {"epochs": 1, "length": 16}), ("rf", {"epochs": 1})],
)
def test_conforms(name, settings):
    attack = ATTACKS.create(name, **settings)
    check_classifier(attack, TRAIN, TRAIN.labels, TEST)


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
    points, queries, targets = (
        rng.normal(size=(60, 3)),
        rng.normal(size=(80, 3)),
        np.arange(60) % classes,
    )
    machine = SVM(cost=10, gamma=0.5)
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
