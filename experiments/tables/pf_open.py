"""Probabilistic Fingerprinting in the open world

Section 6.3 of the PF paper. No unmonitored site is in both training and test, and intervals
resample those sites whole. A true positive names the right site. BDR is the chance that an alarm
is right, with monitored visits as common as in the test part. Figures are in per cent.
"""

from experiments.reporting.pages import Parts, section
from experiments.results import Results
from experiments.tables._pf import NAMES, coloured, curves_by_model, seeds_note
from forensic_core import plots

RATES = {"TPR": "tpr", "FPR": "fpr", "BDR": "bdr"}
CALIBRATED = {f"{x}, aiming at 1 %": f"calibrated_0.01_{x.lower()}" for x in ("TPR", "FPR")}
COUNTS = {"Monitored test traces": "tpr_n", "Other test traces": "fpr_n"}


@section
def attacks(results: Results) -> Parts:
    """Each attack in the open world

    TPR, FPR and BDR follow each attack's own rule: unmonitored is one more class, and kNN and k-FP
    also need their neighbours to agree. The last two columns use a threshold instead, set for 1 %
    false positives on unmonitored training sites that were left out in turn. One seed. The paper
    gives PF a TPR over 89.48, an FPR under 1 and a BDR over 93.07, on its AleSS287 with 6,879
    unmonitored sites.
    """
    for data, on_data in results.sweep("+exp=pf_open_attacks").split("data").items():
        for model, runs in on_data.split("model").items():
            metrics = RATES | CALIBRATED if runs.records[0].config["task"]["fprs"] else RATES
            counts = {heading: runs.count(name) for heading, name in COUNTS.items()}
            rates = {heading: runs.value(name) for heading, name in metrics.items()}
            yield {"Data": data, "Attack": NAMES[model], **counts, **rates}
    if results.profile != "quick":
        yield (
            "alexa200 is the headline: 100 sites monitored, 50 others for training and 50 more "
            "for testing, all from one collection. Its site 199 holds copies of site 21, so naming "
            "that page rightly costs 2 points of FPR. alexa200_open flatters every attack, since "
            "its first packet alone nearly tells monitored from unmonitored."
        )


@section
def figure9(results: Results) -> Parts:
    """Figure 9: PF against the number of neighbours"""
    sweep = results.sweep("+exp=pf_open_neighbours")
    curves = {label: sweep.curve("model.neighbours", rate) for label, rate in RATES.items()}
    yield plots.curves_figure(curves, "neighbours (k)", "per cent")
    yield (
        "In the paper, TPR falls slowly past k = 3, while FPR falls and BDR rises a little. "
        f"Bands are 95 % intervals. {seeds_note(sweep)}"
    )


@section
def figure10(results: Results) -> Parts:
    """Figure 10: the unmonitored training share"""
    sweep = results.sweep("+exp=pf_open_share")
    figure, panels = plots.panels(len(RATES), width=3.8)
    for axes, (label, rate) in zip(panels, RATES.items(), strict=True):
        curves = curves_by_model(sweep, "task.unmonitored_share", rate)
        plots.draw_curves(axes, curves, "share of unmonitored sites in training", f"{label} (%)")
    yield figure
    yield f"The other unmonitored sites are tested, so bands widen. {seeds_note(sweep)}"


@section
def figure11(results: Results) -> Parts:
    """Figure 11: precision against recall

    Each curve lowers a threshold on the best monitored site's score, and naming the wrong site
    counts against precision. The paper varies k instead, and has PF above 0.97 precision and 0.93
    recall throughout.
    """
    data = results.config()["profile"]["traffic"]["open_data"]
    curves = {
        run.config["model"]["name"]: plots.Curve(curve["recall"], curve["precision"])
        for run in results.sweep("+exp=pf_open_attacks", f"data={data}").records
        if (curve := run.details.get("curve"))
    }
    yield plots.curves_figure(coloured(curves), "recall", "precision")
    if data == "alexa200":
        yield "The dip at low recall is alexa200's unmonitored copies of site 21."


SECTIONS = [attacks, figure9, figure10, figure11]
