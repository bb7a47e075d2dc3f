from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from page_loads import page_loads

from forensic_core.errors import NotApplicable, UserError
from traffic_fingerprinting.defenses.dummies import Dummies
from traffic_fingerprinting.defenses.padding import Padding

TRACES = page_loads(4, 10)
CELLS = replace(TRACES, sizes=np.sign(TRACES.sizes), unit="cell")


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


def test_refusals():
    with pytest.raises(NotApplicable, match="directions only"):
        Padding().apply(CELLS)
    with pytest.raises(UserError, match="between 0 and 1"):
        Dummies(probability=50)
