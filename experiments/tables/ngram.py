"""The n-gram attack

Telltrace's own traffic attack, with one set of defaults on every data set. Figures are
percentages, with 95 % intervals, from one run with seed 0.
"""

from experiments.config import as_overrides
from experiments.records import RunRecord
from experiments.reporting.sections import Entry, Table, number, value
from experiments.results import Results
from traffic_fingerprinting.datasets import LAB_SETS

PADDING = ("defense=padding", "defense.probability=0.9")
# Setting, overrides, metric, and what was published on the same data.
CLOSED = [
    ("alexa74", ["data=alexa74"], "accuracy", None),
    (
        "alexa74, its first training visit",
        ["data=alexa74", "task.visits=1", "task.draw_visits=false"],
        "accuracy",
        None,
    ),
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
OPEN_NOTES = [
    "Published on wang14: 88 at an FPR of 0.5 (k-FP).",
    "In alexa200, unmonitored test site 199 is the same page as monitored site 21: ten of their "
    "traces are exact copies. Its visits are 2 % of the unmonitored ones, so no threshold that "
    "finds site 21 gets below that FPR. They tie for the highest score, which leaves the curve no "
    "true positive at 1 %.",
]
DOH_SETS = {"doh750": "None", "doh_padded": "EDNS0 padding", "doh_tor": "Tor"}


def _count(record: RunRecord, metric: str = "n") -> Entry | str:
    return number(record.metrics.get(metric))


def closed_world(results: Results) -> Table | None:
    if results.profile == "quick":
        return None
    rows: list[list[Entry | str]] = []
    for setting, overrides, metric, published in CLOSED:
        record = results.cell("+exp=ngram_closed", *overrides)
        calibration = value(record, "calibration_error")
        score = value(record, metric, digits=2)
        rows.append([setting, score, number(published, "g"), calibration, _count(record)])
    return Table(
        "Closed world",
        ["Data", "ngram", "Published", "Calibration error", "Test traces"],
        rows,
        [
            "Accuracy, except on doh750, where 700 sites' 60 earliest visits are cross-validated. "
            "The published figures are PHMM's on the alexa sets, and kNN's and k-FP's on wang14. "
            "The calibration error is the mean gap between the top probability and the accuracy, "
            "over ten bins of that probability. On alexa23 the attack is too unsure: its test "
            "visits match less closely than its training visits match each other.",
            "alexa74 and alexa200 each have about ten test sequences that also occur in training. "
            "ssh79 and https25 may carry artefacts of the order in which they were collected. "
            "alexa200 holds one page under two names (sites 21 and 199), and doh750 holds dozens "
            "of sites whose queries have the same lengths.",
        ],
    )


def against_baselines(results: Results) -> Table:
    profile = results.config()["profile"]["traffic"]
    baselines = [point for point in results.points("+exp=pf_attacks") if not point.get("seed")]
    rows: list[list[Entry | str]] = []
    for data in profile["sets"]:
        ours = results.cell("+exp=ngram_closed", f"data={data}")
        theirs = {
            point["model"]: results.cell("+exp=pf_closed", *as_overrides(point))
            for point in baselines
            if point["data"] == data and point["model"] != "total_bytes"
        }
        scores = {m: run.metrics["accuracy"] for m, run in theirs.items() if run.finished}
        best = max(scores, key=scores.__getitem__, default="")
        lead: Entry | str = ""
        if best and ours.finished:
            lead = number(100 * (ours.metrics["accuracy"] - scores[best]), "+.1f")
        name = f"{data} (lab-recorded)" if data in LAB_SETS else data
        rows.append([name, value(ours, "accuracy"), best, lead, ", ".join(scores), _count(ours)])
    return Table(
        "Against the best baseline",
        ["Data", "ngram", "Best baseline", "Lead in points", "Baselines compared", "Test traces"],
        rows,
        [
            "All attacks share each set's split.",
            *(["doh750 has 200 sites and 17 training visits."] * ("doh750" in profile["sets"])),
        ],
    )


def open_world(results: Results) -> Table:
    lab = [("lab_shadowsocks", ["data=lab_shadowsocks"], 0.01)]
    rows: list[list[Entry | str]] = []
    for setting, overrides, fpr in lab if results.profile == "quick" else OPEN:
        record = results.cell("+exp=ngram_open", *overrides)
        rates = [value(record, f"calibrated_{fpr}_{name}", digits=2) for name in ("tpr", "fpr")]
        sizes = _count(record, "tpr_n"), _count(record, "fpr_n")
        rows.append([setting, f"{100 * fpr:g}", *rates, value(record, f"curve_{fpr}_tpr"), *sizes])
    return Table(
        "Open world",
        ["Data", "FPR sought", "TPR", "FPR", "TPR on the curve", "Monitored", "Unmonitored"],
        rows,
        [
            "The threshold is chosen on unmonitored training sites that were left out of a fit. "
            "The curve's figure is the best TPR at the FPR sought on the test traces, which no "
            "attacker could choose. A true positive names the right site.",
            *([] if results.profile == "quick" else OPEN_NOTES),
        ],
    )


def staleness(results: Results) -> Table | None:
    if results.profile == "quick":
        return None
    rows: list[list[Entry | str]] = []
    for split, rounds in ("stale", "August to October"), ("fresh", "Early November"):
        record = results.cell("+exp=ngram_closed", "data=doh750", f"task.split={split}")
        rates = [value(record, name) for name in ("accuracy", "macro_f1", "confidence")]
        rows.append([rounds, *rates, _count(record, "train_traces"), _count(record)])
    return Table(
        "Stale training data",
        ["Trained on", "Accuracy", "Macro F1", "Mean confidence", "Training traces", "Test traces"],
        rows,
        [
            "All 750 sites of doh750. Both rows train on as many rounds, and test on the rest of "
            "November."
        ],
    )


def real_defenses(results: Results) -> Table | None:
    if results.profile == "quick":
        return None
    rows: list[list[Entry | str]] = []
    for data, defense in DOH_SETS.items():
        ours = results.cell("+exp=ngram_closed", f"data={data}")
        kfp = results.cell("+exp=pf_closed", f"data={data}", "model=kfp")
        rates = [value(record, "accuracy") for record in (ours, kfp)]
        rows.append([data, defense, *rates, _count(ours, "classes"), _count(ours)])
    return Table(
        "Really defended DNS over HTTPS",
        ["Data", "Defense", "ngram", "k-FP", "Sites", "Test traces"],
        rows,
        [
            "These were recorded with the defense on. Each attack trains on a site's 17 earliest "
            "visits and is tested on up to 14 more. doh750 was recorded on a Raspberry Pi and the "
            "others on a desktop, so the defense is not all that differs."
        ],
    )


SECTIONS = [closed_world, against_baselines, open_world, staleness, real_defenses]
