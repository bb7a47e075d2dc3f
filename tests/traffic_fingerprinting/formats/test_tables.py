import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from page_loads import packets_of

from forensic_core.errors import UserError
from traffic_fingerprinting.formats import read_traces

ME, SERVER = "192.0.2.1", "198.51.100.7"
TIMES, SIZES = [0, 0.25, 0.5, 1.5], [517, -2896, -1448, 93]


def table(header, row):
    """The one trace, with `row` formatted for each packet."""
    lines = [header] * bool(header)
    for i, (time, size) in enumerate(zip(TIMES, SIZES, strict=True)):
        out = size > 0
        ends = (ME, SERVER, 50000, 443) if out else (SERVER, ME, 443, 50000)
        values = dict(zip(("src", "dst", "sport", "dport"), ends, strict=True))
        values |= {"i": i + 1, "t": time, "ms": time * 1e3, "ns": int(time * 1e9), "s": size}
        values |= {"gap": np.diff(TIMES, prepend=0)[i], "n": abs(size), "bits": 8 * size}
        values |= {"d": 1 if out else -1, "out": int(out), "into": not out, "sr": "rs"[out]}
        values |= {"date": 1_700_000_000_000 + int(time * 1e3), "udp": abs(size) + 8}
        lines.append(row.format(**values))
    return "\n".join(lines)


@pytest.mark.parametrize(
    ("header", "row"),
    [
        ("time_delta,size", "{gap},{s}"),
        ("IAT;pktLen", "{gap};{s}"),
        ("deltatime,time,size", "9,{t},{s}"),
        ("time_msec,size", "{ms},{s}"),
        ("timestampNs\tsize_bits", "{ns}\t{bits}"),
        ("timems,direction,pktsize", "{ms},{d},{n}"),
        ("tms,size", "{ms},{s}"),
        ("nanoseconds,dir,len", "{ns},{sr},{n}"),
        ("timestamp,size", "{date},{s}"),
        ("time,size,direction", "{t},{n},{out}"),
        ("time,size,is_incoming", "{t},{n},{into}"),
        ("time,window_size,length", "12:00:{t:05.2f},65535,{s}"),
        ("time,value", "{t},{s}"),
        ("", "{ns},{sr},{n}"),
        ("", "{t}\t{d}\t{n}"),
        ("", "{t} {n} {d}"),
        ("", "{i},{t},{out},{n}"),
        ("", "{t}\t{src}\t{dst}\t{n}"),
        ("time,src,dst,sport,dport,size", "{t},{src},{dst},{sport},{dport},{n}"),
        (
            "frame.time\tip.src\tipv6.src\tip.dst\tipv6.dst\tframe.len\ttcp.len\tudp.length",
            "Jan  1, 2024 10:00:{t:012.9f} UTC\t{src}\t\t{dst}\t\t7\t\t{udp}",
        ),
    ],
)
def test_exports_of_one_trace_agree(read, header, row):
    traces = read(table(header, row))
    assert (traces.sizes.tolist(), traces.times.tolist(), traces.unit) == (SIZES, TIMES, "payload")


@pytest.mark.parametrize(
    ("header", "row", "named", "columns"),
    [
        ("time,direction,amount", "{t},{d},{n}", "'amount'", {"Amount": "size"}),
        ("time,direction,weight", "{t},{d},{n}.0", "'weight'", {"weight": "size"}),
        ("time,size,flag", "{t},{n},{out}", "direction.*'flag'", {"flag": "outgoing"}),
        ("when,size", "{t},{s}", "'when'", {"when": "time"}),
        ("time,size", "{ns},{s}", "'time'.*unit", {"time": "time_ns"}),
        ("", "{ns} {s}", "'1'.*unit", {"1": "time_ns"}),
        ("time,size,direction", "{t},{n},{into}", "0 and 1", {"direction": "incoming"}),
        ("time,direction,info", "{t},{d},{n}", "'info'", {"info": "size"}),
        ("offset_ms,size", "{ms},{s}", "'offset_ms'", {"offset_ms": "time"}),
        ("time,size,way", "{t},{n},x{out}", "'way'.*outgoing:x1", {"way": "outgoing:X1"}),
        ("time,size,dir", "{t},{n},x{out}", "'x1'.*outgoing:x1", {"dir": "outgoing:x1"}),
        ("time,src,size", "{t},{src},{n}", f"outgoing:{ME}", {"src": f"outgoing:{ME}"}),
        ("t,src,dst,len", "{t},{src}.org,{dst}.org,{n}", "resolu", {"src": f"outgoing:{ME}.org"}),
        ("time,size,length", "{t},7,{s}", "'size' and 'length'", {"length": "size"}),
        ("", "{t},{src},{dst},{sport},{dport},{n}", "'6'", {"6": "size"}),
    ],
)
def test_an_unclear_column_is_named_and_can_be_stated(read, header, row, named, columns):
    with pytest.raises(UserError, match=named):
        read(table(header, row))
    traces = read(table(header, row), columns=columns)
    assert (traces.sizes.tolist(), traces.times.tolist()) == (SIZES, TIMES)


def test_wrong_statements_are_refused(read):
    with pytest.raises(UserError, match="no column 'tme'"):
        read(table("time,size", "{t},{s}"), columns={"tme": "time_ms"})
    with pytest.raises(UserError, match="no role"):
        read("0 1", columns={"1": "colour"})


def test_times_that_seem_too_long_for_seconds_get_a_note(read, notes):
    assert read("0.5 100\n1500.5 -200\n").times.tolist() == [0, 1500]
    assert "25 minutes" in notes[0] and "time_ms" in notes[0]
    with pytest.raises(UserError, match="time_ms"):
        read("".join(f"{i // 2} {(-1) ** i}\n" for i in range(1000)))


def test_signs_that_look_reversed_get_a_note_and_can_be_turned(read, notes):
    text = "".join(f"{i / 10} {1400 if i % 5 else -100}\n" for i in range(50))
    assert read(text).sizes[0] == -100 and "negated_size" in notes.pop()
    assert read(text, columns={"2": "negated_size"}).sizes[0] == 100 and not notes


def test_what_sizes_measure_can_be_stated(read):
    assert read(table("", "{t} {src} {dst} {n}"), columns={"4": "frame_size"}).unit == "frame"


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("0,0,517,-1448,-90,5\n0,1,80,-7,-8,9\n1,0,80,-7,-8,9\n", "no packets in column 1 or 2"),
        ("0,517,-1448,-90,5,0\n1,80,-7,-8,9,0\n2,80,-7,-8,9,1\n", "no packets in column 1 or 6"),
        ("site,p1,p2,p3,p4\na,1,0,0,1\n", "only 0 and 1"),
        ("a," + "1,0,0," * 10 + "1\n", "only 0 and 1"),
        ("site,directions,weights\na,1 -1 -1,80 1448 90\n", "'weights' holds lists"),
    ],
)
def test_a_visits_row_is_not_guessed_at(read, text, message):
    with pytest.raises(UserError, match=message):
        read(text)


def test_wiresharks_csv_holds_frames_and_counts_what_it_leaves_out(read, notes):
    text = table(
        '"No.","Time","Source","Destination","Protocol","LENGTH","Info"',
        '"{i}","{t}","{src}","{dst}","TLS","{n}","Len=5, a, b"',
    )
    text += '\n"5","2","aa:bb:cc:00:00:01","Broadcast","ARP","42","Who?"'
    text += '\n"6","3","192.0.2.9","224.0.0.251","MDNS","80","Query"'
    traces = read(text)
    assert (traces.sizes.tolist(), traces.unit) == (SIZES, "frame")
    assert "Left out" in notes[0] and f"taken to be {ME}" in notes[1]
    assert read(text, clients=[SERVER]).sizes.tolist() == [-size for size in SIZES]


def test_an_upload_is_not_reversed(read):
    rows = [f"0.1,{ME},{SERVER},1400,", f"0.2,{SERVER},{ME},60,"]
    text = "\n".join(["time,source,destination,size,info", *rows])
    with pytest.raises(UserError, match="ambiguous"):
        read(text)
    assert read(text + "Server Hello").sizes.tolist() == [1400, -60]


def test_packets_change_places_only_with_a_note(read, notes):
    (trace,) = read("0 1\n0.3 -2\n0.29 3\n0.5 -4\n")
    assert (trace.sizes.tolist(), trace.times.tolist()) == ([1, -2, 3, -4], [0, 0.3, 0.3, 0.5])
    assert read("0 1\n0.5 3\n0.1 -2\n0.6 -4\n").sizes.tolist() == [1, -2, 3, -4]
    assert "keep the file's order" in notes[0] and "sorted by time" in notes[1]


def test_gaps_are_not_taken_for_times(read):
    text = "0 1\n0.5 -2\n0.125 3\n0.25 -4\n0.0625 5\n"
    with pytest.raises(UserError, match=r"line 3: .*gaps"):
        read(text)
    assert read(text, columns={"1": "gap"}).times.tolist() == [0, 0.5, 0.625, 0.875, 0.9375]
    assert read(text, columns={"1": "time"}).sizes.tolist() == [1, 5, 3, -4, -2]


@pytest.mark.parametrize(
    "text",
    [
        "0,517,-1448,-90,0,0\n1,80,-7,-8,9,-1\n",
        "517 -1448 -90 0 0 0\n80 -7 -8 9 -1 1\n",
        "517 -1448 -90 0 0 0.0e+00\n80 -7 -8 9 -1 1.0e+00\n",
        "0;517;-1448;-90\n1;80;-7;-8;9;-1\n",
        ",0,1,2,3,4,label\n0,517,-1448,-90,,,0\n1,80,-7,-8,9,-1,1\n",
        "site,p1,p2,p3,p4,p5\n0,517,-1448,-90,0,0\n1,80,-7,-8,9,-1\n",
        "P5,P4,P3,P2,P1,Site\n0,0,-90,-1448,517,0\n-1,9,-8,-7,80,1\n",
        'label,sizes\n0,"[517, -1448, -90]"\n1,"[80, -7, -8, 9, -1]"\n',
        "0\t517 -1448 -90\n1\t80 -7 -8 9 -1\n",
    ],
)
def test_a_row_may_be_a_visit(read, text):
    traces = read(text)
    assert packets_of(traces) == [[517, -1448, -90], [80, -7, -8, 9, -1]]
    assert (traces.labels.tolist(), traces.has_times) == (["0", "1"], False)


@pytest.mark.parametrize(
    "text",
    [
        "a.org,0.5,-0.75,-1.5,0\n",
        "site,split,times,directions\na.org,Test,0 0.25 1,1 -1 -1\n",
        "site,dir_0,dir_1,dir_2,dir_3,ms_gap_0,ms_gap_1,ms_gap_2,ms_gap_3\na.org,1,-1,-1,0,0,250,750,0",
    ],
)
def test_a_visits_row_may_have_times(read, text):
    traces = read(text)
    assert (traces.sizes.tolist(), traces.times.tolist()) == ([1, -1, -1], [0, 0.25, 1])
    assert (traces.labels.tolist(), traces.splits.tolist()) == (
        ["a.org"],
        ["test" * ("split" in text)],
    )


def test_a_folder_gives_each_note_once(tmp_path, notes):
    for number in range(3):
        (tmp_path / f"a-{number}.csv").write_text(table("time,size,dir", "{t},{n},{out}"))
    read_traces(tmp_path)
    assert len(notes) == 1 and "2 more of the files" in notes[0]


CELLS = [
    "",
    "0",
    "1",
    "-1",
    "7",
    "-90",
    "0.5",
    "1e400",
    "nan",
    "s",
    "in",
    "a",
    "1 -2 3",
    "[]",
    ME,
    SERVER,
]
NAMES = ["", "time", "gap", "size", "dir", "src", "dst", "site", "trace", "p1", "udp.length", "x"]


@given(
    st.lists(st.sampled_from(NAMES), max_size=5),
    st.lists(st.lists(st.sampled_from(CELLS), max_size=6), max_size=4),
)
def test_any_table_is_read_or_refused(read, header, rows):
    try:
        traces = read("\n".join(map(",".join, [header, *rows])))
    except UserError:
        return
    assert traces.sizes.all()
    assert all(times is None or (np.diff(times) >= 0).all() for _, times in traces)


def test_rows_of_a_protocol_that_was_not_exported_are_counted(read, notes):
    text = table("frame.time_relative,ip.src,ip.dst,tcp.len", "{t},{src},{dst},{n}")
    assert read(f"{text}\n2,{ME},{SERVER},").sizes.tolist() == SIZES
    assert "1 rows with no size" in notes[0]


def test_a_sites_accents_may_be_composed_either_way(read):
    traces = read("site,trace,size\ncaf\u00e9,1,5\ncafe\u0301,1,-5\n")
    assert (traces.labels.tolist(), traces.sizes.tolist()) == (["caf\u00e9"], [5, -5])
