"""Attack attribution

The tables and figures of Goebel et al., "Attribution of Gradient Based Adversarial Attacks for
Reverse Engineering of Deceptions". Detectors are trained and scored under the released protocol,
which is what the authors' code does and what their tables come from. The residual detector is
ours; the other three are the paper's. Intervals resample whole source photos.
"""

from collections.abc import Iterable

import numpy as np
from matplotlib.figure import Figure

from attack_attribution import figures, protocols
from experiments.records import RunRecord
from experiments.reporting.pages import Parts, section
from experiments.reporting.sections import Entry, Table, detail, number, value, values
from experiments.reporting.sweep import Sweep
from experiments.results import Results
from experiments.tables import _attribution_paper as paper
from experiments.tasks.attribution_example import AttributionExample
from forensic_core import plots

MODELS = {
    "direct": "Direct",
    "laplacian": "Laplacian",
    "cooccurrence": "Co-occurrence",
    "residual": "Residual",
}
QUESTIONS = {
    "detection": "Clean or attacked",
    "attribution": "Victim and family",
    "victim": "Victim",
    "family": "Family",
    "class": "Every trained class",
}
PARAMETERS = {
    "fgsm_step_size": "FGSM step size",
    "pgd_step_size": "PGD step size",
    "pgd_steps": "PGD steps",
}


@section
def table1(results: Results) -> Parts:
    """Table 1: the attacks, and their success (%)

    eps is the budget and ss the step, in grey levels; ns is the number of steps. An attack fooled
    its victim if the saved 8-bit image gets another answer than the clean one. Released attacks
    climb away from a random wrong class, which the victim had not answered anyway; described ones
    descend towards it. The paper reports no success rates.
    """
    runs = {x: results.cell("+exp=pgd_success", f"task.protocol={x}") for x in protocols.PROTOCOLS}
    task = runs["released"].config["task"]
    settings = task["attacks"] or protocols.TABLE_1
    outcomes = {
        "released: fooled": (runs["released"], "fooled"),
        "described: fooled": (runs["described"], "fooled"),
        "described: reached target": (runs["described"], "reached_target"),
    }
    for victim in task["victims"]:
        for setting, attack in zip(settings, protocols.grid("released", settings), strict=True):
            label = attack.label(victim)
            rates = {
                heading: detail(run, run.details.get(label, {}), metric, 0)
                for heading, (run, metric) in outcomes.items()
            }
            use = "train, test" if setting.get("trained", True) else "test"
            yield {"Attack": label, "Use": use, **rates}
    yield {"Attack": "all"} | {heading: value(*outcome) for heading, outcome in outcomes.items()}
    views = [f"{run.metrics['views']:g} under {x}" for x, run in runs.items() if run.finished]
    yield f"Images of {task['test_size']} px for each row: {' and '.join(views) or 'none yet'}."


def table2(results: Results) -> Table:
    return _confusion(results, "direct", "Table 2: confusion matrix")


def table3(results: Results) -> Table:
    return _confusion(results, "laplacian", "Table 3: confusion matrix")


def table4(results: Results) -> Table:
    return _confusion(results, "cooccurrence", "Table 4: confusion matrix")


def residual_confusion(results: Results) -> Table:
    return _confusion(results, "residual", "Confusion matrix")


@section
def table5(results: Results) -> Parts:
    """Table 5: balanced accuracy (%)

    The mean recall over the groups of trained classes, with the best class deciding the group. The
    paper calls this mean average precision; its own confusion matrices show which it is.
    """
    runs = _detectors(results)
    for name, title in QUESTIONS.items():
        ours = {model: value(run, f"{name}_balanced_accuracy") for model, run in runs.items()}
        theirs = _published((100 * share for share in paper.BALANCED_ACCURACIES[name]), ".1f")
        yield {"Question": title, **ours, **theirs}
    yield from _scale(runs.values())


@section
def table6(results: Results) -> Parts:
    """Table 6: parameter estimation (RMSE)

    Over all settings, trained and in between. The paper's detectors use its equation 3 within the
    true victim and family; the residual detector gives its own estimates. The constant guess always
    answers the mean of the settings, and an estimate is of use only if it beats that.
    """
    runs = _detectors(results)
    any_run = max(runs.values(), key=lambda run: run.finished)
    for name, title in PARAMETERS.items():
        ours = {x: value(run, f"{name}_rmse", percent=False, digits=2) for x, run in runs.items()}
        guess = {"Constant guess": value(any_run, f"{name}_constant_rmse", percent=False, digits=2)}
        yield {"Parameter": title, **ours, **_published(paper.RMSES[name], "g"), **guess}
    if any_run.config["task"]["attacks"]:
        yield "This grid is not the paper's, so its errors and ours are on different scales."
    yield from _scale(runs.values())


@section
def control(results: Results) -> Parts:
    """Control: harmless images called attacked (%)

    None of these images was attacked, and the paper has no such test. The noise has the root mean
    square strengths of the attacked test images. Every detector here learned from the paper's
    classes alone; the model behind telltrace image scan also learned from harmless noise and other
    sources.
    """
    runs = _detectors(results)
    kinds = {"clean": "Clean test photos"}
    for source in runs["Direct"].config["task"]["other_sources"]:
        kinds[f"{source}_resized"] = f"{source}, squashed like the training photos"
        kinds[f"{source}_native"] = f"{source}, a crop of its own pixels"
    kinds["gaussian_noise"] = "Test photos with Gaussian noise"
    kinds["uniform_noise"] = "Test photos with uniform noise"
    for kind, title in kinds.items():
        count = max(run.metrics.get(f"{kind}_flagged_n", 0) for run in runs.values())
        rates = {model: value(run, f"{kind}_flagged") for model, run in runs.items()}
        yield {"Images": title, "n": number(count), **rates}


@section
def learning(results: Results) -> Parts:
    """What training takes: balanced accuracy (%)

    Each row is one training from the start, with one seed, scored on the validation photos: 12
    attacked images of 256 px a class, and 78 clean ones. Examples are the crops drawn in all
    epochs. Perturbations are counted for each class, and are moved among the photos. A detector
    that cannot tell the victims apart gets at most 60 for victim and family.
    """
    rates = {QUESTIONS[x]: f"{x}_balanced_accuracy" for x in ("detection", "attribution", "class")}
    for run in results.sweep("+exp=pgd_curves").records if results.profile == "full" else []:
        yield {
            "Detector": MODELS[run.config["model"]["name"]],
            "Network": run.config["model"]["backbone"],
            "Examples": number(_examples(run)),
            "Perturbations": number(run.metrics.get("train_views")),
            "Photos": number(run.metrics.get("clean_train_photos")),
            **values(run, rates),
        }


@section
def learning_curves(results: Results) -> Parts:
    """Learning curves

    The rows above that have all the photos.
    """
    if results.profile != "full":
        return
    sweep = Sweep.of(
        ({"line": "{name}, {backbone}".format(**run.config["model"]), "x": _examples(run)}, run)
        for run in results.sweep("+exp=pgd_curves").where({"task.train_views": ""}).records
    )
    lines = sweep.split("line").items()
    curves = {name: line.curve("x", "attribution_balanced_accuracy") for name, line in lines}
    figure = plots.curves_figure(curves, "Training examples", "Victim and family (%)")
    figure.axes[0].set_xscale("log")
    yield figure


@section
def figure3(results: Results) -> Parts:
    """Figure 3: a photo, clean and attacked

    The attack spreads the counts away from the diagonal. Photo: SpaceX, public domain.
    """
    yield AttributionExample().figure() if results.cell("+exp=pgd_example").finished else Figure()


@section
def figure5(results: Results) -> Parts:
    """Figure 5: t-SNE

    Test images of the trained classes, placed by the features that the detector ends with.
    """
    maps = {
        title: (np.array(run.details["points"]), run.details["point_labels"])
        for title, run in _detectors(results, "cooccurrence", "residual").items()
        if run.finished
    }
    yield figures.clusters_figure(maps) if maps else Figure()


def _examples(run: RunRecord) -> int:
    return run.config["model"]["epochs"] * run.config["model"]["examples"]


def _detectors(results: Results, *models: str) -> dict[str, RunRecord]:
    """The run of each of these detectors, or of all, by its title."""
    return {MODELS[x]: results.cell("+exp=pgd_attrib", f"model={x}") for x in models or MODELS}


def _published(figures: Iterable[float], spec: str) -> dict[str, Entry | str]:
    pairs = zip(paper.MODELS, figures, strict=True)
    return {f"Paper's {MODELS[model]}": number(figure, spec) for model, figure in pairs}


def _confusion(results: Results, model: str, name: str) -> Table:
    (run,) = _detectors(results, model).values()
    classes = run.details.get("classes", paper.CLASSES)
    matrices = {}
    if run.finished:
        counts = np.array(run.details["confusion"])
        matrices["ours"] = counts / np.maximum(counts.sum(axis=1, keepdims=True), 1)
    if model in paper.CONFUSIONS and tuple(classes) == paper.CLASSES:
        matrices["paper"] = paper.CONFUSIONS[model]
    rows: list[list[Entry | str]] = [
        [
            f"{row + 1}. {true_class}",
            source,
            *(number(100 * share or None, ".1f") for share in matrix[row]),
            detail(run, run.details["recalls"][row], "recall", 0) if source == "ours" else "",
        ]
        for row, true_class in enumerate(classes)
        for source, matrix in matrices.items()
    ]
    columns = ["True class", "From", *map(str, range(1, len(classes) + 1)), "Recall"]
    title = f"{name} of the {MODELS[model]} detector (%)"
    return Table(title, columns, rows, ["Numbered columns are answers, and blank is 0."])


def _scale(runs: Iterable[RunRecord]) -> list[str]:
    """A note on what the last finished run was trained and tested on. All have the same attacks."""
    finished = [run.config["task"] | run.metrics for run in runs if run.finished]
    note = (
        "Scale: {train_views:g} images a class of {train_size} px from {train_photos:g} photos, "
        "for training and validation. A detector that moves perturbations has clean views of "
        "{clean_train_photos:g} photos to put them on. The test has {attacked_test_views:g} images "
        "of {test_size} px for each setting, from {attacked_test_photos:g} other photos in all, "
        "and {clean_flagged_n:g} clean ones. The paper trains at 256 px, on a set whose size it "
        "does not state."
    )
    return [note.format(**sizes) for sizes in finished[-1:]]


SECTIONS = [
    *(table1, table2, table3, table4, residual_confusion, table5, table6),
    *(control, learning, learning_curves, figure3, figure5),
]
