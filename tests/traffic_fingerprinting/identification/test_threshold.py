from types import SimpleNamespace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from forensic_core.errors import UserError
from traffic_fingerprinting.attacks import ATTACKS
from traffic_fingerprinting.identification.threshold import Calibration, best_sites
from traffic_fingerprinting.lab import embedded


def test_odds_are_of_the_best_monitored_site():
    attack = SimpleNamespace(classes_=np.array(["a", "unmonitored", "z"]))
    scores = np.array([[0.1, 0.7, 0.2], [1, 1e-30, 0], [1, 1e-40, 0], [0, 0, 0]])
    sites, odds = best_sites(attack, scores)
    assert sites[:3].tolist() == ["z", "a", "a"]
    assert odds[0] == pytest.approx(np.log(0.25)) and odds[1] < odds[2]
    assert odds[3] <= Calibration().threshold(1) < odds[0]


def test_odds_do_not_depend_on_a_fitted_sharpness():
    traces = embedded.load("tls").take(np.arange(0, 60, 4))
    attack = ATTACKS.create("ngram").fit(traces, traces.labels)
    _, before = best_sites(attack, attack.predict_proba(traces))
    attack.sharpness_ *= 3
    assert best_sites(attack, attack.predict_proba(traces))[1] == pytest.approx(before)


def test_many_sites_give_the_conformal_bound_and_few_a_stricter_one():
    unknown, known = np.arange(199.0), np.full(10, 1000.0)
    assert Calibration().fit(unknown, np.arange(199), known).threshold(0.01) == 197
    assert 500 < Calibration().fit(unknown, np.arange(199) % 10, known).threshold(0.01) < 1000


@given(st.integers(0, 99), st.integers(1, 60), st.floats(1e-4, 1), st.floats(1e-4, 1))
def test_a_lower_rate_never_lowers_the_threshold(seed, sites, one, other):
    rng = np.random.default_rng(seed)
    fitted = Calibration().fit(rng.normal(size=60), np.arange(60) % sites, rng.normal(2, size=40))
    assert fitted.threshold(min(one, other)) >= fitted.threshold(max(one, other))


@pytest.mark.parametrize("fpr", [0, 5, -1, float("nan")])
def test_a_rate_must_be_a_share(fpr):
    with pytest.raises(UserError, match="--fpr"):
        Calibration().threshold(fpr)
