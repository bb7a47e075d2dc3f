import csv
import hashlib
import json
import subprocess
import sys

import numpy as np
import pytest
from attacked_images import attacked, clean
from image_files import MARKUP, mixed_uploads, rows, save, telltrace

from attack_attribution.scanning import scan, scan_batch, scan_files
from forensic_core.errors import UserError


@pytest.fixture
def folder(tmp_path):
    return mixed_uploads(tmp_path)


def test_bad_files_get_their_own_rows_and_the_rest_go_on(folder, notes):
    (folder / "empty").mkdir()
    assert telltrace("scan", folder / "empty").exit_code == 1
    found = rows("scan", folder / "absent.png", folder / "empty", folder)
    assert {name: row.get("verdict") for name, row in found.items()} == {
        **dict.fromkeys(["absent.png", "empty", "broken.jpg"]),
        **{MARKUP: "adversarial", "clean.PNG": "clean", "small.bmp": "inconclusive"},
    }
    assert list(found["broken.jpg"]) == ["path", "error"]
    assert list(found[MARKUP]["intervals"]) == ["epsilon", "step_size", "steps"]
    assert found[MARKUP]["sha256"] == hashlib.sha256((folder / MARKUP).read_bytes()).hexdigest()
    assert [found[name]["group"] for name in (MARKUP, "clean.PNG", "small.bmp")] == [1, 1, None]
    assert notes[-1].startswith("Skipped 2") and "notes.txt" in notes[-1]


def test_every_lossless_container_gives_the_same_verdict(tmp_path):
    for suffix in ("png", "tif", "bmp", "webp"):
        save(tmp_path / f"a.{suffix}", attacked(), lossless=True)
    np.savez(tmp_path / "a.npz", np.stack([attacked().transpose(2, 0, 1) / 255] * 2))
    result = telltrace("scan", tmp_path, "--format", "csv")
    table = list(csv.DictReader(result.stdout.splitlines()))
    assert (result.exit_code, len(table)) == (0, 6)
    assert len({str(row | {"path": "", "sha256": "", "scale": ""}) for row in table}) == 1


def test_check_has_a_status_of_its_own(folder):
    names = [".", "broken.jpg", "clean.PNG"]
    assert [telltrace("scan", folder / name, "--check").exit_code for name in names] == [3, 1, 0]


def test_a_check_fails_if_a_skipped_array_may_hold_images(tmp_path):
    np.savez(tmp_path / "labelled.npz", x=clean(), y=np.arange(1000))
    np.savez(tmp_path / "flattened.npz", x=clean(), y=attacked(8).ravel())
    paths = tmp_path / "labelled.npz", tmp_path / "flattened.npz"
    assert [telltrace("scan", path, "--check").exit_code for path in paths] == [0, 1]


def test_a_normalised_array_gets_the_verdict_of_its_pixels_and_names_its_scale(tmp_path):
    np.save(tmp_path / "a.npy", (attacked(8) / 255 - [0.485, 0.456, 0.406]) / [0.229, 0.224, 0.225])
    found = rows("scan", tmp_path)["a.npy"]
    assert (found["scale"], found["epsilon"]) == ("imagenet", scan(attacked(8)).epsilon)
    stated = rows("scan", tmp_path, "--scale", "-3..3")["a.npy"]
    assert stated["scale"] == "-3..3"


def test_a_wrong_rate_is_one_error(folder):
    with pytest.raises(UserError, match="fpr"):
        telltrace("scan", folder, "--fpr", 5)


def test_in_python_a_string_is_one_path(folder):
    found = {finding.path.name: finding.verdict for finding in scan_files(str(folder))}
    assert len(found) == 4
    assert scan((folder / MARKUP).read_bytes()) == found[MARKUP]
    assert scan_batch(np.stack([attacked(8), clean()])) == [found[MARKUP], found["clean.PNG"]]


@pytest.mark.parametrize("name", ["clean.PNG", "mine.html"])
def test_a_report_replaces_nothing_of_the_users(folder, name):
    (folder / name).write_text("mine")
    with pytest.raises(UserError, match=name):
        telltrace("scan", folder, "--report", folder / name)
    assert (folder / name).read_text() == "mine"


def test_a_report_is_written_though_nobody_reads_the_rows(tmp_path):
    np.save(tmp_path / "a.npy", np.zeros((3, 8, 8, 3), np.uint8))
    command = [sys.executable, "-c", "from telltrace.app import main; main()", "image", "scan"]
    options = ["--format", "json", "--report", tmp_path / "r.html"]
    with subprocess.Popen([*command, tmp_path, *options], stdout=subprocess.PIPE) as process:
        process.stdout.close()
    assert process.returncode == 0
    assert "a.npy[2]" in (tmp_path / "r.html").read_text()


def test_a_cluster_gives_the_same_rows(folder, dask_cluster, monkeypatch):
    monkeypatch.chdir(folder)
    local = rows("scan", ".")
    address = dask_cluster.scheduler_address
    assert rows("scan", ".", "--cluster", address) == local


def test_evaluating_on_ones_own_images(tmp_path):
    sets = tmp_path / "clean.npy", tmp_path / "attacked.npy"
    np.save(sets[0], [clean(), clean()])
    np.save(sets[1], [attacked(8), attacked(8), attacked(8), clean()])
    found = json.loads(telltrace("evaluate", *sets, "--format", "json").stdout)
    names = ["auroc", "tpr_at_1_fpr", "caught", "cleared", "false_alarms", "n_clean", "n_attacked"]
    assert [found[name] for name in names] == [0.875, 0.75, 0.75, 0.25, 0, 2, 4]
    assert (found["curve"]["tpr"][0], found["curve"]["tpr"][-1]) == (0.75, 1)
    assert "0.875" in telltrace("evaluate", *sets, "--report", tmp_path / "r.html").stdout
    assert "0.875" in (tmp_path / "r.html").read_text()
    with pytest.raises(UserError, match="No attacked image"):
        telltrace("evaluate", sets[0], tmp_path / "absent")
    with pytest.raises(UserError, match="both clean and attacked"):
        telltrace("evaluate", tmp_path, sets[1])
