"""Probabilistic Fingerprinting against two defenses

Section 6.2.2 of the PF paper: each packet is padded to the MTU, or has a dummy sent before it, with
probability p. Figures are accuracy in per cent. The paper does not say whether its attacker knew
of the defense, so both are shown: one retrained on defended traffic, and one unaware of it.
"""

from matplotlib.figure import Figure

from experiments.reporting.sections import Picture, Table
from experiments.results import Results
from experiments.tables._pf import NAMES, Sweep, blanks_note, by_model, seeds_note
from forensic_core import plots

ATTACKERS = {True: "retrained", False: "unaware"}
PAPER = {
    ("dummies", 0.5): "PF 55.66, DF 34.15, PHMM 0.53",
    ("dummies", 1.0): "PF 23.17, DF 1.92, PHMM 0.35",
    ("padding", 0.9): "PF 32.93, PHMM 0.17",
}


def _table4(results: Results, retrain: bool) -> Table:
    sweep = Sweep.of(results, "pf_defended", f"task.retrain={retrain}")
    models = sweep.models()
    rows = [
        [
            data,
            defense,
            f"{probability:.0%}",
            Sweep(runs.where(model="pf").runs[:1]).value("bandwidth_overhead", digits=0),
            *(runs.where(model=model).value() for model in models),
            PAPER.get((defense, probability), ""),
        ]
        for data, on_data in sweep.split("data").items()
        for defense, defended in on_data.split("defense").items()
        for probability, runs in defended.split("probability").items()
    ]
    columns = ["Data", "Defense", "p", "Extra bytes (%)", *(NAMES[model] for model in models)]
    points = [
        runs.where(model="pf", defense=defense)
        for on_data in sweep.split("data").values()
        for runs in on_data.split("probability").values()
        for defense in runs.split("defense")
    ]
    notes = [seeds_note(points), *blanks_note(row[4:-1] for row in rows)]
    if results.profile != "quick":
        notes.append(
            "These sets are cut short and lack most full-size packets, so their overheads are "
            "higher than whole page loads would give."
        )
    title = f"Table 4: the {ATTACKERS[retrain]} attacker"
    return Table(title, [*columns, "The paper, on its AleSS287"], rows, notes)


def retrained(results: Results) -> Table:
    return _table4(results, retrain=True)


def unaware(results: Results) -> Table:
    return _table4(results, retrain=False)


def curves(results: Results) -> Picture:
    data = results.config()["profile"]["traffic"]["data"]
    sweep = Sweep.of(results, "pf_defended", f"data={data}")
    panels = {
        f"{defense}, {attacker}": part.where(retrain=retrain)
        for defense, part in sweep.split("defense").items()
        for retrain, attacker in ATTACKERS.items()
    }

    def draw() -> Figure:
        figure, all_axes = plots.panels(len(panels), width=3.2)
        for axes, (title, part) in zip(all_axes, panels.items(), strict=True):
            lines = by_model(part, lambda runs: runs.curve("probability"))
            plots.draw_curves(axes, lines, "p", "accuracy (%)", title, legend=False)
            axes.set_ylim(0, 101)
        # Six curves leave no room for a legend inside.
        figure.legend(*all_axes[0].get_legend_handles_labels(), loc="outside right center")
        return figure

    return Picture(f"Accuracy on {data} as each defense grows", draw)


SECTIONS = [curves, retrained, unaware]
