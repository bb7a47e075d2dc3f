import base64
import io
from dataclasses import replace
from datetime import UTC, datetime

import numpy as np
import pytest
from attacked_images import clean
from image_files import MARKUP, mixed_uploads, telltrace
from PIL import Image

from attack_attribution.images.reading import Origin
from attack_attribution.scanning import Finding, Group, ModelVerdict, Verdict, report
from attack_attribution.scanning.pictures import draw, tinted

CUP = {"prediction": 967, "prediction_name": "espresso", "restored_prediction": 967}


def opened(browser, path):
    page, requests = browser.new_page(viewport={"width": 360, "height": 700}), []
    page.on("request", lambda request: requests.append(request.url))
    page.goto(path.as_uri())
    assert [url for url in requests if not url.startswith("data:")] == [page.url]
    assert page.evaluate("[...document.images].every(image => image.naturalWidth)")
    for width in (1280, 800, 360):
        page.set_viewport_size({"width": width, "height": 700})
        assert not page.locator("html").evaluate("page => page.scrollWidth > page.clientWidth")
    return page


def written(path, findings, **scan):
    page = report.Report(path)
    for finding in findings:
        page.add(finding)
    page.write(**scan)
    return path


@pytest.mark.slow
def test_the_report_of_a_plain_scan(tmp_path, browser):
    mixed_uploads(tmp_path)
    for _ in range(2):  # it replaces its own
        telltrace("scan", tmp_path, "--report", tmp_path / "r.html")
    page = opened(browser, tmp_path / "r.html")
    assert page.inner_text("#summary") == "1 adversarial, 1 inconclusive, 1 clean, 1 unreadable"
    assert page.inner_text("#skipped").startswith("Skipped 2: 2 not an image")
    assert str(datetime.now(UTC).year) in page.inner_text("time")
    assert page.inner_text("article h4").endswith(MARKUP)
    assert "2 images that share one source photo" in page.inner_text("#group-1")
    assert "FGSM, one step" in page.inner_text(".attack")
    assert page.locator("figure[class^=map]").count() == page.locator(".map-pixels").count() == 1
    assert "not a picture" in page.inner_text("#error + table")


@pytest.mark.slow
def test_the_report_with_a_model_says_what_decided_and_what_was_not_recovered(tmp_path, browser):
    group = Group(1, ("source",), 3)
    pictures = replace(draw(clean()), maps={"classifier": tinted(clean(), np.ones((2, 2)))})
    stuck = ModelVerdict("adversarial", victim="resnet50", p_value=0.004, **CUP)
    stuck = replace(stuck, evidence=("classifier",), own_network="cannot tell")
    mended = replace(stuck, p_value=1e-9, restored_prediction=7, target=967, own_network="yes")
    findings = [
        Finding(Origin("stuck.png"), stuck, pictures=pictures, group=group),
        Finding(Origin("alone.png"), replace(stuck, p_value=0.001), pictures=pictures),
        Finding(Origin("mended.png"), mended, group=group, repaired="out/m.png", recovered=True),
        Finding(Origin("own.png"), ModelVerdict("clean", p_value=0.5, prediction=7), group=group),
    ]
    page = opened(browser, written(tmp_path / "r.html", findings, classifier="resnet18"))
    assert page.locator("article h4").all_inner_texts() == ["mended.png", "stuck.png", "alone.png"]
    first, second, _ = page.locator("article").all_inner_texts()
    assert all(x in first for x in ("undone, it says class 7", "this very model", "came back"))
    assert "resnet50" not in first
    assert all(x in second for x in ("not recovered", "For own.png", "small edits change"))
    assert "not an attack on this model" in page.inner_text("#overview")
    assert page.locator(".map-pixels").count() == 0
    answer, picture = (
        page.locator(x).nth(n).bounding_box() for x, n in [(".answer", 1), ("img", 0)]
    )
    assert answer["y"] < picture["y"]


@pytest.mark.parametrize(
    ("finding", "said"),
    [
        (Finding(Origin("a"), error="It is damaged."), "1 could not be read"),
        (Finding(Origin("a"), Verdict("clean", p_value=0.4)), "No attack was found in 1 image."),
        (Finding(Origin("a"), Verdict("inconclusive", reason="Too small.")), "Too small."),
        (
            Finding(Origin("a"), ModelVerdict("adversarial", p_value=0, evidence=("classifier",))),
            "embedding",
        ),
    ],
)
def test_a_report_of_one_outcome(finding, said, tmp_path):
    assert said in written(tmp_path / "r.html", [finding]).read_text()


def test_a_very_large_scan_keeps_the_strongest_and_counts_the_rest(tmp_path, monkeypatch):
    monkeypatch.setattr(report, "MOST_LISTED", 400)
    pictures = draw(clean()[:8, :8])
    verdicts = [Verdict("adversarial", p_value=0.01 - x / 1e5) for x in range(1000)]
    verdicts += [Verdict("clean", p_value=0.5)] * 19_000
    findings = (Finding(Origin(f"{n}.png"), x, pictures=pictures) for n, x in enumerate(verdicts))
    page = written(tmp_path / "r.html", findings).read_text()
    assert page.count("<img") == report.MOST_QUEUED + report.MOST_PREVIEWS
    assert page.index("<h4>999.png") < page.index("<h4>700.png") < page.index(">699.png")
    assert all(x in page for x in ("about 200 would be", "600 more of", "18,600 more of"))


def warmth(heat):
    """By how much red passes blue, at most, in the heat map of a grey image."""
    uri = tinted(np.full((90, 90, 3), 99.5, np.float32), heat)
    shown = np.array(Image.open(io.BytesIO(base64.b64decode(uri.split(",")[1]))), int)
    return (shown[..., 0] - shown[..., 2]).max()


def test_the_heat_map_is_warm_only_from_the_alarm_up_however_small_the_spot():
    heat = np.full((400, 400), 0.499)
    assert warmth(heat) < 0
    heat[201, 7] = 0.5
    assert warmth(heat) > 100


def test_the_residual_is_cut_around_the_hottest_cell():
    heat = np.zeros((5, 10))
    heat[2, 9] = 1
    assert draw(np.zeros((500, 1000, 3), np.uint8), heat).cut == (872, 186, 128, 128)
