import gzip
import json
import os
import pickle

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from page_loads import packets_of, page_loads

from forensic_core.errors import UserError
from forensic_core.predictions import UNMONITORED
from traffic_fingerprinting.formats import read_traces
from traffic_fingerprinting.formats.naming import site_of

CLEAN = "0.0\t517\n0.25\t-2896\n1.5\t93\n"


def fill(folder, files):
    for name, text in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(text.encode() if isinstance(text, str) else text)
    return folder


@pytest.mark.parametrize(
    "text",
    [
        CLEAN,
        CLEAN.replace("\t", "   "),
        CLEAN.replace("\t", ", "),
        CLEAN.replace("\t", ";").replace(".", ","),
        "\ufeff\r\n" + CLEAN.replace("\n", "\r\n\r\n"),
        CLEAN.replace("\n", "\r"),
        "# by hand, 2024\n" + CLEAN + "\t\n",
        "My capture\n\n" + CLEAN,
        CLEAN.encode("utf-16"),
        CLEAN.replace("\t", " ").replace(".", ","),
        "# time_ms size\n0 517\n250 -2896\n1500 93\n",
        "0,0;517\n0,25;-2.896\n1,5;93\n",
        '0.0,517\n0.25,"-2,896"\n1.5,93\n',
        "ms;size\n0;517\n250;-2\u202f896\n1.500;93\n",
        "1481322366.5 517.0\n1481322366.75 -2896.0\n1481322368.0 93.0",
        "1.5\t93\n0.25\t-2896\n0.1\t0\n0.0\t517\n",
        "time size\n" + CLEAN.replace("\t", " "),
        'Export,,\n,,\n"Length","Dir","Time (ms)"\n517,OUT,0\n2896,In,250\n93,out,1500\n',
        "timestamp,packetSize\n2024-01-01 10:00:00,517\n2024-01-01 10:00:00.25,-2896\n"
        "2024-01-01 10:00:01.5,93",
    ],
)
def test_ways_of_saving_one_trace_agree(read, text):
    (trace,) = read(text)
    assert trace.sizes.tolist() == [517, -2896, 93]
    assert trace.times.tolist() == [0, 0.25, 1.5]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("0\t5\n\n1\tx\n", r"trace.txt, line 3: the size 'x'"),
        ("0\t5\nnan\t-5\n", "line 2: the time"),
        ("#DIV/0!\t5\n1\t-5\n", "line 1: the time"),
        ("#DIV/0!,s,5\n1,r,5\n", "line 1: the time"),
        ("0.5\t5\n1\t-1.448\n", "line 2: the size"),
        ("0 5\n1 1e12\n", "line 2: the size"),
        ("0 5\n1 -5\n2 5 7\n", "line 3: there are more values"),
        ("some words\nand more\n", "no known layout"),
        ("time,size,direction\n0,5,2\n", "line 2: the direction"),
        ("time,size,length\n0,5,5\n", "could be the size"),
        ("time,size\n0,5\n1,-5\n0,5\n", "line 4: time starts again"),
        ("site,size\na,5\nb,-5\n", "Add a `trace` column"),
        ("site,trace,size\nshop,1,5\nShop,1,-5\n", "line 3: .* look like one site"),
        ("a,1,-1,-1,1\nb,1,,-1,-1\n", "line 2: the size is missing"),
        ("a,5,-7,-7,5\nb,5,5,-7,-7\nTotal,10,-2,-14,-2", "line 3: .* totals"),
        ("0 5\n" * 60, "go one way"),
        (">5/0\nIHRR\nIB\n", "line 3: 'B'"),
        (">5/0\nIHR\n", "line 1: .* half"),
        ('{"a": {"sent": [1], "received": [], "order": [-1]}}', "entry 'a'"),
        ('{"a": 1,\n}', "line 2"),
        (bytes(range(128, 256)), "no known layout"),
        (b"\xd4\xc3\xb2\xa1", "traffic convert"),
        (b"PK\x03\x04 cut short", "not an npz"),
        (pickle.dumps([1]), "pickle.* run any code"),
        (pickle.dumps([1], protocol=0), "pickle"),
    ],
)
def test_faults_are_named(read, text, message):
    with pytest.raises(UserError, match=message):
        read(text)


@given(st.lists(st.sampled_from([*'015-.,;\t \n"#>/{}:\0', "IH", "size", "time", "site", "e9"])))
def test_any_text_is_read_or_refused(read, pieces):
    try:
        traces = read("".join(pieces))
    except UserError:
        return
    assert traces.sizes.all()
    assert all(times is None or (np.diff(times) >= 0).all() for _, times in traces)


def test_one_csv_holds_many_traces(read):
    traces = read("Site,Visit,Size\nnews,1,5\nUnmonitored,1,7\nnews,1,-6\nnews,2,8\n")
    assert packets_of(traces) == [[5, -6], [7], [8]]
    assert traces.labels.tolist() == ["news", UNMONITORED, "news"]
    assert not traces.has_times


@pytest.mark.parametrize(
    "text",
    [
        "# STOCKHOLM 1.0\n5/0 IHR\n5/1 AA-\n\n5/0 R\n5/1 -\n//\n",
        ">5/0\r\n--IHR\r\nr\r\n>5/1\r\nAA--",
    ],
)
def test_zhuos_signs_are_turned_round(read, text):
    traces = read(text)
    assert packets_of(traces) == [[35, -1445], [1495]]
    assert (traces.labels.tolist(), traces.resolution) == (["5", "5"], 10)


def test_sibys_records_are_interleaved_and_empty_ones_counted(read, notes):
    visit = {"sent": [80, 25], "received": [56], "order": [1, -1, 1]}
    traces = read(json.dumps({"7.pcap": visit, "8.pcap": {key: [] for key in visit}}))
    assert packets_of(traces) == [[80, -56, 25], []]
    assert (traces.labels.tolist(), traces.unit) == (["7", "8"], "record")
    assert "1 of 2 traces are empty" in notes[0]


def test_cells_are_recognised_and_marked_dummies_hidden(read):
    traces = read("0 1\n1 -888\n2 -1\n")
    assert (traces.unit, traces.sizes.tolist()) == ("cell", [1, -1, -1])


def test_flat_names_give_sites_and_strays_are_passed_over(tmp_path, notes):
    files = dict.fromkeys(["2-10", "2-9.cell", "a.com_1.txt", "17"], CLEAN)
    strays = dict.fromkeys([".DS_Store", "Thumbs.db", "__MACOSX/2-9", "README.md"], "junk")
    traces = read_traces(fill(tmp_path, files | strays | {"Features": pickle.dumps([])}))
    assert traces.names.tolist() == ["2-9.cell", "2-10", "17", "a.com_1.txt"]
    assert traces.labels.tolist() == ["2", "2", UNMONITORED, "a.com"]
    assert "Skipped 4: 3 hidden" in notes[0] and "pickle" in notes[1]


def test_folders_name_sites_and_captures_go_to_the_callers_reader(tmp_path):
    files = dict.fromkeys(["all/news/1", "all/shop/may/x-1.txt", "all/Unmonitored/a/1"], CLEAN)
    fill(tmp_path, files | {"all/news/2.pcap": "capture"})
    traces = read_traces(tmp_path, read_capture=lambda path: page_loads(1, 1).labelled([""]))
    assert traces.labels.tolist() == [UNMONITORED, "news", "news", "shop"]
    assert packets_of(traces)[2] == packets_of(page_loads(1, 1))[0]


def test_nothing_is_passed_over_in_silence(tmp_path, notes):
    files = {"news/0.txt": CLEAN, "mail/0.log": CLEAN, "shop/may/0.txt": CLEAN}
    fill(tmp_path, files | {"README.md": "", "blog/run.log": "12:00 started\n"})
    (tmp_path / "void").mkdir()
    os.mkfifo(tmp_path / "news/pipe")
    assert read_traces(tmp_path).labels.tolist() == ["mail", "news", "shop"]
    assert notes[0].startswith("Skipped 4: 2 named as a note")
    assert "shop/may/0.txt is a visit to shop" in notes[1]
    (tmp_path / "news/lost").symlink_to("nowhere")
    with pytest.raises(UserError, match="lost: The link leads nowhere"):
        read_traces(tmp_path)
    with pytest.raises(UserError, match="no trace files"):
        read_traces(tmp_path / "blog")


@pytest.mark.parametrize("folder", ["test", "Training", "monitored"])
def test_a_site_named_like_a_sorting_folder_is_not_taken_for_unmonitored(tmp_path, folder):
    fill(tmp_path, dict.fromkeys([f"{folder}/7", f"{folder}/0-1", "unmonitored/1"], CLEAN))
    assert sorted(read_traces(tmp_path).labels) == ["0", UNMONITORED, UNMONITORED]
    with pytest.raises(UserError, match=f"{folder}/7 is unclear"):
        read_traces(fill(tmp_path, {"0/0": CLEAN}))


def test_a_sorting_folder_beside_sites_is_read_only_if_its_files_name_them(tmp_path):
    table = "site,time,size\nunmonitored,0,5\nunmonitored,1,-5\n"
    fill(tmp_path, {"train/news/0": CLEAN, "train/val/news-1": CLEAN, "train/val/0.csv": table})
    assert read_traces(fill(tmp_path, {"test/news/0": CLEAN})).labels.tolist().count("news") == 3
    with pytest.raises(UserError, match="train/test/visit-0 is unclear"):
        read_traces(fill(tmp_path, {"train/test/visit-0": CLEAN}))


def test_gzipped_text_is_read_within_a_limit(read):
    assert read(gzip.compress(b"0 5\r\n0.5 -7\r\n"), "a.txt.gz").sizes.tolist() == [5, -7]
    with pytest.raises(UserError, match="unpacks to over"):
        read(gzip.compress(b"0 5\n" * 2**19), "a.txt.gz")
    with pytest.raises(UserError, match="damaged"):
        read(gzip.compress(b"0 5\n" * 2**10)[:-5], "a.txt.gz")


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"PAR1\x15\xff", "binary table"),
        (bytes(257) + b"ustar", "archive"),
        (b"\x93NUMPY\1\0", "one array"),
        ('[{"time": 0, "size": 5}]', "JSON list"),
    ],
)
def test_a_foreign_format_is_named(read, content, message):
    with pytest.raises(UserError, match=message):
        read(content)


@pytest.mark.parametrize(
    ("name", "site"),
    [
        ("news_2024-03-10.txt", "news"),
        ("a-b.org-2024-03-10T12-30-00.txt", "a-b.org"),
        ("news_20240310_123000.txt", "news"),
        ("news_10.03.2024.txt", "news"),
        ("7_2024_03_10_2", "7"),
        ("2024-03-10_news_1.txt", "news"),
        ("news_1710000000.25.txt", "news"),
        ("2024-03-10.txt", ""),
        ("2024-3", "2024"),
        ("-1-3", UNMONITORED),
        ("-1/3", UNMONITORED),
        ("cafe\u0301/3", "caf\u00e9"),
        ("#news/3", "#news"),
        ("a%2Fb/3.txt", "a%2Fb"),
        ("2024_03_10/news-1.txt", "2024_03_10"),
        ("run/0_my_site.org_12/capture.pcap", "my_site.org"),
        ("news/2024_03_10/capture.pcap", "news"),
        ("0_7_12/capture-1.txt", "7"),
        ("unmonitored/0_7_12/capture.pcap", UNMONITORED),
    ],
)
def test_a_path_gives_its_site(name, site):
    assert site_of(name) == site


def test_a_crawl_has_one_site_for_its_batches_and_visits(tmp_path):
    visits = [f"{batch}_{site}_{batch}/capture.txt" for batch in (0, 1) for site in ("a.org", "7")]
    others = ["captcha_0_a.org_2/capture.txt", "0_7_0/capture.txt.original", "logs/urls.csv"]
    traces = read_traces(fill(tmp_path, dict.fromkeys(visits + others, CLEAN)))
    assert traces.labels.tolist() == ["7", "a.org"] * 2


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("labels.csv", "0,1\n1,0\n"),
        ("index.csv", "file,site,size\nnews/0,news,5\nshop/0,shop,7\n"),
        ("sites.txt", "news\nshop\n"),
        ("crawl.json", '{"browser": "firefox"}'),
    ],
)
def test_a_list_beside_the_sites_is_skipped_but_a_broken_trace_is_not(tmp_path, notes, name, text):
    fill(tmp_path, {"all/news/0": CLEAN, "all/shop/0": CLEAN, name: text})
    assert read_traces(tmp_path).labels.tolist() == ["news", "shop"] and name in notes[0]
    with pytest.raises(UserError, match="line 4"):
        read_traces(fill(tmp_path, {"more.txt": CLEAN + "2\tx\n"}))


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "cp1252"])
def test_a_label_survives_its_encoding(read, encoding):
    traces = read("site,size\nespa\u00f1a,5\nespa\u00f1a,-7\n".encode(encoding))
    assert traces.labels.tolist() == ["espa\u00f1a"]
