"""The n-gram attack

Telltrace's own traffic attack, with one set of defaults on every data set. Figures are
percentages, with 95 % intervals, from one run with seed 0.
"""

from experiments.config import as_overrides
from experiments.records import RunRecord
from experiments.reporting.pages import Parts, needs_public_data, section
from experiments.reporting.sections import Entry, number, value, values
from experiments.results import Results
from traffic_fingerprinting.datasets import LAB_SETS

PADDING = ("defense=padding", "defense.probability=0.9")
FIRST_VISIT = ("task.visits=1", "task.draw_visits=false")
# Setting, overrides, metric, and what was published on the same data.
CLOSED = [
    ("alexa74", ["data=alexa74"], "accuracy", None),
    ("alexa74, its first training visit", ["data=alexa74", *FIRST_VISIT], "accuracy", None),
    ("alexa200", ["data=alexa200"], "accuracy", 99.31),
    ("alexa200, 90 % padded, retrained", ["data=alexa200", *PADDING], "accuracy", None),
    ("alexa23", ["data=alexa23"], "accuracy", 81.31),
    ("ssh79", ["data=ssh79"], "accuracy", None),
    ("https25", ["data=https25"], "accuracy", None),
    ("wang14", ["data=wang14"], "accuracy", 91),
    ("doh750, ten folds, macro F1", ["data=doh750", "task.split=folds"], "macro_f1", 89.4),
]
OPEN = [
    ("alexa200, sites held out", ["data=alexa200"], 0.01),
    # Its third of the unmonitored traces is enough for a threshold, so one more fit will do.
    ("wang14", ["data=wang14", "task.calibration_rounds=1"], 0.005),
]
DOH_SETS = {"doh750": "None", "doh_padded": "EDNS0 padding", "doh_tor": "Tor"}


def _counts(run: RunRecord, others: dict[str, str] | None = None) -> dict[str, Entry | str]:
    metrics = (others or {}) | {"Test traces": "n"}
    return {heading: number(run.metrics.get(name)) for heading, name in metrics.items()}


@needs_public_data
@section
def closed_world(results: Results) -> Parts:
    """Closed world

    Accuracy, except on doh750, where 700 sites' 60 earliest visits are cross-validated. The
    published figures are PHMM's on the alexa sets, and kNN's and k-FP's on wang14. The calibration
    error is the mean gap between the top probability and the accuracy, over ten bins of that
    probability. On alexa23 the attack is too unsure: its test visits match less closely than its
    training visits match each other.

    alexa74 and alexa200 each have about ten test sequences that also occur in training. ssh79 and
    https25 may carry artefacts of the order in which they were collected. alexa200 holds one page
    under two names (sites 21 and 199), and doh750 holds dozens of sites whose queries have the same
    lengths.
    """
    for setting, overrides, metric, published in CLOSED:
        run = results.cell("+exp=ngram_closed", *overrides)
        scores = {"ngram": value(run, metric, digits=2), "Published": number(published, "g")}
        error = value(run, "calibration_error")
        yield {"Data": setting, **scores, "Calibration error": error, **_counts(run)}


@section
def against_baselines(results: Results) -> Parts:
    """Against the best baseline

    All attacks share each set's split.
    """
    baselines = [point for point in results.points("+exp=pf_attacks") if not point.get("seed")]
    for data in results.config()["profile"]["traffic"]["sets"]:
        ours = results.cell("+exp=ngram_closed", f"data={data}")
        theirs = {
            point["model"]: results.cell("+exp=pf_closed", *as_overrides(point))
            for point in baselines
            if point["data"] == data and point["model"] != "total_bytes"
        }
        scores = {name: run.metrics["accuracy"] for name, run in theirs.items() if run.finished}
        best = max(scores, key=scores.__getitem__, default="")
        lead = 100 * (ours.metrics["accuracy"] - scores[best]) if best and ours.finished else None
        yield {
            "Data": f"{data} (lab-recorded)" if data in LAB_SETS else data,
            "ngram": value(ours, "accuracy"),
            "Best baseline": best,
            "Lead in points": number(lead, "+.1f"),
            "Baselines compared": ", ".join(scores),
            **_counts(ours),
        }
        if data == "doh750":
            yield "doh750 has 200 sites and 17 training visits."


@section
def open_world(results: Results) -> Parts:
    """Open world

    The threshold is chosen on unmonitored training sites that were left out of a fit. The curve's
    figure is the best TPR at the FPR sought on the test traces, which no attacker could choose. A
    true positive names the right site.
    """
    lab = [("lab_shadowsocks", ["data=lab_shadowsocks"], 0.01)]
    for setting, overrides, fpr in lab if results.profile == "quick" else OPEN:
        run = results.cell("+exp=ngram_open", *overrides)
        yield {
            "Data": setting,
            "FPR sought": f"{100 * fpr:g}",
            **values(run, {x: f"calibrated_{fpr}_{x.lower()}" for x in ("TPR", "FPR")}, digits=2),
            "TPR on the curve": value(run, f"curve_{fpr}_tpr"),
            "Monitored": number(run.metrics.get("tpr_n")),
            "Unmonitored": number(run.metrics.get("fpr_n")),
        }
    if results.profile != "quick":
        yield "Published on wang14: 88 at an FPR of 0.5 (k-FP)."
        yield (
            "In alexa200, unmonitored test site 199 is the same page as monitored site 21: ten of "
            "their traces are exact copies. Its visits are 2 % of the unmonitored ones, so no "
            "threshold that finds site 21 gets below that FPR. They tie for the highest score, "
            "which leaves the curve no true positive at 1 %."
        )


@needs_public_data
@section
def staleness(results: Results) -> Parts:
    """Stale training data

    All 750 sites of doh750. Both rows train on as many rounds, and test on the rest of November.
    """
    rates = {"Accuracy": "accuracy", "Macro F1": "macro_f1", "Mean confidence": "confidence"}
    for split, rounds in ("stale", "August to October"), ("fresh", "Early November"):
        run = results.cell("+exp=ngram_closed", "data=doh750", f"task.split={split}")
        counts = _counts(run, {"Training traces": "train_traces"})
        yield {"Trained on": rounds, **values(run, rates), **counts}


@needs_public_data
@section
def real_defenses(results: Results) -> Parts:
    """Really defended DNS over HTTPS

    These were recorded with the defense on. Each attack trains on a site's 17 earliest visits and
    is tested on up to 14 more. doh750 was recorded on a Raspberry Pi and the others on a desktop,
    so the defense is not all that differs.
    """
    for data, defense in DOH_SETS.items():
        ours = results.cell("+exp=ngram_closed", f"data={data}")
        kfp = results.cell("+exp=pf_closed", f"data={data}", "model=kfp")
        rates = {"ngram": value(ours, "accuracy"), "k-FP": value(kfp, "accuracy")}
        yield {"Data": data, "Defense": defense, **rates, **_counts(ours, {"Sites": "classes"})}


SECTIONS = [closed_world, against_baselines, open_world, staleness, real_defenses]
