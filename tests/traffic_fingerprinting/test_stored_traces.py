"""Each format that holds traces, as a release wrote it."""

import numpy as np
import pytest
from page_loads import packets_of

from forensic_core.errors import UserError
from traffic_fingerprinting import datasets
from traffic_fingerprinting.lab import embedded

SIZES = [[517, -1448, -1448, -90, 64], [517, -800, 64, -31], [300, -700, 20, -5]]
TIMES = np.concatenate([np.arange(len(sizes)) / 100 for sizes in SIZES])
PAGES = ["heavy.html", "light.html", "unmonitored"]


@pytest.mark.parametrize(
    ("name", "load", "labels"),
    [
        ("recording/tls", datasets.load, PAGES),
        ("converted", datasets.load, PAGES),
        ("maybenot", datasets.load, PAGES),
        ("embedded.npz", embedded.unpack, PAGES),
        ("wang", datasets.load, ["0", "1", "unmonitored"]),
    ],
)
def test_stored_traces_open_whole(samples, notes, name, load, labels):
    traces = load(samples / "traces_v1" / name)
    found = zip(traces.labels.tolist(), packets_of(traces), strict=True)
    assert dict(found) == dict(zip(labels, SIZES, strict=True))
    assert traces[np.argsort(traces.labels)].times == pytest.approx(TIMES)
    assert not notes


@pytest.mark.parametrize(("name", "labels"), [("wflib", ["0", "1", "2"]), ("defended", PAGES)])
def test_a_stored_npz_opens_whole(samples, name, labels):
    traces = datasets.load(samples / "traces_v1" / f"{name}.npz")
    assert packets_of(traces) == [np.sign(sizes).tolist() for sizes in SIZES]
    assert traces.labels.tolist() == labels
    assert traces.times == pytest.approx(TIMES, abs=1e-6)


def test_a_recordings_tunnels_are_not_taken_for_sites(samples):
    with pytest.raises(UserError, match="one tunnel"):
        datasets.load(samples / "traces_v1" / "recording")


def test_stored_exports_keep_their_sites_and_units(samples):
    escaped, frames = (datasets.load(samples / "traces_v1" / n) for n in ("escaped", "frames"))
    assert escaped.labels.tolist() == ["a.org:8443", "b.org"]
    assert (frames.unit, frames.sizes.tolist()) == ("frame", [583, -1514])
