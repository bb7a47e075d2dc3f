"""Defenses given as specs or as a user's code: parsing, checks on their output, and costs."""

import sys
from dataclasses import dataclass, replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from toy_pages import any_trace, visit_pages

from forensic_core.errors import NotApplicable, UserError
from traffic_fingerprinting.defense import TIME_TOLERANCE, InvalidOutput, check_output
from traffic_fingerprinting.defenses import (
    DEFENSES,
    Defense,
    Overheads,
    range_sweeps,
    simulate,
    variants,
)
from traffic_fingerprinting.traces import Trace, TraceSet

TRACES = visit_pages(range(2), 3)
MINE = '''
import numpy as np

def slow(sizes, times, factor=2.0, label="x"):
    """Stretches time."""
    return sizes, times * factor

class Echo:
    def __init__(self, copies):
        self.copies = copies

    def __call__(self, trace):
        return np.repeat(trace.sizes, self.copies), np.repeat(trace.times, self.copies)

def broken(sizes, times):
    return sizes, times + 1

NUMBER = 3
'''


@pytest.fixture
def mine(tmp_path, monkeypatch):
    (tmp_path / "my_defenses.py").write_text(MINE)
    monkeypatch.syspath_prepend(tmp_path)
    yield
    sys.modules.pop("my_defenses", None)


def apply(spec, traces=TRACES):
    (variant,) = variants(spec)
    return simulate(variant.defense, traces)


@pytest.mark.parametrize("kind", [bool, int, float, list])
def test_a_mask_of_zeros_and_ones_gives_the_true_delay(kind):
    @dataclass(kw_only=True)
    class Slow(Defense):
        def _defend(self, trace, unit, rng):
            real = np.append(np.ones(len(trace.sizes), int), 0)
            real = real.tolist() if kind is list else real.astype(kind)
            return Trace(np.append(trace.sizes, 9), np.append(2 * trace.times, 99)), real

    defended = Slow().apply(TRACES)
    assert defended.time_overhead == pytest.approx(1)
    assert (defended.traces.sizes[defended.real] == TRACES.sizes).all()


def test_an_attacker_sees_packets_in_time_order_from_the_first():
    def late_cloud(sizes, times, rng):
        dummies = rng.uniform(1, times[-1] + 1, 20)
        return np.append(sizes, [-7] * 20), np.append(times + 1, dummies)

    defended = apply(late_cloud)
    assert all(times[0] == 0 and (np.diff(times) >= 0).all() for _, times in defended.traces)
    assert (defended.traces[0].sizes[-20:] != -7).any()
    seconds = sum(times[-1] for _, times in TRACES)
    assert defended.time_overhead == pytest.approx(len(TRACES) / seconds, rel=0.01)


def test_without_a_mask_trailing_dummies_cost_no_time():
    defended = apply(lambda sizes, times: (np.append(sizes, -500), np.append(times, 60)))
    assert defended.time_overhead == 0
    assert defended.real.sum() == len(TRACES.sizes)


@pytest.mark.parametrize(
    ("defense", "message"),
    [
        (lambda sizes, times: (sizes[:-1], times[:-1]), "loses data.*incoming bytes"),
        (lambda sizes, times: (np.sign(sizes) * 100, times), "loses data"),
        (lambda sizes, times: (-sizes, times), "loses data|before the page"),
        (lambda sizes, times: (sizes, times, sizes < 0), "hold 0 of .* outgoing"),
        (lambda sizes, times: ([], []), "loses data"),
        (lambda sizes, times: (sizes, times / 2), "before the page produced it"),
        (lambda sizes, times: (sizes, None), "no times"),
        (lambda sizes, times: (sizes, times[1:]), "times for each packet"),
        (lambda sizes, times: (sizes, times * np.nan), "not a number"),
        (lambda sizes, times: (times, sizes), "comes before the times"),
        (lambda sizes, times: (sizes * 1e9, times), "a size of"),
        (lambda sizes, times: (sizes, times, np.arange(len(sizes))), "True or 1"),
        (lambda sizes, times: (["a"], times), "not numbers"),
        (lambda sizes, times: None, "gave a NoneType"),
        (lambda sizes, times: sizes, "must return"),
    ],
)
def test_bad_output_is_refused(defense, message):
    with pytest.raises(UserError, match=f"On the trace 0.*({message})"):
        apply(defense)


def test_a_defense_that_writes_to_its_input_changes_only_its_output():
    def in_place(trace):
        trace.sizes[:] *= 2
        return trace

    before = TRACES.digest()
    assert apply(in_place).bandwidth_overhead == 1
    assert TRACES.digest() == before


@given(data=any_trace(), sent=any_trace(), copies=st.integers(1, 3))
def test_delivery_agrees_with_a_byte_by_byte_queue(data, sent, copies):
    data = Trace(-np.abs(data.sizes) // 1500, data.times)
    sent = Trace(np.repeat(-np.abs(sent.sizes) // 1500, copies), np.repeat(sent.times, copies))
    waiting, used = list(np.repeat(data.times, -data.sizes)), []
    for size, time in zip(*sent, strict=True):
        taken = sum(ready - TIME_TOLERANCE <= time for ready in waiting[:-size])
        waiting = waiting[taken:]
        used.append(taken > 0)
    if waiting:
        with pytest.raises(InvalidOutput):
            check_output(data, sent, "payload")
    else:
        assert check_output(data, sent, "payload")[1].tolist() == used


def test_functions_and_classes_are_named_with_their_settings(mine):
    found = variants("my_defenses:slow:factor=1.5,3:label=a,b")
    assert [each.name for each in found][1] == "my_defenses:slow:factor=1.5:label=b"
    delays = [each.defense.apply(TRACES).time_overhead for each in found]
    assert delays == pytest.approx([0.5, 0.5, 2, 2])
    assert found[0].defense.summary() == "Stretches time."
    assert apply("my_defenses:Echo:copies=3").bandwidth_overhead == 2
    assert DEFENSES.create("my_defenses:slow", factor=4).get_params()["factor"] == 4


@pytest.mark.parametrize(
    "spec",
    [
        "padding:mtu=900:probability=0.5,1",
        " padding mtu=900 probability = .5, 1.0 ",
        "padding,mtu=9e2,probability=50%,100%",
        "padding:mtu=900:probability=0.5:probability=1,1",
    ],
)
def test_a_spec_may_be_typed_in_several_ways(spec):
    names = [each.name for each in variants(spec)]
    assert names == ["padding:mtu=900:probability=0.5", "padding:mtu=900:probability=1"]


@pytest.mark.parametrize(
    ("spec", "message"),
    [
        ("tamarav", "tamaraw"),
        ("tamaraw:multipel=3", "multiple"),
        ("tamaraw:multiple=2.5", "whole number"),
        ("tamaraw:multiple=many", "takes a number"),
        ("tamaraw:multiple=", "takes a number"),
        ("padding:probability=nan", "takes a number"),
        ("front:client_budget=1e12", "must not exceed"),
        ("regulator:rate=1e6", "packets a second"),
        ("padding:mtu=" + ",".join(map(str, range(1, 300))), "299 points"),
        ("my_defenses:Echo", "no default for copies"),
        ("my_defenses:NUMBER", "is no defense"),
        ("math:sqrt", "is no defense"),
    ],
)
def test_a_mistaken_spec_is_explained(mine, spec, message):
    with pytest.raises(UserError, match=message):
        variants(spec)


def test_an_error_in_a_users_code_names_its_line(mine):
    with pytest.raises(UserError, match=r"TypeError at line 16 of .*my_defenses.*have no times"):
        apply("my_defenses:broken", replace(TRACES, times=None))


def test_a_rate_that_would_fill_the_memory_is_refused():
    with pytest.raises(NotApplicable, match="at this rate"):
        apply("buflo:interval=1e-9")


def test_packets_of_one_size_keep_it():
    cells = TRACES.as_cells()
    sized = replace(TRACES, sizes=cells.sizes * 512)
    assert (apply("front", sized).traces.sizes == 512 * apply("front", cells).traces.sizes).all()

    def one_more(sizes, times):
        return np.append(sizes, 512), np.append(times, 0)

    assert set(np.abs(apply(one_more, sized).traces.sizes)) == {512}
    with pytest.raises(UserError, match="among cells"):
        apply(one_more, cells)


@pytest.mark.parametrize("spec", [*DEFENSES.built_in(), "dummies+block", "front+tamaraw"])
@given(trace=any_trace())
def test_built_in_defenses_pass_the_checks_on_a_users_defense(spec, trace):
    output = variants(spec)[0].defense._defend(trace, "payload", np.random.default_rng(0))
    np.testing.assert_equal(check_output(trace, output, "payload"), output)


def test_a_combination_pads_the_dummies_too_and_remembers_them():
    both = apply("dummies:probability=1 + block:sent=100:received=100")
    assert not (both.traces.sizes % 100).any()
    assert both.real.tolist() == [False, True] * len(TRACES.sizes) and not both.time_overhead
    with pytest.raises(NotApplicable, match="changes packet sizes"):
        apply("dummies+block", TRACES.as_cells())


@pytest.mark.parametrize(
    ("spec", "values"),
    [
        ("block:sent=32..512", [32, 64, 128, 256, 512]),
        ("block:sent=1..3", [1, 2, 3]),
        ("dummies:probability=0..1", [0, 0.25, 0.5, 0.75, 1]),
        ("dummies:probability=5%..80%,1", [0.05, 0.1, 0.2, 0.4, 0.8, 1]),
    ],
)
def test_a_range_stands_for_a_few_values(spec, values):
    assert [value for each in variants(spec) for value in each.settings.values()] == values


def test_each_range_is_swept_at_every_value_of_the_other_settings():
    assert list(range_sweeps("dummies:probability=0.1,0.2+block:sent=1e+1..1e+3", 3)) == [
        [f"dummies:probability={chance}+block:sent={size}" for size in (10, 100, 1000)]
        for chance in (0.1, 0.2)
    ]


@pytest.mark.parametrize(
    ("unit", "header", "before", "after"),
    [
        ("payload", None, 1000 + 52, 5 * (200 + 52)),
        ("payload", 28, 1000 + 28, 5 * (200 + 28)),
        ("record", None, 1000 + 57, 5 * (200 + 57)),
        ("frame", None, 1000, 1000 + 4 * 66),
    ],
)
def test_cutting_a_packet_up_costs_headers(unit, header, before, after):
    traces = replace(TraceSet.from_traces([Trace(np.array([1000]), np.zeros(1))]), unit=unit)
    defended = DEFENSES.create("front", packet_size=200).apply(traces)
    costs = Overheads.simulated(traces, defended, header)
    assert (costs.bandwidth_overhead, costs.packets, costs.packet_overhead) == (0, 5, 4)
    assert costs.wire_overhead == pytest.approx(after / before - 1)
