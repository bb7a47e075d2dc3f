"""Defend, fit, predict: the one loop behind the experiments and the audit."""

import json
import time
from dataclasses import dataclass, replace

import numpy as np

from forensic_core import cache, model_file
from forensic_core.evaluation import monitored_confidence
from forensic_core.files import write_text
from forensic_core.predictions import UNMONITORED, Predictions
from traffic_fingerprinting.attack import Attack
from traffic_fingerprinting.datasets.splitting import Split, fold_numbers
from traffic_fingerprinting.defense import Defense
from traffic_fingerprinting.traces import TraceSet


@dataclass(frozen=True, eq=False)
class Trial:
    attack: Attack  # fitted
    predictions: Predictions  # for the split's test traces, in order
    fit_seconds: float  # of CPU time
    bandwidth_overhead: float = 0.0  # on the test traces
    time_overhead: float = 0.0


def run_trial(
    attack: Attack,
    split: Split,
    *,
    defense: Defense | None = None,
    retrain: bool = True,
    seed: int = 0,
    reuse: bool = False,
) -> Trial:
    """Fit a copy of `attack` on the training part, and predict the test part.

    A defense always covers the test traces. It covers the training traces too, with other
    random draws, unless the attacker is unaware of it (`retrain=False`). With `reuse`, a model
    fitted before with these settings on these traces is taken from the cache.
    """
    train, test, overheads = split.train, split.test, {}
    if defense:
        defended = defense.apply(test, 2 * seed)
        test = defended.traces
        overheads = {
            "bandwidth_overhead": defended.bandwidth_overhead,
            "time_overhead": defended.time_overhead,
        }
        if retrain:
            train = defended_for_training(train, defense, seed)
    fitted, seconds = (_fit_once if reuse else _fit)(attack, train)
    # One data set has one direction, however far a defense shifts the balance of its bytes.
    with fitted.trusting_direction():
        return Trial(fitted, fitted.predict_record(test), seconds, **overheads)


def defended_for_training(train: TraceSet, defense: Defense, seed: int) -> TraceSet:
    return defense.apply(train, 2 * seed + 1).traces


def unmonitored_confidences(
    attack: Attack, train: TraceSet, *, folds: int, rounds: int, seed: int = 0
) -> np.ndarray:
    """How sure the attack is of a monitored site, for training sites that it did not learn.

    Each of `rounds` fits leaves out one of `folds` parts of the unmonitored sites. Thresholds
    are set on these scores, and so never on test data.
    """
    numbers = np.where(train.labels == UNMONITORED, fold_numbers(train, folds, seed), -1)
    return np.concatenate(
        [
            monitored_confidence(run_trial(attack, Split.of(train, numbers == fold)).predictions)[1]
            for fold in np.unique(numbers[numbers >= 0])[:rounds]
        ]
    )


def _fit(attack: Attack, traces: TraceSet) -> tuple[Attack, float]:
    start = time.process_time()
    fitted = replace(attack).fit(traces, traces.labels)
    return fitted, time.process_time() - start


def _fit_once(attack: Attack, traces: TraceSet) -> tuple[Attack, float]:
    model = cache.cache_dir("attacks") / f"{attack.fit_key(traces)}.safetensors"
    cost = model.with_suffix(".json")
    if model.exists() and cost.exists():
        return model_file.load(model, Attack), json.loads(cost.read_text())
    fitted, seconds = _fit(attack, traces)
    model_file.save(model, fitted)
    write_text(cost, json.dumps(seconds))
    return fitted, seconds
