"""The shipped image scanner

What the scan command says, with no options, of photos and sources that it was not trained on.
Most test attacks are those of Foolbox and torchattacks, run on the test photos themselves; training
used other code and other sources of photos. Intervals treat the images from one photo as one draw.
"""

from collections.abc import Mapping

from experiments.records import RunRecord
from experiments.reporting.sections import Entry, Table, detail, number, value
from experiments.results import Results
from experiments.tables import _attribution_paper as paper
from experiments.tables.attribution import PARAMETERS, QUESTIONS
from experiments.tasks._scan_metrics import NO_LIMIT
from experiments.tasks.scan import REGIONS

Rows = list[list[Entry | str]]

HONEST = {
    "originals": "Test photos as published, without loss",
    "lossless": "Test photos, resized to 224 px and saved without loss",
    "grey": "The same, in grey",
    **{f"jpeg{quality}": f"The same, as JPEG {quality}" for quality in (95, 90, 75, 50)},
    "webp90": "The same, as WebP 90",
    "retouched": "The same, sharpened, saturated or stretched",
    "watermarked": "The same, with an invisible watermark",
    "noisy": "The same, with Gaussian or uniform noise of 1 to 16 grey levels",
    "fine_photos": "Held-out photos of the training sources, lossless or JPEG 90 or more",
    "coarse_photos": "Held-out photos of the training sources, of lower quality",
    **{f"side{side}": f"Test photos, resized to {side} px" for side in (32, 64)},
    "enlarged": "Test photos, enlarged 2 to 4 times from 112 px",
    "generated": "Test photos, redrawn by Stable Diffusion's decoder",
    "jpegs": "JPEG photos (BSDS)",
    "film": "Film scans (Kodak)",
    "film_retouched": "Film scans, sharpened, saturated or stretched",
    "full_size": "Full-size photos and wallpapers (three Debian packages)",
    "samples": "Camera frames and test pictures (OpenCV's examples)",
    "screenshots": "Screenshots and diagrams (Debian's handbook, GNOME's help)",
    "drawings": "Matplotlib drawings (scikit-learn's manual)",
    "honest": "All of the above",
}
ATTACKS = {
    "usual": "The usual attacks, epsilon 2 to 16",
    "fgsm": "of them, FGSM",
    "pgd": "of them, PGD",
    "momentum": "of them, momentum",
    "l2": "of them, L2 PGD",
    "known": "of them, on a victim that it can name",
    "resnet50": "of them, on ResNet50",
    "vgg16": "of them, on VGG16",
    "vit": "of them, on ViT-B/16",
    "unseen": "of them, on DenseNet121 or EfficientNet-B0, which it never saw",
    "faint": "The usual attacks, epsilon 1",
    "apgd": "APGD",
    "diverse": "Input diversity",
    "mifgsm": "Momentum, as torchattacks has it",
    "blurred": "Translation-invariant",
    "square": "Square",
    "cw": "Carlini and Wagner, where it works",
    "deepfool": "DeepFool, where it works",
    "sparse": "Sparse L1 descent",
    "long": "PGD of 100 steps",
    "patch": "Patches of 2 to 9 % of the image",
    "unbounded": "Unbounded, from noise",
    "through_resize": "PGD at 448 or 1024 px, through the victim's resize",
    "coarse_grey": "PGD on a coarse grey grid, where it works",
    "border": "An optimised border, where it works",
    "encoder": "PGD on Stable Diffusion's encoder, at 96 px",
    "attacks": "All of the above with an epsilon of 2 or more",
    "tiny": "FGSM, PGD and momentum at 32 px, epsilon 8",
    "all": "Every attack above and of the unseen kinds, working or not",
    "released": "The paper's grid as released, epsilon 1 to 48",
    "described": "The paper's grid as described, epsilon 1 to 48",
    "edited": "The usual attacks after the edits below",
}
UNSEEN = {
    "flow": "A smooth flow field that moves pixels",
    "patchwise": "Patch-wise FGSM (torchattacks)",
    "block_dct": "PGD on low frequencies of 8 px blocks",
    "wavelet": "PGD on Haar wavelet coefficients",
    "tiled": "PGD on one repeated tile",
    "rows_and_columns": "PGD on whole rows and columns",
    "multiplicative": "PGD on a gain for each pixel",
    "novel": "All of the above",
}
EDITS = {
    **{f"jpeg{quality}": f"JPEG {quality}" for quality in (95, 90, 75, 50)},
    "webp90": "WebP 90",
    **{f"scaled{percent}": f"Resized to {percent} %" for percent in (50, 80, 150)},
    "enlarged": "Enlarged 2 to 4 times",
    "cropped": "Cropped by 31 px, off every grid",
    "contrast": "Contrast raised 1.6 times",
    "sharpened": "Sharpened",
    "normalized": "Saved while still normalized, which clips most values",
    "pasted": "Pasted into an honest image of nine times the area",
}
VERDICTS = {"Adversarial": "flagged", "Inconclusive": "inconclusive", "Clean": "cleared"}


def honest(results: Results) -> Table:
    run, notes = _shipped(results), ["The watermarks are of our own making, as in training."]
    if results.profile == "quick":
        notes.append("The sample photos were among the honest training images: this is no test.")
    columns = ["Images", "n", *VERDICTS]
    return Table("Verdicts on honest images (%)", columns, _rows(run, HONEST, VERDICTS), notes)


def attacks(results: Results) -> Table:
    rates = {
        "Caught": "flagged",
        "Called clean": "cleared",
        "Family right": "family_right",
        "Family wrong": "family_wrong",
        "Victim right": "victim_right",
        "Victim wrong": "victim_wrong",
        "Epsilon within 25 %": "epsilon_close",
    }
    notes = [
        "Attacks are on whole photos squashed to 224 px, and are saved without loss. The usual "
        "ones are targeted or not, rounded or truncated, with 5 to 20 steps and, for PGD, with or "
        "without a random start. The other kinds attack a ResNet or EfficientNet-B0. "
        "Where an attack has "
        "no epsilon, twice the root mean square of its change stands for it. An attack works if "
        "the saved file fools its victim.",
        "The columns on names are shares of those caught, and the rest of them are unknown. That "
        "is the best answer for a victim other than ResNet50, VGG16, ViT-B/16 and the encoder. An "
        "epsilon that is not given is a miss.",
    ]
    rows = _rows(_shipped(results), ATTACKS, rates)
    return Table("Attacks caught and named (%)", ["Images", "n", *rates], rows, notes)


def unseen(results: Results) -> Table | None:
    note = (
        "Working lossless attacks on EfficientNet-B0. Training had neither this victim nor these "
        "ways to shape a perturbation, though it had others, such as warps and frequency bands."
    )
    rows = _rows(_shipped(results), UNSEEN, VERDICTS)
    columns = ["Attack", "n", *VERDICTS]
    return Table("Verdicts on unseen kinds of attack (%)", columns, rows, [note]) if rows else None


def regions(results: Results) -> Table | None:
    groups = {f"region_{name}": name.replace("_", " ").capitalize() for name in REGIONS}
    rows = _rows(_shipped(results), groups | {"sampled": "The whole sampler"}, VERDICTS)
    note = (
        "Working lossless attacks of epsilon 4 or more, drawn from the training's own sampler and "
        "run on the test photos against EfficientNet-B0. An attack may lie in several regions."
    )
    columns = ["Region", "n", *VERDICTS]
    return Table("Verdicts by region of the sampler (%)", columns, rows, [note]) if rows else None


def left_out(results: Results) -> Table | None:
    if results.profile == "quick":
        return None
    run = results.cell("+exp=scan_left_out")
    task = run.config["task"]
    groups = {
        **{f"region_{x}": f"Attacks in the region {x}" for x in task["leave_out"] if x in REGIONS},
        "left_out": "Attacks in any of those regions",
        "sampled": "Attacks from the whole sampler",
        "vgg16": "The usual attacks on VGG16, epsilon 2 to 16",
        "lossless": HONEST["lossless"],
        "honest": "All honest images made from the test photos",
    }
    note = (
        f"Another scanner was trained on {task['retrain']:g} times the recipe's examples, without "
        f"these: {', '.join(task['leave_out'])}. It is tested as in the table by region."
    )
    columns = ["Images", "n", *VERDICTS]
    return Table("What training left out (%)", columns, _rows(run, groups, VERDICTS), [note])


def edits(results: Results) -> Table:
    run = _shipped(results)
    rates = {
        "Caught": "any_flagged",
        "Epsilon 2 to 6: caught": "weak_flagged",
        "Epsilon 4: caught": "four_flagged",
        "Epsilon 8 to 16: caught": "strong_flagged",
        "Called clean": "any_cleared",
    }
    note = (
        "The usual attacks again. JPEG halves the colour resolution, as Pillow does by default. "
        "Resizing is bicubic, and enlarging is in turn nearest, bilinear and bicubic."
    )
    return Table(
        "Attacks after an edit (%)", ["Edit", "n", *rates], _rows(run, EDITS, rates), [note]
    )


def survivors(results: Results) -> Table:
    groups = {f"{name}_survivors": title for name, title in EDITS.items()}
    rows = _rows(_shipped(results), groups | {"survivors": "All of the above"}, VERDICTS)
    note = "The usual attacks of epsilon 4 or more that still fool their victim after the edit."
    return Table("Verdicts on attacks that still work (%)", ["Edit", "n", *VERDICTS], rows, [note])


def limits(results: Results) -> Table:
    run = _shipped(results)
    kinds = {"lossless": "Lossless", **EDITS, "side32": "32 px", "sampled": "The whole sampler"}
    bands = {"Below the limit": "below", "From it to 1.5 times it": "at", "From it up": "from"}
    rows: Rows = [
        [
            title,
            _limit(run, kind),
            *(_with_count(run, f"{kind}_{band}_limit") for band in bands.values()),
        ]
        for kind, title in kinds.items()
        if f"{kind}_limit" in run.metrics
    ]
    note = (
        "Each attack's epsilon is set against the limit that the scanner gives for the same photo, "
        "saved in the same way but not attacked. At the limit, two in three of the whole sampler's "
        "should be caught. The other rows are of the usual attacks. "
        "Where no epsilon would be caught that often, an image has no limit and is left out."
    )
    columns = ["Images", "Median limit", *bands]
    return Table("Attacks caught, by their image's limit (%)", columns, rows, [note])


def paper_grid(results: Results) -> Table | None:
    run = _shipped(results)
    if not run.config["task"]["grid_views"].get("released"):
        return None
    rows: Rows = [
        [
            f"{title}: balanced accuracy (%)",
            value(run, f"released_{name}_balanced_accuracy"),
            number(100 * max(paper.BALANCED_ACCURACIES[name]), ".1f"),
        ]
        for name, title in QUESTIONS.items()
    ]
    rows += [
        [
            f"{title}: RMSE",
            value(run, f"released_{name}_rmse", percent=False, digits=2),
            number(min(paper.RMSES[name]), "g"),
        ]
        for name, title in PARAMETERS.items()
    ]
    note = (
        f"{_count(run, 'released_flagged')} attacked images of 256 px, each from another photo, "
        "and every test photo unattacked. The scanner chooses among all that it knows, where the "
        "paper's detectors choose among 13 classes: unknown counts as wrong, and inconclusive "
        "as clean. Estimates are clipped to the grid's range, and one that is withheld counts as "
        "the middle of it. Always answering the middle gives 0.82 for a step and 3.27 for steps."
    )
    columns = ["Question", "The scanner", "The paper's best"]
    return Table("The paper's Tables 5 and 6", columns, rows, [note])


def parameters(results: Results) -> Table:
    names = {"epsilon": "Epsilon", "step_size": "Step size", "steps": "Steps"}
    rates = {"Given": "given", "Within 25 %": "close", "Inside the 90 % interval": "covered"}
    note = (
        "Caught PGD and momentum attacks on victims that it can name and, for epsilon, FGSM too. "
        "The last two columns are shares of the estimates given."
    )
    rows = _rows(_shipped(results), names, rates)
    return Table("Estimates (%)", ["Parameter", "n", *rates], rows, [note])


def calibration(results: Results) -> Table:
    run = _shipped(results)
    rows: Rows = [
        [detail(run, row, "said"), detail(run, row, "true"), number(row["images"])]
        for row in run.details.get("calibration", [])
    ]
    note = (
        "Honest images and the usual attacks, binned by probability and weighted so that half are "
        f"attacked. The expected calibration error is {value(run, 'calibration_error')} %."
    )
    return Table("Calibration (%)", ["Mean probability", "Share attacked", "n"], rows, [note])


def _shipped(results: Results) -> RunRecord:
    return results.cell("+exp=scan")


def _count(run: RunRecord, metric: str) -> Entry | str:
    return number(run.metrics.get(f"{metric}_n", 0))


def _limit(run: RunRecord, kind: str) -> Entry | str:
    has_one = run.metrics[f"{kind}_limit"] < NO_LIMIT
    return value(run, f"{kind}_limit", percent=False, digits=0) if has_one else "none"


def _with_count(run: RunRecord, metric: str) -> Entry | str:
    return value(run, metric, count=True) if run.metrics.get(f"{metric}_n") else "none"


def _rows(run: RunRecord, groups: Mapping[str, str], rates: Mapping[str, str]) -> Rows:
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


SECTIONS = [
    honest,
    attacks,
    unseen,
    regions,
    left_out,
    edits,
    survivors,
    limits,
    paper_grid,
    parameters,
    calibration,
]
