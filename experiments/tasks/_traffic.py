"""The base classes of the traffic tasks, which load their splits and train on them."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from pathlib import Path
from statistics import fmean
from typing import Any, ClassVar

import numpy as np

from experiments.cell import Cell, Data, Task
from forensic_core import cache, progress
from forensic_core.errors import UserError
from forensic_core.estimator import added_setting
from forensic_core.evaluation import Metrics
from forensic_core.registry import Registry
from traffic_fingerprinting import datasets
from traffic_fingerprinting.attacks import ATTACKS
from traffic_fingerprinting.datasets import TraceSplit
from traffic_fingerprinting.datasets.splitting import early_stage
from traffic_fingerprinting.defenses import DEFENSES
from traffic_fingerprinting.identification import Identifier
from traffic_fingerprinting.traces import TraceSet
from traffic_fingerprinting.trial import TrialResult, defended_for_training, run_trial


@dataclass(kw_only=True)
class TrafficTask(Task):
    """A task that trains an attack on traces, perhaps defended, and tests it on others.

    Args:
        visits: Train on only this many visits to each monitored site.
        draw_visits: Draw those visits at random, by the seed. Otherwise they are the first.
        load_share: The attacker sees only this share of each load, from its start.
        retrain: The attacker trains on traffic that is defended and cut short as the test is.
        test_data: A set's name or a path to test on. All of `data` is then for training.
    """

    models: ClassVar[Registry[Any] | None] = ATTACKS
    defenses: ClassVar[Registry[Any] | None] = DEFENSES

    visits: int | None = None
    draw_visits: bool = added_setting(True, before=False)
    load_share: float = added_setting(1.0, before=1.0)
    retrain: bool = True
    test_data: str | None = added_setting(None, before=None)

    def __post_init__(self) -> None:
        if self.visits is not None and self.visits < 1:
            raise UserError(f"task.visits must be at least 1, not {self.visits}.")
        if not 0 < self.load_share <= 1:
            raise UserError(f"task.load_share is above 0 and at most 1, not {self.load_share}.")
        self.draw_visits &= self.visits is not None  # so that it changes no other run's key

    def fingerprint(self, data: Data) -> str:
        if not (data.path or data.name in datasets.NAMES):
            return super().fingerprint(data)
        digest = datasets.fingerprint(data.path or data.name)
        tested = self._test_source()
        return cache.key(digest, datasets.fingerprint(tested)) if tested else digest

    def _test_source(self) -> str | Path | None:
        if self.test_data is None or self.test_data in datasets.NAMES:
            return self.test_data
        if not (path := Path(self.test_data).expanduser()).exists():
            raise UserError(
                f"task.test_data names {path}, which is neither a file, a folder nor one of the "
                f"sets: {', '.join(sorted(datasets.NAMES))}."
            )
        return path.resolve()

    def _splits(self, cell: Cell, protocol: str) -> list[TraceSplit]:
        source = cell.data.path or cell.data.name
        return datasets.splits(source, protocol, cell.seed, self._test_source())

    def _with_visits(
        self, cell: Cell, split: TraceSplit, spared: tuple[str, ...] = ()
    ) -> TraceSplit:
        seed = cell.seed if self.draw_visits else None
        return split.with_visits(self.visits, seed, spared) if self.visits else split

    def _training_traces(self, cell: Cell, split: TraceSplit) -> TraceSet:
        """The training part as the attacker learns from it."""
        if not self.retrain:
            return split.train
        train = split.train
        if cell.defense:
            train = defended_for_training(train, cell.defense, cell.seed)
        return early_stage(train, self.load_share) if self.load_share < 1 else train

    def _trial(self, cell: Cell, split: TraceSplit) -> TrialResult:
        # An unaware attacker's model is the same for every defense, so it is fitted once.
        options: dict[str, Any] = {"seed": cell.seed, "reuse": not self.retrain}
        if self.load_share == 1:
            return run_trial(
                cell.model, split, defense=cell.defense, retrain=self.retrain, **options
            )
        # A defense acts on the whole load, of which the attacker then sees the start.
        defended = cell.defense and cell.defense.apply(split.test, 2 * cell.seed)
        test = early_stage(defended.traces if defended else split.test, self.load_share)
        trial = run_trial(
            cell.model, TraceSplit(self._training_traces(cell, split), test), **options
        )
        return replace(trial, **{name: getattr(defended, name) for name in _overheads(cell)})


@dataclass(kw_only=True)
class IdentifyingTask(TrafficTask):
    """Trains as the `train` command does, once for each draw of monitored sites."""

    defenses: ClassVar[Registry[Any] | None] = None

    #: Monitor this many random sites, with no unmonitored folder. None: the set's open world.
    sites: int | None = None
    #: How often those sites are drawn. The draws' verdicts are pooled.
    draws: int = 1

    def _models(self, cell: Cell) -> Iterator[tuple[Identifier, TraceSet]]:
        """Yield each draw's model, and the test visits to all sites."""
        (split,) = self._splits(cell, "open" if self.sites is None else "closed")
        train = self._with_visits(cell, split).train
        if self.sites is None:
            yield Identifier(attack=cell.model).fit_visits(train), split.test
            return
        for sites in self._draws(np.unique(train.labels), cell.seed):
            monitored = train.take(np.isin(train.labels, sites))
            yield Identifier(attack=cell.model).fit_visits(monitored), split.test

    def _draws(self, sites: np.ndarray, seed: int) -> Iterator[np.ndarray]:
        """Yield the sites to monitor in each draw."""
        if not (self.sites and 3 <= self.sites < len(sites) and self.draws >= 1):
            raise UserError(f"task.sites must be 3 to {len(sites) - 1}, and task.draws 1 or more.")
        rng = np.random.default_rng(seed)
        for _ in progress.track(range(self.draws), "Draws"):
            yield rng.choice(sites, self.sites, replace=False)


def costs(cell: Cell, splits: list[TraceSplit], trials: list[TrialResult]) -> Metrics:
    """The time and size of training, and any defense's overheads, as means over the splits."""
    names = ["fit_seconds", *_overheads(cell)]
    metrics = {name: fmean(getattr(trial, name) for trial in trials) for name in names}
    return metrics | {
        "train_traces": fmean(len(split.train) for split in splits),
        "classes": fmean(len(trial.attack.classes_) for trial in trials),
    }


def unknown_sites(splits: list[TraceSplit], treatment: str) -> Metrics:
    """Count the test visits to sites that training lacks, and say what is done with them."""
    labels = np.concatenate([split.test.labels[split.unknown] for split in splits])
    if not len(labels):
        return {}
    sites = np.unique(labels)
    progress.note(
        f"{len(labels):,} test visits are to {len(sites):,} sites that training lacks, such as "
        f"{sites[0]}. They are {treatment}."
    )
    return {"unknown_sites": len(sites), "unknown_visits": len(labels)}


def _overheads(cell: Cell) -> list[str]:
    return ["bandwidth_overhead", "time_overhead"] if cell.defense else []
