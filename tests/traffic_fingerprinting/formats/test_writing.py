import json
from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from page_loads import packets_of, page_loads

from forensic_core.errors import UserError
from forensic_core.predictions import UNMONITORED
from traffic_fingerprinting.formats import export, naming, read_traces, write_wang, write_wflib


def visits(names, labels):
    traces = replace(page_loads(len(names), 1).labelled(labels), names=np.array(names))
    return naming.with_splits_and_groups(traces)


@pytest.mark.parametrize(
    ("names", "labels", "written"),
    [
        (["0-0", "1-0.cell", "7"], ["0", "1", UNMONITORED], None),
        (["a/0.pcap.gz", "b/0.csv"], ["a", "b"], ["a/0.txt", "b/0.txt"]),
        (["a/0.pcap@0.000", "a/0.pcap@9.500"], ["a", "a"], ["a/0.at0000.txt", "a/0.at9500.txt"]),
        (["0.sto#1", "0.query#1"], ["0", "0"], ["train/0/trace.0.txt", "test/0/trace.1.txt"]),
        (["x.csv#1", "x.csv#2"], ["..", "a/b"], ["%2E%2E/trace.0.txt", "a%2Fb/trace.1.txt"]),
    ],
)
def test_files_are_laid_out_like_the_input(tmp_path, names, labels, written):
    files = export(visits(names, labels), tmp_path / "out")
    assert [file.relative_to(tmp_path / "out").as_posix() for file in files] == (written or names)
    assert all(file.is_file() for file in files)


@pytest.mark.parametrize(("to", "name"), [(None, "out"), ("maybenot", "out"), (None, "out.npz")])
def test_an_export_reads_back_whole_and_replaces_nothing(tmp_path, to, name):
    names = ["test/a/0.txt", "train/a/0.txt", "train/b/0.txt", "train/unmonitored/c/0.txt"]
    traces = visits(names, ["a", "a", "b", UNMONITORED])
    export(traces, tmp_path / name, to, about={"seed": 3})
    again = read_traces(tmp_path / name)
    is_npz = name.endswith(".npz")
    assert packets_of(again) == packets_of(traces.as_cells() if is_npz else traces)
    np.testing.assert_allclose(again.times, traces.times, atol=1e-5)
    for column in ("labels", "groups", "splits"):
        assert getattr(again, column).tolist() == getattr(traces, column).tolist()
    about = (
        np.load(tmp_path / name)["about"].item()
        if is_npz
        else (tmp_path / name / "telltrace.json").read_text()
    )
    assert json.loads(about)["seed"] == 3
    with pytest.raises(UserError, match="already exists"):
        export(traces, tmp_path / name, to)


def test_several_labels_survive_wflibs_format(tmp_path):
    traces = replace(visits(["0", "1"], ["b", ""]), tabs=np.array([["", ""], ["a", "b"]]))
    (file,) = export(traces, tmp_path, "wflib")
    assert np.load(file)["y"].tolist() == [[0, 1], [1, 1]]
    assert read_traces(file).label_sets == [("b",), ("a", "b")]


def test_the_fields_own_layouts_number_their_sites(tmp_path):
    traces = page_loads(3, 2).labelled(["a", "a", "b", "b", UNMONITORED, UNMONITORED])
    assert write_wang(traces, tmp_path / "wang") == ["a", "b", UNMONITORED]
    write_wflib(traces, tmp_path / "x.npz")
    text, cells = read_traces(tmp_path / "wang"), read_traces(tmp_path / "x.npz")
    assert text.names.tolist() == ["0", "0-0", "0-1", "1", "1-0", "1-1"]
    assert packets_of(text.take([1, 2, 4, 5, 0, 3])) == packets_of(traces)
    assert cells.labels.tolist() == list("001122")
    for write, name in (write_wang, "wang"), (write_wflib, "x.npz"):
        with pytest.raises(UserError, match="already exists"):
            write(traces, tmp_path / name)


@given(st.text("a.:/%2F#\u00e9 ", min_size=1, max_size=5) | st.sampled_from(["test", "Thumbs.db"]))
def test_any_site_reads_back_under_its_name(tmp_path_factory, site):
    folder = tmp_path_factory.mktemp("export")
    export(visits(["x.csv#1", "x.csv#2"], [site, "other"]), folder)
    assert sorted(read_traces(folder).labels) == sorted([site, "other"])


@pytest.mark.parametrize("kind", [{"unit": "frame"}, {"unit": "record"}, {"resolution": 10}])
@pytest.mark.parametrize("to", ["wang", "maybenot"])
def test_text_files_keep_what_their_sizes_measure(tmp_path, kind, to):
    traces = replace(visits(["a/0", "b/0"], ["a", "b"]), **kind)
    first, _ = export(traces, tmp_path, to)
    assert read_traces(tmp_path).kind == read_traces(first).kind == traces.kind
