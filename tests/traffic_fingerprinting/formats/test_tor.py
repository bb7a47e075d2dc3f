import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from page_loads import packets_of
from pcaps import exchange, pcap, visit

from forensic_core.errors import UserError
from traffic_fingerprinting import CaptureReader, Trace, TraceSet, export, identify, train
from traffic_fingerprinting.formats import read_traces, tor
from traffic_fingerprinting.formats.text import wang_text

EVENT = "circpad_cell_event_"


def segments(records):
    """The TCP payloads of TLS records that hold these signed numbers of cells."""
    sizes = []
    for cells in records:
        full, rest = divmod(abs(cells) * 514 + 29, 1448)
        sizes += [np.sign(cells) * size for size in [1448] * full + [rest]]
    return sizes


def cells_of(records):
    return np.repeat(np.sign(records), np.abs(records)).tolist()


def records_of(site):
    return [1, -2 - 3 * site, 1 + site, -7, 1, -1, -1 - site] * 3


@given(st.integers(1, 31), st.integers(1, 31))
def test_a_records_segments_give_its_cells(sent, received):
    traces = TraceSet.from_traces([Trace(np.array(segments([sent, -received])))])
    assert packets_of(tor.to_cells(traces)) == [cells_of([sent, -received])]


@pytest.mark.slow
def test_a_model_of_cells_reads_tor_captures_and_refuses_others(tmp_path):
    for site in range(3):
        (tmp_path / f"sites/{site}").mkdir(parents=True)
        for number in range(4):
            cells = np.array(cells_of(records_of(site) + [-1] * number))
            trace = Trace(cells, np.arange(len(cells)) / 100)
            (tmp_path / f"sites/{site}/{number}").write_text(wang_text(trace))
    model = train(tmp_path / "sites", tmp_path / "model", "cumul", folds=2)
    (tmp_path / "tor.pcap").write_bytes(pcap(exchange(segments(records_of(2)))))
    (tmp_path / "tls.pcap").write_bytes(pcap(exchange(visit(0, 0))))
    found, refused = identify(model, [tmp_path / "tor.pcap", tmp_path / "tls.pcap"], whole=True)
    assert found.candidates[0].label == "2" and "not Tor's" in refused.error


def test_captures_become_cells_beside_cells_and_in_an_npz(tmp_path):
    (tmp_path / "a-0.pcap").write_bytes(pcap(exchange(segments(records_of(1)))))
    expected = [cells_of(records_of(1))]
    export(CaptureReader().load(tmp_path), tmp_path / ".out/a.npz")
    assert packets_of(read_traces(tmp_path / ".out/a.npz")) == expected
    (tmp_path / "a-1.txt").write_text("0.5 1\n0.5 -1\n" * 5)
    traces = CaptureReader().load(tmp_path)
    assert (traces.unit, packets_of(traces)) == ("cell", [*expected, [1, -1] * 5])


@pytest.mark.parametrize(
    "line",
    ["{:016} {}", "May 1 [info] log(): timestamp={} source=client client_circ_id=2 event={}"],
)
def test_circuit_padding_logs_give_the_clients_cells(tmp_path, line):
    events = ["circpad_machine_event_circ_built", "connection_ap_handshake_send_begin a.org"]
    events += [f"{EVENT}nonpadding_sent", f"{EVENT}padding_received", f"{EVENT}padding_sent"]
    lines = [line.format(place * 250_000_000, event) for place, event in enumerate(events)]
    relay = f"timestamp=9 source=relay client_circ_id=2 event={EVENT}nonpadding_sent"
    (tmp_path / "a-0.log").write_text("\n".join([*lines, relay]))
    traces = read_traces(tmp_path)
    assert (traces.unit, traces.sizes.tolist()) == ("cell", [1, -1, 1])
    assert traces.times.tolist() == [0, 0.25, 0.5]


def test_a_broken_cell_event_is_named(read):
    with pytest.raises(UserError, match="line 2"):
        read(f"0 {EVENT}padding_sent\n0.5 {EVENT}padding_sent\n")
