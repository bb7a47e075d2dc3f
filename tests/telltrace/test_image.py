from dataclasses import replace

import numpy as np
import pytest
from image_files import rows, telltrace
from PIL import Image
from toy_images import VICTIM

from attack_attribution import training, victims
from attack_attribution.attacks import Attack, Attacker
from attack_attribution.images import photos
from attack_attribution.scanning import load_scanner, scan, trials
from forensic_core.errors import UserError


def striped(pixels):
    """The benign pattern of one camera, which the shipped scanner takes for an attack."""
    stripes = np.indices(pixels.shape[:2]).sum(axis=0) // 4 % 2 * 2 - 1
    return (pixels + 4 * stripes[..., None]).clip(0, 255).astype(np.uint8)


def checkered(pixels):
    """An attack of one's own, which the shipped scanner misses."""
    pattern = np.random.default_rng(0).choice([-6, 6], (8, 8, 3))
    return (pixels + np.tile(pattern, (12, 12, 1))).clip(0, 255).astype(np.uint8)


def test_training_never_replaces_a_photo(tmp_path):
    Image.new("RGB", (8, 8)).save(tmp_path / "clean.png")
    with pytest.raises(UserError, match=r"clean\.png"):
        telltrace("train", tmp_path, "-o", tmp_path / "clean.png")


def patterned(folder, count):
    folder.mkdir(exist_ok=True)
    for index in range(count):
        view = photos.View(photos.samples()[index % 10], 64, 6 * index, 3 * index, resize=320)
        Image.fromarray(striped(view.pixels())).save(folder / f"{index}.png")
    return folder


def test_calibrating_says_how_many_images_it_needs(tmp_path):
    with pytest.raises(UserError, match=r"at least 20 .* got 3\. Add more: 99 certify"):
        telltrace("calibrate", patterned(tmp_path, 3), "-o", tmp_path / "own.safetensors")


@pytest.mark.slow
def test_calibrating_ends_the_false_alarms_on_ones_own_images(tmp_path, monkeypatch, notes):
    monkeypatch.setattr(training, "OWN_TRIALS", 30)
    monkeypatch.setattr(trials, "PLAIN", replace(trials.PLAIN, sides={64: 1}))
    model = tmp_path / "own.safetensors"
    telltrace("calibrate", patterned(tmp_path / "own", 30), "-o", model)
    assert "needs 99 images" in " ".join(notes)
    new = [striped(photos.View(x, 64, 20, 150, resize=256).pixels()) for x in photos.samples()]
    before, after = ([scan(x, each).verdict for x in new] for each in (None, model))
    assert before.count("adversarial") >= 5 and after.count("adversarial") <= 1


@pytest.mark.slow
def test_training_makes_a_model_that_scan_takes(tmp_path, tmp_path_factory):
    views = [photos.View(photo, 96).pixels() for photo in photos.samples()[1:4]]
    for index, photo in enumerate(photos.samples()[1:4]):
        Image.fromarray(photos.View(photo).pixels()).save(tmp_path / f"{index}.png")
    model = tmp_path / "own.safetensors"
    own = tmp_path_factory.mktemp("own")
    for index, view in enumerate(views):
        Image.fromarray(checkered(view)).save(own / f"{index}.png")
    options = ["--victim", VICTIM, "--attacks", 8, "--examples", 600, "--attacked", own]
    telltrace("train", tmp_path, "-o", model, *options)
    assert load_scanner(model).detector.answers["victim"] == [VICTIM, "unknown"]
    found = rows("scan", tmp_path, "--model", model)
    assert set(found) == {"0.png", "1.png", "2.png"}  # and no row for the model's weights

    unseen = checkered(photos.View(photos.samples()[8], 96).pixels())
    assert scan(unseen, model).p_value < min(0.1, scan(unseen).p_value)

    fgsm = Attack(family="fgsm", epsilon=8, step_size=8, steps=1, random_start=False)
    attacked = Attacker(victims.load(VICTIM), np.stack(views)).run(fgsm, [0] * 3, [0] * 3)
    for before, after in zip(views, attacked, strict=True):
        assert scan(before, model).probability < scan(after, model).probability
