import numpy as np
import pytest

from forensic_core.errors import UserError
from forensic_core.predictions import UNMONITORED
from traffic_fingerprinting.attacks import ATTACKS
from traffic_fingerprinting.datasets import splits
from traffic_fingerprinting.lab import embedded
from traffic_fingerprinting.lab.record import TUNNELS


@pytest.mark.parametrize("tunnel", TUNNELS)
def test_each_tunnel_has_thirty_pages_of_twenty_visits(tunnel):
    traces = embedded.load(tunnel)
    others = traces.labels == UNMONITORED
    assert np.unique(traces.labels[~others], return_counts=True)[1].tolist() == [20] * 30
    assert others.sum() == (300 if tunnel == "shadowsocks" else 0)
    assert traces.lengths.all() and np.abs(traces.sizes).max() <= 1460


@pytest.mark.parametrize("tunnel", TUNNELS)
def test_total_bytes_tell_something_but_not_all(tunnel):
    (split,) = splits(f"lab_{tunnel}")
    attack = ATTACKS.create("total_bytes").fit(split.train, split.train.labels)
    assert 0.2 < np.mean(attack.predict(split.test) == split.test.labels) < 0.7


def test_packing_loses_nothing_and_a_newer_version_is_refused(tmp_path, monkeypatch):
    traces = embedded.load("ssh").take([0, 1, 599])
    embedded.pack(traces, tmp_path / "set.npz")
    assert embedded.unpack(tmp_path / "set.npz").digest() == traces.digest()
    monkeypatch.setattr(embedded, "VERSION", 0)
    with pytest.raises(UserError, match="Upgrade"):
        embedded.unpack(tmp_path / "set.npz")


@pytest.mark.parametrize("tunnel", embedded.TWO_TABS)
def test_two_tabs_load_two_of_the_same_pages(tunnel):
    pages, label_sets = set(embedded.load(tunnel).labels), embedded.load_two_tabs(tunnel).label_sets
    assert [len(pages.intersection(tabs)) for tabs in label_sets] == [2] * 80
