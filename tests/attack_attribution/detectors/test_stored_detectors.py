import numpy as np
import pytest

from attack_attribution import Detector
from forensic_core import model_file


@pytest.mark.parametrize(
    ("name", "expected"), [("laplacian", [0.037, 0.562, 0.765]), ("residual", [0, 0.959, 0.999])]
)
def test_a_stored_detector_scores_as_it_did(name, expected, samples):
    rng = np.random.default_rng(1)
    images = [rng.integers(100, 100 + spread, (64, 64, 3), np.uint8) for spread in (3, 12, 40)]
    detector = model_file.load(samples / f"{name}_v2.safetensors", Detector)
    assert detector.predict_proba(images)[:, 1] == pytest.approx(expected, abs=0.01)
