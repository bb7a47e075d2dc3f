"""One verdict on an image from all its readings, by the scanner and by the user's model."""

import math
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, TypeVar

import numpy as np

from attack_attribution.classes import UNKNOWN
from attack_attribution.consistency import gradients
from attack_attribution.consistency.fusion import Fusions
from attack_attribution.consistency.response import Response
from attack_attribution.images.reading import Frame
from attack_attribution.scanning.finding import CLASSIFIER, PIXELS, RECEIVED, ModelVerdict
from attack_attribution.scanning.scanner import Examined, Scanner
from attack_attribution.scanning.verdict import Verdict
from forensic_core.errors import UserError
from forensic_core.time_limit import check_time

if TYPE_CHECKING:
    from attack_attribution.consistency.model import ProtectedModel

T = TypeVar("T")
F = TypeVar("F", bound=Frame | UserError)

#: Small images go to the scanner together, up to this many values.
BATCH_VALUES = 2**21
#: Up to this p-value, the received pixels are named among the evidence for a fused alarm.
FAINT_SIGNS = 0.05
STABLE = "Not an attack on this model."
UNSTABLE = "There are signs of an attack on this model, but too few for an alarm."


@dataclass(frozen=True)
class ModelEvidence:
    """The evidence that the user's model gives on one reading.

    Attributes:
        received: The pixels after its resize and crop.
        scanned: The scanner's verdict on those, and its heat map.
        score: The fused log-odds of an attack.
    """

    received: np.ndarray
    scanned: Examined
    response: Response
    score: float


@dataclass(frozen=True)
class Examination:
    """A verdict with its evidence: the reading's steps and pixels, their heat map, the model's."""

    verdict: Verdict
    steps: tuple[str, ...]
    pixels: np.ndarray
    heat: np.ndarray | None
    by_model: ModelEvidence | None = None

    @property
    def is_alarm(self) -> bool:
        return self.verdict.verdict == "adversarial"


@dataclass(frozen=True)
class Examiner:
    """Judges frames at a false-alarm rate, by a scanner and, if there is one, by the model."""

    scanner: Scanner
    fpr: float
    model: "ProtectedModel | None"
    fusions: Fusions

    def prescan(self, images: Iterable[tuple[T, F]]) -> Iterator[tuple[T, F, Examined | None]]:
        """Add the scanner's result, for `examine`, to each labelled frame that has one reading.

        This is only for speed: the scanner takes small images in batches.
        """
        for batch in batched(images, lambda image: _batch_share(image[1])):
            lone = [_only_reading(frame) for _, frame in batch]
            rate = self.fpr / self._tests_a_reading
            scanned = iter(self.scanner.examine_all([x for x in lone if x is not None], rate))
            for (label, frame), pixels in zip(batch, lone, strict=True):
                yield label, frame, None if pixels is None else next(scanned)

    def examine(self, frame: Frame, scanned: Examined | None = None) -> Examination:
        """Return the examination of the most suspect reading or, without an alarm, of the first.

        The scanner tests each reading, and so does the fusion if there is a model. Every test is a
        chance of a false alarm, so they share `fpr` equally (Bonferroni).
        """
        tests = self._tests_a_reading * (1 if scanned else sum(1 for _ in frame.readings()))
        chosen, verdicts = None, []
        for steps, pixels in frame.readings():
            check_time()
            verdict, heat = scanned or self.scanner.examine_all([pixels], self.fpr / tests)[0]
            found = Examination(verdict, steps, pixels, heat)
            if self.model:
                found = self._with_model(self.model, found, self.fpr / tests)
            chosen = max(chosen or found, found, key=_suspicion)
            if found.verdict.p_value is not None:
                verdicts.append(found.verdict)
        assert chosen
        if tests > 1 and verdicts:
            chosen = replace(chosen, verdict=self._combined(chosen.verdict, verdicts, tests))
        return _with_classes(self.model, chosen) if self.model else chosen

    def model_evidence(
        self, model: "ProtectedModel", received: np.ndarray, scan: Examined
    ) -> ModelEvidence:
        """Return the model's evidence. It sees further copies only if the first leave doubt."""
        p_value, response = _p_value(scan[0]), Response.measure(model, received)
        fusion = self.fusions.for_response(response)
        if fusion.score(response, p_value) >= fusion.doubt_from_:
            response = response.completed(model, received)
        return ModelEvidence(received, scan, response, fusion.score(response, p_value))

    def _with_model(self, model: "ProtectedModel", found: Examination, rate: float) -> Examination:
        received, scanned = model.receive(found.pixels), (found.verdict, found.heat)
        if is_resized := received is not found.pixels:
            (scanned,) = self.scanner.examine_all([received], rate)
        by_model = self.model_evidence(model, received, scanned)
        fusion = self.fusions.for_response(by_model.response)
        fused_p_value = math.exp(fusion.log_p_value(by_model.score))

        evidence = [PIXELS] * found.is_alarm
        if fused_p_value <= rate:
            if _p_value(scanned[0]) <= FAINT_SIGNS:
                evidence.append(RECEIVED if is_resized else PIXELS)
            # The model is named if it would leave doubt even with a typical scanner p-value.
            if not evidence or fusion.score(by_model.response, 0.5) >= fusion.clean_below_:
                evidence.append(CLASSIFIER)
        if evidence:
            named = found.verdict if found.is_alarm else scanned[0]
            attack, victim = named.attack or UNKNOWN, named.victim or UNKNOWN
            verdict = replace(
                named, verdict="adversarial", attack=attack, victim=victim, reason=None
            )
        elif by_model.score >= fusion.clean_below_:
            verdict = Verdict("inconclusive", reason=UNSTABLE)
        elif by_model.response.is_map:  # attacks on a map survive the edits, so only pixels clear
            verdict = found.verdict
        else:
            verdict = Verdict("clean", reason=STABLE)
        p_value = min(_p_value(found.verdict), fused_p_value)
        fields = vars(replace(verdict, p_value=p_value, limit=found.verdict.limit))
        verdict = ModelVerdict(**fields, evidence=tuple(dict.fromkeys(evidence)))
        return replace(found, verdict=verdict, by_model=by_model)

    def _combined(self, chosen: Verdict, verdicts: list[Verdict], tests: int) -> Verdict:
        """`chosen` with the p-value of all tests. It is clean only if all judged readings are."""
        doubtful = next((each for each in verdicts if each.verdict == "inconclusive"), None)
        if chosen.verdict == "clean" and doubtful:
            chosen = replace(chosen, verdict="inconclusive", reason=doubtful.reason)
        p_value = float(f"{np.clip(tests * min(map(_p_value, verdicts)), 1e-300, 1):.3g}")
        probability = self.scanner.calibration.probability(math.log(p_value))
        return replace(chosen, p_value=p_value, probability=round(probability, 6))

    @property
    def _tests_a_reading(self) -> int:
        return 2 if self.model else 1


def batched(items: Iterable[T], share: Callable[[T], float]) -> Iterator[list[T]]:
    """Yield the items in lists, each of which ends once its items' shares add up to 1."""
    batch, filled = [], 0.0
    for item in items:
        batch.append(item)
        if (filled := filled + share(item)) >= 1:
            yield batch
            batch, filled = [], 0.0
    if batch:
        yield batch


def _batch_share(frame: Frame | UserError) -> float:
    return frame.stored.size / BATCH_VALUES if isinstance(frame, Frame) else 0


def _only_reading(frame: Frame | UserError) -> np.ndarray | None:
    if isinstance(frame, UserError):
        return None
    readings = frame.readings()
    _, pixels = next(readings)
    return None if next(readings, None) else pixels


def _p_value(verdict: Verdict) -> float:
    """An image that is too small or flat to judge shows no signs."""
    return 1 if verdict.p_value is None else verdict.p_value


def _suspicion(found: Examination) -> tuple[int, float]:
    """A sort key: alarms rank highest, and of those the one with the highest score."""
    if not found.is_alarm:
        return int(found.verdict.p_value is not None), 0
    return 2, found.by_model.score if found.by_model else -_p_value(found.verdict)


def _with_classes(model: "ProtectedModel", found: Examination) -> Examination:
    """The examination with the model's class and, for an alarm, the restored one."""
    verdict, by_model = found.verdict, found.by_model
    assert by_model
    assert isinstance(verdict, ModelVerdict)
    response = by_model.response
    if found.is_alarm:
        response = response.completed(model, by_model.received)
    if not response.is_embedding:
        known = len(model.class_names) == len(response.output)
        name = dict(enumerate(model.class_names if known else ())).get
        predicted = response.prediction
        restored = response.restored if found.is_alarm else predicted
        verdict = replace(verdict, prediction=predicted, prediction_name=name(predicted))
        verdict = replace(
            verdict, restored_prediction=restored, restored_prediction_name=name(restored)
        )
        if restored != predicted:
            verdict = replace(verdict, target=predicted, target_name=name(predicted))
        if found.is_alarm and gradients.white_box_evidence(model, by_model.received, response) >= 1:
            verdict = replace(verdict, own_network="yes", victim=model.label)
        elif found.is_alarm:
            verdict = replace(verdict, own_network="cannot tell")
    return replace(found, verdict=verdict, by_model=replace(by_model, response=response))
