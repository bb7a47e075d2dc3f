from dataclasses import replace

import numpy as np
import pytest

from traffic_fingerprinting import Trace, TraceSet, datasets
from traffic_fingerprinting.datasets.copies import copies, repeats, without_copies
from traffic_fingerprinting.defenses import DEFENSES


@pytest.fixture(scope="module")
def lab():
    return datasets.load("lab_tls")[:200]


@pytest.fixture(scope="module")
def flattened(lab):
    return DEFENSES.create("tamaraw").apply(lab).traces


@pytest.mark.parametrize("timed", [True, False])
def test_copied_files_count_once(lab, timed):
    once = lab if timed else replace(lab, times=None)
    once = once[~repeats(once)]
    for rows in (np.tile(np.arange(len(once)), 3), np.r_[: len(once), :60]):
        assert without_copies(once[rows]).digest() == once.digest()


def test_visits_that_a_defense_makes_equal_all_stay(flattened):
    assert repeats(flattened).sum() > 50 and not copies(flattened).any()


def test_a_defended_set_that_was_also_tripled_counts_once(flattened):
    kept = without_copies(TraceSet.concatenate([flattened] * 3))
    assert len(kept) == 200 and repeats(kept).sum() == repeats(flattened).sum()


def test_sites_that_always_look_the_same_keep_their_visits(lab):
    one_each = lab[::20]
    steady = one_each.with_packets([Trace(np.full(9, 500), np.arange(9) / 100)] * 10)
    assert not copies(TraceSet.concatenate([steady] * 5)).any()
    assert not copies(TraceSet.concatenate([replace(one_each, times=None)] * 5)).any()
    assert copies(TraceSet.concatenate([one_each] * 5)).sum() == 40


def test_a_copy_leaves_the_test_part_and_not_the_training_part(lab):
    traces = lab[[0, *range(20)]]
    traces = replace(traces, splits=np.array(["test"] + ["train"] * 20))
    assert np.flatnonzero(copies(traces)).tolist() == [0]
