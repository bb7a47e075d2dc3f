"""Detectors against seen, unseen and adaptive attacks, lossless and after edits."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path
from typing import Any, ClassVar

import numpy as np
import torch
from pydantic import NonNegativeInt, PositiveInt

from attack_attribution import corpus, protocols, victims
from attack_attribution.attacks import adaptive, as_tensor
from attack_attribution.consistency import fusion
from attack_attribution.detector import Detector, Images
from attack_attribution.detectors import DETECTORS, scanner
from attack_attribution.images import photos
from attack_attribution.images.photos import Photo, View
from attack_attribution.scanning import Guard
from experiments import config
from experiments.cell import Cell, Data, Outcome
from experiments.records import RunRecord
from experiments.reporting.sections import Table
from experiments.tasks import _benchmark_tables, _test_attacks, _test_images
from experiments.tasks._attribution import TrainingTask, held_out_photos, photos_of
from experiments.tasks._benchmark_tables import ADAPTIVE, CLASSIFIER, LOSSLESS, NOVEL, SEEN, UNSEEN
from forensic_core import cache, evaluation, progress
from forensic_core.errors import UserError, unknown
from forensic_core.evaluation import Metrics
from forensic_core.files import atomic

SCANNER = "scanner"


@dataclass(kw_only=True)
class AttackRow:
    """`count` test photos under one kind of attack on one victim.

    Attributes:
        kind: `usual` (FGSM, PGD, momentum and L2 in turn) or one of `_test_attacks.KINDS`.
        attack: In place of a kind, one row as in `task.attacks`.
    """

    __pydantic_config__: ClassVar = {"extra": "forbid"}

    victim: str
    count: PositiveInt
    kind: str = "usual"
    attack: dict[str, Any] | None = None


@dataclass(frozen=True)
class _Group:
    """Images under one attack, with the photos that they come from and the victim's answers."""

    name: str
    victim: str
    #: Those of `SEEN`, `UNSEEN`, `NOVEL` and `ADAPTIVE` that it counts in.
    pools: tuple[str, ...]
    images: Images
    photos: np.ndarray
    before: np.ndarray


@dataclass(frozen=True)
class _Column:
    """One column of the table: a fitted detector or else a scan. `key` is its cache key."""

    key: str
    detector: Detector | None = None
    asks_victim: bool = False

    def scores(self, images: Images, victim: str, size: int) -> np.ndarray:
        """Return (n,) log-odds of an attack on a victim of `size` px. Above 0 is an alarm."""
        if detector := self.detector:
            return _cached([self.key, images], lambda: [x.log_odds for x in detector.read(images)])
        classifier = victim if self.asks_victim else None

        def scanned() -> np.ndarray:
            guard = Guard(classifier, input_size=size if classifier else None, timeout=None)
            return np.log([scanner.odds(guard.scan(x)) for x in progress.track(images, "Scanning")])

        asked = classifier and [victims.identity(classifier), size]
        return _cached([self.key, asked, images], scanned)


@dataclass(kw_only=True)
class ImageBenchmark(TrainingTask):
    """One table of detectors, attacks and edits. The metrics are those of `model`, when lossless.

    Settings:
        baselines: For each further column, the `name` and settings of a detector, or None to leave
            it out. The name `classifier` is a scan that asks the attacked classifier.
        test_data: A named set or a folder of test photos. None takes the test part of `data`.
        test_size: The side to which test photos are squashed, in pixels.
        clean_count: The test photos that serve as clean images. None takes all.
        edits: What is done to the images after the attack, by the names in `_test_images.EDITS`.
        adaptive_count: Photos to attack through each detector that has a gradient, and through the
            first test attack's victim.
        adaptive_epsilon, adaptive_steps: That attack's budget in grey levels, and its steps.
    """

    headline: ClassVar[tuple[str, ...]] = (
        *(f"{x}_{name}" for name in ("tpr_at_1_fpr", "auroc") for x in (SEEN, UNSEEN, ADAPTIVE)),
        "clean_flagged",
    )

    baselines: dict[str, dict[str, Any] | None] = field(default_factory=dict)
    test_data: str | None = None
    test_size: int = 224
    test_attacks: list[AttackRow] = field(default_factory=list)
    clean_count: PositiveInt | None = None
    edits: list[str] = field(default_factory=list)
    adaptive_count: NonNegativeInt = 20
    adaptive_epsilon: PositiveInt = 8
    adaptive_steps: PositiveInt = 30

    def __post_init__(self) -> None:
        if not self.test_attacks:
            raise UserError("Give task.test_attacks a row, such as {victim:resnet50,count:20}.")
        kinds = ["usual", *_test_attacks.KINDS]
        for kind in {row.kind for row in self.test_attacks} - {*kinds}:
            raise unknown("kind of attack", kind, kinds)
        for edit in {*self.edits} - _test_images.EDITS.keys():
            raise unknown("edit", edit, _test_images.EDITS)

    def fingerprint(self, data: Data) -> str:
        return cache.key(
            super().fingerprint(data),
            self.test_data and self.photos_fingerprint(_named(self.test_data)),
            [victims.identity(row.victim) for row in self.test_attacks],
            [_revision(name) for name, _ in self._baselines().values()],
        )

    def run(self, cell: Cell) -> Outcome:
        split = photos.split(photos_of(cell.data))
        test = self._test_photos(split)
        shared = [group for row in self.test_attacks for group in self._groups(row, test)]
        test = test[: self.clean_count]
        clean = [View(photo, self.test_size, resize=self.test_size).pixels() for photo in test]
        model, columns = cell.config["model"]["name"], self._columns(cell, split)
        groups = {
            name: [*shared, *self._adaptive(column, clean, test)]
            for name, column in columns.items()
        }
        cells = {
            edit: {
                name: self._score(column, groups[name], clean, test, edit)
                for name, column in columns.items()
            }
            for edit in [LOSSLESS, *self.edits]
        }
        own = cells[LOSSLESS][model]
        metrics: Metrics = {}
        for name in (*_benchmark_tables.POOLS, "clean"):
            metrics |= evaluation.prefixed(name, own.get(name, {}))
        attacks: dict[str, Any] = {x.name: {"pools": x.pools, "made": 0} for x in shared}
        for group in shared:
            attacks[group.name]["made"] += len(group.images)
        details = {"cells": cells, "attacks": attacks, "clean": len(clean)}
        return Outcome(metrics, details, model=columns[model].detector)

    @classmethod
    def report(cls, record: RunRecord) -> dict[str, Table]:
        each = {
            edit: _benchmark_tables.each_attack(record, edit) for edit in record.details["cells"]
        }
        return each | {"summary": _benchmark_tables.summary(record)}

    def _test_photos(self, split: photos.Split) -> list[Photo]:
        """The test photos in a fixed order, without any that a detector learns from."""
        given = held_out_photos(_named(self.test_data)) if self.test_data else split.test
        learned = {photo.digest for photo in split.train + split.validation}
        test = {photo.digest: photo for photo in given if photo.digest not in learned}
        if not test:
            raise UserError("Every photo of task.test_data is trained on. Give other photos.")
        return [test[digest] for digest in sorted(test)]

    def _baselines(self) -> dict[str, tuple[str, dict[str, Any]]]:
        """Each further column's detector and settings. The name defaults to the column's."""
        given = {title: dict(each) for title, each in self.baselines.items() if each is not None}
        return {title: (each.pop("name", title), each) for title, each in given.items()}

    def _columns(self, cell: Cell, split: photos.Split) -> dict[str, _Column]:
        model = cell.config["model"]["name"]
        methods = {model: (model, cell.model)}
        for title, (name, settings) in self._baselines().items():
            kind, seeded = SCANNER if name == CLASSIFIER else name, {"seed": cell.seed} | settings
            methods.setdefault(title, (name, DETECTORS.create(kind, **seeded)))
        return {title: self._column(*method, split) for title, method in methods.items()}

    def _column(self, name: str, detector: Detector, split: photos.Split) -> _Column:
        if name in (SCANNER, CLASSIFIER):
            return _Column(cache.key(name, _revision(name)), asks_victim=name == CLASSIFIER)
        train = self.training_corpus(detector, split)
        key = cache.key(name, detector.revision(), repr(detector), train.fingerprint)
        return _Column(key, detector.fit(train, train.labels))

    def _groups(self, row: AttackRow, test: Sequence[Photo]) -> Iterator[_Group]:
        jobs = _test_attacks.jobs(test, row.kind, row.victim, row.count, self.test_size)
        if row.attack:
            (attack,) = protocols.grid(self.protocol, [row.attack])
            jobs = [replace(job, attack=attack) for job in jobs]
        images = corpus.generate(jobs)
        plain = row.kind == "usual" or bool(row.attack)
        names = np.array([x.attack.family if plain and x.attack else row.kind for x in jobs])
        trained = {attack.family for attack in self.grid(trained_only=True)}
        for name in dict.fromkeys(names.tolist()):
            seen = plain and name in trained and row.victim in self.victims
            pools = (
                (SEEN,) if seen else (UNSEEN, NOVEL) if name in _test_attacks.UNSEEN else (UNSEEN,)
            )
            part = images.where(names == name)
            origins = map(part.column, ("photo", "before"))
            yield _Group(f"{name} on {row.victim}", row.victim, pools, [*part], *origins)

    def _adaptive(self, column: _Column, clean: Images, test: Sequence[Photo]) -> Iterator[_Group]:
        detector, victim = column.detector, self.test_attacks[0].victim
        if not (self.adaptive_count and isinstance(detector, adaptive.Differentiable)):
            return
        clean, budget = clean[: self.adaptive_count], (self.adaptive_epsilon, self.adaptive_steps)
        score = detector.differentiable_score()
        attacked = (
            adaptive.evade(victims.load(victim), score, pixels, *budget)
            for pixels in progress.track(clean, "Attacking the detector")
        )
        recipe = [self.version, column.key, victims.identity(victim), budget, clean]
        images = _cached(recipe, lambda: [*attacked])
        digests = np.array([photo.digest for photo in test[: len(clean)]])
        yield _Group(
            ADAPTIVE, victim, (ADAPTIVE,), [*images], digests, self._answers(victim, clean)
        )

    def _score(
        self, column: _Column, groups: list[_Group], clean: Images, test: Sequence[Photo], edit: str
    ) -> dict[str, Metrics]:
        """One detector's figures after one edit: on each attack, each pool, and clean images."""
        change = _test_images.EDITS.get(edit, np.asarray)
        digests, clean = np.array([photo.digest for photo in test]), [*map(change, clean)]
        score = partial(column.scores, size=self.test_size)
        benign = {x: score(clean, x) for x in dict.fromkeys(g.victim for g in groups)}
        rows: dict[str, list[tuple[_Group, np.ndarray, np.ndarray]]] = {}
        for group in groups:
            images = [*map(change, group.images)]
            works = (self._answers(group.victim, group.images) != group.before) & (
                self._answers(group.victim, images) != group.before
            )
            if works.any():
                scores = score([images[row] for row in np.flatnonzero(works)], group.victim)
                for name in dict.fromkeys([group.name, *group.pools]):
                    rows.setdefault(name, []).append((group, scores, group.photos[works]))

        flagged = np.concatenate([*benign.values()]) > 0
        figures = {"clean": evaluation.rate("flagged", flagged, np.tile(digests, len(benign)))}
        for name, parts in rows.items():
            members, scores, sources = zip(*parts, strict=True)
            negatives = [benign[victim] for victim in dict.fromkeys(x.victim for x in members)]
            every = np.concatenate([*scores, *negatives])
            origins = np.concatenate([*sources, *[digests] * len(negatives)])
            positive = np.arange(len(every)) < sum(map(len, scores))
            figures[name] = evaluation.separation(positive, every, origins)
        return figures

    def _answers(self, victim: str, images: Images) -> np.ndarray:
        """(n,) the victim's class for each image, which is first resized to the attacked size."""

        @torch.no_grad()
        def answer(pixels: np.ndarray) -> int:
            shown = _test_images.scaled(self.test_size / len(pixels), pixels)
            return int(victims.load(victim)(as_tensor(shown[None])).argmax())

        recipe = [victims.identity(victim), self.test_size, images]
        return _cached(recipe, lambda: [*map(answer, images)])


def _named(data: str) -> Data:
    """A set of the catalogue, or else a folder."""
    return Data(data) if data in config.options("data") else Data(data, Path(data).expanduser())


def _revision(baseline: str) -> object:
    if baseline == CLASSIFIER:
        return _revision(SCANNER), cache.sha256(fusion.SHIPPED)
    return DETECTORS.get(baseline).revision()


def _cached(recipe: list[Any], compute: Callable[[], Any]) -> np.ndarray:
    """`compute()` as an array, kept in the cache under a digest of `recipe`."""
    path = cache.cache_dir("benchmark") / f"{cache.key(*recipe)}.npy"
    if (values := cache.read(path, np.load)) is None:
        values = np.array(compute())
        with atomic(path) as draft:
            np.save(draft, values)
    return values
