"""The shipped weights, which are also the saved sample of their format."""

import subprocess
import sys

import numpy as np
import pytest
from attacked_images import attacked, clean
from PIL import Image

from attack_attribution.recipe.harmless import saved_as
from attack_attribution.scanning import estimates, load_scanner, pooling, scan
from attack_attribution.scanning.files import SHIPPED


def test_the_weights_are_small():
    assert SHIPPED.stat().st_size < 5_000_000


@pytest.mark.parametrize("epsilon", [2, 8])
def test_an_attack_is_caught_named_and_measured(epsilon):
    found = scan(attacked(epsilon))
    assert (found.verdict, found.attack, found.steps) == ("adversarial", "fgsm", 1)
    assert found.victim in ("resnet50", "unknown")
    assert found.epsilon == pytest.approx(epsilon, rel=0.25)
    low, high = found.intervals["epsilon"]
    assert low < found.epsilon < high


@pytest.mark.parametrize("strength", [0, 2, 8])
def test_gaussian_noise_as_strong_as_an_attack_is_clean(strength):
    noise = strength * np.random.default_rng(0).normal(size=clean().shape)
    found = scan(Image.fromarray((clean() + noise).clip(0, 255).astype(np.uint8)))
    assert (found.verdict, found.attack, found.epsilon) == ("clean", None, None)


@pytest.mark.parametrize("strength", [1, 2, 4, 8, 16])
def test_random_signs_are_no_attack(strength):
    noise = strength * np.random.default_rng(0).choice([-1, 1], clean().shape)
    assert scan((clean() + noise).clip(0, 255).astype(np.uint8)).verdict != "adversarial"


def test_a_pasted_attack_is_found_where_it_lies():
    canvas = np.pad(clean(), [(0, 320), (0, 416), (0, 0)], "reflect")
    assert scan(canvas).verdict == "clean"
    canvas[35:195, 371:531] = attacked()
    found, heat = load_scanner().examine(canvas)
    assert found.verdict == "adversarial"
    assert heat[1, 4] > 0.9
    assert heat[3:].max() < 0.5


@pytest.mark.parametrize(
    ("edit", "cause"),
    [
        (lambda pixels: pixels[:63], "too small"),
        (lambda pixels: np.full_like(pixels, 90), "flat"),
        (lambda pixels: saved_as(pixels, "JPEG", quality=30), "compressed"),
    ],
)
def test_inconclusive_gives_its_reason(edit, cause):
    found = scan(edit(attacked(2)))
    assert found.verdict == "inconclusive"
    assert cause in found.reason


def test_searching_more_tiles_needs_more_evidence():
    few, many = np.full((2, 2), 3.0), np.full((50, 50), -5.0)
    many[:2, :2] = few
    assert pooling.evidence(few) == 3
    assert pooling.evidence(many) < 0


def test_even_evidence_over_the_whole_image_is_not_discounted():
    assert pooling.evidence(np.full((50, 50), 3.0)) == 3


def test_a_vague_estimate_is_withheld():
    sharp = estimates.target("steps", 16)
    median, (low, high) = estimates.summarise("steps", sharp)
    assert low < median == 16 < high
    assert estimates.summarise("steps", np.full_like(sharp, 1 / len(sharp))) is None


def test_scanning_needs_no_torch():
    code = (
        "import sys, numpy; from attack_attribution.scanning import scan; "
        "scan(numpy.eye(64)); sys.exit('torch' in sys.modules)"
    )
    assert subprocess.run([sys.executable, "-c", code]).returncode == 0
