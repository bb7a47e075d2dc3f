"""Meta-classes: coarser questions answered from the same scores."""

from typing import Literal

import numpy as np

from forensic_core.predictions import ClassTable, Predictions


def merge(
    predictions: Predictions, column: str, how: Literal["sum", "argmax"] = "sum"
) -> Predictions:
    """Predictions over the distinct values of a column of the class table.

    `sum` adds up each group's outputs. `argmax` answers with the group of the single best class.
    `predictions.classes.lookup(column, truth)` gives the matching true labels.
    """
    values = np.array([str(value) for value in predictions.classes.columns[column]])
    names = list(dict.fromkeys(values))
    combine: np.ufunc = {"sum": np.add, "argmax": np.maximum}[how]
    scores = np.stack(
        [combine.reduce(predictions.scores[:, values == name], axis=1) for name in names], axis=1
    )
    return Predictions(ClassTable.of(names), scores, predictions.abstained, predictions.estimates)
