"""Metrics, with confidence intervals, for images and for traffic.

Each result is a flat dictionary: `x`, its 95 % interval `x_low` and `x_high`, and sample sizes.
`groups` names each row's source photo or visit, so that intervals resample those whole.
"""

from forensic_core.evaluation.closed import (
    average_precision,
    closed_world,
    confusion_matrix,
    merge,
    multi_label,
)
from forensic_core.evaluation.estimation import estimate, estimation_error
from forensic_core.evaluation.intervals import Metrics, bootstrap, prefixed, rate
from forensic_core.evaluation.open import (
    bayesian_detection_rate,
    monitored_confidence,
    open_world,
    open_world_rates,
    precision_recall,
    threshold_at,
)
from forensic_core.evaluation.roc import RocCurve, auroc, roc_curve, separation

__all__ = [
    "Metrics",
    "RocCurve",
    "auroc",
    "average_precision",
    "bayesian_detection_rate",
    "bootstrap",
    "closed_world",
    "confusion_matrix",
    "estimate",
    "estimation_error",
    "merge",
    "monitored_confidence",
    "multi_label",
    "open_world",
    "open_world_rates",
    "precision_recall",
    "prefixed",
    "rate",
    "roc_curve",
    "separation",
    "threshold_at",
]
