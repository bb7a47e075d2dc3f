"""What the closed and the open world share: their data, and how one trial is run and costed."""

from dataclasses import dataclass
from statistics import fmean
from typing import Any, ClassVar

from experiments.cell import Cell, Data, Task
from forensic_core.errors import UserError
from forensic_core.evaluation import Metrics
from forensic_core.registry import Registry
from traffic_fingerprinting import datasets
from traffic_fingerprinting.attacks import ATTACKS
from traffic_fingerprinting.defenses import DEFENSES
from traffic_fingerprinting.trial import Trial, run_trial


@dataclass(kw_only=True)
class TrafficTask(Task):
    models: ClassVar[Registry[Any] | None] = ATTACKS
    defenses: ClassVar[Registry[Any] | None] = DEFENSES

    #: Train on only this many visits to each monitored site.
    visits: int | None = None
    #: Whether the attacker trains on defended traffic, or is unaware of the defense.
    retrain: bool = True

    def __post_init__(self) -> None:
        if self.visits is not None and self.visits < 1:
            raise UserError(f"task.visits must be at least 1, not {self.visits}.")

    def fingerprint(self, data: Data) -> str:
        if data.path or data.name in datasets.NAMES:
            return datasets.fingerprint(data.path or data.name)
        return super().fingerprint(data)

    def _splits(self, cell: Cell, protocol: str) -> list[datasets.Split]:
        splits = datasets.splits(cell.data.path or cell.data.name, protocol, cell.seed)
        return [split.with_visits(self.visits) if self.visits else split for split in splits]

    def _trial(self, cell: Cell, split: datasets.Split) -> Trial:
        # An unaware attacker's model is the same for every defense, so it is fitted once.
        return run_trial(
            cell.model,
            split,
            defense=cell.defense,
            retrain=self.retrain,
            seed=cell.seed,
            reuse=not self.retrain,
        )


def costs(cell: Cell, splits: list[datasets.Split], trials: list[Trial]) -> Metrics:
    """Means over the splits."""
    names = ["fit_seconds", *(["bandwidth_overhead", "time_overhead"] if cell.defense else [])]
    metrics = {name: fmean(getattr(trial, name) for trial in trials) for name in names}
    return metrics | {
        "train_traces": fmean(len(split.train) for split in splits),
        "classes": fmean(len(trial.attack.classes_) for trial in trials),
    }
