"""Several loads in a capture

What the identify command names, with no option, in captures that hold more than one page load.
Its models learned single visits only.
"""

from experiments.records import RunRecord
from experiments.reporting.sections import Entry, Table, value
from experiments.results import Results

# Data, monitored sites and draws.
_QUICK = [("lab_tls", 24, 1), ("lab_shadowsocks", 24, 1)]
_FULL = [("lab_tls", 24, 2), ("lab_shadowsocks", 24, 2), ("alexa23", 18, 2), ("https25", 20, 1)]
_RATES = ("f1", "precision", "recall")
_COLUMNS = ["F1", "Precision", "Recall"]


def _cells(results: Results) -> dict[str, RunRecord]:
    return {
        data: results.cell(
            "+exp=several_loads", f"data={data}", f"task.sites={sites}", f"task.draws={draws}"
        )
        for data, sites, draws in (_QUICK if results.profile == "quick" else _FULL)
    }


def _rates(record: RunRecord, kind: str) -> list[Entry]:
    count = value(record, f"{kind}_n", percent=False, digits=0)
    return [count, *(value(record, f"{kind}_{name}") for name in _RATES)]


def overlapping(results: Results) -> Table:
    rows: list[list[Entry | str]] = [
        [
            data,
            value(record, "monitored_sites", percent=False, digits=0),
            loads,
            *_rates(record, kind),
        ]
        for data, record in _cells(results).items()
        for kind, loads in (("two", "2"), ("three", "3"))
    ]
    notes = [
        "Percentages over all the names given, with 95 % intervals that resample captures. Only "
        "the verdict named counts as an answer. The attack is ngram.",
        "A capture is merged from random test visits, and each load starts at a random moment of "
        "the one before. About a fifth of each set's sites are not monitored, and their loads are "
        "mixed in too. Where the monitored sites are drawn more than once, the draws are pooled.",
    ]
    return Table(
        "Overlapping loads", ["Data", "Sites", "Loads", "Captures", *_COLUMNS], rows, notes
    )


def rates(results: Results) -> Table:
    metrics = "unknown_fpr", "two_f1", "loose_f1", "loose_precision"
    rows: list[list[Entry | str]] = [
        [data, *(value(record, name) for name in metrics)]
        for data, record in _cells(results).items()
    ]
    notes = [
        "The first column is measured on captures of two overlapping visits to unknown sites, at "
        "the default rate of 1 %. A name among overlapping loads is held to the same rate as that "
        "of a single visit. Where pages are alike, few are therefore named. The last two columns "
        "judge the same captures of two loads at a rate of 10 %."
    ]
    columns = ["Unknown loads given a name or a group", "F1", "F1 at 10 %", "Precision at 10 %"]
    return Table("What the false-positive rate costs", ["Data", *columns], rows, notes)


def real_tabs(results: Results) -> Table:
    rows: list[list[Entry | str]] = [
        [data, made, *_rates(record, kind)]
        for data, record in _cells(results).items()
        if data.startswith("lab_")
        for kind, made in (("two", "two merged visits"), ("tabs", "two real tabs"))
    ]
    notes = [
        "Real tabs share a link, a cache and a connection, so their packets mix in ways that "
        "merged traces do not. The lab recorded 80 captures through each tunnel, in which a second "
        "tab opens up to four round trips after the first. They were recorded on another day than "
        "the training visits, and each draw's model judges all of them.",
    ]
    return Table(
        "Real tabs against merged visits", ["Data", "Made of", "Captures", *_COLUMNS], rows, notes
    )


def in_turn(results: Results) -> Table:
    rows: list[list[Entry | str]] = [
        [data, background, *_rates(record, kind), value(record, f"{kind}_starts")]
        for data, record in _cells(results).items()
        for kind, background in (("in_turn", "none"), ("busy", "other pages"))
    ]
    notes = [
        "Each capture holds three test visits, with 0.05 to 5 seconds between them. The background "
        "is the lab's unmonitored pages through Shadowsocks, played back to back. The last "
        "column is the share of right names whose start is within a second of the true one.",
    ]
    columns = ["Data", "Background", "Captures", *_COLUMNS, "Start within 1 s"]
    return Table("Loads one after another", columns, rows, notes)


SECTIONS = [overlapping, rates, real_tabs, in_turn]
