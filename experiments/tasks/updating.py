"""`traffic update`: a model on traffic that has drifted, before and after a few new visits."""

from dataclasses import dataclass
from statistics import fmean
from typing import ClassVar

import numpy as np

from experiments.cell import Cell, Data, Outcome
from experiments.tasks._traffic import IdentifyingTask
from forensic_core import cache
from forensic_core.evaluation import Metrics, prefixed
from traffic_fingerprinting import datasets
from traffic_fingerprinting.datasets.splitting import ranks
from traffic_fingerprinting.identification import Identifier
from traffic_fingerprinting.identification.calibration import DEFAULT_FPR
from traffic_fingerprinting.identification.drift import DriftMonitor
from traffic_fingerprinting.identification.evaluation import LabelledVerdicts, judge_all, score


@dataclass(kw_only=True)
class Updating(IdentifyingTask):
    """Trains on each site's first `visits`, and tests on the test part of `later_data`.

    The update learns the last `new_visits` of that set's training part. Metrics are those of
    `traffic evaluate`, as `before_*` and `after_*`, and `*_warned` for the drift warning.
    """

    version: ClassVar[int] = 1
    headline: ClassVar[tuple[str, ...]] = ("before_tpr", "after_tpr", "after_fpr")

    #: A set with the same sites. By default it is the same set.
    later_data: str | None = None
    new_visits: int = 3

    def fingerprint(self, data: Data) -> str:
        later = self.later_data and datasets.fingerprint(self.later_data)
        return cache.key(super().fingerprint(data), later)

    def run(self, cell: Cell) -> Outcome:
        early = self._with_visits(cell, self._splits(cell, "closed")[0])
        (later,) = datasets.splits(self.later_data or cell.data.path or cell.data.name)
        age = ranks(later.train.labels, -np.arange(len(later.train)))
        new = later.train.take(age < self.new_visits)
        judged: dict[str, list[LabelledVerdicts]] = {"before": [], "after": []}
        warned: dict[str, list[bool]] = {"before": [], "after": []}
        for sites in self._draws(np.intersect1d(early.train.labels, new.labels), cell.seed):
            visits = early.train.take(np.isin(early.train.labels, sites))
            old = Identifier(attack=cell.model).fit_visits(visits)
            updated = old.updated(new.take(np.isin(new.labels, sites)))
            for stage, model in ("before", old), ("after", updated):
                judged[stage].append(judge_all(model, later.test, DEFAULT_FPR))
                drift = DriftMonitor(model.calibration_)
                drift.add(load for loads in judged[stage][-1].loads for load in loads)
                warned[stage].append(drift.has_drifted())
        metrics: Metrics = {"monitored_sites": len(sites)}
        for stage, draws in judged.items():
            metrics |= prefixed(stage, score(draws).metrics | {"warned": fmean(warned[stage])})
        return Outcome(metrics, model=updated)
