"""Attack attribution

The tables and figures of Goebel et al., "Attribution of Gradient Based Adversarial Attacks for
Reverse Engineering of Deceptions". Detectors are trained and scored under the released protocol,
which is what the authors' code does and what their tables come from. The residual detector is
ours; the other three are the paper's. Intervals resample whole source photos.
"""

from collections.abc import Sequence

import numpy as np
from matplotlib.figure import Figure

from attack_attribution import figures, protocols
from experiments.records import RunRecord
from experiments.reporting.sections import Entry, Picture, Table, detail, number, value
from experiments.reporting.sweep import Sweep
from experiments.results import Results
from experiments.tables import _attribution_paper as paper
from experiments.tasks.attribution_example import AttributionExample
from forensic_core import plots

Rows = list[list[Entry | str]]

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
LEARNED = ("detection", "attribution", "class")
PARAMETERS = {
    "fgsm_step_size": "FGSM step size",
    "pgd_step_size": "PGD step size",
    "pgd_steps": "PGD steps",
}


def table1(results: Results) -> Table:
    runs = {
        name: results.cell("+exp=pgd_success", f"task.protocol={name}")
        for name in protocols.PROTOCOLS
    }
    task = runs["released"].config["task"]
    settings = task["attacks"] or protocols.TABLE_1
    outcomes = {
        "released: fooled": ("released", "fooled"),
        "described: fooled": ("described", "fooled"),
        "described: reached target": ("described", "reached_target"),
    }
    rows: Rows = []
    for victim in task["victims"]:
        for setting, attack in zip(settings, protocols.grid("released", settings), strict=True):
            label = attack.label(victim)
            rates = (
                detail(runs[name], runs[name].details.get(label, {}), metric, 0)
                for name, metric in outcomes.values()
            )
            rows.append([label, "train, test" if setting.get("trained", True) else "test", *rates])
    rows.append(["all", "", *(value(runs[name], metric) for name, metric in outcomes.values())])
    views = " and ".join(
        f"{run.metrics['views']:g} under {name}" for name, run in runs.items() if run.finished
    )
    notes = [
        "eps is the budget and ss the step, in grey levels; ns is the number of steps. An attack "
        "fooled its victim if the saved 8-bit image gets another answer than the clean one. "
        "Released attacks climb away from a random wrong class, which the victim had not answered "
        "anyway; described ones descend towards it. The paper reports no success rates.",
        f"Images of {task['test_size']} px for each row: {views or 'none yet'}.",
    ]
    return Table(
        "Table 1: the attacks, and their success (%)", ["Attack", "Use", *outcomes], rows, notes
    )


def table2(results: Results) -> Table:
    return _confusion(results, "direct", "Table 2: confusion matrix")


def table3(results: Results) -> Table:
    return _confusion(results, "laplacian", "Table 3: confusion matrix")


def table4(results: Results) -> Table:
    return _confusion(results, "cooccurrence", "Table 4: confusion matrix")


def residual_confusion(results: Results) -> Table:
    return _confusion(results, "residual", "Confusion matrix")


def table5(results: Results) -> Table:
    runs = _detectors(results)
    rows: Rows = [
        [
            title,
            *(value(run, f"{name}_balanced_accuracy") for run in runs),
            *(number(100 * share, ".1f") for share in paper.BALANCED_ACCURACIES[name]),
        ]
        for name, title in QUESTIONS.items()
    ]
    note = (
        "The mean recall over the groups of trained classes, with the best class deciding the "
        "group. The paper calls this mean average precision; its own confusion matrices show "
        "which it is."
    )
    return Table(
        "Table 5: balanced accuracy (%)", _columns("Question"), rows, [note, *_scale(runs)]
    )


def table6(results: Results) -> Table:
    runs = _detectors(results)
    any_run = next((run for run in runs if run.finished), runs[0])
    rows: Rows = [
        [
            title,
            *(value(run, f"{name}_rmse", percent=False, digits=2) for run in runs),
            *(number(error, "g") for error in paper.RMSES[name]),
            value(any_run, f"{name}_constant_rmse", percent=False, digits=2),
        ]
        for name, title in PARAMETERS.items()
    ]
    note = (
        "Over all settings, trained and in between. The paper's detectors use its equation 3 "
        "within the true victim and family; the residual detector gives its own estimates. The "
        "constant guess always answers the mean of the settings, and an estimate is of use only "
        "if it beats that."
    )
    if runs[0].config["task"]["attacks"]:
        note += " This grid is not the paper's, so its errors and ours are on different scales."
    columns = [*_columns("Parameter"), "Constant guess"]
    return Table("Table 6: parameter estimation (RMSE)", columns, rows, [note, *_scale(runs)])


def control(results: Results) -> Table:
    runs = _detectors(results)
    kinds = {"clean": "Clean test photos"}
    for source in runs[0].config["task"]["other_sources"]:
        kinds[f"{source}_resized"] = f"{source}, squashed like the training photos"
        kinds[f"{source}_native"] = f"{source}, a crop of its own pixels"
    kinds["gaussian_noise"] = "Test photos with Gaussian noise"
    kinds["uniform_noise"] = "Test photos with uniform noise"
    rows: Rows = [
        [
            title,
            number(max(run.metrics.get(f"{kind}_flagged_n", 0) for run in runs)),
            *(value(run, f"{kind}_flagged") for run in runs),
        ]
        for kind, title in kinds.items()
    ]
    note = (
        "None of these images was attacked, and the paper has no such test. The noise has the "
        "root mean square strengths of the attacked test images. Every detector here learned from "
        "the paper's classes alone; the model behind telltrace image scan also learned from "
        "harmless noise and other sources."
    )
    columns = ["Images", "n", *MODELS.values()]
    return Table("Control: harmless images called attacked (%)", columns, rows, [note])


def learning(results: Results) -> Table | None:
    if results.profile != "full":
        return None
    rows: Rows = [
        [
            MODELS[run.config["model"]["name"]],
            run.config["model"]["backbone"],
            number(_examples(run)),
            *(number(run.metrics.get(count)) for count in ("train_views", "clean_train_photos")),
            *(value(run, f"{name}_balanced_accuracy") for name in LEARNED),
        ]
        for _, run in results.sweep("+exp=pgd_curves")
    ]
    note = (
        "Each row is one training from the start, with one seed, scored on the validation photos: "
        "12 attacked images of 256 px a class, and 78 clean ones. Examples are the crops drawn in "
        "all epochs. Perturbations are counted for each class, and are moved among the photos. "
        "A detector that cannot tell the victims apart gets at most 60 for victim and family."
    )
    columns = ["Detector", "Network", "Examples", "Perturbations", "Photos"]
    columns += [QUESTIONS[name] for name in LEARNED]
    return Table("What training takes: balanced accuracy (%)", columns, rows, [note])


def learning_curves(results: Results) -> Picture | None:
    if results.profile != "full":
        return None
    points = [
        ({"line": "{name}, {backbone}".format(**run.config["model"]), "x": _examples(run)}, run)
        for point, run in results.sweep("+exp=pgd_curves")
        if "task.train_views" not in point
    ]

    def draw() -> Figure:
        lines = Sweep.of(points).split("line").items()
        curves = {name: line.curve("x", "attribution_balanced_accuracy") for name, line in lines}
        figure = plots.curves_figure(curves, "Training examples", "Victim and family (%)")
        figure.axes[0].set_xscale("log")
        return figure

    return Picture("Learning curves", draw, ["The rows above that have all the photos."])


def figure3(results: Results) -> Picture:
    task = results.cells[results.cell("+exp=pgd_example").key].task
    assert isinstance(task, AttributionExample)
    note = "The attack spreads the counts away from the diagonal. Photo: SpaceX, public domain."
    return Picture("Figure 3: a photo, clean and attacked", task.figure, [note])


def figure5(results: Results) -> Picture:
    runs = {MODELS[model]: _detector(results, model) for model in ("cooccurrence", "residual")}
    maps = {
        title: (np.array(run.details["points"]), run.details["point_labels"])
        for title, run in runs.items()
        if run.finished
    }
    note = "Test images of the trained classes, placed by the features that the detector ends with."
    return Picture("Figure 5: t-SNE", lambda: figures.clusters_figure(maps), [note])


def _examples(run: RunRecord) -> int:
    return run.config["model"]["epochs"] * run.config["model"]["examples"]


def _detector(results: Results, model: str) -> RunRecord:
    return results.cell("+exp=pgd_attrib", f"model={model}")


def _detectors(results: Results) -> list[RunRecord]:
    return [_detector(results, model) for model in MODELS]


def _columns(first: str) -> list[str]:
    return [first, *MODELS.values(), *(f"Paper's {MODELS[model]}" for model in paper.MODELS)]


def _confusion(results: Results, model: str, name: str) -> Table:
    run = _detector(results, model)
    classes = run.details.get("classes", paper.CLASSES)
    matrices = {}
    if run.finished:
        counts = np.array(run.details["confusion"])
        matrices["ours"] = counts / np.maximum(counts.sum(axis=1, keepdims=True), 1)
    if model in paper.CONFUSIONS and tuple(classes) == paper.CLASSES:
        matrices["paper"] = paper.CONFUSIONS[model]
    rows: Rows = [
        [
            f"{row + 1}. {true_class}",
            source,
            *(number(100 * share or None, ".1f") for share in matrix[row]),
            detail(run, run.details["recalls"][row], "recall", 0) if source == "ours" else "",
        ]
        for row, true_class in enumerate(classes)
        for source, matrix in matrices.items()
    ]
    answers = [str(column + 1) for column in range(len(classes))]
    return Table(
        f"{name} of the {MODELS[model]} detector (%)",
        ["True class", "From", *answers, "Recall"],
        rows,
        ["Numbered columns are answers, and blank is 0."],
    )


def _scale(runs: Sequence[RunRecord]) -> list[str]:
    """What the last finished run was trained and tested on. All have the same attacks."""
    finished = [run.config["task"] | run.metrics for run in runs if run.finished]
    note = (
        "Scale: {train_views:g} images a class of {train_size} px from {train_photos:g} photos, "
        "for training and validation. A detector that moves perturbations has clean views of "
        "{clean_train_photos:g} photos to put them on. The test has {attacked_test_views:g} images "
        "of {test_size} px for each setting, from {attacked_test_photos:g} other photos in all, "
        "and {clean_flagged_n:g} clean ones. The paper trains at 256 px, on a set whose size it "
        "does not state."
    )
    return [note.format(**values) for values in finished[-1:]]


SECTIONS = [
    *(table1, table2, table3, table4, residual_confusion, table5, table6),
    *(control, learning, learning_curves, figure3, figure5),
]
