from dataclasses import replace

import numpy as np
import pytest
import torch
from attacked_images import clean
from hypothesis import given
from hypothesis import strategies as st

from attack_attribution.consistency import edits, gradients
from attack_attribution.consistency.fusion import Fusion, LabelledResponse, shipped_fusions
from attack_attribution.consistency.model import ProtectedModel
from attack_attribution.consistency.response import Response


def noise(seed):
    return np.random.default_rng(seed).normal(size=clean().shape)


def test_alignment_is_standard_normal_until_the_image_holds_the_gradient():
    unrelated = [gradients.alignment(clean(), noise(seed)) for seed in range(40)]
    assert abs(np.mean(unrelated)) < 0.5
    assert 0.7 < np.std(unrelated) < 1.3
    faint = (clean() + 0.25 * noise(0)).round()
    assert gradients.alignment(faint, noise(0)) > 10
    assert gradients.alignment(faint, -1e-4 * noise(0)) < -10
    assert gradients.alignment(faint, 0 * noise(0)) == 0


@pytest.mark.parametrize("amplitude", [3, 8, 16])
def test_signs_are_taken_off_nearly_exactly(amplitude):
    signs = amplitude * np.sign(noise(1))
    attacked = (clean() + signs).clip(0, 255).astype(np.uint8)
    found = attacked - gradients.denoised(attacked)
    assert np.median(np.abs(found - signs)) < 1
    assert gradients.resemblance(found, noise(1)) > 0.6
    assert abs(gradients.resemblance(found, noise(2))) < 0.02


@given(st.integers(1, 40), st.integers(1, 40), st.sampled_from([0, 255]))
def test_images_of_any_size_can_be_edited(height, width, spread):
    pixels = np.random.default_rng(0).integers(0, spread + 1, (height, width, 3), dtype=np.uint8)
    for copy in (edit(pixels) for edit in (*edits.probes_for(pixels), edits.DEFAULT_PURIFIER)):
        assert (copy.shape, copy.dtype) == (pixels.shape, np.uint8)
    assert np.isfinite(gradients.resemblance(pixels - gradients.denoised(pixels), pixels))
    assert np.isfinite(gradients.alignment(pixels, pixels))


def test_probes_follow_the_pixels_so_that_they_repeat_but_cannot_be_foreseen():
    changed = clean().copy()
    changed[0, 0, 0] ^= 1
    assert (
        edits.probes_for(clean()) == edits.probes_for(clean().copy()) != edits.probes_for(changed)
    )


def test_a_map_of_features_is_compared_where_each_edit_moved_it():
    model = ProtectedModel(torch.nn.AvgPool2d(4).eval())
    response = Response.measure(model, clean()[:120]).completed(model, clean()[:120])
    assert response.is_embedding
    assert np.std(response.copies - response.output) < 0.1 * np.std(response.output)


@given(st.integers(0, 99), st.floats(0.01, 100), st.floats(-50, 50))
def test_features_ignore_the_scale_and_the_offset_of_logits(seed, scale, offset):
    logits = np.random.default_rng(seed).normal(size=(7, 20))
    plain, changed = (Response(x[0], x[1:]) for x in (logits, scale * logits + offset))
    assert changed.features() == pytest.approx(plain.features(), abs=1e-4)


def test_a_constant_model_has_finite_features():
    assert np.isfinite(Response(np.zeros(5), np.zeros((6, 5))).features()).all()


def simulated(rng, classes, push=0):
    """As on real networks, a benign image strays less than its harsher copies. An attack more."""
    usual, noise = 3 * rng.normal(size=classes), rng.normal(size=(7, classes))
    return Response(usual + (0.7 + push) * noise[0], usual + noise[1:])


def p_value(fusion, response, pixels):
    first = replace(response, copies=response.copies[:2])
    doubted = fusion.score(first, pixels) >= fusion.doubt_from_
    return np.exp(fusion.log_p_value(fusion.score(response if doubted else first, pixels)))


@pytest.mark.parametrize("classes", [2, 10, 1000])
def test_the_shipped_fusion_and_a_scanner_keep_the_rate_for_any_number_of_classes(classes):
    rng = np.random.default_rng(0)
    responses, pixels = [simulated(rng, classes) for _ in range(800)], rng.random(800)
    fusion = shipped_fusions().for_response(responses[0])
    fused = [p_value(fusion, *image) for image in zip(responses, pixels, strict=True)]
    assert np.mean(2 * np.minimum(fused, pixels) <= 0.01) <= 0.018


def test_a_fitted_fusion_keeps_its_rate_on_new_images_and_clears_few_attacks():
    rng = np.random.default_rng(0)
    examples = [
        LabelledResponse(simulated(rng, 20, push), rng.random(), push / 3, str(row % 3))
        for row, push in enumerate([0, 0, 0, 3] * 200)
    ]
    fusion = Fusion().fit(examples)
    benign, attacked = (
        np.array([p_value(fusion, simulated(rng, 20, push), rng.random()) for _ in range(400)])
        for push in (0, 3)
    )
    assert 0.02 < np.mean(benign <= 0.05) < 0.09
    assert np.mean(attacked <= 0.05) > 0.9
    assert np.mean(attacked > np.exp(fusion.log_p_value(fusion.clean_below_))) < 0.1


def test_twenty_images_calibrate_for_a_model_that_always_scores_high():
    rng, fusion = np.random.default_rng(0), shipped_fusions().encoders
    draws = 6 + rng.choice(fusion.null_scores_, (300, 21))
    logs = [fusion.calibrated(row[1:]).log_p_value(row[0]) for row in draws]
    assert np.mean(np.exp(logs) <= 0.01) < 0.03
    assert np.mean([np.exp(fusion.log_p_value(row[0])) <= 0.01 for row in draws]) > 0.3
