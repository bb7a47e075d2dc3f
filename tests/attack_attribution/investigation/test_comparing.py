import json

import numpy as np
import pytest
from attacked_images import attacked, clean
from hypothesis import given
from hypothesis import strategies as st
from image_files import encoded, rows, save, telltrace, turned
from PIL import Image, ImageFilter

from attack_attribution import victims
from attack_attribution.attacks import Attack, Attacker
from attack_attribution.consistency import attributor
from attack_attribution.investigation.comparing import compare
from forensic_core.errors import UserError


@pytest.fixture
def pair(tmp_path):
    paths = tmp_path / "original.png", tmp_path / "suspect.png"
    for path, pixels in zip(paths, (clean(), attacked(4)), strict=True):
        save(path, pixels)
    return paths


def test_the_perturbation_and_its_norms_are_exact(pair, tmp_path):
    row = rows("compare", *pair, "-o", tmp_path / "p.npy")["suspect.png"]
    change = attacked(4).astype(int) - clean()
    assert (np.load(tmp_path / "p.npy") == change).all()
    norms = [np.linalg.norm(change.ravel(), order) for order in (0, 1, 2, np.inf)]
    assert [row[name] for name in ("l0", "l1", "l2", "linf")] == pytest.approx(norms)
    said = [row[name] for name in ("verdict", "attack", "victim", "epsilon", "step_size", "steps")]
    assert said == ["adversarial", "fgsm", "resnet50", 4, 4, 1]


def test_no_file_is_replaced_and_sizes_must_agree(pair, tmp_path):
    with pytest.raises(UserError, match="exists"):
        telltrace("compare", *pair, "-o", pair[0])
    save(pair[1], clean()[:100])
    result = telltrace("compare", *pair, "--format", "json")
    assert result.exit_code == 1
    assert "160 x 160 pixels and the suspect 160 x 100" in json.loads(result.stdout)["error"]


def test_the_steps_of_pgd_are_recovered():
    original = clean()[:96, :96]
    pgd = Attack(family="pgd", epsilon=16, step_size=2, steps=8, random_start=True)
    (suspect,) = Attacker(victims.load("resnet18"), original[None]).run(pgd, [281], [0])
    found = compare(original, suspect).verdict
    assert (found.attack, found.epsilon) == ("pgd", 16)
    assert (found.step_size, found.steps) == pytest.approx((2, 8), rel=0.25)


@pytest.mark.parametrize("round_mask", [False, True])
def test_an_attack_on_a_region_is_named_and_boxed_and_an_edit_of_it_is_no_attack(round_mask):
    down, across = np.indices((160, 160))
    mask = (abs(down - 60) <= 40) & (abs(across - 90) <= 40)
    mask &= (np.hypot(down - 60, across - 90) <= 40) | (not round_mask)
    found = compare(clean(), np.where(mask[..., None], attacked(8), clean()))
    assert (found.verdict.attack, found.verdict.epsilon) == ("fgsm", 8)
    assert found.box == (50, 20, 131, 101)
    blurred = Image.fromarray(clean()).filter(ImageFilter.GaussianBlur(2))
    edited = compare(clean(), np.where(mask[..., None], blurred, clean()))
    assert edited.verdict.verdict == "inconclusive"


def test_an_attack_on_a_region_that_was_resized_is_found_by_a_scan_of_that_region():
    original = np.tile(clean(), (3, 3, 1))
    suspect = original.copy()
    suspect[160:320, :160] = Image.fromarray(attacked(8)).resize((200, 200)).resize((160, 160))
    found = compare(original, suspect)
    assert (found.verdict.verdict, found.box) == ("adversarial", (0, 160, 160, 320))


def test_the_original_is_read_as_the_attacker_read_it():
    for suspect in (attacked(4), np.rot90(attacked(4), -1)):
        found = compare(encoded(clean(), exif=turned()), suspect)
        assert (found.norms["linf"], found.box) == (4, None)


def test_a_change_between_grey_levels_keeps_its_size():
    faint = clean() + (attacked(4).astype(np.float32) - clean()) / 10
    found = compare(clean(), faint / 255).verdict
    assert (found.attack, found.epsilon) == ("fgsm", pytest.approx(0.4, abs=1e-3))


def test_benign_differences_are_no_attack():
    signs = np.random.default_rng(0).choice([-4, 4], clean().shape)
    edited = [(x.clip(0, 255)).astype(np.uint8) for x in (clean() + signs, clean() * 1.2)]
    for suspect in (encoded(clean(), "jpeg"), *edited, clean()[::-1]):
        assert compare(clean(), suspect).verdict.verdict == "inconclusive"
    same = compare(clean(), clean() / 255)
    assert (same.verdict.verdict, same.norms["l0"]) == ("clean", 0)


@given(st.integers(16, 300), st.integers(16, 40), st.integers(1, 255), st.floats(0, 1))
def test_any_change_has_finite_features(height, width, reach, share):
    rng = np.random.default_rng(0)
    change = rng.integers(-reach, reach + 1, (height, width, 3))
    change *= rng.random(change.shape) < share
    change[-1, 0, 0] = reach
    assert np.isfinite(attributor.describe(np.zeros(change.shape), change)).all()
