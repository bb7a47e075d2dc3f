"""The shipped scanner's recipe, with toy victims and a few hundred tiles."""

from dataclasses import replace
from functools import partial

import pytest
from attacked_images import clean
from toy_images import VICTIM

from attack_attribution import recipe
from attack_attribution.corpus import dataset, sampling
from attack_attribution.images import debian, photos
from attack_attribution.scanning import trials
from forensic_core.errors import UserError

pytestmark = pytest.mark.slow


@pytest.fixture(autouse=True)
def toy_recipe(monkeypatch):
    samples, tiles = photos.samples(), replace(dataset.IMAGES, sides={64: 1})
    sets = {"div2k": photos.split(samples[:5]), "art": photos.split(samples[5:])}
    settings = {
        "photo_sets": lambda: sets,
        "generated": lambda source, side: source,
        "NAMED_VICTIMS": {VICTIM: 16},
        "OTHER_VICTIMS": {},
        "CALIBRATION_SHARE": 0.25,
        "TRUNK_TILES": 120,
        "SUBSETS": {
            name: replace(subset, tiles=20, mixture=tiles)
            for name, subset in recipe.SUBSETS.items()
        },
        "TRIALS": 20,
    }
    for name, value in settings.items():
        monkeypatch.setattr(recipe, name, value)
    monkeypatch.setattr(sampling, "STEPS", [2])
    monkeypatch.setattr(debian, "TRAINING", {})
    monkeypatch.setattr(trials, "run", partial(trials.run, mixture=tiles))


def test_a_second_build_resumes_and_gives_the_same_scanner(monkeypatch):
    first = recipe.build(leave_out=["pgd"])
    assert first.detector.answers["victim"] == [VICTIM, "unknown"]
    assert "fgsm" in first.detector.answers["family"]
    assert "pgd" not in first.detector.answers["family"]
    monkeypatch.delattr(dataset.PairDataset, "examples")
    assert recipe.build(leave_out=["pgd"]).scan(clean()) == first.scan(clean())


def test_a_name_to_leave_out_must_exist():
    with pytest.raises(UserError, match="momentun"):
        recipe.build(leave_out=["momentun"])
