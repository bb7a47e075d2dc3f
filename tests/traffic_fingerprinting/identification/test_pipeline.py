import json
import shutil

import numpy as np
import pytest
from pcaps import exchange, pcap, visit, visit_capture, write_visits
from toy_pages import visit_pages

from forensic_core import model_file
from forensic_core.errors import UserError
from traffic_fingerprinting.attacks import ATTACKS
from traffic_fingerprinting.capture.reading import CaptureReader
from traffic_fingerprinting.conversion import convert
from traffic_fingerprinting.identification import Identifier, find_loads, identify, mixing, train
from traffic_fingerprinting.traces import Trace, TraceSet

ELSEWHERE = ("192.0.2.77", 22)


@pytest.fixture(scope="module")
def data(tmp_path_factory):
    folder = tmp_path_factory.mktemp("sites")
    for site in range(5):
        write_visits(folder, site, range(5), f"site{site}")
    return folder


@pytest.fixture(scope="module")
def model(data, tmp_path_factory):
    path = tmp_path_factory.mktemp("model") / "sites.model"
    train(data, path, folds=3)
    return path


@pytest.fixture
def ask(tmp_path):
    def ask(model, content, **options):
        (tmp_path / "new.pcap").write_bytes(content)
        return list(identify(model, [tmp_path / "new.pcap"], **options))

    return ask


def test_known_sites_are_named_and_others_are_not(model, ask):
    (known,) = ask(model, visit_capture(3, 99))
    scores = [candidate["score"] for candidate in known["candidates"]]
    assert known["label"] == known["candidates"][0]["label"] == "site3"
    assert scores == sorted(scores, reverse=True) and known["score"] == scores[0]
    for site in range(10, 20):
        assert ask(model, visit_capture(site, 0))[0]["label"] is None
    assert ask(model, visit_capture(10, 0), fpr=1)[0]["label"] is not None


def test_a_capture_and_its_trace_get_one_verdict(model, ask, tmp_path):
    (direct,) = ask(model, visit_capture(2, 99))
    list(convert([tmp_path / "new.pcap"], tmp_path / "traces"))
    (converted,) = identify(model, [tmp_path / "traces"])
    assert converted["candidates"] == direct["candidates"]


def test_a_table_with_stated_columns_is_not_skipped_beside_folders(model, tmp_path):
    (tmp_path / "old").mkdir()
    for name in "old/a.csv", "b.csv":
        (tmp_path / name).write_text("x,y\n" + "".join(f"{x},a\n" for x in visit(2, 99)))
    reader = CaptureReader(columns={"x": "size", "y": "ignore"})
    assert len(list(identify(model, tmp_path, reader=reader))) == 2


def test_a_files_verdict_owes_nothing_to_the_files_beside_it(model, data, tmp_path):
    text = "".join(f"{place / 100} {-size}\n" for place, size in enumerate(visit(1, 9)))
    (tmp_path / "reversed.txt").write_text(text)
    paths = [data / "site1/0.pcap", tmp_path / "reversed.txt", data / "site2/0.pcap"]
    first, refused, last = identify(model, paths)
    assert "looks reversed" in refused.error
    for load in first, last:
        (alone,) = identify(model, load.path)
        assert (load.label, load.evidence) == (alone.label, pytest.approx(alone.evidence, abs=1e-4))


def test_several_visits_get_a_row_each(model, ask):
    first, second = visit(1, 99), visit(4, 99)
    times = np.r_[np.arange(len(first)), 3000 + np.arange(len(second))] / 100
    both = pcap(exchange(first + second), times)
    for options in {}, {"reader": CaptureReader(split=5)}:
        rows = [(row["visit"], row["label"]) for row in ask(model, both, **options)]
        assert rows == [("@0.000", "site1"), ("@30.000", "site4")]
    (whole,) = ask(model, both, whole=True)
    assert "visit" not in whole
    twice = ask(model, pcap(exchange(first * 2)))
    assert [(x.visit, x.label) for x in twice] == [("@0.000", "site1"), ("@0.330", "site1")]


def test_a_late_keep_alive_is_no_second_visit(model, ask):
    sizes = [*visit(1, 99), 30, -30]
    times = np.r_[np.arange(len(sizes) - 2) / 100, 60, 60]
    assert [load.label for load in ask(model, pcap(exchange(sizes), times))] == ["site1"]


def test_the_model_remembers_filters_but_no_address(data, tmp_path, ask):
    noisy = pcap(exchange(visit(0, 99)) + exchange([999, -999] * 50, server=ELSEWHERE))
    by_port = train(data, tmp_path / "model", "total_bytes", CaptureReader(ports=[443]))
    clean = ask(by_port, visit_capture(0, 99))
    assert ask(tmp_path / "model", noisy) == clean

    reader = CaptureReader(clients=["192.0.2.1"], hosts=["192.0.2.2"])
    train(data, tmp_path / "model", "total_bytes", reader)
    assert b"192.0.2" not in (tmp_path / "model").read_bytes()
    assert "`hosts`" in ask(tmp_path / "model", noisy)[0]["error"]
    assert ask(tmp_path / "model", noisy, reader=reader) == clean


def test_an_unmonitored_folder_calibrates_and_is_no_candidate(data, tmp_path, ask):
    shutil.copytree(data, tmp_path / "data")
    (tmp_path / "data/Unmonitored").mkdir()
    for site in range(100, 200):
        (tmp_path / f"data/Unmonitored/{site}.pcap").write_bytes(visit_capture(site, 0))
    model = train(tmp_path / "data", tmp_path / "model", folds=3)
    assert model.calibration_.unknown_sites == 105 and model.accuracy_["accuracy_n"] == 25
    (row,) = ask(model, visit_capture(300, 0), top=9)
    assert row["label"] is None and len(row["candidates"]) == 5


def test_the_estimate_comes_from_held_out_visits():
    sizes = np.random.default_rng(0).integers(1, 9999, (100, 2)) * [1, -1]
    noise = TraceSet.from_traces(map(Trace, sizes), labels=np.arange(100) % 10)
    assert Identifier(attack=ATTACKS.create("total_bytes")).fit(noise).accuracy_["accuracy"] < 0.3


def test_one_site_under_two_names_does_not_silence_the_model(data, tmp_path, ask):
    shutil.copytree(data, tmp_path / "data")
    shutil.copytree(data / "site0", tmp_path / "data/site0 mirror")
    model = train(tmp_path / "data", tmp_path / "model", folds=3)
    assert ask(model, visit_capture(0, 99))[0]["sites"] == ["site0", "site0 mirror"]
    assert ask(model, visit_capture(3, 99))[0]["label"] == "site3"


def test_two_sites_cannot_promise_a_rate(data, tmp_path):
    for site in ("site0", "site1"):
        shutil.copytree(data / site, tmp_path / "two" / site)
    model = train(tmp_path / "two", tmp_path / "model", "total_bytes")
    assert "`fpr=1`" in model.summary()[-1]
    with pytest.raises(UserError, match="three sites"):
        identify(model, [data])


def test_training_never_replaces_another_file(data, samples, tmp_path):
    with pytest.raises(UserError, match="another kind of model"):
        train(data, shutil.copy(samples / "ngram_v1.safetensors", tmp_path))
    with pytest.raises(UserError, match="not a Telltrace model"):
        train(data, data / "site0/0.pcap")
    with pytest.raises(UserError, match="cannot be written"):
        train(tmp_path / "absent", data / "site0/0.pcap/model")


def test_a_model_of_the_first_release_names_what_it_named(samples):
    model = model_file.load(samples / "identifier_v1.safetensors", Identifier)
    visits = (Trace(np.array(visit(site, number))) for site in range(4) for number in range(4))
    named = [(load.label or "-")[-1] for load in model.judge(TraceSet.from_traces(visits))]
    assert "".join(named) == "000-111-2222----"


@pytest.mark.parametrize(("version", "named"), [("v1", 3), ("v2", 4), ("v3", 4)])
def test_a_released_model_ranks_as_it_did_and_finds_loads(version, named, samples, tmp_path):
    released = model_file.load(samples / f"identifier_ngram_{version}.safetensors", Identifier)
    model_file.save(tmp_path / "again", released)
    ranks = (samples / f"identifier_ngram_{version}_ranks.jsonl").read_text().splitlines()
    visits, members = visit_pages(range(6), 1, seed=1, objects=4), np.array([[2, 0]])
    both = mixing.merge(visits, members, mixing.in_turn(visits, members, 20)).traces
    for model in released, model_file.load(tmp_path / "again", Identifier):
        loads = model.judge(visits)
        for load, before in zip(loads, map(json.loads, ranks), strict=True):
            assert list(dict(load.candidates)) == list(before)
            assert dict(load.candidates) == pytest.approx(before, rel=0.01)
        assert [load.label for load in loads] == [*model.sites[:named], *[None] * (6 - named)]
        assert [load.label for load in find_loads(model, both)[0]] == ["site2", "site0"]


def test_copied_recordings_do_not_inflate_the_estimate(notes):
    alike = visit_pages([0], 18).labelled(list("abc") * 6)
    doubled = TraceSet.concatenate([alike, alike])
    clean, copied = (Identifier(attack=ATTACKS.create("ngram")).fit(t) for t in (alike, doubled))
    assert copied.summary() == clean.summary()
    assert "18 of 36" in notes[0] and "left out" in notes[0]


def test_one_visit_to_each_site_is_enough_to_name_but_not_to_dismiss():
    model = Identifier(attack=ATTACKS.create("ngram")).fit(visit_pages(range(8), 1))
    loads = model.judge(visit_pages([2, 5, 50], 1, seed=1))
    assert [(load.verdict, load.label) for load in loads] == [
        ("named", "site2"),
        ("named", "site5"),
        ("unsure", None),
    ]


def test_a_lone_site_gets_no_accuracy():
    traces = visit_pages(range(2), 5).labelled(["news"] * 5 + ["unmonitored"] * 5)
    summary = " ".join(Identifier(attack=ATTACKS.create("ngram")).fit(traces).summary())
    assert "named rightly" in summary and "accuracy" not in summary.lower()
