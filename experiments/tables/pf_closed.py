"""Probabilistic Fingerprinting in the closed world

The experiments of sections 6.1 and 6.2.1 of the PF paper. Figures are accuracy in per cent. Of the
paper's data sets only Alexa74 could be had, and of its tables only the figures quoted in its text,
so most of the paper's figures here are from other data than ours.
"""

import pandas as pd

from experiments.reporting.pages import Parts, needs_public_data, section
from experiments.reporting.sections import number, value
from experiments.reporting.sweep import Sweep
from experiments.results import Results
from experiments.tables._pf import NAMES, accuracies, blanks_note, curves_by_model, seeds_note
from forensic_core import plots

TUNNELS = {
    **dict.fromkeys(["alexa74", "alexa200", "alexa23", "lab_shadowsocks"], "Shadowsocks"),
    **dict.fromkeys(["ssh79", "lab_ssh"], "SSH"),
    **dict.fromkeys(["https25", "lab_tls"], "TLS"),
    "doh750": "TLS (DoH)",
}
SIZES = {"Sites": "classes", "Train": "train_traces", "Test": "n"}
SETTINGS = {
    "model.iterations": "EM iterations",
    "model.neighbours": "neighbours (k)",
    "model.topics": "topics",
}
VARIANTS = {
    "Shared words / distance (the default)": {"model.weighting": "ratio"},
    "Shared words / (1 + distance)": {"model.weighting": "damped"},
    "Distance alone": {"model.weighting": "none"},
    "The best of those three in training": {"model.weighting": "auto"},
    "Shared words counted with repeats": {"model.shared": "repeated"},
    "Cosine distance": {"model.metric": "cosine"},
    "Similarity to a class": {"model.compare_to": "class"},
}
# Data, task and attack -> the figure that others published, and what it is.
PUBLISHED: dict[tuple[str, str, str], dict[str, float]] = {
    ("wang14", "closed_world", "knn"): {"accuracy": 91},
    ("wang14", "closed_world", "kfp"): {"accuracy": 91},
    ("wang14", "open_world", "knn"): {"tpr": 85, "fpr": 0.6},
    ("wang14", "open_world", "kfp"): {"tpr": 88, "fpr": 0.5},
    ("alexa200", "closed_world", "phmm"): {"accuracy": 99.3},
}
MEASURES = {"accuracy": "accuracy", "tpr": "open-world TPR", "fpr": "open-world FPR"}


def _by_set(sweep: Sweep) -> Parts:
    """A row for each data set, with its sizes and a column for each attack."""
    sets = {
        data: {"Tunnel": TUNNELS.get(data, "")} | {name: part.count(x) for name, x in SIZES.items()}
        for data, part in sweep.split("data").items()
    }
    scores = accuracies(sweep, "data")
    yield pd.DataFrame(sets).T.join(scores).rename_axis("Data")
    yield from blanks_note(scores)


@section
def table3(results: Results) -> Parts:
    """Table 3: accuracy of every attack on every set

    The paper has PF ahead of every other attack on all six of its sets, and above 93 on five. It
    gives 99.79 on its AleSS73, and no figure for Alexa74. On its SSH55, SSH100 and HTTPS100 it
    gives kNN 70.91, 56.01 and 78.75, and a second attack, which it calls k-FP, 43.64, 47.00 and
    55.75.

    PHMM and total bytes draw nothing at random, and DF has one seed.
    """
    if results.profile != "quick":
        yield (
            "alexa74 and alexa200 hold 10-byte bins without times, and about ten test sequences "
            "of each also occur in training. ssh79 and https25 may carry artefacts of the order "
            "of their collection. doh750 is its first 200 sites, with later visits for testing."
        )
    if results.profile == "full":
        yield "On doh750, PHMM runs as in its released code, with no limit on repeated sizes."
    yield from _by_set(results.sweep("+exp=pf_attacks"))


@needs_public_data
@section
def published(results: Results) -> Parts:
    """The baselines against their published figures

    wang14 is split 90 / 10, with one seed. Its published figures are second-hand, and from other
    splits. In the open world a site is named when 2 (kNN) or 3 (k-FP) neighbours agree. Zhuo et
    al.'s PHMM also read six words of whole-trace statistics; ours does not.
    """
    for run in results.sweep("+exp=pf_published").records:
        data, task, model = (run.config[part]["name"] for part in ("data", "task", "model"))
        for metric, theirs in PUBLISHED[data, task, model].items():
            ours = value(run, metric)
            row = {"Attack": NAMES[model], "Data": data, "Measure": MEASURES[metric], "Ours": ours}
            yield row | {"Test traces": number(ours.n), "Published": number(theirs, "g")}


@section
def features(results: Results) -> Parts:
    """Section 6.1.2: accuracy of topics against raw lengths, and of LDA in place of PLSI

    LF is the same nearest-neighbour rule on raw signed lengths. The paper has PF at 99.79 and LF at
    51.46 on its AleSS73, and leaves LDA as future work.

    The paper takes a training trace's topics from the fit, and a test trace's from fold-in. Folded
    PF folds both in (model.known=folded), as LDA does, so it is LDA's fair peer.
    """
    sweep = results.sweep("+exp=pf_features")
    sweep.runs.loc[sweep.runs["model.known"] == "folded", "model"] = "folded"
    return _by_set(sweep)


@section
def variants(results: Results) -> Parts:
    """Accuracy of the readings of PF that the paper leaves open

    Each row changes one setting. The default was fixed before these runs.
    """
    sets = results.sweep("+exp=pf_variants").split("data")
    for name, setting in VARIANTS.items():
        yield {"Reading": name} | {data: part.where(setting).value() for data, part in sets.items()}


@section
def figure7(results: Results) -> Parts:
    """Figure 7: iterations, neighbours and topics"""
    sweep = results.sweep("+exp=pf_tuning")
    figure, panels = plots.panels(len(SETTINGS), width=3.8)
    for axes, (setting, label) in zip(panels, SETTINGS.items(), strict=True):
        curves = {data: part.curve(setting) for data, part in sweep.split("data").items()}
        plots.draw_curves(axes, curves, label, "accuracy (%)")
    yield figure
    yield (
        "Scored on four folds within the training part, so no test trace is seen. The paper, on "
        "its SSH55, finds no gain past 50 iterations, and the best at k = 1 and 150 topics; "
        f"those are the defaults. Bands are 95 % intervals. {seeds_note(sweep)}"
    )


@section
def figure8(results: Results) -> Parts:
    """Figure 8: accuracy against training visits"""
    curves = curves_by_model(results.sweep("+exp=pf_visits"), "task.visits")
    yield plots.curves_figure(curves, "training visits to each site", "accuracy (%)")


@section
def visits(results: Results) -> Parts:
    """Accuracy against training visits

    Each site's first visits are used, and the test part stays the same. The paper has PF at 91.46
    with four visits, and DF at 39.9 with a fifth of the visits and 73.95 with two fifths.
    """
    yield accuracies(results.sweep("+exp=pf_visits"), "task.visits").rename_axis("Visits")


SECTIONS = [table3, published, features, variants, figure7, figure8, visits]
