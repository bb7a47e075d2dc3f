import numpy as np
import pytest
from attacked_images import clean
from hypothesis import given
from hypothesis import strategies as st

from attack_attribution.investigation import detail, edits
from attack_attribution.investigation.baseline import Baseline, Usual
from attack_attribution.investigation.witness import Reaction


def noise(seed):
    return np.random.default_rng(seed).normal(size=clean().shape)


def test_alignment_is_standard_normal_until_the_image_holds_the_gradient():
    unrelated = [detail.alignment(clean(), noise(seed)) for seed in range(40)]
    assert abs(np.mean(unrelated)) < 0.5
    assert 0.7 < np.std(unrelated) < 1.3
    faint = (clean() + 0.25 * noise(0)).round()
    assert detail.alignment(faint, noise(0)) > 10
    assert detail.alignment(faint, -1e-4 * noise(0)) < -10
    assert detail.alignment(faint, 0 * noise(0)) == 0


@pytest.mark.parametrize("amplitude", [3, 8, 16])
def test_signs_are_taken_off_nearly_exactly(amplitude):
    signs = amplitude * np.sign(noise(1))
    attacked = (clean() + signs).clip(0, 255).astype(np.uint8)
    found = attacked - detail.denoised(attacked)
    assert np.median(np.abs(found - signs)) < 1
    assert detail.resemblance(found, noise(1)) > 0.6
    assert abs(detail.resemblance(found, noise(2))) < 0.02


@given(st.integers(1, 40), st.integers(1, 40), st.sampled_from([0, 255]))
def test_images_of_any_size_can_be_edited(height, width, spread):
    pixels = np.random.default_rng(0).integers(0, spread + 1, (height, width, 3), dtype=np.uint8)
    for copy in [*edits.mild(pixels), *edits.harsh(pixels)]:
        assert (copy.shape, copy.dtype) == (pixels.shape, np.uint8)
    assert np.isfinite(detail.resemblance(pixels - detail.denoised(pixels), pixels))
    assert np.isfinite(detail.alignment(pixels, pixels))


@given(st.integers(0, 99), st.floats(0.01, 100), st.floats(-50, 50))
def test_instability_ignores_the_scale_and_the_offset_of_logits(seed, scale, offset):
    logits = np.random.default_rng(seed).normal(size=(5, 20))
    plain, changed = (Reaction(x[0], x[1:], 0) for x in (logits, scale * logits + offset))
    assert changed.instability == pytest.approx(plain.instability, abs=1e-4)


@pytest.mark.parametrize("classes", [2, 10, 1000])
def test_the_cautious_baseline_holds_for_any_number_of_classes(classes):
    rng, usual = np.random.default_rng(0), Baseline.cautious(classes).instability
    draws = (3 * rng.normal(size=classes) + rng.normal(size=(5, classes)) for _ in range(1000))
    chances = [usual.chance(Reaction(x[0], x[1:], 0).instability) for x in draws]
    assert np.mean(np.less(chances, 0.01)) < 0.015


def test_a_small_calibration_keeps_its_rate_of_false_alarms():
    samples = np.random.default_rng(0).normal(5, 3, (4000, 21))
    chances = [Usual.measure(sample[1:]).chance(sample[0]) for sample in samples]
    assert 0.003 < np.mean(np.less(chances, 0.01)) < 0.012


@pytest.mark.parametrize(
    ("lead", "counted"), [(9, [False, False]), (5, [True, False]), (-1, [True, True])]
)
def test_high_scores_are_no_evidence_while_the_answer_stands_firm(lead, counted):
    logits, copies = np.random.default_rng(0).normal(size=1000), np.zeros((4, 1000))
    logits[:2], copies[:, :2] = (20, 10), (10 + lead, 10)
    chances = Baseline.cautious(1000).chances(Reaction(logits, copies, alignment=9))
    assert [chance < 0.001 for chance in chances] == counted
