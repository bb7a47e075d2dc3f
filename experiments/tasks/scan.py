"""The detector behind `telltrace image scan`, on photos and sources that it never saw."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import partial
from itertools import cycle
from operator import itemgetter
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import ClassVar

import numpy as np
from pydantic import PositiveFloat

from attack_attribution import corpus, protocols
from attack_attribution.corpus import Corpus
from attack_attribution.corpus.store import read_image
from attack_attribution.images import photos
from attack_attribution.images.photos import Photo
from attack_attribution.recipe import shipped
from attack_attribution.recipe.training import FAMILIES
from attack_attribution.scanning import Verdict, load_scanner, scan
from attack_attribution.scanning.files import SHIPPED
from experiments.cell import Cell, Data, Outcome, Task
from experiments.tasks import _scan_attacks, _scan_images, _scan_scores
from experiments.tasks._attribution import SAMPLES, photos_of
from experiments.tasks._scan_images import Edit, Maker, Makers
from experiments.tasks._scan_scores import Scanned, attribution, verdicts
from forensic_core import cache, model_file, progress
from forensic_core.evaluation.intervals import Metrics
from forensic_core.fanout import fan_out

#: The least epsilon of an attack that counts as one to catch, and as a strong one.
VISIBLE, STRONG = 2, 8
NOISES = ("gaussian", "uniform")


@dataclass(kw_only=True)
class Scan(Task):
    fans_out: ClassVar[bool] = True
    headline: ClassVar[tuple[str, ...]] = (
        *("clean_flagged", "clean_inconclusive", "noise_flagged", "attacks_flagged"),
        *("attacks_family_right", "attacks_victim_right", "attacks_epsilon_close"),
    )

    #: Train anew, with this many times the shipped recipe. None tests the shipped weights.
    retrain: PositiveFloat | None = None
    #: Families and victims that retraining withholds. Only they are then tested.
    leave_out: list[str] = field(default_factory=list)
    #: Rows of `victim`, `size` and `count`: how many photos to attack with sampled settings.
    attacks: list[dict[str, str | int]] = field(default_factory=list)
    #: Protocol -> photos under every setting of the paper's grid.
    grid_views: dict[str, int] = field(default_factory=dict)
    #: Whether to test the clean sources that need data sets and Debian's packages.
    other_sources: bool = False

    def fingerprint(self, data: Data) -> str:
        pictures = SAMPLES if data == Data(SAMPLES) else super().fingerprint(data)
        return cache.key(pictures, cache.sha256(SHIPPED))

    def run(self, cell: Cell) -> Outcome:
        source = photos_of(cell.data)
        retrained = self.retrain or self.leave_out
        scanner = shipped.retrain(source, self.retrain or 1, self.leave_out) if retrained else None
        with TemporaryDirectory(dir=cache.cache_dir()) as folder:  # where workers can read it
            model = Path(folder, "scanner.safetensors")
            model_file.save(model, scanner or load_scanner())
            bench = _Bench(model, photos.split(source).test)
            metrics, details = (self._left_out if self.leave_out else self._everything)(bench)
        return Outcome(metrics, details, model=scanner)

    def _sampled(self, test: Sequence[Photo]) -> Corpus:
        jobs = [job for row in self.attacks for job in _scan_attacks.jobs(test, **row)]  # type: ignore[arg-type]
        return corpus.generate(jobs).without_failures()

    def _left_out(self, bench: "_Bench") -> tuple[Metrics, dict[str, object]]:
        attacked = bench.attacked(self._sampled(bench.photos))
        attacked = attacked.where(attacked.strengths >= VISIBLE)
        metrics = verdicts("clean", bench.clean(_scan_images.resized(bench.photos)))
        for name in self.leave_out:
            rows = (attacked.true("family") == name) | (attacked.true("victim") == name)
            metrics |= attribution(name, attacked.where(rows))
        return metrics, {}

    def _everything(self, bench: "_Bench") -> tuple[Metrics, dict[str, object]]:
        kinds = {
            "photos": _scan_images.as_saved(bench.photos),
            "resized": _scan_images.resized(bench.photos),
            **dict(_scan_images.other_sources() if self.other_sources else ()),
        }
        clean = {kind: bench.clean(makers) for kind, makers in kinds.items()}
        noisy = {kind: bench.clean(_scan_images.noisy(bench.photos, kind)) for kind in NOISES}
        pooled = {
            "clean": Scanned.join([*clean.values()]),
            "noise": Scanned.join([*noisy.values()]),
        }
        metrics: Metrics = {}
        for kind, scanned in (clean | noisy | pooled).items():
            metrics |= verdicts(kind, scanned)

        sampled = self._sampled(bench.photos)
        attacked = bench.attacked(sampled)
        familiar = np.isin(attacked.true("victim"), list(shipped.VICTIMS))
        visible = attacked.strengths >= VISIBLE
        usual, sizes = (
            familiar & visible,
            np.array([view["size"] for view in sampled.column("view")]),
        )
        groups = {
            "attacks": usual,
            **{name: usual & (attacked.true("family") == name) for name in FAMILIES},
            **{name: usual & (attacked.true("victim") == name) for name in shipped.VICTIMS},
            "whole": usual & (sizes >= _scan_images.CLASSIFIER_SIZE),
            "faint": familiar & ~visible,
            "unfamiliar": ~familiar & visible,
        }
        for group, rows in groups.items():
            metrics |= attribution(group, attacked.where(rows))
        for protocol, count in filter(itemgetter(1), self.grid_views.items()):
            on_grid = bench.attacked(_paper_grid(bench.photos, protocol, count))
            metrics |= attribution(protocol, on_grid.where(on_grid.strengths >= VISIBLE))
        metrics |= _scan_scores.estimation(attacked.where(usual))
        metrics |= _after_edits(bench, sampled, usual)
        error, bins = _scan_scores.calibration(
            Scanned.join([*pooled.values()]), attacked.where(familiar)
        )
        return metrics | {"calibration_error": error}, {"calibration": bins}


@dataclass(frozen=True)
class _Bench:
    """A saved scanner, and the test photos."""

    model: Path
    photos: Sequence[Photo]

    def clean(self, makers: Makers) -> Scanned:
        found = self._scan([(make, np.asarray) for make, _ in makers])
        return Scanned.clean(found, [digest for _, digest in makers])

    def attacked(self, images: Corpus, edits: Sequence[Edit] = (np.asarray,)) -> Scanned:
        """`edits` are applied to the images in turn, and over again."""
        files = (images.manifest.parent / file for file in images.column("file"))
        makers = (partial(read_image, file) for file in files)
        return Scanned.attacked(self._scan(list(zip(makers, cycle(edits)))), images)

    def _scan(self, images: Sequence[tuple[Maker, Edit]]) -> list[Verdict]:
        found = fan_out(partial(_scan_one, self.model), images)
        return list(progress.track(found, "Scanning", len(images)))


def _scan_one(model: Path, image: tuple[Maker, Edit]) -> Verdict:
    make, edit = image
    return scan(edit(make()), model)


def _paper_grid(test: Sequence[Photo], protocol: str, count: int) -> Corpus:
    views = photos.tiles(test, photos.PAPER_SIZE, count)
    jobs = corpus.every_attack(views, shipped.PAPER_VICTIMS, protocols.grid(protocol))
    return corpus.generate([job for job in jobs if job.attack]).without_failures()


def _after_edits(bench: _Bench, sampled: Corpus, rows: np.ndarray) -> Metrics:
    chosen = Corpus(sampled.manifest, [sampled.records[row] for row in np.flatnonzero(rows)])
    edits = {name: [edit] for name, edit in _scan_images.EDITS.items()}
    edits["pasted"] = [partial(_scan_images.pasted, into=photo) for photo in bench.photos]
    metrics: Metrics = {}
    for name, edit in edits.items():
        scanned = bench.attacked(chosen, edit)
        metrics |= verdicts(f"{name}_weak", scanned.where(scanned.strengths < STRONG))
        metrics |= verdicts(f"{name}_strong", scanned.where(scanned.strengths >= STRONG))
    return metrics
