from dataclasses import replace

import numpy as np
import pytest
from page_loads import page_loads
from pcaps import exchange, pcap, visit

from forensic_core.cache import cache_dir
from forensic_core.errors import NotApplicable, UserError
from forensic_core.predictions import UNMONITORED
from traffic_fingerprinting import datasets
from traffic_fingerprinting.datasets import loading, protocols, splitting
from traffic_fingerprinting.formats import naming, write_wang
from traffic_fingerprinting.traces import Trace, TraceSet


@pytest.fixture
def folder(tmp_path):
    write_wang(page_loads(8, 10), tmp_path / "traces")
    return tmp_path / "traces"


def unmonitored_sites(traces):
    return {name.split("/")[1] for name in traces.names[traces.labels == UNMONITORED]}


def test_a_folder_is_split_within_each_site_by_the_seed(folder):
    (first,), (again,), (other,) = (datasets.splits(folder, seed=seed) for seed in (0, 0, 1))
    assert np.unique(first.test.labels, return_counts=True)[1].tolist() == [3] * 8
    assert not set(first.train.names) & set(first.test.names)
    assert set(first.test.names) == set(again.test.names) != set(other.test.names)
    assert len(first.with_visits(2).train) == 16


def test_test_sites_that_training_lacks_are_left_out_or_unmonitored():
    split = datasets.TraceSplit(page_loads(2, 3), page_loads(4, 2, seed=1))
    assert split.unknown.sum() == 4
    assert split.without_unknown_sites().test.labels.tolist() == ["0", "0", "1", "1"]
    opened = split.with_unknown_sites_unmonitored().test
    assert opened.labels[4:].tolist() == [UNMONITORED] * 4
    assert len(set(splitting.groups(opened)[4:])) == 2
    with pytest.raises(UserError, match="same name in both"):
        datasets.TraceSplit(split.train, split.test[4:]).without_unknown_sites()


def test_the_early_stage_is_a_share_of_the_time_or_else_of_the_packets():
    traces = TraceSet.from_traces([Trace(np.array([1, 2, 3, 4]), np.array([0, 0.1, 0.2, 1]))])
    assert splitting.early_stage(traces, 0.5).sizes.tolist() == [1, 2, 3]
    assert splitting.early_stage(replace(traces, times=None), 0.5).sizes.tolist() == [1, 2]


def test_a_users_own_split_is_kept(tmp_path):
    write_wang(page_loads(2, 3), tmp_path / "Train")
    write_wang(page_loads(2, 1, seed=1), tmp_path / "test")
    (split,) = datasets.splits(tmp_path)
    assert (len(split.train), split.test.names.tolist()) == (6, ["test/0-0", "test/1-0"])


def test_folds_test_each_trace_once_and_validation_never_sees_the_test_part(folder):
    tested = [name for split in datasets.splits(folder, "folds") for name in split.test.names]
    assert sorted(tested) == sorted(page_loads(8, 10).names)
    validated = {name for s in datasets.splits(folder, "validation") for name in s.test.names}
    assert validated == set(datasets.splits(folder)[0].train.names)


def test_no_unmonitored_site_is_on_both_sides(folder):
    (split,) = datasets.splits(folder, "open")
    assert (unmonitored_sites(split.train), unmonitored_sites(split.test)) == (
        {"4", "5"},
        {"6", "7"},
    )
    dealt = split.with_unmonitored_share(0.75, seed=0)
    assert len(unmonitored_sites(dealt.train)) == 3
    for part in [dealt, *splitting.folds(split.train, 2, seed=0)]:
        assert not unmonitored_sites(part.train) & unmonitored_sites(part.test)


@pytest.mark.parametrize(
    ("names", "expected"),
    [
        (["a/1", "b/1", "a/2"], [0, 1, 0]),
        (["a.com-1.txt", "b.com-1.txt", "a.com-2.txt"], [0, 1, 0]),
        (["5.sto#0", "6.sto#0", "5.query#0"], [0, 1, 0]),
        (["may.json#a", "may.json#b", "june.json#a"], [0, 1, 0]),
        (["capture-1.pcap", "capture-2.pcap", "capture-3.pcap"], [0, 1, 2]),
        (["all.csv#unmonitored-1", "all.csv#unmonitored-2", "7"], [0, 1, 2]),
    ],
)
def test_visits_to_an_unmonitored_site_are_grouped_by_name(names, expected):
    traces = page_loads(1, 3).labelled([UNMONITORED] * 3)
    traces = replace(traces, names=np.array([f"unmonitored/{name}" for name in names]))
    assert splitting.groups(naming.with_splits_and_groups(traces)).tolist() == expected


def test_mistakes_are_named(folder):
    with pytest.raises(NotApplicable, match="doh750"):
        datasets.splits(folder, "stale")
    with pytest.raises(UserError, match="alexa74"):
        datasets.splits("alexa75")
    (folder / "visit.txt").write_text("0 5\n")
    with pytest.raises(UserError, match=r"site of visit\.txt is unknown"):
        datasets.splits(folder)


def test_stale_rounds_are_those_before_november(monkeypatch):
    rounds = ["29-09-18_1", "14-10-18_1", "05-11-18_1", "06-11-18_1", "15-11-18-164327_1"]
    traces = TraceSet.from_traces([Trace(np.ones(1))] * 5, labels=["0"] * 5)
    monkeypatch.setattr(protocols, "load_named", lambda _: replace(traces, names=np.array(rounds)))
    (stale,), (fresh,) = datasets.splits("doh750", "stale"), datasets.splits("doh750", "fresh")
    assert [*stale.train.names, *fresh.train.names, *stale.test.names] == rounds
    assert fresh.test.names.tolist() == rounds[4:]


def test_a_set_is_parsed_once_for_each_state_of_its_folder(folder, monkeypatch):
    monkeypatch.setenv("TELLTRACE_DATA", str(folder.parent))
    folder = folder.rename(folder.with_name("ssh79"))
    first = datasets.load("ssh79")
    with monkeypatch.context() as patch:
        patch.setitem(loading._READERS, "ssh79", None)
        assert datasets.load("ssh79").digest() == first.digest()
    for parsed in cache_dir("traces").glob("ssh79-*"):  # a file that is cut short is made again
        parsed.write_bytes(parsed.read_bytes()[:-100])
    assert datasets.load("ssh79").digest() == first.digest()
    (folder / "0-0").write_text("0 77\n")
    assert datasets.load("ssh79")[0].sizes.tolist() == [77]
    assert first.unit == "frame"


def test_every_source_comes_through_one_loader(tmp_path, monkeypatch, notes):
    monkeypatch.chdir(tmp_path)
    for site, number, copy in np.ndindex(2, 4, 3):
        (tmp_path / f"lab_ssh/{site}").mkdir(parents=True, exist_ok=True)
        times = np.random.default_rng([site, number]).random(33).cumsum()
        content = pcap(exchange(visit(site, number)), times)
        (tmp_path / f"lab_ssh/{site}/{number}-{copy}.pcap").write_bytes(content)
    (split,) = datasets.splits(tmp_path / "lab_ssh")
    assert len(split.train) + len(split.test) == len(datasets.visits("lab_ssh")) == 8
    assert "16 of 24 traces are exact copies" in notes[0]
    assert (len(datasets.load("lab_ssh")), len(datasets.visits("lab_tls"))) == (24, 600)
    assert len(datasets.splits("lab_ssh")[0].train) == 420


def test_only_single_visits_are_learned_from(tmp_path, notes):
    np.savez(tmp_path / "a.npz", X=[[1, -1], [-1, 1], [1, 1]], y=[[1, 0], [1, 1], [0, 1]])
    assert datasets.load(tmp_path / "a.npz").label_sets == [("0",), ("0", "1"), ("1",)]
    assert datasets.visits(tmp_path / "a.npz").labels.tolist() == ["0", "1"]
    assert "1 of 3 traces hold several loads" in notes[0]


@pytest.mark.parametrize(
    ("name", "train", "test"),
    [("alexa74", 1258, 592), ("alexa200", 3400, 1600), ("alexa23", 230, 872), ("ssh79", 315, 78)],
)
def test_the_published_splits(real_data, name, train, test):
    (split,) = datasets.splits(name)
    assert (len(split.train), len(split.test)) == (train, test)
    assert split.train.sizes.sum() < 0, "a page load is mostly incoming"
