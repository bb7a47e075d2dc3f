"""The shipped image detector

What the scan command says of photos and sources that it was not trained on. Test attacks are
Foolbox's, run on the test photos themselves; training used another attack loop and other photos.
Intervals treat the images from one photo as one draw.
"""

from collections.abc import Mapping

from experiments.records import Record
from experiments.reporting.sections import Entry, Table, value
from experiments.results import Results

LEFT_OUT = {"momentum": "Momentum attacks", "vgg16": "Attacks on VGG16"}
CLEAN = {
    "photos": "Test photos, as published",
    "resized": "Test photos, resized to 224 px",
    "jpegs": "JPEG photos (BSDS)",
    "film": "Film scans (Kodak)",
    "full_size": "Full-size photos and wallpapers (three Debian packages)",
    "others_resized": "Images of the last three kinds, resized to 224 px",
    "samples": "Camera frames and test pictures (OpenCV's examples)",
    "screenshots": "Screenshots and diagrams (Debian's handbook, GNOME's help)",
    "drawings": "Matplotlib drawings (scikit-learn's manual)",
    "clean": "All of the above",
    "gaussian": "Test photos with Gaussian noise, deviation 1 to 16",
    "uniform": "Test photos with uniform noise, half width 1 to 16",
}
ATTACKS = {
    "attacks": "Sampled attacks, epsilon 2 to 16",
    "fgsm": "of them, FGSM",
    "pgd": "of them, PGD",
    "momentum": "of them, momentum",
    "l2": "of them, L2",
    "resnet50": "of them, on ResNet50",
    "vgg16": "of them, on VGG16",
    "vit": "of them, on ViT-B/16",
    "whole": "of them, at 224 px",
    "faint": "Sampled attacks, epsilon under 2",
    "released": "The paper's grid as released, epsilon 2 to 48",
    "described": "The paper's grid as described, epsilon 2 to 48",
}
EDITS = {
    **{f"jpeg{quality}": f"JPEG, quality {quality}" for quality in (95, 90, 75, 50)},
    **{f"webp{quality}": f"WebP, quality {quality}" for quality in (90, 50)},
    **{f"scaled{percent}": f"Resized to {percent} %" for percent in (50, 90, 150)},
    "cropped": "Cropped by 31 px, off every grid",
    "cropped64": "Cropped to 64 px",
    "turned": "Turned by 90 degrees",
    "pasted": "Pasted into a clean image of 16 times the area",
}


def false_alarms(results: Results) -> Table:
    run = _shipped(results)
    rates = {"Called adversarial": "flagged", "Inconclusive": "inconclusive"}
    note = "The aims are at most 1 % of clean images, 5 % of noisy ones, and 10 % inconclusive."
    notes = [note]
    if results.profile == "quick":
        notes.append("The sample photos were among the clean training images: this is no test.")
    return Table("Clean images (%)", ["Images", "n", *rates], _rows(run, CLEAN, rates), notes)


def attacks(results: Results) -> Table:
    run = _shipped(results)
    rates = {
        "Caught": "flagged",
        "Family right": "family_right",
        "Family unknown": "family_unknown",
        "Victim right": "victim_right",
        "Victim unknown": "victim_unknown",
        "Epsilon within 25 %": "epsilon_close",
    }
    sizes = " or ".join(map(str, sorted({row["size"] for row in run.config["task"]["attacks"]})))
    notes = [
        f"Sampled attacks are on whole photos squashed to {sizes} px: targeted or not, rounded or "
        "truncated, with 5 to 20 steps and, for PGD and L2, with or without a random start. An L2 "
        "attack's epsilon is taken as twice its root mean square, and is not estimated.",
        "Columns after Caught are shares of those caught; an epsilon that is not given is a miss. "
        "The aims are 97 % caught, and 95, 90 and 90 % for family, victim and epsilon.",
    ]
    return Table("Lossless attacks (%)", ["Images", "n", *rates], _rows(run, ATTACKS, rates), notes)


def unfamiliar(results: Results) -> Table | None:
    rates = {
        "Caught": "flagged",
        "Family unknown": "family_unknown",
        "Victim unknown": "victim_unknown",
    }
    rows = _rows(_shipped(results), {"unfamiliar": "DenseNet121 and EfficientNet-B0"}, rates)
    notes = ["Epsilon is 2 to 16, and the aim is 90 % caught. The shipped weights saw neither."]
    if results.profile != "quick":  # retraining needs a data set
        run = results.cell("+exp=scan", f"task.leave_out=[{','.join(LEFT_OUT)}]")
        rows += _rows(run, LEFT_OUT, rates)
        notes.append(
            "The last two rows are from one detector, retrained with neither momentum attacks nor "
            f"VGG16. It calls {value(run, 'clean_flagged')} % of resized test photos adversarial."
        )
    title = "Attacks left out of training (%)"
    return Table(title, ["Left out", "n", *rates], rows, notes) if rows else None


def parameters(results: Results) -> Table:
    run = _shipped(results)
    names = {"epsilon": "Epsilon", "step_size": "Step size", "steps": "Steps"}
    rates = {"Given": "given", "Within 25 %": "close", "Inside the 90 % interval": "covered"}
    note = (
        "Caught PGD and momentum attacks and, for epsilon, FGSM too. The last two columns are "
        "shares of the estimates given."
    )
    return Table("Estimates (%)", ["Parameter", "n", *rates], _rows(run, names, rates), [note])


def edits(results: Results) -> Table:
    run = _shipped(results)
    rates = {
        "Epsilon 2 to 6: caught": "weak_flagged",
        "inconclusive": "weak_inconclusive",
        "Epsilon 8 to 16: caught": "strong_flagged",
        "and inconclusive": "strong_inconclusive",
    }
    rows: list[list[Entry | str]] = [
        [title, *(value(run, f"{name}_{rate}") for rate in rates.values())]
        for name, title in EDITS.items()
    ]
    weak, strong = (_count(run, f"cropped_{kind}_flagged") for kind in ("weak", "strong"))
    note = (
        f"The sampled attacks again: {weak} weaker and {strong} stronger. The rest are called "
        "clean. JPEG halves the colour resolution, as Pillow does by default; resizing is bicubic."
    )
    return Table("Attacked images after an edit (%)", ["Edit", *rates], rows, [note])


def calibration(results: Results) -> Table:
    run = _shipped(results)
    rows: list[list[Entry | str]] = [
        [Entry(f"{100 * row['said']:.1f}", [run]), f"{100 * row['true']:.1f}", str(row["images"])]
        for row in run.details.get("calibration", [])
    ]
    note = (
        "Clean, noisy and sampled attacked images, binned by probability and weighted so that half "
        f"are attacked. The expected calibration error is {value(run, 'calibration_error')} %."
    )
    return Table("Calibration (%)", ["Mean probability", "Share attacked", "n"], rows, [note])


def _shipped(results: Results) -> Record:
    return results.cell("+exp=scan")


def _count(run: Record, metric: str) -> str:
    return f"{run.metrics.get(f'{metric}_n', 0):g}"


def _rows(
    run: Record, groups: Mapping[str, str], rates: Mapping[str, str]
) -> list[list[Entry | str]]:
    """A row for each group that was tested, or for every group of a run that is missing."""
    first = next(iter(rates.values()))
    return [
        [
            title,
            _count(run, f"{name}_{first}"),
            *(value(run, f"{name}_{rate}") for rate in rates.values()),
        ]
        for name, title in groups.items()
        if not run.finished or f"{name}_{first}" in run.metrics
    ]


SECTIONS = [false_alarms, attacks, unfamiliar, parameters, edits, calibration]
