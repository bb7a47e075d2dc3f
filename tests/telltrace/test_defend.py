import json

import numpy as np
import pytest
from toy_pages import visit_pages
from typer.testing import CliRunner

from forensic_core.errors import UserError
from telltrace.traffic import app
from traffic_fingerprinting import datasets
from traffic_fingerprinting.defenses import DEFENSES
from traffic_fingerprinting.formats.wang import wang_text


def run(*arguments):
    return CliRunner().invoke(app, ["defend", *map(str, arguments)], catch_exceptions=False)


@pytest.fixture
def sites(tmp_path):
    traces = visit_pages(range(2), 3)
    for i, (trace, label) in enumerate(zip(traces, traces.labels, strict=True)):
        (tmp_path / "off" / label).mkdir(parents=True, exist_ok=True)
        (tmp_path / "off" / label / f"visit{i}.txt").write_text(wang_text(trace))
    return tmp_path / "off"


def test_traces_are_laid_out_like_the_input_with_their_costs_and_seed(sites, tmp_path):
    result = run(sites, "--defense", "front:client_budget=50", "--seed", 7, "-o", tmp_path / "on")
    before, written = datasets.load(sites), datasets.load(tmp_path / "on")
    expected = DEFENSES.create("front", client_budget=50).apply(before, 7)
    assert written.names.tolist() == before.names.tolist()
    np.testing.assert_array_equal(written.sizes, expected.traces.sizes)
    np.testing.assert_allclose(written.times, expected.traces.times, atol=1e-6)
    about = json.loads((tmp_path / "on/telltrace.json").read_text())
    assert about["seed"] == 7 and about["settings"]["server_budget"] == 1700
    assert about["bandwidth_overhead"] == expected.bandwidth_overhead
    assert f"{expected.bandwidth_overhead:+,.0%}" in result.stdout


@pytest.mark.parametrize(("to", "name"), [("wflib", "on.npz"), ("maybenot", "on")])
def test_other_formats_hold_the_same_packets(sites, tmp_path, to, name):
    run(sites, "--defense", "tamaraw", "--to", to, "-o", tmp_path / name)
    expected = DEFENSES.create("tamaraw").apply(datasets.load(sites)).traces
    np.testing.assert_array_equal(datasets.load(tmp_path / name).sizes > 0, expected.sizes > 0)


def test_a_sweep_or_the_input_as_output_is_refused(sites, tmp_path):
    before = datasets.load(sites).digest()
    with pytest.raises(UserError, match="one output holds one"):
        run(sites, "--defense", "padding:probability=0.5,1", "-o", tmp_path / "on")
    with pytest.raises(UserError):
        run(sites, "--defense", "padding", "-o", sites)
    assert datasets.load(sites).digest() == before and not (tmp_path / "on").exists()
