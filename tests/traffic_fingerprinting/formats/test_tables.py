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
        ("packet_no,time,size,direction,ttl", "{i},{t},{n},{d},64"),
        ("", "{n},{d},{t}"),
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
        ("time,size,way", "{t},{n},x{out}", "'way'.*outgoing:VALUE", {"way": "outgoing:X1"}),
        ("time,size,dir", "{t},{n},x{out}", "'x1'.*outgoing:VALUE", {"dir": "outgoing:x1"}),
        ("time,src,size", "{t},{src},{n}", "direction.*'src'", {"src": f"outgoing:{ME}"}),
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


@pytest.mark.parametrize(
    "milliseconds",
    [[0.5, 1500.5], [0, 40.25, 41, 90.5], np.arange(1000) // 2, np.arange(3000) * 0.75],
    ids=["sparse", "short", "whole", "dense"],
)
def test_milliseconds_are_not_taken_for_seconds(read, milliseconds):
    text = "".join(f"{time} {(-1) ** i}\n" for i, time in enumerate(milliseconds))
    with pytest.raises(UserError, match="time_ms"):
        read(text)
    assert read(text, columns={"1": "time_ms"}).times[-1] == np.ptp(milliseconds) / 1000


def test_a_silence_of_half_a_day_between_dates_is_no_midnight(read):
    traces = read("time,size\n2024-01-01 01:00:00,5\n2024-01-01 01:00:01,-7\n2024-01-01 15:00:00,9")
    assert (traces.sizes.tolist(), traces.times.tolist()) == ([5, -7, 9], [0, 1, 50_400])


def test_a_long_quiet_capture_is_still_in_seconds(read):
    text = "".join(f"{60 * i} 80\n{60 * i + 0.25} -80\n" for i in range(60))
    assert read(text).times[-1] == 3540.25


@pytest.mark.parametrize(
    ("before", "after"),
    [
        ("23:59:59.5", "00:00:01.0"),
        ("11:59:59.5 PM", "12:00:01 AM"),
        ("0 days 00:00:01.5", "0 days 00:00:03"),
        ("0 days 23:59:59,5", "1 days 00:00:01"),
        ("250ms", "1.75s"),
        ("2024-01-02T23:59:59.5+01:00", "2024-01-02T23:00:01Z"),
        ("01/02/2024 23:59:59.5", "02/02/2024 00:00:01"),
        ("01/02/2024 23:59:59.5", "01/03/2024 00:00:01"),
        ("12.03.2024 23:59:59,5", "13.03.2024 00:00:01,0"),
        ("31 Dec 2023 23:59:59.5", "1 Jan 2024 00:00:01"),
        ("Mar  9, 2024 23:59:59.500000000 CET", "Mar 10, 2024 00:00:01.000000000 CET"),
    ],
)
def test_clocks_in_any_notation_run_on_past_midnight(read, before, after):
    assert read(f"time;size\n{before};5\n{after};-7\n").times.tolist() == [0, 1.5]


@pytest.mark.parametrize(
    ("text", "sizes"),
    [
        ("0,5\t1.000\n1,5\t-1.000\n", [1000, -1000]),
        ("0\t517\n1\t-1.000\n", [517, -1000]),
        ("0\t517\n1\t-1,000\n", [517, -1000]),
        ("0.5\t1.000\n1.5\t-1.000\n", [1, -1]),
        ("0,5\t517,000\n1,5\t-1,000\n", [517, -1]),
    ],
)
def test_the_rest_of_the_table_tells_thousands_from_decimals(read, text, sizes):
    assert read(text).sizes.tolist() == sizes


@pytest.mark.parametrize(
    "text",
    [
        "site,trace,size\n#news,1,5\n#news,1,-7\n# a comment\n-1,1,5\n-1.0,1,-7\n",
        "site,sizes\n#news,5 -7 0\n-1,5 -7 0\n",
        "#news,5,-7,0,0\n-1,5,0,-7,0\n",
    ],
)
def test_a_label_may_start_with_a_hash_and_minus_one_is_unmonitored(read, text):
    traces = read(text)
    assert (traces.labels.tolist(), packets_of(traces)) == (["#news", "unmonitored"], [[5, -7]] * 2)


NFSTREAM = (
    "src_ip,dst_ip,bidirectional_packets,bidirectional_bytes,splt_direction,splt_ps,splt_piat_ms"
)


@pytest.mark.parametrize(
    "text",
    [
        f'{NFSTREAM}\n{ME},{SERVER},5,4954,"[0, 1, 1, 1, 0, -1]","[517, 0, 2896, 1448, 93, -1]",'
        '"[0, 100, 150, 250, 1000, -1]"',
        'BYTES,PACKETS,PHIST_SRC_SIZES,PPI\n610,2,"[1, 0, 1]",'
        '"[[0, 250, 250, 1000, 0], [1, -1, -1, 1, 0], [517, 2896, 1448, 93, 0], [0, 1, 1, 0, 0]]"',
        'PPI,APP\n"[[ 0. 250. 250. 1000.]\n [ 1. -1. -1. 1.]\n [517. 2896. 1448. 93.]]",news',
        "uint32 PACKETS,int8* PPI_PKT_DIRECTIONS,uint16* PPI_PKT_LENGTHS,time* PPI_PKT_TIMES\n"
        "2,[1|-1|-1|1],[517|2896|1448|93],[2024-01-01T10:00:00.0|2024-01-01T10:00:00.25|"
        "2024-01-01T10:00:00.5|2024-01-01T10:00:01.5]",
    ],
    ids=["nfstream", "cesnet", "cesnet from numpy", "ipfixprobe"],
)
def test_a_flows_list_of_packets_is_a_trace(read, text):
    traces = read(text)
    assert (packets_of(traces), traces.times.tolist(), traces.unit) == ([SIZES], TIMES, "payload")
    assert traces.labels.tolist() == ["news" * ("APP" in text)]


def test_nfstream_counts_frames_by_default(read):
    text = f'{NFSTREAM}\n{ME},{SERVER},2,1588,"[0, 1]","[74, 1514]","[0, 20]"'
    assert read(text).unit == "frame"
    assert read(text, columns={"splt_ps": "payload_size"}).unit == "payload"


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ('PPI\n"[[0, 1], [1, -1], [5]]"', "line 2: its lists differ"),
        ('site,sizes\na,"[[0, 1, 2], [1, -1, -1], [5, 6, 7]]"', r"lists in 'sizes\[0\]'"),
        ('site,sizes\na,"[[0, 5], [1, -6], [2, -7], [3, 8], [4, -9]]"', "many lists"),
    ],
)
def test_nested_lists_are_never_run_together(read, text, message):
    with pytest.raises(UserError, match=message):
        read(text)


@pytest.mark.parametrize(
    "text",
    [
        f"timestamp,src_ip,dst_ip,packets,bytes\n1.5,{ME},{SERVER},9,458",
        f"ts,te,sa,da,ipkt,ibyt\n1.5,2.5,{ME},{SERVER},9,458",
        f"start_time,end_time,src,dst,bytes\n1.5,2.5,{ME},{SERVER},458",
        "time,direction,packetDeltaCount,octetDeltaCount\n1.5,out,9,458",
        "#path\tconn\n#fields\tts\tid.orig_h\torig_bytes\torig_pkts\n#types\ttime\n1.5\t::1\t458\t9",
        '{"ts":1.5,"orig_bytes":458,"orig_pkts":9}\n{"ts":2.5,"orig_bytes":58,"orig_pkts":1}',
        "Flow ID, Timestamp, Total Fwd Packet, Fwd Packet Length Max, Label\nx,1,9,458,BENIGN",
        "Timestamp, Total Fwd Packets, Fwd Packet Length Max, Init_Win_bytes_forward\n1,9,458,-1",
        'PACKETS,PHIST_SRC_SIZES,PHIST_DST_SIZES\n9,"[1, 0, 8]","[2, 0, 0]"',
        "time,size\n0,100000\n1,-9000000\n",
    ],
)
def test_a_flow_log_is_refused_without_advice_on_columns(read, text):
    with pytest.raises(UserError, match="holds no packets") as refusal:
        read(text)
    assert "columns=" not in str(refusal.value)


def test_a_table_with_unknown_names_is_read_only_once_they_are_stated(read):
    with pytest.raises(UserError, match="no known layout"):
        read(table("a,b", "{t},{s}"))
    assert read(table("a,b", "{t},{s}"), columns={"a": "time", "b": "size"}).sizes.tolist() == SIZES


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
        ("site,p1,p2,p3,p4\na,1,-1,-1,1,-1\n", "line 2: there are more values"),
        ("site,p1,p2,p3,p4\na,1,0,0,1\n", "only 0 and 1"),
        ("a," + "1,0,0," * 10 + "1\n", "only 0 and 1"),
        ("site,directions,weights\na,1 -1 -1,80 1448 90\n", "lists in 'weights'"),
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


CELLS = ["", "1 -2 3", ME, SERVER, "[]", "s", "in", "a"]
CELLS += ["0", "1", "-1", "7", "-90", "0.5", "1e400", "nan"]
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
