"""Several right answers at once, as in a capture of several tabs."""

from collections.abc import Collection, Sequence

import numpy as np

from forensic_core.evaluation.intervals import Metrics, bootstrap, rate


def multi_label(
    answers: Sequence[Collection[str]],
    truth: Sequence[Collection[str]],
    groups: np.ndarray | None = None,
) -> Metrics:
    """`precision`, `recall` and `f1` over all labels of all rows, and the rows that are `exact`.

    A row's labels are a set, and may be none.
    """
    pairs = [(set(given), set(true)) for given, true in zip(answers, truth, strict=True)]
    counts = np.array([(len(a & b), len(a), len(b)) for a, b in pairs], float).reshape(-1, 3)

    def shares(weights: np.ndarray) -> Metrics:
        right, given, true = weights @ counts
        return {
            "precision": right / given,
            "recall": right / true,
            "f1": 2 * right / (given + true),
        }

    metrics = bootstrap(shares, np.arange(len(pairs)) if groups is None else groups)
    exact = rate("exact", np.array([a == b for a, b in pairs]), groups)
    for name in ("precision", "recall", "f1"):
        if metrics[name] == 1:  # every resample is perfect too, which is no proof of perfection
            metrics[f"{name}_low"] = rate("x", np.ones(len(pairs)), groups)["x_low"]
    return metrics | exact | {"n": len(pairs)}
