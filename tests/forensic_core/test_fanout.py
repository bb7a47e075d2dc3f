import os
import signal
import socket
import subprocess
import sys
import time

import psutil
import pytest

from forensic_core import fanout
from forensic_core.errors import UserError


@pytest.mark.slow
def test_a_cluster_gives_local_results_though_a_worker_is_killed(dask_cluster, tmp_path):
    def square(number):
        if number == 7 and not (tmp_path / "killed").exists():
            (tmp_path / "killed").touch()
            os.kill(os.getpid(), signal.SIGKILL)
        return number**2, os.getpid()

    with fanout.cluster(dask_cluster.scheduler_address):
        squares, workers = zip(*fanout.fan_out(square, range(20)), strict=True)
    assert (tmp_path / "killed").exists()
    assert os.getpid() not in workers
    assert list(squares) == list(fanout.fan_out(lambda number: number**2, range(20), workers=2))


def test_an_absent_scheduler_is_named(monkeypatch):
    monkeypatch.setattr(fanout, "CONNECT_SECONDS", 0.2)
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        address = f"tcp://127.0.0.1:{closed.getsockname()[1]}"
        with pytest.raises(UserError, match="No Dask scheduler"), fanout.cluster(address):
            pass


@pytest.mark.slow
def test_stopped_workers_are_replaced_by_new_ones():
    before = set(fanout.fan_out(lambda _: os.getpid(), range(4), workers=2))
    fanout.stop_workers()
    assert not any(map(psutil.pid_exists, before))
    assert len(list(fanout.fan_out(abs, range(4), workers=2))) == 4


def test_workers_end_when_their_parent_is_killed_outright():
    script = (
        "import time; from forensic_core.fanout import fan_out\n"
        "list(fan_out(lambda _: (print(flush=True), time.sleep(90)), range(2), workers=2))"
    )
    with subprocess.Popen([sys.executable, "-c", script], stdout=subprocess.PIPE) as parent:
        parent.stdout.readline()
        parent.kill()
        parent.communicate(timeout=60)  # the pipe stays open while any worker lives


@pytest.mark.slow
def test_a_worker_that_grows_is_replaced_quietly(recwarn):
    def grow(number):
        sys.held = b"x" * 350_000_000 if number >= 4 else b""
        time.sleep(0.6)  # joblib looks at a worker's memory once a second
        return os.getpid()

    workers = list(fanout.fan_out(grow, range(12), workers=2))
    assert len(workers) == 12
    assert len(set(workers)) > 2
    assert not recwarn.list
