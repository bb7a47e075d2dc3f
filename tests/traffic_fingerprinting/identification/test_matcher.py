import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from toy_pages import any_trace, visit_pages

from traffic_fingerprinting.identification import matcher, mixing
from traffic_fingerprinting.traces import TraceSet

TRACE_SETS = st.lists(any_trace(), min_size=1, max_size=4).map(TraceSet.from_traces)


@given(TRACE_SETS, st.integers(0, 99))
def test_merging_keeps_every_packet_and_knows_where_each_load_opens(visits, seed):
    rng = np.random.default_rng(seed)
    members = mixing.draw(visits, np.array([1, 3, 2]), rng)
    made = mixing.merge(visits, members, mixing.overlapping(visits, members, rng))
    for (sizes, times), own in zip(made.traces, members, strict=True):
        assert sorted(sizes) == sorted(visits.take(own[own >= 0]).sizes)
        assert times[0] == 0 and (np.diff(times) >= 0).all()
    assert made.traces.times[made.first_packets] == pytest.approx(
        made.starts[members >= 0], abs=1e-6
    )
    assert (
        made.traces.sizes[made.first_packets] == visits.sizes[visits.offsets[members[members >= 0]]]
    ).all()


@given(TRACE_SETS)
def test_objects_agree_with_a_loop(traces):
    expected = []
    for sizes, _ in traces:
        waiting = {True: 0, False: 0}
        for place, size in enumerate(sizes.tolist()):
            waiting[size > 0] += size
            if abs(size) < 1300 or place == len(sizes) - 1:
                expected.append(waiting[size > 0])
                waiting[size > 0] = 0
    assert matcher.Objects.of(traces).sizes.tolist() == expected


def test_the_scores_of_overlapping_loads_add_up():
    fitted = matcher.Matcher().fit(visit_pages(range(6), 6))
    new, members = visit_pages([1, 4, 50], 1, seed=1), np.array([[0, 1, 2]])
    merged = mixing.merge(new, members, np.array([[0, 0.1, 0.2]])).traces
    tokens = fitted.tokens(fitted.objects(merged))
    firsts, ends = np.array([[0, 3, 3, 3], [tokens.shape[0], 9, 20, 12]])
    scores, *_ = found = fitted.scores(tokens, firsts, ends)
    present = [tokens[first:end].sum(axis=0) > 0 for first, end in zip(firsts, ends, strict=True)]
    assert found == pytest.approx(present @ fitted.weights_.toarray(), abs=1e-5)
    assert scores[[1, 4]].min() > 0.5 and np.abs(np.delete(scores, [1, 4])).max() < 0.15


def test_a_large_set_is_cut_to_each_sites_latest_visits(monkeypatch):
    monkeypatch.setattr(matcher, "_MAX_VISITS", 7)
    assert matcher._latest(visit_pages(range(2), 5)).names.tolist() == list("234789")
