"""Verdicts on real lab visits, alone and in company."""

from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from toy_pages import any_trace, visit_pages

from forensic_core.evaluation import multi_label
from traffic_fingerprinting import datasets
from traffic_fingerprinting.attacks import ATTACKS
from traffic_fingerprinting.identification import Identifier, find_loads, mixing
from traffic_fingerprinting.lab import embedded
from traffic_fingerprinting.traces import Trace, TraceSet


def share(found, verdict):
    return np.mean([loads[0].verdict == verdict for loads in found])


def f1(model, traces):
    names = [{load.label for load in loads} - {None} for loads in find_loads(model, traces)]
    return multi_label(names, [{*tabs} & {*model.sites} for tabs in traces.label_sets])["f1"]


def test_later_visits_are_named_as_promised_and_hardly_ever_dismissed(lab):
    model, known, unknown = lab
    found, others = find_loads(model, known), find_loads(model, unknown)
    named = np.mean(
        [[x.label for x in xs] == [y] for xs, y in zip(found, known.labels, strict=True)]
    )
    # The promise rests on 30 visits, so its standard error is 0.07.
    assert named > 0.85 and named == pytest.approx(model.promise(), abs=0.15)
    assert share(found, "unmonitored") <= 0.03
    assert share(others, "named") <= 0.02 and share(others, "unmonitored") > 0.25
    for load, *_ in found + others:
        assert (load.evidence > load.threshold) == (load.verdict == "named")
        assert (load.label is None) == (load.verdict != "named")


def test_another_tunnel_is_said_to_be_one(lab):
    model, known, _ = lab
    other = datasets.load("lab_shadowsocks")
    loads = model.judge(other.take(np.isin(other.labels, model.sites)))
    assert np.mean(["another tunnel" in (load.reason or "") for load in loads]) > 0.8
    assert np.mean([load.verdict == "unmonitored" for load in loads]) <= 0.05
    assert not any(load.reason for load in model.judge(known))


@pytest.mark.parametrize("gap", [0.05, 1, 600])
def test_loads_in_turn_get_a_row_each_with_their_starts(lab, gap):
    model, known, unknown = lab
    visits = TraceSet.concatenate([known, unknown[::4]])
    members = np.random.default_rng(0).permutation(len(visits))[None]
    made = mixing.merge(visits, members, mixing.in_turn(visits, members, gap))
    (loads,) = find_loads(model, made.traces)
    nearest = [np.abs(made.starts[0] - load.start).argmin() for load in loads]
    assert len(loads) == pytest.approx(len(visits), abs=3)
    assert np.mean(np.abs(made.starts[0, nearest] - [load.start for load in loads]) < 0.1) > 0.9
    names = [(load.label, made.traces.tabs[0, i]) for load, i in zip(loads, nearest, strict=True)]
    right = sum(given == true for given, true in names)
    assert right > 0.85 * len(known) and sum(bool(given) for given, _ in names) - right <= 3


def test_overlapping_loads_are_named_whether_merged_or_real(lab):
    model, known, unknown = lab
    rng, visits = np.random.default_rng(0), TraceSet.concatenate([known, unknown[::6]])
    members = mixing.draw(visits, np.tile([2, 3], 30), rng)
    assert (
        f1(model, mixing.merge(visits, members, mixing.overlapping(visits, members, rng)).traces)
        > 0.8
    )
    assert f1(model, embedded.load_two_tabs("tls")) > 0.5


def test_a_visit_that_stalls_is_still_one_visit(lab):
    model, known, _ = lab
    stalled = known.with_packets(
        Trace(sizes, times + 30 * (np.arange(len(sizes)) > len(sizes) // 2))
        for sizes, times in known
    )
    found = find_loads(model, stalled)
    assert np.mean([len(loads) == 1 for loads in found]) > 0.85
    assert np.mean([xs[0].label == y for xs, y in zip(found, known.labels, strict=True)]) > 0.8


def test_visits_without_times_are_found_by_their_packets():
    visits, new = (replace(visit_pages(range(5), 6, seed), times=None) for seed in (0, 1))
    model = Identifier(attack=ATTACKS.create("ngram"), folds=3).fit(visits)
    members = np.array([[0, 20]])
    (loads,) = find_loads(model, mixing.merge(new, members, mixing.in_turn(new, members, 0)).traces)
    assert [(load.label, load.start) for load in loads] == [("site0", 0), ("site3", new.lengths[0])]
    timed = visit_pages(range(5), 6, seed=1)
    made = mixing.merge(timed, members, mixing.in_turn(timed, members, 7))
    starts = [load.start for load in find_loads(model, made.traces)[0]]
    assert starts == pytest.approx(made.starts[0].tolist())


@settings(max_examples=15, deadline=None)
@given(traces=st.lists(any_trace(), min_size=1, max_size=3))
def test_any_trace_gets_a_verdict_that_owes_nothing_to_its_neighbours(lab, traces):
    model = lab[0]
    traces = TraceSet.from_traces([Trace(np.empty(0), np.empty(0)), *traces])
    with model.attack_.trusting_direction():
        together, (alone,) = find_loads(model, traces), find_loads(model, traces[-1:])
    assert all(together) and together[0][0].verdict == "unsure"
    assert [(x.start, x.end) for x in together[-1]] == [(x.start, x.end) for x in alone]
    assert [x.evidence for x in together[-1]] == pytest.approx(
        [x.evidence for x in alone], abs=0.01
    )
