"""The calibration, on made-up readings whose truth is known."""

from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from attack_attribution import estimates
from attack_attribution.classes import AttackClass
from attack_attribution.detector import answers_for
from attack_attribution.scanning.alarm import Alarm
from attack_attribution.scanning.conditions import Conditions
from attack_attribution.scanning.limits import EPSILONS, Limits
from attack_attribution.scanning.naming import Naming
from attack_attribution.scanning.sighting import REGION, WHOLE, Sighting

LOSSLESS = Conditions(loss=0, size=8, texture=1, colour_texture=0, grey=False)
JPEG = replace(LOSSLESS, loss=4.1)


def sighting(odds, conditions=LOSSLESS):
    return Sighting({1: {"attacked": np.stack([0 * odds, odds], axis=-1)}}, conditions)


def sightings(seed, conditions, centre, count):
    rng = np.random.default_rng(seed)
    shifts = centre + rng.laplace(size=count)
    return [sighting(shift + 2 * rng.normal(size=(4, 4)), conditions) for shift in shifts]


@pytest.mark.parametrize("fpr", [0.01, 0.05])
def test_false_alarms_hold_at_each_compression(fpr):
    centres = {LOSSLESS: -8, JPEG: -1}
    honest = [each for pair in centres.items() for each in sightings(0, *pair, 1500)]
    alarm = Alarm().fit(honest, sightings(1, LOSSLESS, 3, 100))
    lossless, jpeg = (
        np.mean([alarm.surprises(x).max() >= -np.log(fpr) for x in sightings(2, *pair, 2000)])
        for pair in centres.items()
    )
    assert fpr / 4 < jpeg < 1.3 * fpr
    assert fpr / 10 < lossless < jpeg


def test_a_rare_size_takes_its_threshold_from_the_next_and_not_from_thumbnails():
    large, tiny = replace(JPEG, size=9), replace(JPEG, size=5)
    honest = [*sightings(0, JPEG, -4, 500), *sightings(1, large, -4, 5)]
    alarm = Alarm().fit([*honest, *sightings(2, tiny, 4, 2000)], sightings(3, JPEG, 3, 100))
    small, usual, rare = (alarm.thresholds(x, 0.01)[WHOLE] for x in (tiny, JPEG, large))
    assert abs(rare - usual) < abs(rare - small)


def test_searching_more_places_needs_more_evidence():
    one, many = np.full((2, 2), 3.0), np.full((50, 50), -5.0)
    many[:2, :2] = one
    assert sighting(one).evidence[REGION] == 3
    assert sighting(many).evidence[REGION] < 0
    assert sighting(np.full((50, 50), 3.0)).evidence[WHOLE] == 3


def test_the_limit_is_where_nine_in_ten_are_caught():
    rng = np.random.default_rng(0)
    halfway = {LOSSLESS: 1, JPEG: 4}
    conditions = [*halfway] * 1500
    epsilons = rng.choice(EPSILONS, len(conditions))
    odds = 4 * np.log(epsilons / [halfway[each] for each in conditions])
    surprises = -np.log(0.01) + odds + rng.logistic(size=len(odds))
    limits = Limits().fit(conditions, epsilons, surprises)
    # Nine in ten takes 9 ** (1 / 4) times the epsilon of one in two.
    assert (limits.limit(LOSSLESS, 0.01), limits.limit(JPEG, 0.01)) == (2, 8)
    assert limits.limit(JPEG, 0.001) > 8


def test_a_name_that_was_often_wrong_is_withheld():
    truths = [AttackClass(victim, "fgsm", 4, 4, 1) for victim in ("known", "other")] * 50
    answers = answers_for(truths, victims=["known"])
    reading = {name: np.zeros(len(answers[name])) for name in estimates.SCALES}
    reading |= {"family": np.array([5.0, 0]), "victim": np.array([5.0, 0])}
    named = Naming().fit([reading] * len(truths), truths, answers).describe(reading, answers)
    assert (named["attack"], named["victim"]) == ("fgsm", "unknown")


@given(st.floats(1.5, 6.7))
def test_shares_keep_a_value_as_their_mean(value):
    scale = estimates.SCALES["steps"]
    assert estimates.shared_between(scale, value) @ scale == pytest.approx(value)


def test_a_vague_estimate_is_withheld():
    scale = estimates.SCALES["steps"]
    sharp = estimates.shared_between(scale, 4)
    median, (low, high) = estimates.summarise(scale, sharp)
    assert low < median == 16 < high
    assert estimates.summarise(scale, np.full_like(sharp, 1 / len(sharp))) is None
