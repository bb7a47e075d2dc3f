"""The shipped weights, and the other model files that make a scanner."""

import subprocess
import sys

import numpy as np
import pytest
from attacked_images import attacked, clean
from PIL import Image, ImageFilter
from skimage import data

from attack_attribution.detectors.residual import Residual
from attack_attribution.images.storage import Storage
from attack_attribution.scanning import load_scanner, loading, scan, scanner
from forensic_core import model_file
from forensic_core.errors import UserError


@pytest.fixture
def few_trials(monkeypatch):
    monkeypatch.setattr(loading, "REFERENCE_PAIRS", 3)


def test_the_weights_are_small():
    assert scanner.SHIPPED.stat().st_size < 15_000_000


@pytest.mark.parametrize("epsilon", [4, 8])
def test_an_attack_is_caught_named_and_measured(epsilon):
    found = scan(attacked(epsilon))
    assert (found.verdict, found.attack, found.steps) == ("adversarial", "fgsm", 1)
    assert found.victim in ("resnet50", "unknown")
    assert found.epsilon == pytest.approx(epsilon, rel=0.25)
    low, high = found.intervals["epsilon"]
    assert low < found.epsilon < high


def test_a_weak_attack_is_caught_and_never_misnamed():
    found = scan(attacked(2))
    assert found.verdict == "adversarial"
    assert {found.attack, found.victim} <= {"fgsm", "resnet50", "unknown"}


def test_an_untouched_photo_is_clean_down_to_a_low_limit():
    found = scan(clean())
    assert (found.verdict, found.attack, found.reason) == ("clean", None, None)
    assert found.limit <= 8


@pytest.mark.parametrize(
    "edit",
    [
        Storage("JPEG", 90),
        lambda pixels: pixels.repeat(2, axis=0).repeat(2, axis=1),
        lambda pixels: Image.fromarray(pixels).resize((640, 640)),
        lambda pixels: pixels[32:80, 32:80],
    ],
    ids=["jpeg", "doubled", "enlarged", "tiny"],
)
def test_a_strong_attack_is_caught_after_an_edit_that_accuses_no_photo(edit):
    assert scan(edit(attacked(8))).verdict == "adversarial"
    assert scan(edit(clean())).verdict != "adversarial"


def test_after_jpeg_75_a_stronger_attack_is_caught_and_a_weaker_one_never_cleared():
    weaker, stronger = (scan(Storage("JPEG", 75)(attacked(size))).verdict for size in (8, 16))
    assert weaker != "clean"
    assert stronger == "adversarial"


@pytest.mark.parametrize(("black", "gain"), [(50, 1.6), (115, 4.4)], ids=["contrast", "normalized"])
def test_an_attack_is_not_cleared_by_clipping_its_levels(black, gain):
    before, after = (
        scan(((pixels - float(black)) * gain).clip(0, 255).astype(np.uint8)).verdict
        for pixels in (clean(), attacked(8))
    )
    assert before != "adversarial"
    assert after != "clean"


def test_an_attack_between_the_grey_levels_is_caught():
    signs = np.sign(attacked(2).astype(np.float32) - clean())
    assert scan((clean() + 0.4 * signs).clip(0, 255) / 255).verdict == "adversarial"


@pytest.mark.parametrize("strength", [1, 2, 4, 8, 16])
def test_noise_as_strong_as_an_attack_is_none(strength):
    rng = np.random.default_rng(0)
    for noise in (rng.normal(size=clean().shape), rng.choice([-1, 1], clean().shape)):
        noisy = (clean() + strength * noise).clip(0, 255).astype(np.uint8)
        assert scan(noisy).verdict != "adversarial"


def test_sharpening_is_no_attack():
    assert scan(Image.fromarray(clean()).filter(ImageFilter.SHARPEN)).verdict != "adversarial"


def test_a_pasted_attack_is_found_where_it_lies():
    canvas = np.pad(clean(), [(0, 352), (0, 416), (0, 0)], "reflect")
    found, heat = load_scanner().examine(canvas)
    assert (found.verdict, heat.max() < 0.5) == ("clean", True)
    canvas[35:195, 371:531] = attacked()
    found, heat = load_scanner().examine(canvas)
    assert found.verdict == "adversarial"
    assert heat[1:3, 6:8].max() >= 0.5 > max(heat[4:].max(), heat[:, :5].max())


@pytest.mark.parametrize(
    ("edit", "cause"),
    [
        (lambda pixels: pixels[:31], "too small"),
        (lambda pixels: np.full_like(pixels, 90), "flat"),
        (Storage("JPEG", 50), "compressed"),
    ],
)
def test_inconclusive_gives_its_reason(edit, cause):
    found = scan(edit(clean()))
    assert found.verdict == "inconclusive"
    assert cause in found.reason


def test_compression_and_a_stricter_rate_raise_the_limit():
    compressed = Storage("JPEG", 95)(clean())
    found = scan(compressed)
    assert scan(clean()).limit < found.limit < (scan(compressed, fpr=0.001).limit or np.inf)


def test_a_rate_out_of_range_is_refused():
    with pytest.raises(UserError, match=r"from 0\.001 to 0\.5"):
        scan(clean(), fpr=5)


@pytest.mark.parametrize(
    ("version", "expected"),
    [
        (1, [0.2863, 0.3865, 0.4356, 0.3732]),
        (2, [0.4431, 0.4650, 0.4760, 0.4766]),
        (3, [0.2575, 0.7173, 0.7847, 0.9996]),
    ],
)
def test_a_released_scanner_gives_its_old_probabilities(samples, few_trials, version, expected):
    photo = data.chelsea()[:192, :288]
    stripes = np.indices(photo.shape)[0] // 3 % 2 * 2 - 1
    images = [(photo + size * stripes).clip(0, 255).astype(np.uint8) for size in (0, 2, 6, 16)]
    found = [scan(x, samples / f"scanner_v{version}.safetensors").probability for x in images]
    assert found == pytest.approx(expected, abs=2e-4)


def test_a_bare_detector_is_a_scanner_that_blames_its_one_victim_for_nothing(tmp_path, few_trials):
    crops = [np.s_[top : top + 64, left : left + 64] for top in (0, 96) for left in (0, 48, 96)]
    images = [image[crop] for image in (clean(), attacked(8)) for crop in crops]
    labels = np.repeat(["clean", "mine fgsm eps=8 ss=8 ns=1"], len(crops))
    detector = Residual(copies=4, epochs=60, width=16).fit(images, labels)
    model_file.save(tmp_path / "model.safetensors", detector)
    before, after = (scan(x, tmp_path / "model.safetensors") for x in (clean(), attacked(8)))
    assert before.probability < after.probability
    calibration = load_scanner(tmp_path / "model.safetensors").calibration
    (reading,) = detector.read([attacked(8)])
    assert calibration.naming.describe(reading.logits, detector.answers)["victim"] == "unknown"


def test_scanning_needs_no_torch():
    code = (
        "import sys, numpy; from attack_attribution.scanning import scan; "
        "scan(numpy.eye(64)); sys.exit('torch' in sys.modules)"
    )
    assert subprocess.run([sys.executable, "-c", code]).returncode == 0
