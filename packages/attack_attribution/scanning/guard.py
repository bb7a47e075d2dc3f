"""`Guard`, which holds the user's model with its calibration, and `scan` for a single call."""

import functools
import os
from collections.abc import Iterable
from dataclasses import dataclass, replace
from itertools import islice
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self, TypedDict, Unpack

import numpy as np

from attack_attribution.consistency import repair
from attack_attribution.consistency.fusion import Fusions, shipped_fusions
from attack_attribution.consistency.repair import Repair
from attack_attribution.consistency.response import output_on
from attack_attribution.defaults import MAX_PIXELS, TIMEOUT
from attack_attribution.images import reading
from attack_attribution.images.reading import Frame, ImageLike, ReadOptions
from attack_attribution.scanning.calibration import FPR
from attack_attribution.scanning.examining import Examination, Examiner
from attack_attribution.scanning.loading import load_scanner
from attack_attribution.scanning.scanner import LOWEST_FPR, Scanner, check_fpr
from attack_attribution.scanning.verdict import Verdict
from forensic_core import model_file, progress
from forensic_core.errors import UserError, parameter
from forensic_core.estimator import Method
from forensic_core.files import AnyPath
from forensic_core.time_limit import time_limit

if TYPE_CHECKING:  # this imports torch, which a scan without a model does without
    from attack_attribution.consistency.model import ModelSource, ProtectedModel

#: The benign images that a calibration needs, and the most that it uses.
FEWEST_CLEAN, MOST_CLEAN = 20, 300


class Settings(TypedDict, total=False):
    """The keyword arguments of `Guard`, which the scanning functions pass on."""

    clean: ImageLike | None
    fpr: float
    scale: str | None
    max_pixels: int
    timeout: float | None
    input_size: int | tuple[int, int] | None
    encoder: bool


@dataclass(kw_only=True)
class SavedGuard(Method):
    """What a guard's file holds. It names the model, and holds none of its weights.

    Settings:
        scanner: None for the one that comes with Telltrace.
        fingerprint: The model's output on a fixed image.
    """

    classifier: str | None
    settings: dict[str, Any]
    scanner: Scanner | None
    fusions: Fusions
    fingerprint: np.ndarray | None


class Guard:
    """Judges the images that are sent to one model. It may be called from several threads.

    Args:
        classifier: A classifier or an encoder: any name that `victims` knows, or a loaded
            `torch.nn.Module` for pixels from 0 to 1. With None, only the pixels are judged.
        model: A scanner's file, in place of the one that comes with Telltrace.
        clean: A folder or a batch of benign images, which show how the classifier usually answers.
        fpr: The share of benign images that may be called adversarial.
        scale: The scale of values that are not 8-bit, such as "imagenet". By default it is found.
        max_pixels: A larger image is refused before it is decoded.
        timeout: The seconds after which a call is refused, at its next step. None sets no limit.
        input_size, encoder: As for `ProtectedModel`.
    """

    def __init__(
        self,
        classifier: "ModelSource | None" = None,
        model: AnyPath | Scanner | None = None,
        *,
        clean: ImageLike | None = None,
        fpr: float = FPR,
        scale: str | None = None,
        max_pixels: int = MAX_PIXELS,
        timeout: float | None = TIMEOUT,
        input_size: int | tuple[int, int] | None = None,
        encoder: bool = False,
    ) -> None:
        check_fpr(fpr)
        if timeout is not None and not timeout > 0:
            raise UserError(f"{parameter('timeout')} must be a number of seconds above 0.")
        self.fpr, self.timeout = fpr, timeout
        self.options = ReadOptions(scale=scale, max_pixels=max_pixels)
        self._model_settings = {"input_size": input_size, "encoder": encoder}
        # A worker gets the path, and loads the scanner once for all its jobs.
        self._scanner = model if isinstance(model, Scanner) else model and Path(model).absolute()
        self.fusions = shipped_fusions()
        self.classifier: ProtectedModel | None = None
        if classifier is not None:
            from attack_attribution.consistency.model import open_model

            self.classifier = open_model(classifier, input_size, encoder)
        if not isinstance(model, Scanner):
            load_scanner(model)  # a bad file is one error here, and not one for each image
        if timeout:
            _compile_kernels()
        if self.classifier and clean is not None:
            self._calibrate(self.classifier, clean)
        elif not self.classifier and (clean is not None or input_size or encoder):
            name = "clean" if clean is not None else "input_size" if input_size else "encoder"
            raise UserError(
                f"{parameter(name)} describes a classifier. Give {parameter('classifier')} too."
            )

    @property
    def scanner(self) -> Scanner:
        return self._scanner if isinstance(self._scanner, Scanner) else load_scanner(self._scanner)

    @property
    def examiner(self) -> Examiner:
        return Examiner(self.scanner, self.fpr, self.classifier, self.fusions)

    def scan(self, image: ImageLike) -> Verdict:
        """Return the verdict on a path, bytes, an open file, a Pillow image, an array or a tensor.

        With a classifier it is a `ModelVerdict`. Raises `UserError` for what is not one image, or
        is past a limit.
        """
        with time_limit(self.timeout):
            return self.examiner.examine(reading.read_frame(image, self.options)).verdict

    def scan_batch(self, images: ImageLike) -> list[Verdict]:
        """Return a verdict on each image of a list, a batch, an archive or an animation."""
        examiner, frames = self.examiner, reading.read_frames(images, self.options)
        with time_limit(self.timeout):
            prescanned = examiner.prescan(enumerate(frames))
            return [examiner.examine(frame, scanned).verdict for _, frame, scanned in prescanned]

    def repair(self, image: ImageLike, format: str = "PNG") -> Repair | None:
        """Return a purified copy of an adversarial image, or None for any other."""
        if format.upper() not in repair.FORMATS:
            raise UserError(f"A copy can be written as {', '.join(repair.FORMATS)}, not {format}.")
        with time_limit(self.timeout):
            found = self.examiner.examine(reading.read_frame(image, self.options))
            return self.repair_examined(found, format.upper()) if found.is_alarm else None

    def repair_examined(self, found: Examination, format: str) -> Repair:
        """Return a purified copy of the reading that raised an alarm."""
        if self.classifier and found.by_model:
            return repair.repair(self.classifier, found.pixels, found.by_model.response, format)
        return repair.purify(found.pixels, format)

    def save(self, path: AnyPath) -> None:
        """Write the settings and the calibration to a model file, for `Guard.load`."""
        model_file.check_destination(Path(path), SavedGuard)
        model_file.save(Path(path), self.saved())

    def saved(self) -> SavedGuard:
        """Return its settings and calibration, as they are stored."""
        limits = {"fpr": self.fpr, "timeout": self.timeout}
        return SavedGuard(
            classifier=self.classifier.name if self.classifier else None,
            settings=vars(self.options) | limits | self._model_settings,
            scanner=self.scanner if self._scanner else None,
            fusions=self.fusions,
            fingerprint=self._fingerprint(),
        )

    @classmethod
    def load(cls, path: AnyPath, classifier: "ModelSource | None" = None) -> Self:
        """Return a saved guard. A file runs no code, so give a model of your own again."""
        saved: SavedGuard = model_file.load(Path(path), SavedGuard)
        if classifier is None and saved.fingerprint is not None:
            from attack_attribution import victims

            if not (saved.classifier and victims.is_public(saved.classifier)):
                raise UserError(
                    f"{path} guards {saved.classifier or 'a loaded network'}, which it does not "
                    f"hold. Give that as {parameter('classifier')}."
                )
            classifier = saved.classifier
        guard = cls(classifier, saved.scanner, **saved.settings)
        guard.fusions = saved.fusions
        if not is_same_model(saved.fingerprint, guard._fingerprint()):
            raise UserError(f"{path} was calibrated for another model. Make a new guard.")
        return guard

    def _fingerprint(self) -> np.ndarray | None:
        if not self.classifier:
            return None
        size = self.classifier.preprocessing.size or (224, 224)
        return output_on(self.classifier, _fixed_image(size))

    def _calibrate(self, model: "ProtectedModel", clean: ImageLike) -> None:
        frames: Iterable[Frame]
        if isinstance(clean, str | os.PathLike):  # whose first images may all be of one class
            frames = reading.sample_frames(clean, MOST_CLEAN, self.options)
        else:
            frames = islice(reading.read_frames(clean, self.options), MOST_CLEAN)
        examiner, kept, flagged = self.examiner, [], 0
        for frame in progress.track(frames, "Calibrating"):
            received = model.receive(next(frame.readings())[1])
            scanned = self.scanner.examine(received, LOWEST_FPR)
            if scanned[0].verdict == "adversarial":
                flagged += 1
            else:
                by_model = examiner.model_evidence(model, received, scanned)
                kept.append(by_model.score)
        if flagged:
            progress.note(f"{flagged} of the clean images look adversarial, and are left out.")
        if len(kept) < FEWEST_CLEAN:
            raise UserError(
                f"A calibration needs {FEWEST_CLEAN} benign images, and {parameter('clean')} gave "
                f"{len(kept)}. Add more, or leave it out for the default."
            )
        fusion = self.fusions.for_response(by_model.response).calibrated(kept)
        self.fusions = replace(self.fusions, encoders=fusion, classifiers={0: fusion})


def scan(
    image: ImageLike,
    model: AnyPath | None = None,
    *,
    classifier: "ModelSource | Guard | None" = None,
    **settings: Unpack[Settings],
) -> Verdict:
    """Return the verdict on one image, as `Guard(classifier, model, **settings).scan` does."""
    return as_guard(classifier, model, settings, TIMEOUT).scan(image)


def scan_batch(
    images: ImageLike,
    model: AnyPath | None = None,
    *,
    classifier: "ModelSource | Guard | None" = None,
    **settings: Unpack[Settings],
) -> list[Verdict]:
    """Return a verdict on each image, as `Guard.scan_batch` does, with no time limit by default."""
    return as_guard(classifier, model, settings).scan_batch(images)


def as_guard(
    classifier: "ModelSource | Guard | None",
    model: AnyPath | None,
    settings: Settings,
    timeout: float | None = None,
) -> Guard:
    """Return the guard for a scanning function's arguments. `timeout` is the default one."""
    if not isinstance(classifier, Guard):
        return Guard(classifier, model, **Settings(timeout=timeout) | settings)
    if model or settings:
        raise UserError("A guard has its own settings. Give them when you make it.")
    return classifier


def is_same_model(first: np.ndarray | None, second: np.ndarray | None) -> bool:
    """Return whether two fingerprints agree, as far as other hardware or precision allows."""
    if first is None or second is None:
        return first is second
    close = first.shape == second.shape and np.std(first - second) <= 0.1 * np.std(first)
    return bool(close)


@functools.cache
def _compile_kernels() -> None:
    """Scan once, so that compiling the kernels counts in no time limit."""
    load_scanner().scan(_fixed_image((64, 64)))


def _fixed_image(size: tuple[int, int]) -> np.ndarray:
    rows, columns, channels = np.indices((*size, 3))
    return (128 + 100 * np.sin(rows / 9 + channels) * np.cos(columns / 5)).astype(np.uint8)
