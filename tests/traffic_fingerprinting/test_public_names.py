import subprocess
import sys

import pytest

import traffic_fingerprinting


@pytest.mark.parametrize("name", traffic_fingerprinting.__all__)
def test_every_listed_name_exists(name):
    assert getattr(traffic_fingerprinting, name).__doc__


def test_importing_the_package_loads_nothing_heavy():
    script = "import sys, traffic_fingerprinting; print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", script], text=True).split()
    assert not {"numpy", "numba", "torch", "sklearn"} & set(loaded)
