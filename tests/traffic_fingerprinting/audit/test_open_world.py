"""The open world: its draws, its intervals, and when it gives no figure."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from toy_pages import visit_pages

from forensic_core.predictions import UNMONITORED
from traffic_fingerprinting.attacks import ATTACKS
from traffic_fingerprinting.audit import audit
from traffic_fingerprinting.audit.open_world import DrawCounts, average
from traffic_fingerprinting.audit.report import sections
from traffic_fingerprinting.audit.summary import summarise
from traffic_fingerprinting.traces import TraceSet

NGRAM = ATTACKS.create("ngram")


def figures(found, false_alarms):
    draws = [DrawCounts(hits, 100, false_alarms, 40, 20, 40) for hits in found]
    return average(draws, base_rate=0.2)


def test_the_interval_covers_the_draws():
    steady, noisy = figures([44, 45, 45, 46], 1), figures([4, 85, 89, 2], 1)
    assert steady["tpr"] == noisy["tpr"] == pytest.approx(0.45)
    assert steady["tpr_low"] > 0.35 and noisy["tpr_low"] < 0.02 and noisy["tpr_high"] > 0.89
    assert steady["precision"] == pytest.approx(0.45 / (0.45 + 4 * 0.025))


@given(st.integers(0, 39))
def test_another_false_alarm_raises_the_interval(count):
    fewer, more = figures([50] * 4, count), figures([50] * 4, count + 1)
    assert fewer["fpr_high"] <= more["fpr_high"] and fewer["precision_low"] >= more["precision_low"]
    assert fewer["precision_low"] <= fewer["precision"] <= fewer["precision_high"]


@pytest.mark.parametrize("alarms", [0, 1])
def test_a_few_alarms_give_no_precision(alarms):
    assert figures([alarms] * 4, 0)["precision"] is None


def test_a_small_set_gets_no_figure():
    summary = summarise(audit(visit_pages(range(12), 3), NGRAM, defenses=[]))
    section = sections(summary)["open"]
    assert summary["undefended"]["open_world"] is None
    assert "too small" in section.paragraphs[0] and not section.rows


def constant(sizes, times):
    return np.tile([700, -9000], 40), 5 + np.arange(80) / 100


@pytest.mark.slow
@pytest.mark.parametrize("own", [True, False])
def test_a_defense_that_hides_everything_leaves_nothing_to_find(own):
    others = visit_pages(range(100, 160), 1).labelled([UNMONITORED] * 60)
    traces = TraceSet.concatenate([visit_pages(range(6), 9), others])
    found = audit(traces if own else visit_pages(range(40), 6), NGRAM, defenses=[constant] * own)
    plain = found.open_world[found.undefended]
    assert found.own_unmonitored == own and plain["sites"] == (6 if own else 20)
    assert plain["tpr"] > 0.7 and plain["fpr"] < 0.05
    assert [found.open_world[each]["tpr"] < 0.1 for each in found.defenses] == [True] * own
    assert "mean of 4 draws" in str(sections(summarise(found)))
