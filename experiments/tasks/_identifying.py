"""What the tasks of `train` and `identify` share: worlds in which only some sites are monitored."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any, ClassVar

import numpy as np

from experiments.cell import Cell
from experiments.tasks._traffic import TrafficTask
from forensic_core import progress
from forensic_core.errors import UserError
from forensic_core.registry import Registry
from traffic_fingerprinting.datasets.splitting import Split
from traffic_fingerprinting.identification import Identifier
from traffic_fingerprinting.traces import TraceSet


@dataclass(kw_only=True)
class IdentifyingTask(TrafficTask):
    defenses: ClassVar[Registry[Any] | None] = None

    #: Monitor this many random sites, with no unmonitored folder. None: the set's open world.
    sites: int | None = None
    #: How often those sites are drawn. The draws' verdicts are pooled.
    draws: int = 1

    def _models(self, cell: Cell) -> Iterator[tuple[Identifier, TraceSet]]:
        """For each draw, a model as `train` makes it, and the test visits to all sites."""
        for world in self._worlds(cell):
            yield Identifier(attack=cell.model).fit_visits(world.train), world.test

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
            yield replace(split, train=split.train.take(np.isin(split.train.labels, chosen)))
