"""A scanner from a model file, with whatever calibration the file lacks."""

import functools
from dataclasses import replace
from pathlib import Path

from attack_attribution.corpus import reference
from attack_attribution.detector import Detector
from attack_attribution.images import photos
from attack_attribution.scanning import trials
from attack_attribution.scanning.calibration import Calibration
from attack_attribution.scanning.scanner import SHIPPED, Scanner, gauge_for, shipped_scanner
from forensic_core import cache, model_file, progress
from forensic_core.errors import UserError
from forensic_core.estimator import Method
from forensic_core.files import AnyPath

#: Trials to calibrate a model file that lacks a calibration.
REFERENCE_TRIALS = 400


def load_scanner(model: AnyPath | None = None) -> Scanner:
    """The scanner in a model file; by default, the one that comes with Telltrace.

    A bare detector, as an experiment saves it, is calibrated on the photos and perturbations that
    come with Telltrace. That is done once, and kept in the cache.
    """
    if not model:
        return shipped_scanner()
    path = Path(model).absolute()
    return _load(path, path.stat().st_mtime_ns if path.is_file() else 0)


@functools.lru_cache(maxsize=2)
def _load(path: Path, modified: int) -> Scanner:
    model: Method = model_file.load(path, Method)
    if not isinstance(model, Scanner | Detector):
        raise UserError(
            f"{path} holds a {type(model).__name__}, and this needs a Scanner or a Detector. "
            "Give a model that was trained on images."
        )
    if isinstance(model, Scanner) and model.calibration.limits:
        return model
    detector, earlier = (
        (model.detector, model.calibration) if isinstance(model, Scanner) else (model, None)
    )
    stored = cache.cache_dir("calibrations") / cache.key(*map(cache.sha256, (path, SHIPPED)))
    if not stored.exists():
        progress.note(f"{path} has no measured limits yet, so they are measured now, once.")
        material = reference.corpus(), [photos.samples()], REFERENCE_TRIALS
        done = trials.run(detector, gauge_for(detector), *material, edited=False)
        measured = Calibration.measure(done, detector.answers, earlier.alarm if earlier else None)
        model_file.save(stored, replace(earlier, limits=measured.limits) if earlier else measured)
    return Scanner(detector=detector, calibration=model_file.load(stored, Calibration))
