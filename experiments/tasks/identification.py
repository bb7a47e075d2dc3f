"""`train` and `identify` end to end, on later visits and on sites that the model never saw."""

from dataclasses import dataclass
from statistics import fmean
from typing import ClassVar

from experiments.cell import Cell, Outcome
from experiments.tasks._traffic import IdentifyingTask
from traffic_fingerprinting.identification.calibration import DEFAULT_FPR
from traffic_fingerprinting.identification.evaluation import judge_all, score


@dataclass(kw_only=True)
class Identification(IdentifyingTask):
    """Gives the metrics of `traffic evaluate` over all draws, and those of the worst draw."""

    version: ClassVar[int] = 5
    headline: ClassVar[tuple[str, ...]] = ("fpr", "tpr", "promised_tpr", "dismissed", "accuracy")

    #: The false-positive rate that is asked for.
    fpr: float = DEFAULT_FPR

    def run(self, cell: Cell) -> Outcome:
        judged = []
        for model, test in self._models(cell):
            judged.append(judge_all(model, test, self.fpr))
        draws = [score([draw]).metrics for draw in judged]
        metrics = score(judged).metrics | {
            "monitored_sites": len(model.sites),
            "lowest_identified": min(draw["identified"] for draw in draws),
            "highest_fpr": max(draw["fpr"] for draw in draws),
            "divided": fmean(len(loads) > 1 for draw in judged for loads in draw.loads),
        }
        return Outcome(metrics, model=model)
