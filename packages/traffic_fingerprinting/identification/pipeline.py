"""Training, updating and identifying, with files as inputs and outputs."""

from collections.abc import Iterable, Iterator
from dataclasses import replace
from itertools import groupby, islice
from pathlib import Path
from typing import NamedTuple

from forensic_core import model_file, progress
from forensic_core.errors import NotApplicable, UserError, parameter
from forensic_core.files import AnyPath, FoundFile
from traffic_fingerprinting import datasets
from traffic_fingerprinting.attack import Attack
from traffic_fingerprinting.attacks import ATTACKS
from traffic_fingerprinting.capture.reading import CaptureReader
from traffic_fingerprinting.formats import find_traces
from traffic_fingerprinting.identification.calibration import DEFAULT_FPR
from traffic_fingerprinting.identification.drift import DRIFTED, DriftMonitor
from traffic_fingerprinting.identification.identifier import Identifier, find_loads
from traffic_fingerprinting.identification.verdict import Load, Unreadable
from traffic_fingerprinting.traces import TraceSet

_FILES_PER_BATCH, _PACKETS_PER_BATCH = 100, 100_000


class _File(NamedTuple):
    path: Path
    traces: TraceSet
    warning: str | None


class FileVerdicts(NamedTuple):
    """One file's traces, and the loads in each."""

    path: str
    traces: TraceSet
    loads: list[list[Load]]


def train(
    data: Path | str,
    output: Path | str,
    attack: Attack | str = "ngram",
    reader: CaptureReader | None = None,
    folds: int = 5,
) -> Identifier:
    """Train a model, write it to `output` and return it.

    Args:
        data: A folder per site of captures or traces, or a data set's name.
        output: The model file. It may replace an earlier traffic model, and no other file.
        attack: What ranks the sites, or its name.
        reader: How captures become traces.
        folds: The periods into which cross-validation divides each site's visits.
    """
    model_file.check_destination(Path(output), Identifier)
    attack = ATTACKS.create(attack) if isinstance(attack, str) else attack
    reader = reader or CaptureReader()
    visits = datasets.visits(data, reader)
    preparation = {
        "by_host": bool(reader.hosts),
        "ports": list(reader.ports),
        "retransmissions": reader.retransmissions,
        "split": reader.split,
    }
    try:
        model = Identifier(attack=attack, folds=folds, preparation=preparation).fit_visits(visits)
    except NotApplicable as reason:
        raise NotApplicable(
            f"This attack {reason}. Choose another with {parameter('attack')}."
        ) from None
    model_file.save(output, model)
    return model


def update(
    model: Identifier | Path | str,
    data: Path | str,
    output: Path | str,
    reader: CaptureReader | None = None,
) -> Identifier:
    """Write and return a model that has also learned `data`. The old `model` is left as it is.

    Args:
        model: A model, or its file.
        data: New visits to its sites, to further sites or to unmonitored ones, as for `train`.
        output: The new model's file, which cannot be that of the old one.
        reader: How captures become traces, where that differs from training.
    """
    output = Path(output)
    identifier = open_model(model, fpr=1)
    if not isinstance(model, Identifier) and output.exists() and output.samefile(model):
        raise UserError(f"{output} is the model to update, which stays as it is. Name a new file.")
    model_file.check_destination(output, Identifier)
    identifier.require_visits()
    reader = as_in_training(identifier, reader)
    reader = replace(reader, split=reader.split or identifier.preparation.get("split"))
    if identifier.preparation.get("by_host") and not reader.hosts:
        progress.note(
            "The model learned the traffic of chosen hosts. If the new captures hold other traffic "
            f"too, give {parameter('hosts')} again."
        )
    updated = identifier.updated(datasets.load(data, reader))
    model_file.save(output, updated)
    return updated


def open_model(model: Identifier | Path | str, fpr: float) -> Identifier:
    """Return the model, loaded if it is a path, after checking that it can work at this rate."""
    if not isinstance(model, Identifier):
        model = model_file.load(model, Identifier)
    model.calibration_.threshold(fpr)
    return model


def as_in_training(model: Identifier, reader: CaptureReader | None) -> CaptureReader:
    """Return a reader that prepares captures as in training, except for what `reader` sets."""
    reader, learned = reader or CaptureReader(), model.preparation
    return replace(
        reader,
        ports=reader.ports or learned.get("ports", ()),
        retransmissions=learned.get("retransmissions", False),
        cells=model.attack_.unit_ == "cell",
    )


def identify(
    model: Identifier | Path | str,
    paths: AnyPath | Iterable[AnyPath],
    *,
    fpr: float = DEFAULT_FPR,
    top: int = 5,
    reader: CaptureReader | None = None,
    whole: bool = False,
) -> Iterator[Load | Unreadable]:
    """Yield a verdict on each page load in these files and folders, or the error that a file gave.

    Args:
        model: A model, or its file.
        paths: SegmentFinder, trace files or folders of them.
        fpr: The share of loads of unknown sites that may get a name or a group.
        top: How many candidates each load lists.
        reader: How captures become traces, where that differs from training.
        whole: Take each trace as one visit. The reader's `split` does so for each of its parts.
    """
    return flatten(identify_files(model, paths, fpr, top, reader, whole))


def flatten(files: Iterable[FileVerdicts | Unreadable]) -> Iterator[Load | Unreadable]:
    """Yield the loads of each file in turn, or its error."""
    for file in files:
        if isinstance(file, Unreadable):
            yield file
        else:
            yield from (load for loads in file.loads for load in loads)


def identify_files(
    model: Identifier | Path | str,
    paths: AnyPath | Iterable[AnyPath],
    fpr: float,
    top: int,
    reader: CaptureReader | None,
    whole: bool,
) -> Iterator[FileVerdicts | Unreadable]:
    """Like `identify`, but yield one result for each file, with its traces."""
    identifier = open_model(model, fpr)
    prepared = as_in_training(identifier, reader)
    if whole and prepared.split:
        raise UserError(
            f"{parameter('whole')} and {parameter('split')} contradict each other. "
            "Give one of them."
        )

    def results() -> Iterator[FileVerdicts | Unreadable]:
        drift = DriftMonitor(identifier.calibration_)
        tracked = progress.track(files, "Identifying")
        for batch in _batches(_read(identifier, file, prepared) for file in tracked):
            readable = [each for each in batch if isinstance(each, _File)]
            found = _judge(identifier, readable, fpr, top, whole or bool(prepared.split))
            for each in batch:
                if isinstance(each, Unreadable):
                    yield each
                    continue
                verdicts = _with_origin(each, islice(found, len(each.traces)))
                drift.add(load for loads in verdicts.loads for load in loads)
                yield verdicts
        if drift.has_drifted():
            progress.note(DRIFTED)

    files = find_traces(paths, prepared.hints)
    return results()


def _read(model: Identifier, file: FoundFile, reader: CaptureReader) -> _File | Unreadable:
    """Return one file's traces as the model takes them, or why it cannot take them."""
    try:
        if file.error:
            raise UserError(file.error)
        opened = reader.open(file.path)
        if not opened.traces.sizes.size:
            raise UserError(f"{file.path} holds no packets.")
        if model.preparation.get("by_host") and not reader.hosts and opened.servers > 1:
            raise UserError(
                "The model learned the traffic of chosen hosts, whose addresses it does not keep, "
                "and this capture holds several servers. "
                f"Name the right one with {parameter('hosts')}."
            )
        traces = reader.prepare(opened.traces)
        if traces.sizes.size:
            model.attack_.check(traces.without_empty())
    except UserError as error:
        return Unreadable(str(file.path), str(error))
    return _File(file.path, traces, " ".join(opened.warnings) or None)


def _batches(files: Iterable[_File | Unreadable]) -> Iterator[list[_File | Unreadable]]:
    """Group files, since a call of the model takes as long as scoring dozens of visits."""
    batch, packets = [], 0
    for file in files:
        batch.append(file)
        packets += len(file.traces.sizes) if isinstance(file, _File) else 0
        if len(batch) == _FILES_PER_BATCH or packets > _PACKETS_PER_BATCH:
            yield batch
            batch, packets = [], 0
    yield batch


def _judge(
    model: Identifier, files: list[_File], fpr: float, top: int, whole: bool
) -> Iterator[list[Load]]:
    """Yield the loads of each trace of each file. `_read` has checked their direction."""
    for _, alike in groupby(files, key=lambda file: file.traces.kind):
        traces = TraceSet.concatenate([file.traces for file in alike])
        with model.attack_.trusting_direction():
            if whole:
                found = [[load] for load in model.judge(traces, fpr, top)]
            else:
                found = find_loads(model, traces, fpr, top, model.preparation.get("split"))
        yield from found


def _with_origin(file: _File, found: Iterable[list[Load]]) -> FileVerdicts:
    """Return a file's loads with their `path`, `visit` and `warning`."""

    def placed(load: Load, name: str, is_alone: bool) -> Load:
        start = f"@{load.start:.3f}" if file.traces.has_times else f"@packet {load.start}"
        visit = name.removeprefix(file.path.name) + ("" if is_alone and not load.start else start)
        return replace(load, path=str(file.path), visit=visit or None, warning=file.warning)

    loads = [
        [placed(load, name, len(own) == 1) for load in own]
        for name, own in zip(file.traces.names.tolist(), found, strict=True)
    ]
    return FileVerdicts(str(file.path), file.traces, loads)
