"""How far a visit's best site leads all others: by the attack, and by a second check."""

from dataclasses import dataclass, replace
from typing import ClassVar

import numpy as np

from forensic_core.evaluation import monitored_confidence
from forensic_core.predictions import Predictions
from traffic_fingerprinting.attack import Attack
from traffic_fingerprinting.loads.matcher import Matcher
from traffic_fingerprinting.traces import TraceSet

_SHARPNESS = 20.0
_NEGLIGIBLE = 1e-9  # a vote of zero is no infinite certainty
_TINY = np.finfo(float).tiny


def examine(attack: Attack, matcher: Matcher | None, traces: TraceSet) -> Predictions:
    """The attack's scores, with the best site's leads as estimates: NaN where it abstains.

    Models from before the matcher have none, and were calibrated on the lead over all other
    classes together.
    """
    record = attack.predict_record(traces)
    sites, _ = monitored_confidence(record)
    is_best = np.array(record.classes.names) == sites[:, None]
    # An attack that fits its softmax's `sharpness_` finds another in each fold. One threshold
    # must serve them all, so that is undone.
    sharpness = vars(attack).get("sharpness_")
    scores = record.scores ** (_SHARPNESS / sharpness) if sharpness else record.scores
    others = np.where(is_best, 0, scores)
    rival = others.max(axis=1) if matcher else others.sum(axis=1)
    floor = _NEGLIGIBLE if matcher and not sharpness else _TINY
    leads = {"attack": np.log(scores[is_best] + floor) - np.log(rival + floor)}
    if matcher:
        matches = matcher.scores(traces)
        is_best = matcher.sites_ == sites[:, None]
        own = matches.sum(axis=1, where=is_best)
        leads["matcher"] = own - matches.max(axis=1, where=~is_best, initial=0)
    leads = {name: np.where(record.abstained, np.nan, lead) for name, lead in leads.items()}
    return replace(record, estimates=leads)


@dataclass(kw_only=True)
class Examined(Attack):
    """An attack and a matcher as one, so that `cross_predict` gives their leads."""

    uses_times: ClassVar[bool] = True

    attack: Attack

    def _fit(self, traces: TraceSet, targets: np.ndarray) -> None:
        traces = traces.labelled(self.classes_[targets])
        self.attack_ = replace(self.attack).fit(traces, traces.labels)
        self.matcher_ = Matcher().fit(traces)

    def _scores(self, traces: TraceSet) -> np.ndarray:
        return self.attack_.predict_proba(traces)

    def predict_record(self, inputs: TraceSet) -> Predictions:
        with self.attack_.trusting_direction():
            return examine(self.attack_, self.matcher_, inputs)
