import json

import numpy as np
import pytest
from page_loads import page_loads

from experiments import paths
from experiments.bench import __main__ as bench
from experiments.bench import captures, traffic
from forensic_core.errors import UserError
from traffic_fingerprinting.capture.reading import CaptureReader
from traffic_fingerprinting.datasets import TraceSplit


@pytest.mark.slow
def test_benchmarks_of_both_halves_run_at_toy_size_and_are_published(tmp_path, monkeypatch):
    split = TraceSplit(page_loads(4, 4), page_loads(4, 2, seed=1))
    monkeypatch.setattr(traffic, "closed_split", lambda name: ("toy pages", split))
    monkeypatch.setattr(paths, "RESULTS", tmp_path)
    bench.main(["baselines", "cooccurrence"], publish=True)
    forest, _ = json.loads((tmp_path / "records" / "bench" / "baselines.json").read_text())
    page = (tmp_path / "benchmarks.md").read_text()
    assert f"| {forest['theirs'] / forest['ours']:.2f} |  | Accuracy 100.0%; theirs 100.0%." in page
    assert "The same answer for 8;" in page and "Equal counts on 10 of 10" in page


def test_the_benchmarks_capture_reads_back_as_it_was_written(tmp_path):
    sizes, times, flows = captures._downloads(300)
    captures.write_capture(tmp_path / "toy.pcap", sizes, times, flows)
    trace = CaptureReader().read(tmp_path / "toy.pcap").trace
    np.testing.assert_array_equal(trace.sizes, sizes)
    np.testing.assert_allclose(trace.times, times, atol=1e-6)


def test_each_benchmark_has_a_record_and_an_unknown_one_is_refused():
    assert {path.stem for path in paths.RESULTS.glob("records/bench/*")} == set(bench.benchmarks())
    with pytest.raises(UserError, match="captures"):
        bench.main(["capture"])
