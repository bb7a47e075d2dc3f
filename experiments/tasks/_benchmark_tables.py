"""The tables of one run of the image benchmark."""

from collections.abc import Iterator

from experiments.records import RunRecord
from experiments.reporting.sections import Entry, Table, detail
from forensic_core.catalogue import CATALOGUE

LOSSLESS, CLASSIFIER = "lossless", "classifier"
SEEN, UNSEEN, NOVEL, ADAPTIVE = "seen", "unseen", "novel", "adaptive"
#: The rows that pool several attacks.
POOLS = (SEEN, UNSEEN, NOVEL, ADAPTIVE)
_MEASURES = {"AUROC": "auroc", "Caught at 1 %": "tpr_at_1_fpr"}
#: With fewer clean images than this, a false-alarm rate of 1 % allows none.
_ENOUGH_CLEAN = 100

Row = list[Entry | str]


def summary(record: RunRecord) -> Table:
    """Return each detector's figures on the pooled attacks and on clean images, for each edit."""
    cells, clean = record.details["cells"], record.details["clean"]
    rows: list[Row] = []
    for edit, columns in cells.items():
        rows += [[edit, *row] for pool in POOLS for row in _rows(record, edit, pool)]
        flagged = (detail(record, column["clean"], "flagged") for column in columns.values())
        rows.append([edit, "clean", str(clean), "Flagged", *flagged])
    notes = [
        "Only attacks that still change the victim's answer after the edit count, and the clean "
        "images get the same edit. Caught at 1 % sets the threshold on those clean images; "
        "Flagged uses the detector's own.",
        "Seen attacks are those that the detectors were trained on, by family and victim, with "
        "other settings. Unseen ones are all the others. The scanner is not trained here, and "
        "learned attacks like those too, except the ones called novel. The adaptive attack is "
        "made against each detector that has a gradient, and n/a marks the others.",
    ]
    if source := record.config["task"]["test_data"]:
        credit = f" ({CATALOGUE[source].credit})" if source in CATALOGUE else ""
        notes.append(f"The test photos are from {source}{credit}.")
    for name in cells[LOSSLESS]:
        if edits := [edit for edit in cells if cells[edit][name]["clean"]["flagged"] == 1]:
            notes.append(f"{name} flags every clean image ({', '.join(edits)}).")
    if clean < _ENOUGH_CLEAN:
        notes.append(f"With only {clean} clean images, 1 % false alarms means none.")
    columns = ["Edit", "Attacks", "Images", "Measure", *cells[LOSSLESS]]
    return Table("Detectors against attacks and edits (%)", columns, rows, notes)


def each_attack(record: RunRecord, edit: str) -> Table:
    """Return each detector's figures on each attack, after one edit."""
    rows: list[Row] = []
    attacks, lost = record.details["attacks"], []
    for name, attack in attacks.items():
        found = [[attack["pools"][-1], *row] for row in _rows(record, edit, name, attack["made"])]
        rows += found
        lost += [] if found else [name]
    notes = [f"None of these works: {', '.join(lost)}."] if lost else []
    columns = ["Group", "Attack", "Working", "Measure", *record.details["cells"][edit]]
    return Table(f"Each attack, {edit} (%)", columns, rows, notes)


def _rows(record: RunRecord, edit: str, attack: str, made: int | None = None) -> Iterator[Row]:
    """A row for each measure, or none if no such attack works."""
    columns = [column.get(attack) for column in record.details["cells"][edit].values()]
    counts = [f"{x['positives']:g}" for x in columns if x]
    if not counts:
        return
    working = ", ".join(counts) if len({*counts}) > 1 else counts[0]
    for title, metric in _MEASURES.items():
        entries = (detail(record, x, metric) if x else "n/a" for x in columns)
        yield [attack, f"{working} of {made}" if made else working, title, *entries]
