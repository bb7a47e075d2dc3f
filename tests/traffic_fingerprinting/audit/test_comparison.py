"""Comparing defenses: the recommendation, sweeps, recordings and several attacks."""

from dataclasses import replace

import numpy as np
import pytest
from toy_pages import visit_pages

from forensic_core.errors import NotApplicable, UserError
from traffic_fingerprinting.attacks import ATTACKS
from traffic_fingerprinting.audit import audit
from traffic_fingerprinting.audit.charts import trade_off_chart
from traffic_fingerprinting.audit.report import sections
from traffic_fingerprinting.audit.summary import STAR, summarise
from traffic_fingerprinting.defenses import DEFENSES
from traffic_fingerprinting.traces import TraceSet

TRACES = visit_pages(range(5), 9)
NGRAM, TOTALS = ATTACKS.create("ngram"), ATTACKS.create("total_bytes")


def wasteful(sizes, times, factor=2):
    return sizes * factor, times


def constant(sizes, times):
    return np.tile([700, -9000], 400), np.arange(800) / 100


def slow(sizes, times):
    return np.tile([700, -9000], 40), 5 + np.arange(80) / 100


def test_one_defense_is_recommended_and_the_front_is_marked():
    found = audit(TRACES, NGRAM, defenses=[wasteful, constant, slow])
    marks = {each.name: found.unbeaten(each) for each in found.compared}
    assert marks == {"none": True, "wasteful": False, "constant": True, "slow": True}
    table = sections(summarise(found))["defenses"]
    assert [row[0] for row in table.rows if STAR in row[0]] == [f"{STAR} slow"]
    assert replace(found, max_delay=3).recommended.name == "constant"
    assert replace(found, defenses=found.defenses[:1]).recommended is None


def test_every_point_of_a_sweep_is_named_in_the_legend():
    found = audit(TRACES, TOTALS, defenses=["padding:probability=0.1,0.11", "tamaraw"])
    summary = summarise(found)
    results = [summary["undefended"], *summary["defenses"]]
    figure = trade_off_chart(summary, results, "wire_overhead")
    names = [text.get_text().removeprefix(f"{STAR} ") for text in figure.legends[0].texts]
    assert names == [each["name"] for each in results]
    for line, each in zip(figure.axes[0].lines, results, strict=False):
        assert line.get_xydata().tolist() == [[100 * each["wire_overhead"], 100 * each["accuracy"]]]


def test_the_strongest_attack_counts():
    cells = TRACES.as_cells()
    both = audit(cells, [ATTACKS.create("pf"), TOTALS, NGRAM], defenses=[]).undefended
    weak = audit(cells, TOTALS, defenses=[]).undefended
    assert both.attacks == {"total_bytes": weak.correct.mean(), "ngram": both.correct.mean()}
    assert both.attack == "ngram" and both.correct.mean() > weak.correct.mean()


def test_one_attack_at_two_settings_keeps_them_apart():
    attacks = [TOTALS, replace(TOTALS, by_direction=True)]
    found = audit(TRACES, attacks, defenses=[])
    assert [found.scenario.named_attacks[name] for name in found.undefended.attacks] == attacks


def test_a_defense_that_cannot_work_is_refused_at_once():
    with pytest.raises(NotApplicable, match="tamaraw needs packet times"):
        audit(replace(TRACES, times=None), defenses="tamaraw")


def test_a_recording_of_a_simulation_scores_as_the_simulation_does():
    recorded = DEFENSES.create("front").apply(TRACES).traces
    simulated, real = audit(TRACES, NGRAM, defenses="front", defended={"on": recorded}).defenses
    assert (simulated.recorded, real.recorded, real.baseline) == (False, True, None)
    assert real.accuracy == simulated.accuracy
    assert real.overheads.wire_overhead == pytest.approx(simulated.overheads.wire_overhead)


def test_recordings_are_compared_site_by_site():
    once = visit_pages(range(8), 1)
    off = once.take(np.repeat(range(6), 6))
    off = replace(off, times=off.times * np.repeat(1 + np.arange(36) % 6 / 1e4, off.lengths))
    on = off.take([*range(6), *range(12, 15), *range(18, 20)])
    on = TraceSet.concatenate([replace(on, sizes=on.sizes * 3, times=on.times * 2), once[6:]])
    (found,) = audit(off, TOTALS, defenses=[], defended={"on": on}).defenses
    costs = found.overheads
    assert (costs.bandwidth_overhead, costs.time_overhead) == pytest.approx((2, 1), abs=1e-3)
    assert set(found.truth) == {"site0", "site2", "site3"}
    assert found.baseline["rate_n"] == len(found.truth) == 11


def test_costs_that_recordings_cannot_show_are_unknown():
    on = replace(TRACES.as_cells(), times=None)
    (found,) = audit(TRACES, TOTALS, defenses=[], defended={"on": on}).defenses
    assert (found.overheads.wire_overhead, found.overheads.time_overhead) == (None, None)
    assert found.reduced_to == on.kind and found.baseline == found.accuracy
    with pytest.raises(UserError, match=r"shares 0 of its sites.*xsite0"):
        audit(TRACES, defended={"on": TRACES.labelled("x" + TRACES.labels)})


def test_a_sample_keeps_the_sites_that_were_recorded():
    off, on = visit_pages(range(30), 15), visit_pages([7, 21], 15, seed=1)
    found = audit(off, TOTALS, defenses=[], defended={"on": on}, max_traces=30)
    assert set(found.undefended.truth) == set(found.defenses[0].truth) == {"site7", "site21"}
