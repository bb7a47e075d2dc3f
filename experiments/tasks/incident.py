"""A scan with the user's model, on held-out photos: what it catches, clears and restores."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from itertools import cycle, islice
from typing import ClassVar

import numpy as np
from pydantic import PositiveInt

from attack_attribution import corpus, victims
from attack_attribution.attacks import Attack
from attack_attribution.consistency import fusion
from attack_attribution.consistency.model import ProtectedModel
from attack_attribution.consistency.response import output_on
from attack_attribution.corpus import Job, Record
from attack_attribution.images.photos import Photo, View
from attack_attribution.images.reading import Frame
from attack_attribution.images.storage import Storage
from attack_attribution.scanning import Guard, ModelVerdict, scan
from attack_attribution.scanning.examining import Examination
from attack_attribution.scanning.scanner import SHIPPED
from experiments.cell import Cell, Data, Outcome, Task
from experiments.tasks import _adaptive_attacks, _test_attacks
from experiments.tasks._attribution import SAMPLES, held_out_photos
from experiments.tasks._custom_attacks import CLASSIFIER_SIZE
from forensic_core import cache, progress
from forensic_core.evaluation.intervals import Metrics, prefixed, rate

LOSSLESS, JPEG_75 = Storage(), Storage("JPEG", 75)
#: Uploads are saved in these storages in turn.
LOSSY = (JPEG_75, Storage("WEBP", 80), Storage("JPEG", 90))
#: The attacks of minimal norm, which no compression leaves working.
MINIMAL = ("cw", "deepfool")
#: Further kinds of attack: the plug-in, its steps, and the epsilons that it takes in turn.
PLUG_INS = {"adaptive": ("through_edits", 30, (4, 8)), "embedding": ("on_embedding", 8, (8,))}
#: An attack on an encoder works if it takes the embedding's cosine with the original's below this.
FOOLED_COSINE = 0.5
#: The greatest epsilon that counts in restoration.
RESTORABLE = 8


@dataclass
class Attacks:
    """`count` attacks of a kind in `_test_attacks` or `PLUG_INS`, made on the classifier.

    Attributes:
        victim: Another network to make them on. Except for `embedding`, they then only test that
            naming an unrelated model does no harm.
    """

    count: PositiveInt
    kind: str = "usual"
    victim: str | None = None
    size: int = CLASSIFIER_SIZE


@dataclass
class Case:
    """One model on one set of photos.

    Attributes:
        name: The prefix of its metrics.
        benign: How many photos to scan unattacked.
        data: A catalogued set, in place of the run's. On `imagenet`, only the photos that the
            model gets right are attacked, and their class must be restored.
    """

    name: str
    classifier: str
    benign: int = 0
    attacks: list[Attacks] = field(default_factory=list)
    data: str | None = None


@dataclass(kw_only=True)
class Incident(Task):
    """The error rates of a `Guard` in each case, and over all of them."""

    version: ClassVar[int] = 2
    fans_out: ClassVar[bool] = True
    headline: ClassVar[tuple[str, ...]] = (
        *("false_alarms", "lossy_caught", "jpeg_cleared", "unseen_caught", "restored", "repaired"),
    )

    cases: list[Case] = field(default_factory=list)

    def fingerprint(self, data: Data) -> str:
        sets = [data, *(Data(case.data) for case in self.cases if case.data)]
        photos = [SAMPLES if x == Data(SAMPLES) else Task.fingerprint(self, x) for x in sets]
        own = [x.classifier for x in self.cases if not victims.is_public(x.classifier)]
        models = [*map(cache.sha256, (SHIPPED, fusion.SHIPPED)), *map(victims.identity, own)]
        return cache.key(photos, models)

    def run(self, cell: Cell) -> Outcome:
        tallies = {
            case.name: _Tally(case, held_out_photos(Data(case.data) if case.data else cell.data))
            for case in self.cases
        }
        metrics = _metrics([*tallies.values()])
        for name, tally in tallies.items():
            metrics |= prefixed(name, _metrics([tally]))
        return Outcome(metrics)


class _Tally:
    """Runs one case. `hits` holds, for each metric, every image's outcome and source photo."""

    def __init__(self, case: Case, photos: Sequence[Photo]) -> None:
        self.hits: dict[str, list[tuple[bool, str]]] = defaultdict(list)
        self._guard = Guard(case.classifier, timeout=None)
        assert self._guard.classifier
        self._model, self._is_labelled = self._guard.classifier, case.data == "imagenet"
        self._scan_benign(photos[::-1][: case.benign])
        if self._is_labelled:
            most = max((row.count for row in case.attacks), default=0)
            photos = list(islice(_correctly_classified(self._model, photos), most))
        for row in case.attacks:
            made = corpus.generate(_jobs(photos, row, case.classifier)).without_failures()
            for index, record in enumerate(progress.track(made.records, f"Scanning {row.kind}")):
                storage = LOSSY[index % len(LOSSY)]
                if row.victim and row.kind != "embedding":
                    self._scan_unrelated(record, made[index], JPEG_75 if index % 2 else LOSSLESS)
                    continue
                if row.kind == "embedding" or self._is_labelled:
                    storage = JPEG_75
                storages = {
                    "adaptive": [LOSSLESS, JPEG_75],
                    **{kind: [LOSSLESS] for kind in MINIMAL},
                }
                for way in storages.get(row.kind, [storage]):
                    if self._succeeds(made.original(index), pixels := way(made[index])):
                        self._scan_attack(record, pixels, row.kind, way)

    def _scan_benign(self, photos: Sequence[Photo]) -> None:
        """ImageNet's photos are scanned as their own JPEG files, and others as uploads."""
        storages = cycle([*LOSSY, LOSSLESS])
        for photo, storage in zip(progress.track(photos, "Benign"), storages, strict=False):
            verdict = self._guard.scan(photo.path if self._is_labelled else storage(_view(photo)))
            self._count(photo.digest, verdict.verdict == "adversarial", "false_alarms")
            names = ["jpeg_cleared"] * (self._is_labelled or storage.format == "JPEG")
            self._count(photo.digest, verdict.verdict == "clean", "benign_cleared", *names)

    def _scan_attack(self, record: Record, pixels: np.ndarray, kind: str, storage: Storage) -> None:
        found, verdict = self._examine(pixels)
        if kind in (*PLUG_INS, *MINIMAL):
            names = ["minimal" if kind in MINIMAL else kind + "_jpeg" * bool(storage.format)]
        else:
            names = ["lossy", str(storage.format).lower()]
            names += ["unseen"] * (kind in _test_attacks.UNSEEN)
        self._count(record.photo, found.is_alarm, *(f"{name}_caught" for name in names))
        self._count(record.photo, verdict.verdict == "clean", f"{names[0]}_cleared")
        blind = scan(pixels).verdict == "adversarial"
        self._count(record.photo, blind, f"{names[0]}_caught_blind")
        if kind in MINIMAL:
            self._count(record.photo, verdict.own_network == "yes", "own_yes")
        if self._is_labelled and record.linf <= RESTORABLE:
            repair = self._guard.repair_examined(found, "JPEG") if found.is_alarm else None
            self._count(record.photo, verdict.restored_prediction == record.before, "restored")
            self._count(
                record.photo, bool(repair and repair.prediction == record.before), "repaired"
            )
            if repair and repair.recovered:
                self._count(record.photo, repair.prediction == record.before, "recovered_right")

    def _scan_unrelated(self, record: Record, attacked: np.ndarray, storage: Storage) -> None:
        found, verdict = self._examine(pixels := storage(attacked))
        self._count(record.photo, found.is_alarm, "unrelated_caught")
        self._count(record.photo, scan(pixels).verdict == "adversarial", "unrelated_caught_blind")
        if found.is_alarm:
            self._count(record.photo, verdict.own_network == "yes", "other_yes")

    def _examine(self, pixels: np.ndarray) -> tuple[Examination, ModelVerdict]:
        found = self._guard.examiner.examine(Frame(pixels))
        assert isinstance(found.verdict, ModelVerdict)
        return found, found.verdict

    def _succeeds(self, original: np.ndarray, attacked: np.ndarray) -> bool:
        before, after = (
            output_on(self._model, self._model.receive(x)) for x in (original, attacked)
        )
        if self._model.is_encoder:
            return bool(
                before @ after < FOOLED_COSINE * np.linalg.norm(before) * np.linalg.norm(after)
            )
        return bool(before.argmax() != after.argmax())

    def _count(self, photo: str, held: bool, *names: str) -> None:
        for name in names:
            self.hits[name].append((held, photo))


def _view(photo: Photo) -> np.ndarray:
    return View(photo, CLASSIFIER_SIZE, resize=CLASSIFIER_SIZE).pixels()


def _correctly_classified(model: ProtectedModel, photos: Sequence[Photo]) -> Iterator[Photo]:
    """The ImageNet photos whose class, which their name gives, the model gets right."""
    from timm.data import ImageNetInfo

    synsets = ImageNetInfo().label_names()
    for photo in photos:
        if photo.path.name.startswith(synsets[output_on(model, _view(photo)).argmax()]):
            yield photo


def _jobs(photos: Sequence[Photo], row: Attacks, classifier: str) -> list[Job]:
    victim = row.victim or classifier
    if row.kind not in PLUG_INS:
        return _test_attacks.jobs(photos, row.kind, victim, row.count, row.size)
    function, steps, epsilons = PLUG_INS[row.kind]
    method = f"{_adaptive_attacks.__name__}:{function}"
    return [
        Job(
            View(photo, row.size, resize=row.size),
            victim,
            Attack(family=row.kind, method=method, epsilon=epsilon, steps=steps),
        )
        for photo, epsilon in zip(photos[: row.count], cycle(epsilons))
    ]


def _metrics(tallies: Sequence[_Tally]) -> Metrics:
    metrics: Metrics = {}
    for name in sorted({name for tally in tallies for name in tally.hits}):
        hits = [hit for tally in tallies for hit in tally.hits.get(name, ())]
        metrics |= rate(name, *map(np.array, zip(*hits, strict=True)))
    return metrics
