"""What every attack must do, and the checks that their base class makes."""

import json
from dataclasses import fields, replace

import numpy as np
import pytest
from page_loads import page_loads
from toy_pages import visit_pages

from forensic_core import model_file
from forensic_core.conformance import check_classifier
from forensic_core.errors import NotApplicable, UserError
from forensic_core.predictions import UNMONITORED
from traffic_fingerprinting.attacks import ATTACKS
from traffic_fingerprinting.traces import Trace, TraceSet

TRAIN, TEST = page_loads(3, 6), page_loads(3, 2, seed=1)
SMALL = {"epochs": 1, "trees": 20, "topics": 8, "passes": 1, "slots": 128, "width": 4}


def small(name):
    known = {field.name for field in fields(ATTACKS.get(name))}
    return ATTACKS.create(name, **{key: x for key, x in SMALL.items() if key in known})


@pytest.mark.parametrize("name", ATTACKS.names())
def test_conformance(name):
    check_classifier(small(name), TRAIN, TRAIN.labels, TEST)


@pytest.mark.parametrize("name", ["pf", "lda", "lf", "knn", "kfp", "phmm"])
class TestThePapersAttacks:
    def test_learns_without_times(self, name):
        attack = small(name).fit(replace(TRAIN, times=None), TRAIN.labels)
        assert np.mean(attack.predict(TEST) == TEST.labels) > 0.8

    def test_learns_from_one_visit_and_scores_one_packet(self, name):
        train = TRAIN.take([0, 6, 12])
        attack = small(name).fit(train, train.labels)
        assert attack.predict(train).tolist() == ["0", "1", "2"]
        odd = TraceSet.from_traces([Trace(np.array([-9000]), np.zeros(1))])
        assert np.isfinite(attack.predict_proba(odd)).all()

    def test_open_world(self, name):
        labels = np.where(TRAIN.labels == "2", UNMONITORED, TRAIN.labels)
        attack = check_classifier(small(name), TRAIN, labels, TEST)
        assert attack.predict(TRAIN.take([0, 6, 12])).tolist() == ["0", "1", UNMONITORED]


@pytest.mark.parametrize("name", ["cumul", "cumul_directions", "kfp", "knn", "lda", "lf", "pf"])
def test_a_released_attack_scores_as_it_did(samples, name):
    attack = model_file.load(samples / f"attacks_v1/{name}.safetensors", ATTACKS.get(name))
    expected = json.loads((samples / "attacks_v1/scores.json").read_text())[name]
    scores = attack.predict_proba(visit_pages(range(4), 1, seed=1, objects=4))
    np.testing.assert_allclose(scores, expected, atol=1e-3)


def test_an_empty_trace_is_not_learned_and_gets_no_answer():
    empty = TraceSet.from_traces([Trace(np.empty(0))], labels=["void"])
    traces = TraceSet.concatenate([empty, TRAIN, empty])
    attack = small("lf").fit(traces, traces.labels)
    assert "void" not in attack.classes_
    assert attack.predict(traces).tolist() == ["", *TRAIN.labels, ""]


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"unit": "frame"}, "learned payload sizes"),
        ({"times": None}, "learned packet times"),
        ({"sizes": -TEST.sizes}, "looks reversed"),
    ],
)
def test_traces_of_another_kind_are_refused(changes, message):
    attack = small("kfp").fit(TRAIN, TRAIN.labels)
    with pytest.raises(UserError, match=message):
        attack.predict(replace(TEST, **changes))


def test_a_model_of_binned_sizes_bins_what_it_is_given():
    attack = small("lf").fit(TRAIN.binned(10), TRAIN.labels)
    assert (attack.predict_proba(TEST) == attack.predict_proba(TEST.binned(10))).all()


@pytest.mark.parametrize("name", ["pf", "phmm"])
def test_size_attacks_say_why_they_cannot_use_cells(name):
    with pytest.raises(NotApplicable, match="directions only"):
        small(name).fit(replace(TRAIN, unit="cell"), TRAIN.labels)


def test_wrong_settings_are_named():
    with pytest.raises(UserError, match="topics must be"):
        ATTACKS.create("pf", topics=0)
    with pytest.raises(UserError, match="cosine"):
        ATTACKS.create("pf", metric="manhattan")
