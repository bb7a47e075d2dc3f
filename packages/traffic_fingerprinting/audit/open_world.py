"""The open world, where most visits go to sites that the attacker does not monitor."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np
from scipy import stats

from forensic_core.errors import UserError
from forensic_core.evaluation import bayesian_detection_rate
from forensic_core.predictions import UNMONITORED
from traffic_fingerprinting.attack import Attack
from traffic_fingerprinting.audit.partition import Partition, work_per_trace
from traffic_fingerprinting.datasets.splitting import as_unmonitored, groups, held_out
from traffic_fingerprinting.defenses import Defense, as_cells_if_uniform, simulate
from traffic_fingerprinting.identification import Identifier
from traffic_fingerprinting.identification.verdict import NAMED
from traffic_fingerprinting.traces import TraceSet

FPR = 0.01
DRAWS = 4
MIN_SITES = 40  # to be divided into monitored and not, or unmonitored ones of the data's own
_MIN_ALARMS = 10  # in the mean draw; fewer give no estimate of precision
_DRAW_WORK = 600  # short traces of each kind in one draw
_CALIBRATION_FOLDS = 2


class DrawCounts(NamedTuple):
    """The counts of one draw of sites, among the visits that it tested."""

    found: int  # monitored visits whose site was named
    monitored: int
    false_alarms: int
    unmonitored: int
    monitored_sites: int
    unmonitored_sites: int


@dataclass(frozen=True, eq=False)
class OpenWorldScenario:
    """The traces for an open-world evaluation.

    Attributes:
        others: Unmonitored visits. With None, half of the sites stand in for them in each draw.
    """

    partition: Partition
    others: TraceSet | None

    @classmethod
    def of(cls, partition: Partition, others: TraceSet | None) -> Self | None:
        """Return the world, with `others`' unmonitored visits if any; None with too few sites."""
        sites = len(np.unique(partition.traces.labels[partition.tested]))
        others = others and others.take(others.labels == UNMONITORED).without_empty()
        if others and len(np.unique(groups(others))) >= MIN_SITES:
            return cls(partition, others)
        return cls(partition, None) if sites >= MIN_SITES else None

    def draw(self, seed: int) -> tuple[TraceSet, np.ndarray]:
        """Draw monitored and unmonitored sites. Returns their visits, and which are tested."""
        rng = np.random.default_rng(seed)
        monitored, others = self.partition, self.others
        if others is None:
            sites = rng.permutation(np.unique(monitored.traces.labels[monitored.tested]))
            chosen = np.isin(monitored.traces.labels, sites[: len(sites) // 2])
            monitored, others = (
                monitored.take(chosen),
                as_unmonitored(monitored.traces.take(~chosen)),
            )
        limit = math.ceil(_DRAW_WORK / work_per_trace(monitored.traces))
        monitored = monitored.sample(limit, seed)
        others = others.take(np.sort(rng.permutation(len(others))[:limit]))
        masks = list(monitored.masks())
        tested = np.append(masks[seed % len(masks)], held_out(others, 0.5, seed))
        return TraceSet.concatenate([monitored.traces, others]), tested


def count_verdicts(
    attack: Attack, defense: Defense | None, traces: TraceSet, tested: np.ndarray, seed: int
) -> DrawCounts | None:
    """Train and calibrate on one draw as `traffic train` does; None if that is impossible."""
    try:
        traces = as_cells_if_uniform(simulate(defense, traces, seed).traces if defense else traces)
        model = Identifier(attack=attack, folds=_CALIBRATION_FOLDS).fit_visits(traces.take(~tested))
        with model.attack_.trusting_direction():
            loads = model.judge(test := traces.take(tested), FPR, top=1)
    except UserError:
        return None
    named = np.array([load.verdict == NAMED for load in loads])
    correct = test.labels == [load.candidates[0].label for load in loads]
    other = test.labels == UNMONITORED
    return DrawCounts(
        found=int(np.sum(named & correct)),
        monitored=int(np.sum(~other)),
        false_alarms=int(np.sum(named & other)),
        unmonitored=int(np.sum(other)),
        monitored_sites=len(np.unique(test.labels[~other])),
        unmonitored_sites=len(np.unique(groups(test)[other])),
    )


def average(draws: Sequence[DrawCounts], base_rate: float) -> dict[str, float | None]:
    """Return `tpr`, `fpr` and `precision` over the draws, each with its `_low` and `_high`.

    `base_rate` is the share of all visits that go to a monitored site.
    """
    found, monitored, false_alarms, unmonitored, sites, other_sites = np.array(draws).T
    tpr = _mean_rate(found / monitored, round(monitored.mean()))
    # A site's visits raise false alarms together, so each site counts as one trial.
    fpr = _mean_rate(false_alarms / unmonitored, round(other_sites.mean()))
    # Precision is lowest where the false-alarm rate is highest.
    pairs = zip(tpr, (fpr[0], fpr[2], fpr[1]), strict=True)
    precision = [bayesian_detection_rate(*pair, base_rate) for pair in pairs]
    enough = (found + false_alarms).mean() >= _MIN_ALARMS
    figures: dict[str, float | None] = {}
    for place, end in enumerate(("", "_low", "_high")):
        figures |= {f"tpr{end}": tpr[place], f"fpr{end}": fpr[place]}
        figures[f"precision{end}"] = precision[place] if enough else None
    tested = {"tpr_n": round(monitored.mean()), "fpr_n": round(unmonitored.mean())}
    setting = {"sites": round(sites.mean()), "draws": len(draws), "base_rate": base_rate}
    return {**figures, **tested, "n": sum(tested.values()), **setting}


def _mean_rate(rates: np.ndarray, trials: int) -> list[float]:
    """Return the mean of the draws' rates, and the ends of its 95 % interval.

    The draws share their data, so more of them cannot narrow the interval below one draw's spread
    (Nadeau and Bengio, 2003). Nor is it narrower than Wilson's interval for one draw's trials.
    """
    mean, count = float(rates.mean()), len(rates)
    reach = stats.t.ppf(0.975, count - 1) * rates.std(ddof=1) * math.sqrt(1 + 1 / count)
    wilson = stats.binomtest(round(mean * trials), trials).proportion_ci(method="wilson")
    low, high = min(mean - reach, wilson.low), max(mean + reach, wilson.high)
    return [mean, float(max(low, 0)), float(min(high, 1))]
