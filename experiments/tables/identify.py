"""Identifying captures

The verdicts of the identify command on single visits, to monitored sites and to sites that it
has never seen, and how hard the lab-recorded sets are.
"""

from experiments.reporting.sections import Entry, Table, value
from experiments.results import Results

# Data, monitored sites (None: the set's open world, with its unmonitored folder), and draws.
_QUICK = [("lab_shadowsocks", None, 1), ("lab_shadowsocks", 15, 1)]
_FULL = [
    ("alexa23", 15, 4),
    ("lab_tls", 20, 5),
    ("lab_shadowsocks", None, 1),
    ("lab_ssh", 15, 2),
    ("https25", 15, 4),
    ("doh750", 133, 1),
    ("ssh79", 30, 2),
    ("alexa200", 30, 1),
]
_CHOICES = (
    "The rules were chosen on the training visits of these sets and of alexa74, and on sites of "
    "doh750 that no table tests. alexa23 is no blind test: see the test sets that were seen "
    "before, in the manual's page on experiments."
)
_COUNTS = ["Data", "Monitored sites", "Draws", "Visits"]
_LAB_ATTACKS = {
    "Total bytes": ["model=total_bytes"],
    "Total bytes each way": ["model=total_bytes", "model.by_direction=true"],
    "PF": ["model=pf"],
    "ngram": ["model=ngram"],
}


def _rows(results: Results, count: str, *rates: str) -> list[list[Entry | str]]:
    rows: list[list[Entry | str]] = []
    for data, sites, draws in _QUICK if results.profile == "quick" else _FULL:
        task = [f"task.sites={sites or 'null'}", f"task.draws={draws}"]
        record = results.cell("+exp=identify", f"data={data}", *task)
        monitored, visits = (
            value(record, name, percent=False, digits=0) for name in ("monitored_sites", count)
        )
        name = data if sites else f"{data}, with an unmonitored folder"
        rows.append([name, monitored, str(draws), visits, *(value(record, x) for x in rates)])
    return rows


def monitored_sites(results: Results) -> Table:
    rates = "tpr", "promised_tpr", "misnamed", "unsure", "dismissed", "accuracy", "loose_tpr"
    columns = ["Named rightly", "Promised", "Named wrongly", "Unsure", "Unmonitored"]
    columns += ["Ranked first", "Named rightly at 5 %"]
    notes = [
        "Percentages, with 95 % intervals that resample whole sites. A model is trained as by the "
        "train command, with ngram, on each site's training visits. The test visits are then "
        "judged as by the identify command with no option, which asks for 1 % false positives. "
        "The last column asks for 5 %. Promised is the share that training said it would name.",
        "Without an unmonitored folder, the monitored sites are drawn at random, and the test "
        "visits to all others are those of the next table. Draws are pooled, so a visit can count "
        "more than once.",
    ]
    rows = _rows(results, "tpr_n", *rates)
    return Table("Later visits to monitored sites", [*_COUNTS, *columns], rows, notes)


def unseen_sites(results: Results) -> Table:
    rows = _rows(results, "fpr_n", "fpr", "unknown_unsure", "unknown_dismissed", "loose_fpr")
    columns = ["Named (false positives)", "Unsure", "Unmonitored", "Named at 5 %"]
    notes = [
        "The same models, on sites that they never saw. An unseen page that is nearly the same as "
        "a monitored one counts as a false positive too.",
        *[_CHOICES] * (results.profile != "quick"),
    ]
    return Table("Visits to unseen sites", [*_COUNTS, *columns], rows, notes)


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


SECTIONS = [monitored_sites, unseen_sites, lab_sets]
