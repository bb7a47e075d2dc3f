import json
import os
import random
import shutil
import subprocess
import sys
import time
from pathlib import Path

import psutil
import pytest

from forensic_core.errors import UserError
from traffic_fingerprinting.identification import identify, train
from traffic_fingerprinting.lab.record import TUNNELS, record, require_programs

RECORD = "traffic_fingerprinting.lab.record"


@pytest.fixture
def pages(tmp_path):
    folder = tmp_path / "my pages"
    folder.mkdir()
    for name, size in (("light", 2000), ("heavy", 150_000)):
        noise = random.Random(0).randbytes(size).hex()
        (folder / f"{name}.html").write_text(f"<h1>{name}</h1><!--{noise}-->")
    return folder


@pytest.fixture
def no_programs_needed(monkeypatch):
    monkeypatch.setattr(f"{RECORD}.require_programs", lambda tunnels: None)


@pytest.fixture
def lab():
    if os.environ.get("CI"):
        return
    if sys.platform != "linux" or os.geteuid() != 0:
        pytest.skip("needs root on Linux")
    try:
        require_programs(TUNNELS)
    except UserError as missing:
        pytest.skip(str(missing))


def wait_for(condition):
    for _ in range(3000):
        if condition():
            return
        time.sleep(0.1)
    pytest.fail("waited five minutes")


@pytest.mark.slow
def test_a_killed_recording_leaves_nothing_running_resumes_and_is_identified(lab, pages, tmp_path):
    output = tmp_path / "recording"
    script = "import sys, telltrace.app; sys.exit(telltrace.app.main())"
    arguments = ["traffic", "record", pages, "-o", output, "--visits", "3"]
    recorder = psutil.Popen([sys.executable, "-c", script, *arguments])
    try:
        wait_for(lambda: recorder.poll() is not None or any(output.glob("*/*/*.pcap")))
        inside = recorder.children(recursive=True)
        nginx = next(process for process in inside if name_of(process) == "nginx")
        for process in (nginx, *(p for p in inside if name_of(p) == "ss-local")):
            routes = Path(f"/proc/{process.pid}/net/route").read_text().splitlines()[1:]
            assert [route.split()[2:4] for route in routes] == [["00000000", "0001"]] * 3
            assert all(route.startswith(("near", "far")) for route in routes)
    finally:
        recorder.kill()
        recorder.wait()
    wait_for(lambda: not any(map(is_alive, inside)))

    kept = {path: path.read_bytes() for path in output.glob("*/*/*.pcap")}
    assert record(pages, output, visits=3) == 18 - len(kept) > 0
    assert all(path.read_bytes() == content for path, content in kept.items())

    for tunnel in TUNNELS:
        unseen = shutil.move(output / tunnel / "heavy.html/002.pcap", tmp_path / f"{tunnel}.pcap")
        # Five traces are too few for the default attack to tell the page from the conditions.
        model = train(output / tunnel, tmp_path / "model", "total_bytes")
        rows = identify(model, [unseen], fpr=1, whole=True)  # such a rate names any part
        assert [row["label"] for row in rows] == ["heavy.html"]


def name_of(process):
    """None for one that has ended, as a browser's do between any two looks."""
    try:
        return process.name()
    except psutil.NoSuchProcess:
        return None


def is_alive(process):
    try:
        return process.status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False


def test_another_system_is_refused_before_anything_of_linux_is_imported():
    script = (
        "import sys; sys.modules['fcntl'] = None\n"
        "from traffic_fingerprinting.lab.record import record\n"
        "sys.platform = 'win32'; record('pages', 'out')"
    )
    done = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert done.stderr.endswith("so it needs Linux.\n")


def test_missing_programs_are_named_with_their_packages(pages, tmp_path, monkeypatch):
    monkeypatch.setattr(f"{RECORD}.SEARCH_PATH", str(tmp_path))
    with pytest.raises(UserError, match=r"ss-local.*apt install .*shadowsocks-libev"):
        record(pages, tmp_path / "out")
    assert not (tmp_path / "out").exists()


def test_only_the_same_recording_is_continued(no_programs_needed, pages, tmp_path, samples):
    output = tmp_path / "out"
    output.mkdir()
    manifest = Path(shutil.copy(samples / "lab_recording_v1.json", output / "lab.json"))
    assert record(pages, output, visits=0) == 0
    with pytest.raises(UserError, match="other pages"):
        record(pages, output, sites=1)
    manifest.write_text(json.dumps({"version": 2}))
    with pytest.raises(UserError, match="Upgrade"):
        record(pages, output)
    with pytest.raises(UserError, match="no recording"):
        record(pages, pages)
