"""Comparing defenses: sweeps, recordings, several attacks, the open world and advice."""

from dataclasses import replace

import numpy as np
import pytest
from toy_pages import visit_pages

from forensic_core.errors import NotApplicable, UserError
from forensic_core.predictions import UNMONITORED
from traffic_fingerprinting.attacks import ATTACKS
from traffic_fingerprinting.audit import advice, audit, scenarios
from traffic_fingerprinting.audit.charts import trade_off_chart
from traffic_fingerprinting.audit.defense_findings import open_world
from traffic_fingerprinting.audit.plan import Plan
from traffic_fingerprinting.defenses import DEFENSES
from traffic_fingerprinting.traces import Trace, TraceSet

TRACES = visit_pages(range(5), 9)
NGRAM, TOTALS = ATTACKS.create("ngram"), ATTACKS.create("total_bytes")


def wasteful(sizes, times, factor=2):
    return sizes * factor, times


def constant(sizes, times):
    return np.tile([700, -9000], 400), np.arange(800) / 100


def test_only_choices_that_nothing_beats_are_marked():
    found = audit(TRACES, NGRAM, defenses=[wasteful, constant])
    marks = {each.name: found.unbeaten(each) for each in found.compared}
    assert marks == {"none": True, "wasteful": False, "constant": True}


def test_every_point_of_a_sweep_is_labelled_clear_of_the_others():
    found = audit(TRACES, TOTALS, defenses=["padding:probability=0.1,0.11,0.12,0.9", "tamaraw"])
    (axes,) = trade_off_chart(found, "bytes").axes
    padded = {f"padding {chance}" for chance in (0.1, 0.11, 0.12, 0.9)}
    assert {text.get_text() for text in axes.texts} == {"none", "tamaraw", *padded}
    boxes = [text.get_window_extent() for text in axes.texts]
    assert all(box.count_overlaps(boxes) == 1 for box in boxes)


def test_the_strongest_attack_counts():
    cells = TRACES.as_cells()
    both = audit(cells, [ATTACKS.create("pf"), TOTALS, NGRAM], defenses=[]).undefended
    weak = audit(cells, TOTALS, defenses=[]).undefended
    assert both.attacks == {"total_bytes": weak.right.mean(), "ngram": both.right.mean()}
    assert both.attack == "ngram" and both.right.mean() > weak.right.mean()


def test_a_defense_that_cannot_work_is_refused_at_once():
    with pytest.raises(NotApplicable, match="tamaraw needs packet times"):
        audit(replace(TRACES, times=None), defenses="tamaraw")


def test_a_recording_of_a_simulation_scores_as_the_simulation_does():
    recorded = DEFENSES.create("front").apply(TRACES).traces
    simulated, real = audit(TRACES, NGRAM, defenses="front", defended={"on": recorded}).defenses
    assert (simulated.recorded, real.recorded, real.baseline) == (False, True, None)
    assert real.accuracy == simulated.accuracy
    assert real.bandwidth_overhead == pytest.approx(simulated.bandwidth_overhead)


def test_recordings_are_compared_site_by_site():
    once = visit_pages(range(8), 1)
    off = once.take(np.repeat(range(6), 6))
    off = replace(off, times=off.times * np.repeat(1 + np.arange(36) % 6 / 1e4, off.lengths))
    on = off.take([*range(6), *range(12, 15), *range(18, 20)])
    on = TraceSet.concatenate([replace(on, sizes=on.sizes * 3, times=on.times * 2), once[6:]])
    (found,) = audit(off, TOTALS, defenses=[], defended={"on": on}).defenses
    assert (found.bandwidth_overhead, found.time_overhead) == pytest.approx((2, 1), abs=1e-3)
    assert set(found.truth) == {"site0", "site2", "site3"}
    assert found.baseline["rate_n"] == len(found.truth) == 11


def test_costs_that_recordings_cannot_show_are_unknown():
    on = replace(TRACES.as_cells(), times=None)
    (found,) = audit(TRACES, TOTALS, defenses=[], defended={"on": on}).defenses
    assert (found.bandwidth_overhead, found.time_overhead) == (None, None)
    with pytest.raises(UserError, match=r"shares 0 of its sites.*xsite0"):
        audit(TRACES, defended={"on": TRACES.labelled("x" + TRACES.labels)})


def test_a_sample_keeps_the_sites_that_were_recorded():
    off, on = visit_pages(range(30), 15), visit_pages([7, 21], 15, seed=1)
    found = audit(off, TOTALS, defenses=[], defended={"on": on}, max_traces=30)
    assert set(found.undefended.truth) == set(found.defenses[0].truth) == {"site7", "site21"}


@pytest.mark.parametrize("own", [True, False])
def test_the_open_world_gives_precision_at_the_base_rate(own):
    others = visit_pages(range(100, 190), 1).labelled([UNMONITORED] * 90)
    traces = TraceSet.concatenate([TRACES, others]) if own else visit_pages(range(18), 6)
    found = audit(traces, NGRAM, defenses=constant, base_rate=0.2)
    plain, hidden = (each.open_world for each in found.compared)
    assert plain["fpr_n"] == (30 if own else 18)
    assert plain["tpr"] > 0.9 and plain["fpr"] < 0.4 and hidden["tpr"] < 0.3
    assert plain["bdr"] == pytest.approx(plain["tpr"] / (plain["tpr"] + 4 * plain["fpr"]))
    assert "too few visits" in open_world(found).paragraphs[0]


def test_advice_keeps_to_its_budget_and_never_sees_the_test_visits():
    plan = Plan.of(TRACES, 0)
    found = advice.advise(scenarios.Scenario("none", plan, [TOTALS]), 0.6, 0)
    assert found.best.bandwidth_overhead <= 0.6
    assert found.best.name == found.tried[0].name and len(found.tried) > 5
    assert found.tried[0].right.mean() == min(each.right.mean() for each in found.tried)
    assert len(found.best.truth) == 15

    labels = np.where(plan.folds == 0, np.roll(TRACES.labels, 9), TRACES.labels)
    relabelled = replace(plan, traces=TRACES.labelled(labels))
    again = advice.advise(scenarios.Scenario("none", relabelled, [TOTALS]), 0.6, 0)
    assert [(e.name, e.accuracy) for e in again.tried] == [
        (e.name, e.accuracy) for e in found.tried
    ]


def test_advice_says_when_nothing_fits_or_too_few_visits():
    full = TraceSet.from_traces(
        [Trace(np.sign(sizes)) for sizes, _ in visit_pages(range(3), 30, objects=30)],
        labels=np.repeat(list("abc"), 30),
        unit="cell",
    )
    assert audit(full, TOTALS, budget=0).advice.best is None
    with pytest.raises(UserError, match="three visits"):
        audit(visit_pages(range(2), 2), TOTALS, budget=0.5)
