"""`train` and `identify` end to end: how often is a site that was never seen given a name?"""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np

from experiments.cell import Cell, Outcome
from experiments.tasks._traffic import TrafficTask
from forensic_core import progress
from forensic_core.errors import UserError
from forensic_core.evaluation import rate
from forensic_core.predictions import UNMONITORED
from forensic_core.registry import Registry
from traffic_fingerprinting.datasets.splitting import Split, as_unmonitored, groups
from traffic_fingerprinting.identification import Identifier
from traffic_fingerprinting.traces import TraceSet

RATES = {"": 0.01, "loose_": 0.05}  # the wanted false-positive rates, by their metrics' prefix


@dataclass(kw_only=True)
class Identification(TrafficTask):
    version: ClassVar[int] = 3
    defenses: ClassVar[Registry[Any] | None] = None
    headline: ClassVar[tuple[str, ...]] = ("fpr", "tpr", "accuracy", "estimated_accuracy")

    #: Monitor this many random sites, with no unmonitored folder. None: the set's open world.
    sites: int | None = None
    #: How often those sites are drawn. The draws' verdicts are pooled.
    draws: int = 1

    def run(self, cell: Cell) -> Outcome:
        tests, estimates = [], []
        answers: dict[float, list[str | None]] = {fpr: [] for fpr in (1, *RATES.values())}
        for split in self._worlds(cell):
            model = Identifier(attack=cell.model).fit(split.train)
            with model.attack_.trusting_direction():
                for fpr, labels in answers.items():
                    labels += [verdict["label"] for verdict in model.judge(split.test, fpr, 1)]
            tests.append(split.test)
            estimates.append(model.accuracy_["accuracy"])
        test = TraceSet.concatenate(tests)
        unseen = test.labels == UNMONITORED
        # An unseen site is one group across all draws, as is a monitored one.
        strangers, sites = groups(test)[unseen], test.labels[~unseen]
        given = {fpr: np.array([label or "" for label in row]) for fpr, row in answers.items()}
        metrics = rate("accuracy", given[1][~unseen] == sites, sites)
        for prefix, fpr in RATES.items():
            metrics |= rate(f"{prefix}fpr", given[fpr][unseen] != "", strangers)
            metrics |= rate(f"{prefix}tpr", given[fpr][~unseen] == sites, sites)
        metrics["estimated_accuracy"] = float(np.mean(estimates))
        metrics["monitored_sites"] = np.sum(model.attack_.classes_ != UNMONITORED)
        metrics["unseen_sites"] = len(np.unique(strangers))
        return Outcome(metrics, model=model)

    def _worlds(self, cell: Cell) -> Iterator[Split]:
        (split,) = self._splits(cell, "open" if self.sites is None else "closed")
        if self.sites is None:
            yield split
            return
        sites = np.unique(split.train.labels)
        if not (3 <= self.sites < len(sites) and self.draws >= 1):
            raise UserError(f"task.sites must be 3 to {len(sites) - 1}, and task.draws 1 or more.")
        rng = np.random.default_rng(cell.seed)
        for _ in progress.track(range(self.draws), "Draws"):
            chosen = rng.choice(sites, self.sites, replace=False)
            known = np.isin(split.test.labels, chosen)
            parts = [split.test.take(known), as_unmonitored(split.test.take(~known))]
            train = split.train.take(np.isin(split.train.labels, chosen))
            yield Split(train, TraceSet.concatenate(parts))
