"""All that turns a detector's readings into verdicts."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np

from attack_attribution.detector import Answers
from attack_attribution.scanning.alarm import Alarm
from attack_attribution.scanning.limits import Limits
from attack_attribution.scanning.naming import Naming
from attack_attribution.scanning.trials import Trial
from forensic_core import progress
from forensic_core.estimator import Method

#: The default share of false alarms.
FPR = 0.01


@dataclass(kw_only=True)
class Calibration(Method):
    alarm: Alarm
    #: None only in a scanner of format 1, until `load_scanner` has measured them.
    limits: Limits | None
    naming: Naming

    @classmethod
    def measure(cls, trials: Sequence[Trial], answers: Answers, alarm: Alarm | None = None) -> Self:
        """From trials on photos and attacks that the detector never saw. An `alarm` is kept."""
        twins = [(trial, trial.attacked) for trial in trials if trial.attacked]
        alarm = alarm or Alarm().fit(
            [trial.honest for trial in trials], [seen for _, seen in twins]
        )
        surprises = np.array([alarm.surprises(seen) for _, seen in twins])
        caught = surprises.max(axis=1) >= -np.log(FPR)
        usual = np.array([trial.usual for trial, _ in twins])
        limits = Limits().fit(
            [trial.honest.conditions for trial, _ in twins if trial.usual],
            np.array([trial.meaning.epsilon for trial, _ in twins if trial.usual]),
            surprises.max(axis=1)[usual],
        )
        naming = Naming().fit(
            [twins[row][1].pooled(surprises[row].argmax()) for row in np.flatnonzero(caught)],
            [twins[row][0].meaning for row in np.flatnonzero(caught)],
            answers,
        )
        progress.note(
            f"Set for {FPR:.0%} false alarms on {len(trials)} honest images, it catches "
            f"{caught.mean():.0%} of {len(twins)} attacked ones, many small, faint or compressed."
        )
        return cls(alarm=alarm, limits=limits, naming=naming)
