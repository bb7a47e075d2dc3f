"""Training and identifying, from paths to files and rows."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from forensic_core import model_file, progress
from forensic_core.errors import NotApplicable, UserError
from traffic_fingerprinting.attack import Attack
from traffic_fingerprinting.attacks import ATTACKS
from traffic_fingerprinting.capture.reading import Capture, CaptureReader
from traffic_fingerprinting.formats import read_traces, trace_files
from traffic_fingerprinting.identification.identifier import Identifier
from traffic_fingerprinting.traces import TraceSet

Row = dict[str, Any]


def train(
    data: Path | str,
    output: Path | str,
    attack: Attack | str = "ngram",
    reader: CaptureReader | None = None,
    folds: int = 5,
) -> Identifier:
    """Learn a folder per site of captures or traces, and write one model file."""
    model_file.check_destination(Path(output))
    attack = ATTACKS.create(attack) if isinstance(attack, str) else attack
    reader = reader or CaptureReader()
    traces = reader.load(data)
    if len(unlabelled := traces.names[traces.labels == ""]):
        raise UserError(f"The site of {unlabelled[0]} is unknown. Put it in its site's folder.")
    preparation = {
        "by_host": bool(reader.hosts),
        "ports": list(reader.ports),
        "retransmissions": reader.retransmissions,
        "split": reader.split,
    }
    try:
        model = Identifier(attack=attack, folds=folds, preparation=preparation).fit(traces)
    except NotApplicable as reason:
        raise NotApplicable(f"This attack {reason}. Choose another with --attack.") from None
    model_file.save(output, model)
    return model


def identify(
    model: Identifier | Path | str,
    paths: Sequence[Path | str],
    *,
    fpr: float = 0.01,
    top: int = 5,
    reader: CaptureReader | None = None,
    whole: bool = False,
) -> Iterator[Row]:
    """A verdict on each visit in these files and folders, or an `error` for a file.

    Captures are prepared as in training, except for what `reader` sets. With `whole`, each trace
    is one visit, however long it pauses.
    """
    if not isinstance(model, Identifier):
        model = model_file.load(model, Identifier)
    model.calibration_.threshold(fpr)  # a wrong rate is no fault of any one file
    reader, learned = reader or CaptureReader(), model.preparation
    if whole and reader.split:
        raise UserError("--whole and --split contradict each other. Give one of them.")
    reader = replace(
        reader,
        ports=reader.ports or learned.get("ports", ()),
        retransmissions=learned.get("retransmissions", False),
        split=None if whole else reader.split or learned.get("split"),
    )
    files = [
        file
        for path in map(Path, paths)
        for file in (trace_files(path) if path.is_dir() else [path])
    ]
    return (
        row
        for file in progress.track(files, "Identifying")
        for row in _identify_file(model, file, reader, fpr, top, whole)
    )


def _identify_file(
    model: Identifier, path: Path, reader: CaptureReader, fpr: float, top: int, whole: bool
) -> list[Row]:
    try:
        traces, warnings = _read(path, reader, model.preparation.get("by_host", False))
        if not (whole or reader.split):
            for trace in traces:
                model.limits_.refuse_several(trace)
        verdicts = model.judge(traces, fpr, top)
    except UserError as error:
        return [{"path": str(path), "error": str(error)}]
    rows = []
    for name, trace, verdict in zip(traces.names, traces, verdicts, strict=True):
        row = {"path": str(path), **verdict}
        if visit := name.removeprefix(path.name):
            row["visit"] = visit
        doubts = model.limits_.doubts(trace, row["label"]) if row["label"] and not whole else []
        rows.append(row | ({"warning": " ".join(warnings + doubts)} if warnings + doubts else {}))
    return rows


def _read(path: Path, reader: CaptureReader, by_host: bool) -> tuple[TraceSet, list[str]]:
    captures: list[Capture] = []

    def read_capture(file: Path) -> TraceSet:
        captures.append(reader.read(file))
        return TraceSet.from_traces([captures[0].trace])

    traces = read_traces(path, read_capture=read_capture)
    if not traces.sizes.size:
        raise UserError(f"{path} holds no packets.")
    if by_host and not reader.hosts and any(capture.servers > 1 for capture in captures):
        raise UserError(
            "The model learned the traffic of chosen hosts, whose addresses it does not keep, "
            "and this capture holds several servers. Name the right one with --host."
        )
    return reader.prepare(traces), [text for capture in captures for text in capture.warnings]
