import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from forensic_core.errors import UserError
from forensic_core.evaluation import threshold_at
from traffic_fingerprinting.attacks import ATTACKS
from traffic_fingerprinting.identification.evidence import examine
from traffic_fingerprinting.identification.threshold import Calibration
from traffic_fingerprinting.lab import embedded


def calibration(unknown, sites, known=()):
    fitted = Calibration().fit_unknown(unknown, np.arange(len(unknown)) % sites)
    fitted.known_ = np.asarray(known)
    return fitted


def test_leads_do_not_depend_on_a_fitted_sharpness():
    traces = embedded.load("tls").take(np.arange(0, 60, 4))
    attack = ATTACKS.create("ngram").fit(traces, traces.labels)
    before = examine(attack, None, traces).estimates["attack"]
    attack.sharpness_ *= 3
    assert examine(attack, None, traces).estimates["attack"] == pytest.approx(before)


def test_many_sites_give_the_conformal_bound_and_few_a_stricter_one():
    unknown = np.random.default_rng(0).exponential(0.1, 900)
    many, some, few = (calibration(unknown, sites).threshold(0.01) for sites in (200, 30, 5))
    assert many == threshold_at(unknown, 0.01) < some < few


@given(st.integers(0, 99), st.integers(1, 400), st.floats(1e-4, 1), st.floats(1e-4, 1))
def test_a_lower_rate_never_lowers_the_threshold(seed, sites, one, other):
    fitted = calibration(np.random.default_rng(seed).normal(0.1, 0.3, 400), sites)
    assert fitted.threshold(min(one, other)) >= fitted.threshold(max(one, other))


@given(st.integers(0, 99), st.floats(-1, 2), st.integers(1, 300))
def test_few_held_out_visits_would_be_dismissed(seed, lead, count):
    rng = np.random.default_rng(seed)
    fitted = calibration(rng.normal(0, 0.2, 60), 20, rng.normal(lead, 0.3, count))
    assert np.mean(fitted.known_ < fitted.dismissal()) <= 0.02


@pytest.mark.parametrize("fpr", [0, 5, -1, float("nan")])
def test_a_rate_must_be_a_share(fpr):
    with pytest.raises(UserError, match="`fpr` is a share"):
        Calibration().threshold(fpr)
