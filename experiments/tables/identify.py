"""Identifying captures

What the identify command does with sites that it has never seen, and how hard the
lab-recorded sets are.
"""

from experiments.reporting.sections import Entry, Table, value
from experiments.results import Results

# Data, monitored sites (None: the set's open world, with its unmonitored folder), and draws.
_QUICK = [("lab_shadowsocks", None, 1), ("lab_shadowsocks", 15, 1)]
_FULL = [
    ("alexa200", None, 1),
    ("lab_shadowsocks", None, 1),
    ("alexa200", 100, 1),
    ("alexa200", 30, 5),
    ("alexa200", 10, 5),
    *((f"lab_{tunnel}", 15, 5) for tunnel in ("shadowsocks", "ssh", "tls")),
    ("https25", 12, 5),
    ("ssh79", 30, 5),
]
_LAB_ATTACKS = {
    "Total bytes": ["model=total_bytes"],
    "Total bytes each way": ["model=total_bytes", "model.by_direction=true"],
    "PF": ["model=pf"],
    "ngram": ["model=ngram"],
}


def unseen_sites(results: Results) -> Table:
    rows: list[list[Entry | str]] = []
    for data, sites, draws in _QUICK if results.profile == "quick" else _FULL:
        task = [f"task.sites={sites or 'null'}", f"task.draws={draws}"]
        record = results.cell("+exp=identify", f"data={data}", *task)
        counts = ("monitored_sites", "unseen_sites", "fpr_n")
        rates = ("fpr", "tpr", "loose_fpr", "loose_tpr", "estimated_accuracy", "accuracy")
        rows.append(
            [
                data,
                "sites left out" if sites else "unmonitored folder",
                str(draws),
                *(value(record, name, percent=False, digits=0, interval=False) for name in counts),
                *(value(record, name) for name in rates),
            ]
        )
    columns = ["Data", "Calibration", "Draws", "Monitored sites", "Unseen sites", "Unseen visits"]
    columns += ["FPR at 1 %", "TPR at 1 %", "FPR at 5 %", "TPR at 5 %"]
    notes = [
        "Percentages, with 95 % intervals that resample whole sites. The attack is ngram. A model "
        "is trained and calibrated as by the train command, on the training visits alone, and "
        "then asked for 1 % and for 5 % false positives. TPR needs the right site.",
        "Where sites are left out, the monitored ones are drawn at random, and the test visits "
        "of all others are the unseen ones. Draws are pooled, so a visit can count more than once.",
        "Estimate is the cross-validated accuracy that training prints, and Accuracy is what the "
        "test visits to monitored sites then give.",
        "The threshold's rule was chosen on the training visits of alexa74, doh750, https25 and "
        "ssh79. Its fixed sharpness and its treatment of look-alike sites were added after runs "
        "on alexa200 had named almost none of 100 sites at 1 %, so that row is no blind test. "
        "Unseen look-alikes of a monitored site count as false positives.",
    ]
    return Table("False positives on unseen sites", [*columns, "Estimate", "Accuracy"], rows, notes)


def lab_sets(results: Results) -> Table:
    rows: list[list[Entry | str]] = []
    for data in ("lab_shadowsocks", "lab_ssh", "lab_tls"):
        cells = [results.cell("+exp=pf_closed", f"data={data}", *m) for m in _LAB_ATTACKS.values()]
        rows.append([data, *(value(cell, "accuracy") for cell in cells)])
    notes = [
        "Lab-recorded: 30 pages of one manual. Closed-world accuracy in %, with 95 % intervals, "
        "training on each page's first 14 visits and testing on its last 6 (180 in all).",
        "The baseline answers with the training visit nearest in total bytes.",
    ]
    return Table("The lab sets against total bytes", ["Data", *_LAB_ATTACKS], rows, notes)


SECTIONS = [unseen_sites, lab_sets]
