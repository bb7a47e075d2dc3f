from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from toy_pages import visit_pages

from forensic_core.errors import NotApplicable, UserError
from forensic_core.predictions import UNMONITORED
from traffic_fingerprinting import datasets
from traffic_fingerprinting.attacks import ATTACKS
from traffic_fingerprinting.audit import audit, flaws
from traffic_fingerprinting.audit.partition import Partition, monitored
from traffic_fingerprinting.audit.report import sections
from traffic_fingerprinting.audit.summary import summarise
from traffic_fingerprinting.datasets.copies import repeats
from traffic_fingerprinting.defenses import DEFENSES
from traffic_fingerprinting.traces import Trace, TraceSet

TOTALS = ATTACKS.create("total_bytes")


def flaws_of(traces):
    return {f.kind: f.text for f in flaws.trace_flaws(traces, Partition.of(monitored(traces), 0))}


def test_sound_data_has_no_flaws():
    assert flaws_of(visit_pages(range(6), 5)) == {}


def test_planted_flaws_are_found_by_name():
    sound = visit_pages(range(4), 5, objects=25)
    extras = [sound[0]] * 3 + [sound[5], Trace(np.empty(0), np.empty(0))]
    extras += [Trace(np.array([9]), np.zeros(1)), Trace(np.array([7]), np.zeros(1))]
    labels = ["site0"] * 3 + ["site2", "site1", "site3", "lonely"]
    names = ["copy"] * 3 + ["mislabelled", "blank", "stub", "single"]
    found = flaws_of(
        TraceSet.concatenate([sound, TraceSet.from_traces(extras, labels=labels, names=names)])
    )
    expected = {
        "duplicates": "3 of the traces (copy, ",
        "conflicting labels": "mislabelled",
        "empty traces": "blank",
        "failed loads": "stub",
        "untested sites": "lonely",
    }
    assert found.keys() == expected.keys()
    assert all(name in found[kind] for kind, name in expected.items())


def test_copies_are_found_wherever_they_lie():
    sound = visit_pages(range(4), 5)
    for row in range(5):
        assert flaws_of(sound.take([*range(20), row])).keys() == {"duplicates"}
    stranger = sound.take([0]).labelled([UNMONITORED])
    assert flaws_of(TraceSet.concatenate([sound, stranger])).keys() == {"conflicting labels"}


def test_copied_recordings_change_no_partition():
    once = visit_pages(range(4), 5)
    clean, copied = Partition.of(once, 0), Partition.of(TraceSet.concatenate([once, once]), 0)
    assert (copied.traces.digest(), *copied.folds) == (clean.traces.digest(), *clean.folds)
    sides = np.array(["test"] * 12 + ["train"] * 12 + ["test"] * 2)
    leaky = once.take([*range(0, 20, 5), *range(1, 20, 5), *range(2, 20, 5)] * 2)
    fresh = once.take([3, 8])
    partition = Partition.of(replace(TraceSet.concatenate([leaky, fresh]), splits=sides), 0)
    assert partition.traces.names[partition.tested].tolist() == ["3", "8"]


def test_visits_that_a_defense_makes_equal_all_count():
    alike = DEFENSES.create("tamaraw").apply(visit_pages(range(4), 12)).traces
    assert repeats(alike).any()
    found = audit(alike, TOTALS, defenses=[])
    assert found.undefended.accuracy["rate_n"] == 48
    assert found.undefended.accuracy["rate_high"] > 1 / 4


def test_a_stray_late_packet_and_milliseconds_are_noticed():
    traces = visit_pages(range(4), 5)
    assert "20 of the traces" in flaws_of(replace(traces, times=traces.times * 1e3))["long loads"]
    traces.times[-1] = 600
    assert "(19) last" in flaws_of(traces)["long loads"]


def test_cells_cost_the_same_whatever_size_they_are_saved_with():
    traces = visit_pages(range(2), 3)
    cells = traces.as_cells()
    plain, sized = (
        summarise(audit(each, TOTALS, defenses=["front", "dummies"]))
        for each in (cells, replace(traces, sizes=cells.sizes * 512))
    )
    assert sections(plain) == sections(sized)


@given(st.lists(st.integers(2, 40), min_size=2, max_size=40), st.integers(30, 200))
def test_a_sample_fills_its_limit_and_can_learn_each_site(visits, limit):
    labels = np.repeat(range(len(visits)), visits)
    traces = TraceSet.from_traces([Trace(np.ones(1))] * len(labels), labels=labels)
    partition = Partition.of(traces, 0).sample(limit, 0)
    sites = len(set(partition.traces.labels))
    assert min(len(labels), limit - max(15, sites)) <= len(partition.traces) <= limit
    assert sites == len(visits) or np.minimum(visits, 15).sum() > limit
    assert all(len(set(partition.traces.labels[~mask])) == sites for mask in partition.masks())


def test_cut_traces_are_noticed():
    whole = visit_pages(range(4), 5)
    cut = TraceSet.from_traces([Trace(s[:12], t[:12]) for s, t in whole], labels=whole.labels)
    assert "exactly 12 packets" in flaws_of(cut)["cut traces"]
    assert flaws_of(cut.take([0, 1, 5, 6])) == {}


@pytest.mark.parametrize("planted", [True, False])
def test_a_collection_shortcut_is_flagged_only_where_it_exists(planted):
    monitored = visit_pages(range(30), 3)
    if planted:
        monitored.sizes[monitored.offsets[:-1]] = 40
    others = visit_pages(range(100, 190), 1).labelled([UNMONITORED] * 90)
    found = flaws.collection_shortcuts(TraceSet.concatenate([monitored, others]), 0)
    assert [each.name for each in found if each.flagged] == ["first packet"] * planted


def test_the_shortcut_in_alexa200_open_is_found(real_data):
    found = flaws.collection_shortcuts(datasets.load("alexa200_open").without_empty(), 0)
    assert found[0].name == "first packet" and found[0].flagged


def test_total_bytes_is_flagged_where_it_names_the_site():
    rng = np.random.default_rng(0)
    parts = rng.integers(1, 900, (60, 2))
    traces = [
        Trace(np.array([a, a + b - 3000 - 50 * (i % 4), -b])) for i, (a, b) in enumerate(parts)
    ]
    found = flaws.site_shortcuts(
        Partition.of(TraceSet.from_traces(traces, labels=np.arange(60) % 4), 0)
    )
    assert [each.name for each in found if each.flagged] == ["total bytes"]


def test_a_given_split_is_kept_and_sampled_on_both_sides():
    traces = visit_pages(range(8), 20)
    sides = np.where(np.arange(160) % 20 < 12, "train", "test")
    partition = Partition.of(replace(traces, splits=sides), 0).sample(60, 0)
    assert partition.given and len(partition.traces) <= 60
    assert ((partition.traces.splits == "test") == partition.tested).all()
    assert set(partition.traces.labels[partition.tested]) == set(
        partition.traces.labels[~partition.tested]
    )


@pytest.mark.parametrize("trained", [5, 35])
def test_a_sample_starves_neither_side_of_a_given_split(trained):
    traces = visit_pages(range(4), 40)
    sides = np.where(np.arange(160) % 40 < trained, "train", "test")
    partition = Partition.of(replace(traces, splits=sides), 0).sample(60, 0)
    assert sorted(np.bincount(partition.tested)) == [20, 40]


def test_copied_unmonitored_traces_make_no_shortcut():
    others = visit_pages(range(100, 112), 1).labelled([UNMONITORED] * 12)
    traces = TraceSet.concatenate([visit_pages(range(3), 2), others])
    clean, copied = (
        audit(each, TOTALS, defenses=[]) for each in (traces, traces.take([*range(18), *[17] * 40]))
    )
    assert copied.collection_shortcuts == clean.collection_shortcuts != []
    assert copied.unmonitored == 12


def test_untimed_copies_are_audited_without_inventing_figures():
    once = replace(visit_pages(range(3), 1), times=None)
    found = audit(TraceSet.concatenate([once] * 9), TOTALS)
    text = sections(summarise(found))
    assert "proves nothing" in text["leak"].paragraphs[0]
    assert "One number alone names the site" in text["flaws"].rows[0][1]
    assert "tamaraw" in text["defenses"].paragraphs[-1]
    families = {each.variant.family for each in found.compared[1:]}
    assert families == {"block", "dummies", "padding", "random_padding"}
    assert {row[3] for row in text["defenses"].rows} == {"unknown"}


def test_a_set_of_nothing_but_copies_is_still_partitioned():
    copies = TraceSet.concatenate([visit_pages(range(3), 1)] * 3)
    assert flaws.seen_in_training(Partition.of(copies, 0)).all()
    assert "They stay" in flaws_of(copies)["duplicates"]


def test_unusable_data_is_refused():
    traces = visit_pages(range(3), 2)
    with pytest.raises(UserError, match="at least two sites"):
        audit(visit_pages(range(3), 1))
    with pytest.raises(UserError, match="at least two sites"):
        audit(traces.labelled([UNMONITORED] * 6))
    with pytest.raises(UserError, match="one folder for each site"):
        audit(traces.labelled([""] * 6))
    with pytest.raises(NotApplicable, match="another attack"):
        audit(traces.as_cells(), ATTACKS.create("pf"))


def test_test_sites_that_training_lacks_are_reported_and_never_learned():
    parts = {"train": visit_pages(range(2), 3), "test": visit_pages(range(4), 2, seed=1)}
    traces = TraceSet.concatenate(
        [replace(part, splits=np.full(len(part), name)) for name, part in parts.items()]
    )
    partition = Partition.of(traces, seed=0)
    assert len(set(partition.traces.labels)) == 2 and partition.tested.sum() == 4
    assert "unknown sites" in [flaw.kind for flaw in flaws.trace_flaws(traces, partition)]
