"""The figures that Goebel et al. publish, in their Tables 2 to 6."""

from pathlib import Path

import pandas as pd

MODELS = ("direct", "laplacian", "cooccurrence")
_THOUSANDTHS = pd.read_csv(Path(__file__).with_name("attribution_paper.csv"), index_col=[0, 1])
CLASSES = tuple(_THOUSANDTHS.index.unique("true class"))
#: Tables 2 to 4: the share of each true class (row) that was given each answer (column).
CONFUSIONS = {model: _THOUSANDTHS.loc[model].to_numpy() / 1000 for model in MODELS}

#: Table 5, in the order of `MODELS`. The paper calls it mean average precision.
BALANCED_ACCURACIES = {
    "detection": (0.921, 0.955, 0.970),
    "attribution": (0.907, 0.834, 0.808),
    "victim": (0.925, 0.834, 0.865),
    "family": (0.919, 0.961, 0.978),
    "class": (0.928, 0.766, 0.835),
}

#: Table 6, in the order of `MODELS`.
RMSES = {
    "fgsm_step_size": (0.491, 0.469, 0.509),
    "pgd_step_size": (0.567, 0.680, 0.535),
    "pgd_steps": (4.17, 3.66, 3.42),
}
