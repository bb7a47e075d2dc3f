"""Guarding a model

What a scan with the attacked model, and image compare, get right on held-out photos. Figures are
percentages, with 95 % intervals that resample whole photos, and the number of images.
"""

from experiments.records import RunRecord
from experiments.reporting.sections import Entry, Table, value
from experiments.results import Results


def _counted(record: RunRecord, metric: str) -> Entry | str:
    """Return a metric with its sample size, or a blank if the run tested no such image."""
    tested = not record.finished or record.metrics.get(f"{metric}_n")
    return value(record, metric, count=True) if tested else ""


def _rows(
    record: RunRecord, measures: dict[str, str], patterns: list[str]
) -> list[list[Entry | str]]:
    """A row for each measure that has a figure, and a column for each pattern of metric names."""
    rows: list[list[Entry | str]] = [
        [label, *(_counted(record, pattern.format(metric)) for pattern in patterns)]
        for label, metric in measures.items()
    ]
    return [row for row in rows if any(cell != "" for cell in row[1:])]


def detection(results: Results) -> Table:
    record = results.cell("+exp=incident")
    measures = {
        "Saved as JPEG or WebP": "lossy",
        "of those, JPEG": "jpeg",
        "of those, WebP": "webp",
        "of those, kinds left out of all training": "unseen",
        "C&W and DeepFool, lossless": "minimal",
        "On an encoder's embedding, JPEG 75": "embedding_jpeg",
        "Optimised through the edits, lossless": "adaptive",
        "Optimised through the edits, JPEG 75": "adaptive_jpeg",
        "Made for an unrelated model": "unrelated",
    }
    caught = {label: f"{name}_caught" for label, name in measures.items()}
    rows = _rows(record, caught, ["{}", "{}_blind"])
    for row in rows:
        name = measures[str(row[0])]
        row.append("" if name in ("jpeg", "webp") else _counted(record, f"{name}_cleared"))
    notes = [
        "The scan is set for 1 % false alarms, and is not calibrated to the model. An attack "
        "counts if the saved image changes the model's class, or takes the embedding's cosine "
        "with the original's below 0.5. Attacks for an unrelated model all count, and half are "
        "saved as JPEG 75. Other lossy attacks are saved as JPEG 75, WebP 80 or JPEG 90 in turn.",
        "The attacks are the scanner's own test attacks, from Foolbox and torchattacks. That on "
        "the embedding is PGD of epsilon 8. The attacker who optimises through the edits takes 30 "
        "steps at epsilon 4 or 8, and ignores the scanner.",
    ]
    columns = ["Attacks", "Caught with the model", "Caught without it", "Called clean with it"]
    return Table("Catching attacks that work after saving", columns, rows, notes)


def by_model(results: Results) -> Table:
    record = results.cell("+exp=incident")
    cases = record.config["task"]["cases"]
    titles = {
        case["name"]: case["classifier"] + (f" on {case['data']}" if case["data"] else "")
        for case in cases
        if case["benign"]
    }
    measures = {
        "Honest images called adversarial": "false_alarms",
        "Honest images called clean": "benign_cleared",
        "Honest JPEGs called clean": "jpeg_cleared",
        "Attacks caught after JPEG or WebP": "lossy_caught",
    }
    notes = [
        "Honest photos are squashed to 224 px, and saved as JPEG 75, WebP 80, JPEG 90 or PNG in "
        "turn. ImageNet's are scanned as their own JPEG files. The fusion was fitted to other "
        "photos and to seven networks, among them ResNet18, but no EfficientNet and no encoder."
    ]
    rows = _rows(record, measures, ["{}", *(f"{name}_{{}}" for name in titles)])
    return Table("Each model", ["", "All", *titles.values()], rows, notes)


def restoration(results: Results) -> Table:
    measures = {
        "True class restored": "restored",
        "True class given to the repaired file": "repaired",
        "The same, of files that are said to be recovered": "recovered_right",
        "Said to be made for this network, of C&W and DeepFool on it": "own_yes",
        "The same, of caught attacks on other networks": "other_yes",
    }
    notes = [
        "The first three rows are of attacks up to epsilon 8, saved as JPEG 75, on ImageNet photos "
        "that the model had right. An attack that is not caught counts as not restored."
    ]
    rows = _rows(results.cell("+exp=incident"), measures, ["{}"])
    return Table("Restoring the class, and naming the network", ["", "Share"], rows, notes)


def with_the_original(results: Results) -> Table:
    record = results.cell("+exp=comparison")
    measures = {
        "Family": "family",
        "FGSM": "fgsm",
        "PGD": "pgd",
        "Momentum": "momentum",
        "L2 descent, C&W and DeepFool": "l2",
        "PGD's epsilon": "epsilon",
        "PGD's step size": "step_size",
        "PGD's number of steps": "steps",
    }
    rows = _rows(record, measures, ["compare_{}", "blind_{}"])
    notes = [
        f"The victims are: {', '.join(record.config['task']['victims'])}. "
        "Attacks of epsilon 2 to 16 and 5 to 20 steps on photos of 128 px, with and without a "
        "target, a random start and truncation, and the C&W and DeepFool attacks from above.",
        "An estimate is right within a factor of 1.25. A missed attack, an unknown family and a "
        "withheld estimate all count as wrong.",
    ]
    return Table("Attribution with the original", ["Right", "Compare", "Blind scan"], rows, notes)


SECTIONS = [detection, by_model, restoration, with_the_original]
