from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from page_loads import page_loads

from forensic_core.errors import NotApplicable, UserError
from traffic_fingerprinting.defenses.block import BlockPadding
from traffic_fingerprinting.defenses.dummies import Dummies
from traffic_fingerprinting.defenses.padding import Padding
from traffic_fingerprinting.defenses.random_padding import RandomPadding
from traffic_fingerprinting.traces import Trace, TraceSet

TRACES = page_loads(4, 10)
CELLS = TRACES.as_cells()


@given(st.floats(0, 1), st.integers(0, 9))
def test_padding_fills_its_share_of_packets_and_shrinks_none(probability, seed):
    traces = replace(TRACES, sizes=np.where(np.arange(TRACES.sizes.size), TRACES.sizes, -4000))
    defended = Padding(probability=probability).apply(traces, seed)
    sizes = defended.traces.sizes
    changed = sizes != traces.sizes
    assert (sizes[changed] == 1448 * np.sign(traces.sizes[changed])).all()
    assert sizes[0] == -4000
    assert changed.mean() == pytest.approx(probability, abs=0.05)
    assert defended.bandwidth_overhead == pytest.approx(
        abs(sizes).sum() / abs(traces.sizes).sum() - 1
    )


@given(st.floats(0, 1), st.integers(0, 9))
def test_dummies_leave_real_packets_as_they_were(probability, seed):
    defended = Dummies(probability=probability).apply(TRACES, seed)
    seen, real = defended.traces, defended.real
    assert (seen.sizes[real] == TRACES.sizes).all()
    assert (seen.times[real] == TRACES.times).all()
    assert (~real).sum() / real.sum() == pytest.approx(probability, abs=0.05)
    assert all((np.diff(trace.times) >= 0).all() for trace in seen)
    assert defended.time_overhead == 0


def test_nothing_marks_a_dummy():
    dummies = Dummies(probability=1)
    assert set(abs(dummies.apply(CELLS).traces.sizes)) == {1}
    assert set(dummies.apply(TRACES.binned(10)).traces.sizes % 10) == {5}
    assert (np.diff(dummies.apply(TRACES).traces[0].times)[1:] > 0).all()


@given(st.integers(3, 6), st.integers(0, 9))
def test_dummies_keep_to_the_recordings_clock(digits, seed):
    traces = replace(TRACES, times=TRACES.times.round(digits))
    seen = Dummies().apply(traces, seed).traces
    assert (seen.times == seen.times.round(digits)).all()
    assert all((np.diff(trace.times) >= 0).all() for trace in seen)


def test_blocks_have_a_size_for_each_direction_and_may_stop_at_the_mtu():
    traces = TraceSet.from_traces([Trace(np.array([1, 128, 129, -1, -469, -1410, -2000]))])
    padded = BlockPadding().apply(traces).traces.sizes
    assert padded.tolist() == [128, 128, 256, -468, -936, -1872, -2340]
    capped = BlockPadding(sent=0, mtu=1448).apply(traces).traces.sizes
    assert capped.tolist() == [1, 128, 129, -468, -936, -1448, -2000]
    with pytest.raises(UserError, match="from 0 to"):
        BlockPadding(sent=-1)


def test_random_padding_takes_every_amount_up_to_its_limit():
    traces = TraceSet.from_traces([Trace(np.tile([10, -20], 200))])
    padded = RandomPadding(sent=3, received=1).apply(traces).traces.sizes
    assert set(padded) == {10, 11, 12, 13, -20, -21}


def test_refusals():
    with pytest.raises(NotApplicable, match="directions only"):
        Padding().apply(CELLS)
    with pytest.raises(UserError, match="between 0 and 1"):
        Dummies(probability=50)
