"""The round trip through Maybenot's simulator, which a stand-in plays by its source's rules."""

import json
from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from toy_pages import any_trace, visit_pages

from forensic_core.predictions import UNMONITORED
from traffic_fingerprinting.attacks import ATTACKS
from traffic_fingerprinting.audit import audit
from traffic_fingerprinting.formats import export, maybenot, read_traces

TRACES = visit_pages(range(5), 6)


def simulate_nothing(source, output, trace_length=5000):
    """`maybenot sim` with a machine that does nothing. It fails where the real one would."""
    for log in source.rglob("*.log"):
        folder = output / str(int(log.relative_to(source).parts[0]))
        prefix, _, last = log.name.rpartition("-")
        events = [line.split(",") for line in log.read_text().splitlines()][:trace_length]
        folder.mkdir(parents=True, exist_ok=True)
        text = "".join(f"{int(time)},{way}n,514\n" for time, way, _ in events)
        (folder / f"{prefix}-{int(last.split('.')[0])}.log").write_text(text)
    return read_traces(output)


def audited(recording):
    return audit(TRACES, ATTACKS.create("total_bytes"), defenses=[], defended={"on": recording})


def test_a_machine_that_does_nothing_costs_nothing_and_hides_nothing(tmp_path):
    export(TRACES, tmp_path / "off", "maybenot")
    classes = json.loads((tmp_path / "off/telltrace.json").read_text())["classes"]
    assert classes == [f"site{number}" for number in range(5)]
    found = audited(simulate_nothing(tmp_path / "off", tmp_path / "on"))
    (result,) = found.defenses
    costs = result.overheads
    assert (costs.wire_overhead, costs.bandwidth_overhead) == (0, 0)
    assert costs.time_overhead == pytest.approx(0, abs=1e-6)
    assert result.accuracy == result.baseline != found.undefended.accuracy
    assert not (found.recommended or found.unbeaten(result))
    assert "trace_length" not in str(found.flaws)


def test_a_simulation_that_was_cut_short_is_a_flaw(tmp_path):
    export(TRACES, tmp_path / "off", "maybenot")
    found = audited(simulate_nothing(tmp_path / "off", tmp_path / "on", 12))
    assert "trace_length" in found.flaws[-1].text


@given(any_trace(), st.sampled_from(["", "n", "p"]))
def test_a_clean_log_is_read_as_any_table_would_be(read, trace, kind):
    text = maybenot.log_text(trace).replace("s", f"s{kind}").replace("r", f"r{kind}")
    assert read(text).digest() == read(f"# a comment\n{text}").digest()


@given(site=st.text(min_size=1).filter(lambda text: "\0" not in text), group=st.text("a-1,%/"))
def test_any_site_group_and_split_survive_in_the_names(site, group):
    traces = replace(
        TRACES[:2].labelled([site, UNMONITORED]),
        groups=np.array(["", group]),
        splits=np.array(["test", ""]),
    )
    names = maybenot.log_names(traces)
    assert all(name.count("/") == 1 and name.split("/")[0].isdecimal() for name in names)
    restored = maybenot.restore_sites(replace(TRACES[:2], names=np.array(names)))
    for column in "labels", "groups", "splits":
        assert getattr(restored, column).tolist() == getattr(traces, column).tolist()
