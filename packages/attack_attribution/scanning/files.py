"""Scanning a user's files and folders, on this machine's cores or on a cluster."""

import operator
from collections.abc import Callable, Collection, Iterable, Iterator
from contextlib import nullcontext
from dataclasses import dataclass, replace
from functools import partial
from itertools import chain, islice
from pathlib import Path
from typing import TYPE_CHECKING, TypeVar, Unpack

from attack_attribution.consistency import gradients
from attack_attribution.consistency.repair import Repair
from attack_attribution.images import reading
from attack_attribution.images.reading import Frame, Origin, Part, ReadOptions
from attack_attribution.scanning import outputs
from attack_attribution.scanning.examining import Examination, batched
from attack_attribution.scanning.finding import CLASSIFIER, PIXELS, RECEIVED, Finding
from attack_attribution.scanning.grouping import Groups, find_groups, sketch_parts
from attack_attribution.scanning.guard import Guard, Settings, as_guard
from attack_attribution.scanning.journal import FinishedPart, Journal, key_of
from attack_attribution.scanning.pictures import SALIENCY_SCALE, Pictures, draw, tinted
from attack_attribution.scanning.scanner import Examined
from forensic_core import progress
from forensic_core.errors import UserError
from forensic_core.fanout import fan_out
from forensic_core.files import AnyPath, Skipped, as_paths
from forensic_core.time_limit import time_limit

if TYPE_CHECKING:
    from attack_attribution.consistency.model import ModelSource

T = TypeVar("T")
#: A finding, and any purified copy that is still to be written.
_Row = tuple[Finding, Repair | None]

#: The first groups, and the first images of each, that get pictures whatever their verdict.
PICTURED_GROUPS, PICTURED_MEMBERS = 40, 6
#: The size of one job, in images or in bytes.
JOB_IMAGES, JOB_BYTES = 64, 2**19
#: Input of up to this many jobs, or bytes, is done sooner without starting workers.
LONE_JOBS, LONE_BYTES = 8, 4 * 2**20


def scan_files(
    paths: AnyPath | Iterable[AnyPath],
    model: AnyPath | None = None,
    *,
    classifier: "ModelSource | Guard | None" = None,
    group: bool = True,
    repair: AnyPath | None = None,
    resume: AnyPath | None = None,
    pictures: bool | Collection[str] = False,
    skipped: Skipped | None = None,
    **settings: Unpack[Settings],
) -> Iterator[Finding]:
    """Return a finding for each image in one path or several, lazily and in order.

    Folders, archives and batches are opened. What is passed over is counted in a note at the end.

    Args:
        model, classifier, settings: As for `Guard`. A `timeout` holds for each image, and by
            default there is none.
        group: Whether to find the images that belong together. That reads all of them once before
            the first finding.
        repair: A folder for a purified copy of each adversarial image.
        resume: A file that keeps the findings, so that the same call goes on where it stopped.
        pictures: Whether to draw what a report shows, or the verdicts to draw it for. That
            collection may shrink while the scan runs.
        skipped: Where to count what is passed over, for a caller who wants the counts.
    """
    paths, skipped = as_paths(paths), skipped or Skipped()
    copies = outputs.RepairFolder(repair, paths) if repair else None
    guard = as_guard(classifier, model, settings)
    journal = Journal(resume, guard, {"repair": repair, "report": pictures}) if resume else None
    every_verdict = ("adversarial", "inconclusive", "clean") if pictures else ()
    verdicts = every_verdict if isinstance(pictures, bool) else pictures

    def ungrouped(examples: Collection[int]) -> Iterator[Finding]:
        def next_job() -> _Job:
            return _Job(guard, bool(copies), frozenset([*verdicts, *examples]))

        parts = reading.find_parts(paths, skipped, guard.options)
        # A network that came loaded, and not by name, stays in this process.
        workers = 1 if guard.classifier and not guard.classifier.name else -1
        parts = map(journal.recall, parts) if journal else parts
        with journal or nullcontext():
            for key, rows in _run(parts, next_job, workers):
                written = [copies.write(x, copy) if copies and copy else x for x, copy in rows]
                if journal and key:
                    journal.add(key, written)
                yield from written

    def findings() -> Iterator[Finding]:
        groups = _find_groups(paths, guard.options) if group else None
        examples = groups.examples(PICTURED_GROUPS, PICTURED_MEMBERS) if groups and verdicts else ()
        total = groups.count if groups else None
        for finding in progress.track(ungrouped(examples), "Scanning", total):
            found = groups and groups.get(finding.origin.key)
            yield replace(finding, group=found) if found else finding
        skipped.note()

    return findings()


@dataclass(frozen=True)
class _Job:
    """What a worker does: it turns parts into findings. Only the main process writes files."""

    guard: Guard
    repairs: bool
    #: The verdicts, and the keys of images, that get pictures.
    pictured: frozenset[str | int]

    def __call__(self, parts: list[Part]) -> list[tuple[str | None, list[_Row]]]:
        """Return each part's key in the journal, or None if it came from there, and its rows."""
        results: list[tuple[str | None, list[_Row]]] = [
            (None, [(finding, None) for finding in part.findings])
            if isinstance(part, FinishedPart)
            else (key_of(part), [])
            for part in parts
        ]
        images = (
            ((rows, _blank(part, origin)), frame)
            for part, (_, rows) in zip(parts, results, strict=True)
            for origin, frame in part.frames()
        )
        for (rows, blank), frame, scanned in self.guard.examiner.prescan(images):
            try:
                rows.append(self._examine(blank, frame, scanned))
            except UserError as error:
                rows.append((replace(blank, error=str(error)), None))
        return results

    def _examine(self, blank: Finding, frame: Frame | UserError, scanned: Examined | None) -> _Row:
        if isinstance(frame, UserError):
            raise frame
        with time_limit(self.guard.timeout):
            found = self.guard.examiner.examine(frame, scanned)
        finding = replace(blank, verdict=found.verdict, scale=frame.scale, reading=found.steps)
        if self.pictured and self.pictured & {finding.outcome, finding.origin.key}:
            pictures = self._draw_evidence(found) if found.is_alarm else draw(frame.pixels)
            finding = replace(finding, pictures=pictures)
        if self.repairs and found.is_alarm:
            return finding, self.guard.repair_examined(found, outputs.format_for(finding.path))
        return finding, None

    def _draw_evidence(self, found: Examination) -> Pictures:
        evidence, maps = getattr(found.verdict, "evidence", (PIXELS,)), {}
        if PIXELS in evidence and found.heat is not None:
            maps[PIXELS] = tinted(found.pixels, found.heat)
        if (by_model := found.by_model) and (model := self.guard.classifier):
            if RECEIVED in evidence and (heat := by_model.scanned[1]) is not None:
                maps[RECEIVED] = tinted(by_model.received, heat)
            if CLASSIFIER in evidence:
                effect = gradients.saliency(model, by_model.received, by_model.response)
                if effect is not None:
                    maps[CLASSIFIER] = tinted(by_model.received, effect, SALIENCY_SCALE)
        return replace(draw(found.pixels, found.heat if PIXELS in maps else None), maps=maps)


def _blank(part: Part, origin: Origin) -> Finding:
    """A finding with no verdict yet."""
    is_frame = isinstance(part.content, bytes) and origin != part.origin
    return Finding(origin, frame_of=part.origin.path if is_frame else None)


def _find_groups(paths: list[Path], options: ReadOptions) -> Groups:
    sketches = _run(reading.find_parts(paths, Skipped(), options), lambda: sketch_parts)
    return find_groups(progress.track(sketches, "Comparing"))


def _run(
    parts: Iterable[Part], work: Callable[[], Callable[[list[Part]], list[T]]], workers: int = -1
) -> Iterator[T]:
    """Cut the parts into jobs, and yield their results in order. Only a few jobs are read ahead.

    `work()` gives the function for the next job, which may depend on the results so far.
    """

    def startup_share(job: list[Part]) -> float:
        return max(1 / LONE_JOBS, sum(part.size for part in job) / LONE_BYTES)

    jobs = batched(parts, lambda part: max(part.count / JOB_IMAGES, part.size / JOB_BYTES))
    first, more = next(batched(jobs, startup_share), []), list(islice(jobs, 1))
    calls = (partial(work(), job) for job in chain(first, more, jobs))
    yield from chain.from_iterable(fan_out(operator.call, calls, workers if more else 1))
