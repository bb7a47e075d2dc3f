"""Probabilistic Fingerprinting against two defenses

Section 6.2.2 of the PF paper: each packet is padded to the MTU, or has a dummy sent before it, with
probability p. Figures are accuracy in per cent. The paper does not say whether its attacker knew
of the defense, so both are shown: one retrained on defended traffic, and one unaware of it.
"""

from experiments.reporting.pages import Parts, section
from experiments.reporting.sections import Plot
from experiments.results import Results
from experiments.tables._pf import accuracies, blanks_note, curves_by_model
from forensic_core import plots

ATTACKERS = {True: "retrained", False: "unaware"}
AXES = {"data": "Data", "defense": "Defense", "defense.probability": "p"}


def _table4(results: Results, retrain: bool) -> Parts:
    sweep = results.sweep("+exp=pf_defended", f"task.retrain={retrain}")
    frame = accuracies(sweep, *AXES)
    yield (
        "On its AleSS287 the paper has, with dummies at p = 0.5, PF 55.66, DF 34.15 and PHMM 0.53; "
        "with dummies at p = 1, PF 23.17, DF 1.92 and PHMM 0.35; and with padding at p = 0.9, PF "
        "32.93 and PHMM 0.17."
    )
    yield from blanks_note(frame)
    cost = sweep.where({"model": "pf"}).entries(list(AXES), "bandwidth_overhead", digits=0)
    frame.insert(0, "Extra bytes", cost)
    yield frame.rename_axis(index=AXES)
    if results.profile != "quick":
        yield (
            "These sets are cut short and lack most full-size packets, so their overheads are "
            "higher than whole page loads would give. PHMM runs as in its released code, with no "
            "limit on repeated sizes."
        )


@section
def retrained(results: Results) -> Parts:
    """Table 4: accuracy of the retrained attacker"""
    return _table4(results, retrain=True)


@section
def unaware(results: Results) -> Parts:
    """Table 4: accuracy of the unaware attacker"""
    return _table4(results, retrain=False)


def curves(results: Results) -> Plot:
    data = results.config()["profile"]["traffic"]["data"]
    sweep = results.sweep("+exp=pf_defended", f"data={data}")
    parts = {
        f"{defense}, {attacker}": runs.where({"task.retrain": retrain})
        for defense, runs in sweep.split("defense").items()
        for retrain, attacker in ATTACKERS.items()
    }
    figure, panels = plots.panels(len(parts), width=3.2)
    for axes, (title, runs) in zip(panels, parts.items(), strict=True):
        lines = curves_by_model(runs, "defense.probability")
        plots.draw_curves(axes, lines, "p", "accuracy (%)", title, legend=False)
        axes.set_ylim(0, 101)
    # Six curves leave no room for a legend inside.
    figure.legend(*panels[0].get_legend_handles_labels(), loc="outside right center")
    return Plot(f"Accuracy on {data} as each defense grows", figure)


SECTIONS = [curves, retrained, unaware]
