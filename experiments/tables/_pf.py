"""What the PF paper's pages share: the attacks' names and colours, and common notes."""

from dataclasses import replace

import pandas as pd

from experiments.reporting.sweep import Sweep
from forensic_core.plots import Curve

NAMES = {
    "pf": "PF",
    "folded": "PF, folded",
    "lda": "PF with LDA",
    "lf": "LF",
    "knn": "kNN",
    "kfp": "k-FP",
    "phmm": "PHMM",
    "df": "DF",
    "total_bytes": "Total bytes",
}


def accuracies(sweep: Sweep, *rows: str) -> pd.DataFrame:
    """A column for each attack, in the order of `NAMES`, and a row for each value of the axes."""
    return sweep.pivot(rows, "model").filter(NAMES).rename(columns=NAMES)


def curves_by_model(sweep: Sweep, axis: str, metric: str = "accuracy") -> dict[str, Curve]:
    """A metric against an axis for each attack, as `coloured` gives it."""
    return coloured({name: runs.curve(axis, metric) for name, runs in sweep.split("model").items()})


def coloured(curves: dict[str, Curve]) -> dict[str, Curve]:
    """The attacks' curves that have points, under the name and colour that each has everywhere."""
    return {
        name: replace(curves[model], colour=f"C{place}")
        for place, (model, name) in enumerate(NAMES.items())
        if model in curves and len(curves[model].x)
    }


def seeds_note(sweep: Sweep) -> str:
    """A sentence that gives the number of seeds in a sweep."""
    return f"Seeds behind each point: {len({record.config['seed'] for record in sweep.records})}."


def blanks_note(frame: pd.DataFrame) -> list[str]:
    """A note if any cell is blank, and else none."""
    return ["A blank cell is outside this profile."] if frame.isna().any(axis=None) else []
