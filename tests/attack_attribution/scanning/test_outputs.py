import os
import shutil
import zipfile
from itertools import islice
from pathlib import Path

import numpy as np
import pytest
import toy_images
from attacked_images import attacked, clean
from image_files import save, telltrace
from PIL import Image

from attack_attribution import scan, scan_files
from attack_attribution.scanning import files
from attack_attribution.scanning.examining import Examiner
from forensic_core.errors import UserError


def contents(folder):
    return {str(x): x.read_bytes() for x in Path(folder).rglob("*") if x.is_file()}


@pytest.fixture(autouse=True)
def uploads(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    save("in/cats/bad one.png", attacked(8))
    save("in/good.png", clean())
    Path("in/broken.jpg").write_text("no image")


def test_copies_keep_their_names_and_replace_nothing():
    save("more/cats/bad one.png", attacked(12))
    with zipfile.ZipFile("set.zip", "w") as archive:
        archive.writestr("a/../../../in/good.png", Path("in/cats/bad one.png").read_bytes())
    np.save("batch.npy", [clean(), attacked(8)])
    before, inputs = contents("in"), ["in", "more", "set.zip", "batch.npy"]
    for _ in range(2):
        written = [x.repaired for x in scan_files(inputs, repair="out", group=False) if x.repaired]
    assert written == [
        *("out/cats/bad one.png", "out/cats/bad one-2.png"),
        *("out/set.zip#a/_/_/_/in/good.png", "out/batch.npy[1].png"),
    ]
    assert (contents("in"), set(contents("out"))) == (before, set(written))
    assert scan(written[0]).verdict != "adversarial"
    with pytest.raises(UserError, match="outside"):
        scan_files("in", repair="in/mended")


def test_a_copy_says_when_the_answer_did_not_come_back():
    (finding,) = scan_files("in/cats", classifier=toy_images.BLIND, repair="out")
    assert (finding.repaired, finding.recovered) == ("out/bad one.png", False)


def test_lists_hold_each_readable_picture_once(notes):
    save("in/clip.png", clean(), save_all=True, append_images=[Image.fromarray(attacked(8))])
    save("in/x\n/etc.png", attacked(8))
    telltrace("scan", "in", "--keep", "keep.txt", "--drop", "drop.txt", "--no-group")
    assert Path("keep.txt").read_text() == "in/good.png\n"
    assert Path("drop.txt").read_text() == "in/cats/bad one.png\nin/clip.png\n"
    assert any(note.startswith("2 are in neither list") for note in notes)
    telltrace("scan", "in", "--drop", "drop.txt", "-0", "--no-group")
    assert Path("drop.txt").read_text().split("\0")[2:] == ["in/x\n/etc.png", ""]


@pytest.mark.parametrize("name", ["in/good.png", "labels.txt", "in"])
def test_a_list_replaces_nothing_of_the_users(name):
    Path("labels.txt").write_text("cat\n")
    with pytest.raises(UserError, match="exists"):
        telltrace("scan", "in", "--keep", name)


@pytest.fixture
def examined(monkeypatch):
    calls, examine = [], Examiner.examine
    monkeypatch.setattr(Examiner, "examine", lambda *x: calls.append(1) or examine(*x))
    monkeypatch.setattr(files, "JOB_IMAGES", 1)
    return calls


def test_a_resumed_scan_gives_every_finding_and_scans_only_what_is_new(examined):
    settings = {"classifier": toy_images.VICTIM, "pictures": True, "repair": "out"}
    whole = list(scan_files("in", **settings))
    interrupted = scan_files("in", resume="progress", **settings)
    list(islice(interrupted, 2))
    interrupted.close()
    examined.clear()
    assert (list(scan_files("in", resume="progress", **settings)), len(examined)) == (whole, 1)
    save("in/good.png", attacked(12))
    outcomes = [x.outcome for x in scan_files("in", resume="progress", **settings)]
    assert (outcomes, len(examined)) == (["error", "adversarial", "adversarial"], 2)


def test_progress_is_refused_for_other_settings_and_replaces_no_file():
    scan_files("in", resume="progress", classifier=toy_images.victim())
    with pytest.raises(UserError, match="another `fpr`"):
        scan_files("in", resume="progress", classifier=toy_images.victim(), fpr=0.1)
    with pytest.raises(UserError, match="another `classifier`"):
        scan_files("in", resume="progress", classifier=toy_images.blind())
    with pytest.raises(UserError, match="cannot be read as the progress"):
        scan_files("in", resume="in/good.png")


def test_progress_of_version_1_opens(samples, examined, notes):
    shutil.copytree(samples / "progress_v1", "sample")
    os.chdir("sample")
    (finding,) = scan_files("image.png", resume="progress.sqlite")
    assert (finding.outcome, finding.verdict.attack, examined) == ("adversarial", "fgsm", [])
    assert "another release" in notes[0]
    with pytest.raises(UserError, match="another `model`"):  # from now on, scanners are compared
        scan_files("image.png", samples / "scanner_v2.safetensors", resume="progress.sqlite")
