"""`train` and `identify` end to end: what is said of later visits, and of sites never seen?"""

from dataclasses import dataclass
from statistics import fmean
from typing import ClassVar

import numpy as np

from experiments.cell import Cell, Outcome
from experiments.tasks._identifying import IdentifyingTask
from forensic_core.evaluation import prefixed
from forensic_core.predictions import UNMONITORED
from traffic_fingerprinting.datasets.splitting import groups
from traffic_fingerprinting.identification.evaluating import Judged, judge_all, score
from traffic_fingerprinting.traces import TraceSet

FPR, LOOSE_FPR = 0.01, 0.05


@dataclass(kw_only=True)
class Identification(IdentifyingTask):
    version: ClassVar[int] = 4
    headline: ClassVar[tuple[str, ...]] = ("fpr", "tpr", "promised_tpr", "dismissed", "accuracy")

    def run(self, cell: Cell) -> Outcome:
        strict: list[Judged] = []
        loose: list[Judged] = []
        estimates, promises, unseen = [], [], []
        for model, test in self._models(cell):
            strict.append(judge_all(model, test, FPR))
            loose.append(judge_all(model, test, LOOSE_FPR))
            estimates.append(model.accuracy_["accuracy"])
            promises.append(model.promise(FPR))
            unseen.append(test.take(~np.isin(test.labels, model.sites)))
        loosely = prefixed("loose", score(loose).metrics)
        metrics = score(strict).metrics | {
            name: value for name, value in loosely.items() if name[6:9] in ("tpr", "fpr")
        }
        metrics |= {"estimated_accuracy": fmean(estimates), "promised_tpr": fmean(promises)}
        metrics |= {"monitored_sites": len(model.sites), "unseen_sites": _sites(unseen)}
        metrics["divided"] = fmean(len(loads) > 1 for each in strict for loads in each.loads)
        return Outcome(metrics, model=model)


def _sites(parts: list[TraceSet]) -> int:
    traces = TraceSet.concatenate(parts)
    others = traces.labels == UNMONITORED
    return len(np.unique(traces.labels[~others])) + len(np.unique(groups(traces)[others]))
