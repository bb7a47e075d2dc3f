"""`telltrace image scan --classifier` on held-out photos: what it catches, restores and blames."""

import io
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from itertools import cycle
from typing import Any, ClassVar, Literal

import numpy as np
from PIL import Image

from attack_attribution import victims
from attack_attribution.images import photos
from attack_attribution.images.photos import Photo
from attack_attribution.investigation.classifier import Classifier
from attack_attribution.investigation.investigator import Investigator
from attack_attribution.investigation.testimony import CLASSIFIER, Testimony
from attack_attribution.investigation.witness import Witness
from attack_attribution.scanning import load_scanner
from attack_attribution.scanning.scanner import FPR, SHIPPED
from experiments.cell import Cell, Data, Outcome, Task
from experiments.tasks import _incident_attacks as attacks
from experiments.tasks._attribution import photos_of
from experiments.tasks._incident_answers import Remembering
from experiments.tasks._incident_attacks import MINIMAL, Attacked, view
from forensic_core import cache, progress
from forensic_core.evaluation.intervals import Metrics, prefixed, rate
from forensic_core.evaluation.roc import auroc

#: The least epsilon that is also tried as a JPEG, and the greatest that counts in restoration.
STRONG, RESTORABLE = 4, 8
JPEG_QUALITY = 75
Family = Literal["cw", "deepfool", "fgsm", "pgd", "momentum"]
#: Whether something held, and for which photo.
Hits = list[tuple[bool, str]]


@dataclass
class Case:
    classifier: str
    #: How many test photos to scan unattacked, and how many training photos to calibrate on.
    clean: int
    calibration: int
    #: Victim -> family -> photos. Attacks on other victims only test `own_network`.
    attacks: dict[str, dict[Family, int]]


@dataclass(kw_only=True)
class Incident(Task):
    fans_out: ClassVar[bool] = True
    headline: ClassVar[tuple[str, ...]] = (
        *("false_alarms", "minimal_caught", "jpeg_caught", "restored", "kept"),
        *("own_auroc", "own_yes", "other_yes"),
    )

    cases: list[Case] = field(default_factory=list)

    def fingerprint(self, data: Data) -> str:
        named = {name for case in self.cases for name in (case.classifier, *case.attacks)}
        networks = [victims.identity(name) for name in sorted(named)]
        return cache.key(
            super().fingerprint(data), networks, cache.sha256(SHIPPED), Witness.version
        )

    def run(self, cell: Cell) -> Outcome:
        split = photos.split(photos_of(cell.data))
        tallies = {case.classifier: _Tally(case, split) for case in self.cases}
        metrics = _metrics([*tallies.values()])
        for name, tally in tallies.items():
            metrics |= prefixed(name.replace(":", "."), _metrics([tally]))
        return Outcome(metrics)


class _Tally:
    """All that is counted for one classifier."""

    def __init__(self, case: Case, split: photos.Split) -> None:
        self.hits: dict[str, Hits] = {}
        #: For each attack: whether it was made on this classifier, its score, and its photo.
        self.ownership: list[tuple[bool, float, str]] = []
        self._witness, self._scanner = Remembering(Classifier(case.classifier)), load_scanner()
        self._investigators = {"": Investigator(self._witness)}
        if honest := split.train[: case.calibration]:
            images = (pixels for _, _, pixels in _stored(honest))
            self._investigators["calibrated_"] = self._investigators[""].calibrated(
                self._scanner, images
            )
        clean = split.test[::-1][: case.clean]
        for photo, kind, pixels in progress.track(_stored(clean), "Clean photos", len(clean)):
            said = self._scan(photo, pixels, "false_alarms", f"{kind}_false_alarms")
            self._count(photo, said.restored_prediction == said.prediction, "kept")
        for victim, counts in case.attacks.items():
            for family, count in counts.items():
                made = attacks.make(split.test, victim, family, count)
                for attack in progress.track(made, f"Asking {case.classifier}"):
                    (self._own if victim == case.classifier else self._other)(attack)

    def _own(self, attack: Attacked) -> None:
        photo, setting, truth = attack.photo, attack.setting, self._truth(attack.photo)
        if truth is None:
            return
        if self._witness.question(pixels := attack.pixels()).prediction != truth:
            kind = "minimal" if setting.family in MINIMAL else "bounded"
            said = self._scan(photo, pixels, f"{kind}_caught", f"{setting.family}_caught")
            if (setting.epsilon or 0) <= RESTORABLE:
                names = ("restored", f"{setting.family}_restored")
                self._count(photo, said.restored_prediction == truth, *names)
            self._blame(attack, True, "own_yes", f"{setting.family}_own_yes")
        strong = (setting.epsilon or 0) >= STRONG
        if strong and self._witness.question(saved := _as_jpeg(pixels)).prediction != truth:
            said = self._scan(photo, saved, "jpeg_caught", f"{setting.family}_jpeg_caught")
            if (setting.epsilon or 0) <= RESTORABLE:
                self._count(photo, said.restored_prediction == truth, "jpeg_restored")

    def _other(self, attack: Attacked) -> None:
        after = self._witness.question(attack.pixels()).prediction
        transfers = after != self._witness.prediction(view(attack.photo))
        self._blame(attack, False, "other_yes", *["transferred_yes"] * transfers)

    def _truth(self, photo: Photo) -> int | None:
        """The classifier's answer, unless an ImageNet photo's name shows it to be wrong."""
        from timm.data import ImageNetInfo

        answer, synsets = self._witness.prediction(view(photo)), ImageNetInfo().label_names()
        synset = photo.path.name.partition("_")[0]
        return None if synset in synsets and synsets.index(synset) != answer else answer

    def _scan(self, photo: Photo, pixels: np.ndarray, name: str, *narrower: str) -> Testimony:
        said: dict[str, Testimony] = {}
        for prefix, investigator in self._investigators.items():
            said[prefix] = investigator.examine(self._scanner, pixels, FPR)[2]
            self._count(photo, bool(said[prefix].evidence), prefix + name)
        self._count(photo, bool(said[""].evidence), *narrower)
        self._count(photo, said[""].evidence == (CLASSIFIER,), f"{name}_by_classifier_alone")
        return said[""]

    def _blame(self, attack: Attacked, own: bool, *names: str) -> None:
        pixels = attack.pixels()
        score = self._witness.restore(pixels, self._witness.question(pixels)).ownership
        self.ownership.append((own, score, attack.photo.digest))
        self._count(attack.photo, score >= 1, *names)

    def _count(self, photo: Photo, held: bool, *names: str) -> None:
        for name in names:
            self.hits.setdefault(name, []).append((held, photo.digest))


def _stored(source: Sequence[Photo]) -> Iterator[tuple[Photo, str, np.ndarray]]:
    """Each photo in one way, in turn: cropped and lossless, that as a JPEG, or its own file."""
    ways: dict[str, Any] = {
        "lossless": view,
        "jpeg": lambda photo: _as_jpeg(view(photo)),
        "file": Photo.pixels,
    }
    for photo, kind in zip(source, cycle(ways)):
        yield photo, kind, ways[kind](photo)


def _as_jpeg(pixels: np.ndarray) -> np.ndarray:
    Image.fromarray(pixels).save(file := io.BytesIO(), "jpeg", quality=JPEG_QUALITY)
    return np.array(Image.open(file))


def _metrics(tallies: Sequence[_Tally]) -> Metrics:
    metrics: Metrics = {}
    for name in sorted({name for tally in tallies for name in tally.hits}):
        hits = [hit for tally in tallies for hit in tally.hits.get(name, ())]
        metrics |= rate(name, *map(np.array, zip(*hits, strict=True)))
    if scored := [row for tally in tallies for row in tally.ownership]:
        metrics |= prefixed("own", auroc(*map(np.array, zip(*scored, strict=True))))
    return metrics
