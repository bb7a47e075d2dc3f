import csv
import json
from pathlib import Path

import numpy as np
import pytest
from attacked_images import attacked, clean
from PIL import Image
from toy_images import VICTIM
from typer.testing import CliRunner

from attack_attribution import victims
from attack_attribution.attacks import Attack, Attacker
from attack_attribution.images import photos
from attack_attribution.scanning import load_scanner, scan
from forensic_core.errors import UserError
from telltrace.app import app

MARKUP = "<img src=x onerror=alert(1)>.png"


def telltrace(*arguments):
    return CliRunner().invoke(app, ["image", *map(str, arguments)], catch_exceptions=False)


def rows(result):
    return {Path(row["path"]).name: row for row in map(json.loads, result.stdout.splitlines())}


@pytest.fixture
def folder(tmp_path):
    Image.fromarray(attacked()).save(tmp_path / MARKUP)
    Image.fromarray(clean()).save(tmp_path / "clean.PNG")
    Image.fromarray(clean()[:20]).save(tmp_path / "small.bmp")
    (tmp_path / "broken.jpg").write_text("no image")
    (tmp_path / "notes.txt").write_text("passed over")
    return tmp_path


def test_bad_files_get_their_own_rows_and_the_rest_go_on(folder):
    (folder / "empty").mkdir()
    result = telltrace("scan", folder / "absent.png", folder / "empty", folder, "--format", "json")
    found = rows(result)
    assert result.exit_code == 1
    assert {name: row.get("verdict") for name, row in found.items()} == {
        **dict.fromkeys(["absent.png", "empty", "broken.jpg"]),
        **{MARKUP: "adversarial", "clean.PNG": "clean", "small.bmp": "inconclusive"},
    }
    assert list(found["broken.jpg"]) == ["path", "error"]
    assert "no images" in found["empty"]["error"]
    assert list(found[MARKUP]["intervals"]) == ["epsilon", "step_size", "steps"]


def test_every_lossless_container_gives_the_same_row(tmp_path):
    for suffix in ("png", "tif", "bmp", "webp"):
        Image.fromarray(attacked()).save(tmp_path / f"a.{suffix}", lossless=True)
    np.save(tmp_path / "a.npy", attacked().transpose(2, 0, 1) / 255)
    result = telltrace("scan", tmp_path, "--format", "csv")
    _, *table = csv.reader(result.stdout.splitlines())
    assert result.exit_code == 0
    assert len(table) == 5
    assert len({tuple(row[1:]) for row in table}) == 1


def test_the_report_in_a_browser(folder, browser):
    telltrace("scan", folder, "--report", folder / "report.html")
    page, requests = browser.new_page(), []
    page.on("request", lambda request: requests.append(request.url))
    page.goto((folder / "report.html").as_uri())
    assert page.inner_text("#summary") == "1 adversarial, 1 inconclusive, 1 clean, 1 unreadable"
    assert [url for url in requests if not url.startswith("data:")] == [page.url]
    assert page.evaluate("[...document.images].map(image => image.naturalWidth)") == [160] * 7
    page.get_by_role("link", name=MARKUP).click()
    assert page.inner_text("section:target h3").endswith(MARKUP)


@pytest.mark.parametrize("arguments", [["scan", ".", "--report"], ["train", ".", "-o"]])
def test_an_output_never_replaces_a_photo(folder, arguments):
    before = (folder / "clean.PNG").read_bytes()
    with pytest.raises(UserError, match=r"clean\.PNG"):
        telltrace(*arguments, folder / "clean.PNG")
    assert (folder / "clean.PNG").read_bytes() == before


def test_a_cluster_gives_the_same_rows(folder, dask_cluster, monkeypatch):
    monkeypatch.chdir(folder)
    local = rows(telltrace("scan", ".", "--format", "json"))
    address = dask_cluster.scheduler_address
    assert rows(telltrace("scan", ".", "--format", "json", "--cluster", address)) == local


def test_training_makes_a_model_that_scan_takes(tmp_path):
    views = [photos.View(photo, 96).pixels() for photo in photos.samples()[1:4]]
    for index, photo in enumerate(photos.samples()[1:4]):
        Image.fromarray(photos.View(photo).pixels()).save(tmp_path / f"{index}.png")
    model = tmp_path / "own.safetensors"
    telltrace("train", tmp_path, "-o", model, "--victim", VICTIM, "--attacks", 8, "--examples", 600)
    assert load_scanner(model).names["victim"] == [VICTIM, "unknown"]
    assert len(rows(telltrace("scan", tmp_path, "--model", model, "--format", "json"))) == 3

    fgsm = Attack(family="fgsm", epsilon=8, step_size=8, steps=1, random_start=False)
    attacked = Attacker(victims.load(VICTIM), np.stack(views)).run(fgsm, [0] * 3, [0] * 3)
    for before, after in zip(views, attacked, strict=True):
        assert scan(before, model).probability < scan(after, model).probability
