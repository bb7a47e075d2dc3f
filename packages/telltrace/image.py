"""`telltrace image`: scan images for adversarial perturbations, and train a detector."""

from collections import Counter
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from attack_attribution.defaults import MAX_PIXELS
from telltrace.output import (
    ClusterOption,
    Format,
    FormatOption,
    Row,
    ignoring_broken_pipe,
    print_rows,
)

if TYPE_CHECKING:
    from attack_attribution.scanning.evaluating import Evaluation

app = typer.Typer(help="Find and attribute adversarial attacks on images.", no_args_is_help=True)

#: The exit statuses. 2 is a mistake on the command line.
UNREADABLE, ADVERSARIAL = 1, 3
#: Fewer rows than this need no summary.
SCREENFUL = 20
#: The false-alarm rates at which `evaluate` prints its curve.
SHOWN_RATES = (0, 0.001, 0.01, 0.05, 0.1, 0.25, 0.5)

ATTRIBUTION = ["attack", "victim", "epsilon", "step_size", "steps"]
CLASSES = ["prediction", "restored_prediction", "target"]

# Options, by the panel of --help that lists them.
_of_model = partial(typer.Option, rich_help_panel="Your model")
_limit = partial(typer.Option, rich_help_panel="Limits")
_action = partial(typer.Option, rich_help_panel="Acting on the verdicts")

Model = Annotated[
    Path | None,
    typer.Option(help="A detector from `image train` or an experiment, in place of ours."),
]
Fpr = Annotated[
    float,
    typer.Option(help="The share of benign images that may be called adversarial: 0.001 to 0.5."),
]
Scale = Annotated[
    str | None,
    typer.Option(
        "--scale",
        metavar="SCALE",
        show_default="found from the values",
        help="The scale of arrays and deep pictures: imagenet, clip, keras, black and white as in "
        "-1..1, or the mean and deviation as in 0.49,0.48,0.45/0.25,0.24,0.26.",
    ),
]
Classifier = Annotated[
    str | None,
    _of_model(
        metavar="NAME",
        help="The classifier or encoder that the images are sent to: resnet18, resnet50, vgg16, "
        "vit, a name of timm's or on the Hugging Face hub, an ONNX, torch.export or TorchScript "
        "file, or module:function. Its answers are the strongest evidence.",
    ),
]
InputSize = Annotated[
    int | None,
    _of_model(
        metavar="PIXELS",
        min=1,
        help="The side that images are squashed to, for a model that does not state it.",
    ),
]
IsEncoder = Annotated[
    bool,
    _of_model("--encoder", help="Say that a model of your own returns embeddings, and no classes."),
]
MaxPixels = Annotated[
    int, _limit(metavar="COUNT", help="Refuse a larger image, before it is decoded.")
]

ModelOutput = Annotated[Path, typer.Option("--output", "-o", help="The model file to write.")]


@app.command()
def scan(
    paths: Annotated[
        list[Path],
        typer.Argument(
            metavar="PATH...",
            readable=False,
            help="Pictures, batches (npy, npz, safetensors, pt), zip or tar archives, or folders.",
        ),
    ],
    model: Model = None,
    fpr: Fpr = 0.01,
    scale: Scale = None,
    classifier: Classifier = None,
    input_size: InputSize = None,
    encoder: IsEncoder = False,
    clean: Annotated[
        Path | None,
        _of_model(
            metavar="FOLDER",
            exists=True,
            help="20 or more benign images, to calibrate for that classifier.",
        ),
    ] = None,
    format: FormatOption = Format.table,
    report: Annotated[
        Path | None,
        typer.Option(metavar="OUT.html", help="Also write a summary and a queue to review."),
    ] = None,
    check: Annotated[
        bool,
        typer.Option(
            "--check",
            help="Exit with status 3 if any image is adversarial, and 1 if any may be unread.",
        ),
    ] = False,
    group: Annotated[
        bool,
        typer.Option(
            help="First find the images that share a perturbation, patch or source photo."
        ),
    ] = True,
    repair: Annotated[
        Path | None,
        _action(
            metavar="DIR",
            help="Write a purified copy of each adversarial image there, under its own name.",
        ),
    ] = None,
    keep: Annotated[
        Path | None,
        _action(
            metavar="FILE", help="Write the paths of the clean and inconclusive images, one a line."
        ),
    ] = None,
    drop: Annotated[
        Path | None,
        _action(metavar="FILE", help="Write the paths of the adversarial images, one a line."),
    ] = None,
    null: Annotated[
        bool, _action("--null", "-0", help="End each path in those lists with a NUL, for xargs -0.")
    ] = False,
    resume: Annotated[
        Path | None,
        typer.Option(
            metavar="FILE",
            help="Keep the progress there, so that the same command goes on where it stopped.",
        ),
    ] = None,
    max_pixels: MaxPixels = MAX_PIXELS,
    timeout: Annotated[
        float | None, _limit(metavar="SECONDS", help="Give up on an image that takes longer.")
    ] = None,
    cluster: ClusterOption = None,
) -> None:
    """Say of each image whether it is clean, adversarial or inconclusive, and name any attack.

    With --classifier, clean means "not an attack on this model". Without it, clean means that an
    attack of epsilon 4 or more was ruled out.

    Epsilon and step size are in grey levels, 0 to 255. An unreadable file gives exit status 1.
    """
    from attack_attribution.images.reading import MayHoldImages
    from attack_attribution.scanning import scan_files
    from attack_attribution.scanning.outputs import PathLists
    from attack_attribution.scanning.report import Report
    from forensic_core import fanout, progress
    from forensic_core.files import Skipped

    lists = PathLists(keep, drop, paths, null)
    page = Report(report, paths) if report else None
    pictures, skipped = (page.pictures, page.skipped) if page else (False, Skipped())
    findings = scan_files(
        paths,
        model,
        fpr=fpr,
        scale=scale,
        classifier=classifier,
        clean=clean,
        input_size=input_size,
        encoder=encoder,
        max_pixels=max_pixels,
        timeout=timeout,
        group=group,
        repair=repair,
        resume=resume,
        pictures=pictures,
        skipped=skipped,
    )
    counts: Counter[str] = Counter()
    repairs: Counter[bool | None] = Counter()

    def rows() -> Iterator[Row]:
        for finding in lists.recording(findings):
            counts[finding.outcome] += 1
            repairs[finding.recovered] += bool(finding.repaired)
            if page:
                page.add(finding)
            yield finding.as_row()

    with ignoring_broken_pipe(report or check or repair or keep or drop), fanout.cluster(cluster):
        print_rows(rows(), format, _scan_columns(format, classifier, repair), _for_table)
        if counts.total() > SCREENFUL:
            said = ", ".join(f"{count:,} {outcome}" for outcome, count in sorted(counts.items()))
            progress.note(f"Of {counts.total():,} rows: {said}.")
        if repair:
            answers = f" The model's answer came back on {repairs[True]:,}." if classifier else ""
            progress.note(f"Purified copies in {repair}: {repairs.total():,}.{answers}")
        if page:
            page.write(fpr, model, classifier)
            progress.note(f"Wrote {report}.")
    if check and counts["adversarial"]:
        raise typer.Exit(ADVERSARIAL)
    if check and (unopened := skipped.counts[MayHoldImages.skip_reason]):
        progress.note(f"The check fails, because {unopened:,} of the skipped may hold images.")
        raise typer.Exit(UNREADABLE)
    if counts["error"]:
        raise typer.Exit(UNREADABLE)


def _scan_columns(format: Format, classifier: str | None, repair: Path | None) -> list[str]:
    if format is Format.table and classifier:  # its classes leave no room for the attack's steps
        answers = ["prediction", "restored", "evidence", "own_network", "attack", "epsilon"]
        last = ["group", "scale", "reading", "recovered", "reason"]
        return ["path", "verdict", "p_value", *answers, *last]
    if format is Format.table:
        last = ["group", "scale", "reading", "repaired", "reason"]
        return ["path", "verdict", "p_value", "limit", *ATTRIBUTION, *last]
    columns = ["path", "verdict", "probability", *ATTRIBUTION, "intervals", "reason", "limit"]
    columns += ["group", "shares", "sha256", "member_sha256"]
    if classifier:
        columns += [*CLASSES, *(f"{name}_name" for name in CLASSES), "evidence", "own_network"]
    columns += ["scale", "p_value", "reading"]
    return [*columns, "repaired", "recovered", "repaired_prediction"] if repair else columns


def _compare_columns(format: Format) -> list[str]:
    if format is Format.table:
        return [
            "path",
            "verdict",
            *ATTRIBUTION,
            "linf",
            "l2",
            "rms",
            "l0",
            "box",
            "scale",
            "reason",
        ]
    first = ["path", "original", "verdict", "probability", *ATTRIBUTION, "intervals", "reason"]
    return [*first, "linf", "l2", "l1", "rms", "l0", "box", "scale"]


def _for_table(row: Row) -> Row:
    shown = {name: ", ".join(row.get(name, ())) for name in ("reading", "evidence")}
    shown["recovered"] = {True: "yes", False: "no", None: ""}[row["recovered"]]
    if row.get("prediction") is not None:
        said, restored = (f"{row[x]} {row[f'{x}_name'] or ''}".strip() for x in CLASSES[:2])
        found = restored if row["target"] is not None else "not recovered"
        shown |= {"prediction": said, "restored": shown["evidence"] and found}
    return {**row, **shown}


@app.command()
def compare(
    original: Annotated[Path, typer.Argument(help="The image before the attack.")],
    suspect: Annotated[Path, typer.Argument(help="The same image, at the same size, after it.")],
    output: Annotated[
        Path | None,
        typer.Option(
            "--output",
            "-o",
            metavar="FILE",
            help="Also write the perturbation: exact as .npy, or stretched to be seen as .png.",
        ),
    ] = None,
    model: Model = None,
    fpr: Fpr = 0.01,
    scale: Scale = None,
    max_pixels: MaxPixels = MAX_PIXELS,
    format: FormatOption = Format.table,
) -> None:
    """Give the exact perturbation of a suspect, its norms, and the attack that made it.

    Norms, epsilon and step size are in grey levels, 0 to 255. If only a part of the image
    changed, `box` is its left, top, right and bottom.
    """
    from attack_attribution.investigation import comparing
    from attack_attribution.scanning import load_scanner, scanner
    from forensic_core import progress
    from forensic_core.errors import UserError

    scanner.check_fpr(fpr)
    load_scanner(model)
    if output:
        comparing.check_destination(output)
    columns = _compare_columns(format)
    try:
        found = comparing.compare(
            original, suspect, model, fpr=fpr, scale=scale, max_pixels=max_pixels
        )
    except UserError as error:
        print_rows([{"path": str(suspect), "error": str(error)}], format, columns)
        raise typer.Exit(UNREADABLE) from error
    if output:
        found.save(output)
        progress.note(f"Wrote {output}.")
    row = {"path": str(suspect), "original": str(original), **found.as_row()}
    print_rows([row], format, columns)


@app.command()
def evaluate(
    clean: Annotated[Path, typer.Argument(help="A folder, archive or batch of benign images.")],
    attacked: Annotated[Path, typer.Argument(help="The same, of attacked images.")],
    model: Model = None,
    fpr: Fpr = 0.01,
    scale: Scale = None,
    classifier: Classifier = None,
    input_size: InputSize = None,
    encoder: IsEncoder = False,
    max_pixels: MaxPixels = MAX_PIXELS,
    format: FormatOption = Format.table,
    report: Annotated[
        Path | None, typer.Option(metavar="OUT.html", help="Also write a page with the curve.")
    ] = None,
    cluster: ClusterOption = None,
) -> None:
    """Score a scanner on your own images: AUROC, the rate caught at 1 % false alarms, the curve.

    An unreadable file is named on standard error, counts in no figure, and gives exit status 1.
    """
    from attack_attribution.scanning import Guard, evaluating, scan_files
    from forensic_core import fanout, html, progress

    evaluating.check_apart(clean, attacked)
    if report:
        html.check_destination(report, evaluating.TITLE, [clean, attacked])
    guard = Guard(
        classifier,
        model,
        fpr=fpr,
        scale=scale,
        max_pixels=max_pixels,
        timeout=None,
        input_size=input_size,
        encoder=encoder,
    )
    findings = [scan_files(path, classifier=guard, group=False) for path in (clean, attacked)]
    with ignoring_broken_pipe(report), fanout.cluster(cluster):
        result = evaluating.evaluate(*findings)
        for finding in result.unreadable:
            progress.note(f"{finding.origin.path}: {finding.error}")
        if format is Format.table:
            _print_tables(result)
        else:
            print_rows([row := result.as_row()], format, list(row))
        if report:
            evaluating.write_report(result, report)
            progress.note(f"Wrote {report}.")
    if result.unreadable:
        raise typer.Exit(UNREADABLE)


def _print_tables(result: "Evaluation") -> None:
    curve = result.curve
    points = (abs(curve.fpr - rate).argmin() for rate in SHOWN_RATES)
    verdicts = ("adversarial", "inconclusive", "clean")
    tables = [
        [
            {"measure": name, "value (95% interval)": text}
            for name, text in result.figures().items()
        ],
        [
            {"images": f"{counts.total():,} {side}"}
            | {name: str(counts[name]) for name in verdicts}
            for side, counts in result.verdicts.items()
        ],
        [
            {"false alarms": f"{curve.fpr[at]:.1%}", "caught": f"{curve.tpr[at]:.1%}"}
            for at in points
        ],
    ]
    for number, rows in enumerate(tables):
        typer.echo(nl=number > 0)
        print_rows(rows, Format.table, list(rows[0]))


@app.command()
def calibrate(
    folder: Annotated[
        Path, typer.Argument(help="Images that are not attacked, like those that you will scan.")
    ],
    output: ModelOutput,
    model: Model = None,
    cluster: ClusterOption = None,
) -> None:
    """Refit a scanner's thresholds and limits to your own images, for `image scan --model`.

    It needs 20 images. 99 certify the default false-alarm rate of 1 %, and 300 make it steady.
    """
    from attack_attribution.images.photos import find
    from attack_attribution.scanning import Scanner, load_scanner
    from forensic_core import fanout, model_file, progress

    model_file.check_destination(output, Scanner)
    source, scanner = find(folder), load_scanner(model)

    from attack_attribution import training

    with fanout.cluster(cluster):
        model_file.save(output, training.calibrate(source, scanner))
    progress.note(f"Wrote {output}. Give it to `telltrace image scan` as --model.")


@app.command()
def train(
    photos: Annotated[Path, typer.Argument(help="A folder of clean photos, to be attacked.")],
    output: ModelOutput,
    victims: Annotated[
        list[str] | None,
        typer.Option(
            "--victim",
            show_default="resnet50, vgg16, vit",
            help="resnet18, resnet50, vgg16, vit, a model of timm's such as resnet34.tv_in1k, "
            "or module:function for your own. Repeatable.",
        ),
    ] = None,
    clean: Annotated[
        list[Path] | None,
        typer.Option(help="A folder of other benign images, such as screenshots. Repeatable."),
    ] = None,
    attacked: Annotated[
        list[Path] | None,
        typer.Option(help="A folder of images that you attacked in your own way. Repeatable."),
    ] = None,
    attacks: Annotated[int, typer.Option(min=1, help="Attacks to run on each victim.")] = 64,
    examples: Annotated[int, typer.Option(min=100, help="Tiles to train on.")] = 20_000,
    seed: Annotated[int, typer.Option(min=0, help="Makes the training repeatable.")] = 0,
    cluster: ClusterOption = None,
) -> None:
    """Train a scanner on your own photos, victims and attacks, for `image scan --model`.

    An interrupted run goes on where it stopped, and a larger one reuses the attacks of a smaller.
    """
    from attack_attribution.images.photos import find
    from attack_attribution.scanning import Scanner
    from forensic_core import fanout, model_file, progress

    model_file.check_destination(output, Scanner)
    source, benign = find(photos), [find(folder) for folder in clean or []]
    own = [photo for folder in attacked or [] for photo in find(folder)]

    from attack_attribution import training

    counts = dict.fromkeys(victims or ["resnet50", "vgg16", "vit"], attacks)
    with fanout.cluster(cluster):
        scanner = training.train(
            source, counts, clean=benign, attacked=own, examples=examples, seed=seed
        )
    model_file.save(output, scanner)
    progress.note(f"Wrote {output}. Give it to `telltrace image scan` as --model.")
