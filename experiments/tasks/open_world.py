"""Traffic in the open world: many test visits are to sites that the attacker has never seen."""

from dataclasses import dataclass, field
from typing import ClassVar

import numpy as np

from experiments.cell import Cell, Outcome
from experiments.tasks._traffic import TrafficTask, costs
from forensic_core import evaluation, plots
from forensic_core.errors import UserError
from traffic_fingerprinting.datasets import Split
from traffic_fingerprinting.datasets.splitting import groups
from traffic_fingerprinting.trial import defended_for_training, unmonitored_confidences

_CURVE_POINTS = 40


@dataclass(kw_only=True)
class OpenWorld(TrafficTask):
    """`tpr`, `fpr` and `bdr` follow the attack's own rule. Each target `F` in `fprs` adds:

    - `calibrated_F_tpr`, `_fpr` and `_bdr`, at a threshold chosen within the training part;
    - `curve_F_tpr`, the best on the test curve at that FPR, which no attacker could choose.
    """

    version: ClassVar[int] = 1
    headline: ClassVar[tuple[str, ...]] = (
        "tpr",
        "fpr",
        "bdr",
        "base_rate",
        "calibrated_0.01_tpr",
        "calibrated_0.01_fpr",
        "bandwidth_overhead",
        "n",
    )

    #: The share of all visits that are monitored, for BDR. By default, that of the test part.
    base_rate: float | None = None
    #: Deal the unmonitored sites again, with this share of them for training.
    unmonitored_share: float | None = None
    fprs: list[float] = field(default_factory=list)
    #: Thresholds cost one more fit for each round, leaving out one fold of unmonitored sites.
    calibration_folds: int = 3
    calibration_rounds: int = 3

    def __post_init__(self) -> None:
        super().__post_init__()
        for share in (self.base_rate, self.unmonitored_share, *self.fprs):
            if share is not None and not 0 < share < 1:
                raise UserError(f"Rates and shares are fractions between 0 and 1, not {share}.")
        if self.calibration_folds < 2 or self.calibration_rounds < 1:
            raise UserError("Calibration needs at least 2 folds and 1 round.")

    def run(self, cell: Cell) -> Outcome:
        (split,) = self._splits(cell, "open")
        if self.unmonitored_share:
            split = split.with_unmonitored_share(self.unmonitored_share, cell.seed)
        trial = self._trial(cell, split)
        scored = trial.predictions, split.test.labels, groups(split.test)
        metrics = evaluation.open_world(*scored, base_rate=self.base_rate)
        curve = evaluation.precision_recall(trial.predictions, split.test.labels)
        for fpr, threshold in self._thresholds(cell, split).items():
            rates = evaluation.open_world(*scored, base_rate=self.base_rate, threshold=threshold)
            metrics |= evaluation.prefixed(f"calibrated_{fpr:g}", rates)
            metrics[f"curve_{fpr:g}_tpr"] = curve["recall"][curve["fpr"] <= fpr].max(initial=0)
        line = plots.Curve(curve["recall"], curve["precision"])
        return Outcome(
            metrics | costs(cell, [split], [trial]),
            details={"curve": _thinned(curve)},
            figures={
                "precision_recall": plots.curves_figure(
                    {"": line}, "recall", "precision", cell.name
                )
            },
            model=trial.attack,
        )

    def _thresholds(self, cell: Cell, split: Split) -> dict[float, float]:
        if not self.fprs:
            return {}
        train = split.train
        if cell.defense and self.retrain:
            train = defended_for_training(train, cell.defense, cell.seed)
        confidences = unmonitored_confidences(
            cell.model,
            train,
            folds=self.calibration_folds,
            rounds=self.calibration_rounds,
            seed=cell.seed,
        )
        return {fpr: evaluation.threshold_at(confidences, fpr) for fpr in self.fprs}


def _thinned(curve: dict[str, np.ndarray]) -> dict[str, np.ndarray]:
    """A few points, evenly spaced along the curve, to keep the record small."""
    steps = np.hypot(*(np.diff(curve[name], prepend=1) for name in ("precision", "recall")))
    along = np.cumsum(steps) - steps[:1]
    kept = np.unique(along * _CURVE_POINTS // along.max(initial=1e-9), return_index=True)[1]
    return {name: values[kept].round(4) for name, values in curve.items()}
