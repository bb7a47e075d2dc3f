from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from page_loads import packets_of, page_loads
from sklearn.model_selection import train_test_split

from forensic_core.errors import UserError
from traffic_fingerprinting import symbols
from traffic_fingerprinting.traces import Trace, TraceSet

SIZES = st.integers(-70_000, 70_000).filter(bool)
ROWS = st.lists(st.lists(SIZES, max_size=5), min_size=1, max_size=6)


def packed(rows, **options):
    return TraceSet.from_traces([Trace(np.array(row)) for row in rows], **options)


@given(ROWS, ROWS)
def test_flat_arrays_behave_like_lists(rows, more):
    traces = packed(rows)
    assert packets_of(TraceSet.concatenate([traces, packed(more)])) == rows + more
    assert packets_of(traces.take(np.arange(len(rows))[::-1])) == rows[::-1]
    assert packets_of(traces.without_empty()) == [row for row in rows if row]
    assert traces.sums(traces.sizes).tolist() == [sum(row) for row in rows]
    assert traces.head(traces.sizes, 3).tolist() == [[*row, 0, 0, 0][:3] for row in rows]
    assert len(traces.take([])) == 0


def test_kinds_do_not_mix():
    with pytest.raises(UserError, match="one kind"):
        TraceSet.concatenate([packed([[1]], unit="cell"), packed([[500]])])
    with pytest.raises(UserError, match="one kind"):
        TraceSet.from_traces([Trace(np.ones(1), np.zeros(1)), Trace(np.ones(1))])


def test_the_digest_follows_packets_and_labels():
    traces = page_loads()
    others = [page_loads(seed=1), traces.labelled(traces.labels[::-1])]
    assert traces.digest() == page_loads().digest()
    assert traces.digest() not in [other.digest() for other in others]


def test_zhuos_check_values():
    outgoing_first = np.array([1500, 1448, 40, -600, -1448, -1500])
    assert symbols.spell(symbols.words(outgoing_first)) == "AAAGIHMMRRSA"


def test_sizes_past_1500_keep_their_direction():
    assert symbols.spell(symbols.words(np.array([9000, -9000]))) == "AASA"


@given(st.lists(st.integers(-1500, 1500).filter(bool), min_size=1))
def test_binning_is_what_zhuos_letters_keep(sizes):
    traces = packed([sizes])
    binned = traces.binned(10)
    assert (
        binned.sizes.tolist()
        == symbols.sizes_of(symbols.spell(symbols.words(traces.sizes))).tolist()
    )
    assert (np.sign(binned.sizes) == np.sign(sizes)).all()
    assert (binned.binned(10).sizes == binned.sizes).all()


def test_scikit_learn_can_index_a_set():
    traces = page_loads()
    traces = replace(traces, groups=traces.names, tabs=traces.names[:, None])
    train, test, _, labels = train_test_split(traces, traces.labels, random_state=0)
    assert (len(train), test.labels.tolist()) == (18, labels.tolist())
    assert test.groups.tolist() == test.tabs[:, 0].tolist() == test.names.tolist()
    assert packets_of(traces[:2]) == packets_of(traces[[0, 1]]) == packets_of(traces)[:2]
    assert traces[np.int64(-1)].sizes.tolist() == packets_of(traces)[-1]


def test_columns_survive_joining_and_new_packets():
    several = replace(packed([[1]]), tabs=np.array([["a", "b"]]), splits=np.array(["test"]))
    joined = TraceSet.concatenate([packed([[2], [3]], labels=["a", ""]), several])
    joined = joined.with_packets(Trace(-sizes) for sizes, _ in joined)
    assert (joined.label_sets, packets_of(joined)) == ([("a",), (), ("a", "b")], [[-2], [-3], [-1]])
    assert joined.splits.tolist() == ["", "", "test"]
