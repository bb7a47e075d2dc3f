"""One verdict from an image's pixels and a classifier's answers, at one rate of false alarms."""

import math
from collections.abc import Iterable
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from attack_attribution.classes import UNKNOWN
from attack_attribution.investigation.baseline import Baseline
from attack_attribution.investigation.testimony import CLASSIFIER, PIXELS, RECEIVED, Testimony
from attack_attribution.investigation.witness import Reaction, Witness
from attack_attribution.scanning.scanner import Scanner
from attack_attribution.scanning.verdict import Verdict
from forensic_core import progress
from forensic_core.errors import UserError, parameter

#: How the false alarms are shared. `TOGETHER` is for signs in pixels and answers that are each
#: too weak alone.
PIXEL_SHARE, INSTABILITY_SHARE, ALIGNMENT_SHARE, TOGETHER_SHARE = 0.4, 0.3, 0.15, 0.15
#: A reaction with this chance on honest images gives a probability of one half.
EVEN_ODDS = 0.01
#: The honest images that a calibration needs, and the most that it uses.
FEWEST_CLEAN, MOST_CLEAN = 20, 300
#: Of those, it leaves out what the scanner flags even at this rate.
PLAINLY_ATTACKED = 0.001


@dataclass(frozen=True)
class Investigator:
    witness: Witness
    #: None is the cautious one.
    baseline: Baseline | None = None

    def calibrated(self, scanner: Scanner, honest: Iterable[np.ndarray]) -> Self:
        """With the baseline of these images."""
        views = (self.witness.classifier.receive(pixels) for pixels in honest)
        reactions = [
            None if _is_alarm(scanner.scan(view, PLAINLY_ATTACKED)) else self.witness.question(view)
            for view in views
        ]
        kept = [reaction for reaction in reactions if reaction]
        if flagged := len(reactions) - len(kept):
            progress.note(f"{flagged} of the clean images look adversarial, and are left out.")
        if len(kept) < FEWEST_CLEAN:
            raise UserError(
                f"A calibration needs {FEWEST_CLEAN} honest images, and {parameter('clean')} gave "
                f"{len(kept)}. Add more, or leave it out for the cautious default."
            )
        return replace(self, baseline=Baseline.measure(kept))

    def examine(
        self, scanner: Scanner, pixels: np.ndarray, fpr: float
    ) -> tuple[Verdict, np.ndarray | None, Testimony]:
        """As `Scanner.examine`, with what the classifier says."""
        received = self.witness.classifier.receive(pixels)
        reaction = self.witness.question(received)
        views = {PIXELS: pixels} | ({} if received is pixels else {RECEIVED: received})
        scanned = scanner.examine_all([*views.values()], PIXEL_SHARE * fpr / len(views))
        verdict, heat = scanned[0]
        alarms = {name: x for name, (x, _) in zip(views, scanned, strict=True) if _is_alarm(x)}

        baseline = self.baseline or Baseline.cautious(len(reaction.logits))
        unstable, aligned = baseline.chances(reaction)
        speaks = unstable <= INSTABILITY_SHARE * fpr or aligned <= ALIGNMENT_SHARE * fpr
        if not (alarms or speaks) and unstable <= (loose := math.sqrt(TOGETHER_SHARE * fpr)):
            second_look = scanner.examine_all([received], loose)[0]
            if speaks := _is_alarm(second_look[0]):
                alarms[[*views][-1]] = second_look[0]
                heat = second_look[1] if received is pixels else heat
        if speaks:
            alarms[CLASSIFIER] = Verdict("adversarial", verdict.probability, UNKNOWN, UNKNOWN)

        found = next(iter(alarms.values()), verdict)
        if found.probability is not None or alarms:
            suspicion = round(EVEN_ODDS / (EVEN_ODDS + min(unstable, aligned)), 4)
            probability = max(found.probability or 0, suspicion)
            found = replace(found, probability=probability, limit=verdict.limit)
        return found, heat, self._testimony(received, reaction, tuple(alarms))

    def _testimony(
        self, received: np.ndarray, reaction: Reaction, evidence: tuple[str, ...]
    ) -> Testimony:
        names = self.witness.classifier.class_names
        known = dict(enumerate(names)) if len(names) == len(reaction.logits) else {}
        prediction, name = reaction.prediction, known.get(reaction.prediction)
        said = Testimony(
            prediction=prediction,
            prediction_name=name,
            restored_prediction=prediction,
            restored_prediction_name=name,
        )
        if not evidence:
            return said
        restoration = self.witness.restore(received, reaction)
        fooled = restoration.prediction != prediction
        return replace(
            said,
            restored_prediction=restoration.prediction,
            restored_prediction_name=known.get(restoration.prediction),
            target=prediction if fooled else None,
            target_name=name if fooled else None,
            evidence=evidence,
            own_network="yes" if restoration.ownership >= 1 else "cannot tell",
        )


def _is_alarm(verdict: Verdict) -> bool:
    return verdict.verdict == "adversarial"
