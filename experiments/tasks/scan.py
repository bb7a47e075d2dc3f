"""The scanner behind `telltrace image scan`, on photos and sources that it never saw."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from operator import itemgetter
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, ClassVar

import numpy as np
import torch
from pydantic import PositiveFloat

from attack_attribution import corpus, recipe, victims
from attack_attribution.attacks import as_tensor
from attack_attribution.corpus import Corpus, Record, sampling
from attack_attribution.corpus.store import read_image
from attack_attribution.images import photos
from attack_attribution.images.photos import Photo
from attack_attribution.scanning import Verdict, load_scanner, scan
from attack_attribution.scanning.scanner import SHIPPED
from attack_attribution.victims import autoencoder
from experiments.cell import Cell, Data, Outcome, Task
from experiments.tasks import _scan_grid, _scan_metrics, _test_attacks, _test_images
from experiments.tasks._attribution import SAMPLES, photos_of
from experiments.tasks._scan_metrics import Scanned, attribution, strength, verdicts
from experiments.tasks._test_images import EDITS, Edit, Picture
from forensic_core import cache, catalogue, model_file, progress
from forensic_core.evaluation.intervals import Metrics
from forensic_core.fanout import fan_out

#: The least epsilon of an attack that counts as one to catch, not to clear, and as a strong one.
VISIBLE, CLEAR, STRONG = 2, 4, 8
#: The edits after which the victim is asked whether it is still fooled.
SURVIVED = ("jpeg75", "scaled50", "scaled80", "scaled150")
#: The most attacks that are enlarged or pasted, which makes them slow to scan.
MOST_LARGE = 72
#: The attacks of minimal norm.
MINIMAL = ("cw", "deepfool")
#: The sampler's variety in the test, and the regions that get a figure.
VARIETY = 0.25
REGIONS = (
    "grey",
    "chroma",
    "low_pass",
    "band_pass",
    "high_pass",
    "coarse",
    "box",
    "border",
    "scatter",
    "texture",
    "warp",
    "smoothing",
)


@dataclass(kw_only=True)
class Scan(Task):
    version: ClassVar[int] = 4
    fans_out: ClassVar[bool] = True
    headline: ClassVar[tuple[str, ...]] = (
        *("honest_flagged", "lossless_cleared", "attacks_flagged", "novel_flagged"),
        *("known_family_right", "known_victim_right", "known_epsilon_close"),
    )

    #: Train anew, with this many times the shipped recipe. None tests the shipped weights.
    retrain: PositiveFloat | None = None
    #: What retraining withholds: families, victims, photo sets and regions of the sampler.
    leave_out: list[str] = field(default_factory=list)
    #: Rows of `victim` and `count`, and perhaps `kind` and `size`: see `_test_attacks.jobs`.
    attacks: list[dict[str, str | int]] = field(default_factory=list)
    #: Victim -> runs of the sampler on the test photos, to give a figure for each of its regions.
    sampled: dict[str, int] = field(default_factory=dict)
    #: Protocol -> photos under each setting of the paper's grid.
    grid_views: dict[str, int] = field(default_factory=dict)
    #: Whether to test the benign sources that need data sets, Debian's packages and `diffusers`.
    other_sources: bool = False

    def fingerprint(self, data: Data) -> str:
        pictures = SAMPLES if data == Data(SAMPLES) else super().fingerprint(data)
        return cache.key(pictures, cache.sha256(SHIPPED))

    def run(self, cell: Cell) -> Outcome:
        # A set that the recipe learns from is tested on the part that it holds out.
        held_out = recipe.PHOTO_SETS.get(cell.data.name) if not cell.data.path else None
        source = sorted(photos_of(cell.data), key=lambda photo: photo.digest)
        test = photos.split(source, *held_out).test if held_out else source
        retrained = self.retrain or self.leave_out
        scanner = recipe.build(self.retrain or 1, self.leave_out) if retrained else None
        with TemporaryDirectory(dir=cache.cache_dir()) as folder:  # where workers can read it
            model = Path(folder, "scanner.safetensors")
            model_file.save(model, scanner or load_scanner())
            metrics, details = self._everything(_Tester(model, test))
        return Outcome(metrics, details, model=scanner)

    def corpora(self, test: Sequence[Photo]) -> dict[str, Corpus]:
        """The test attacks of each kind, and the paper's grid under each protocol."""
        jobs: dict[str, list[corpus.Job]] = {}
        for given in self.attacks:
            row: dict[str, Any] = {"kind": "usual", **given}
            jobs.setdefault(row["kind"], []).extend(_test_attacks.jobs(test, **row))
        for protocol, count in filter(itemgetter(1), self.grid_views.items()):
            jobs[protocol] = _test_attacks.paper_grid(_paper_photos(), protocol, count)
        return {kind: corpus.generate(each).without_failures() for kind, each in jobs.items()}

    def _everything(self, tester: "_Tester") -> tuple[Metrics, dict[str, object]]:
        corpora = self.corpora(tester.photos)
        kinds = _test_images.benign(tester.photos)
        kinds |= _test_images.other_sources(tester.photos) if self.other_sources else ()
        benign = {kind: tester.benign(pictures) for kind, pictures in kinds.items()}
        pooled = Scanned.join([*benign.values()])
        metrics = verdicts("honest", pooled)
        for kind, scanned in benign.items():
            metrics |= verdicts(kind, scanned)

        attacked = {kind: tester.attacked(images) for kind, images in corpora.items()}
        metrics |= self._lossless(attacked)
        if self.sampled:
            metrics |= self._regions(tester, benign["lossless"])
        if grids := attacked.keys() & self.grid_views.keys():
            clean = tester.benign(_test_images.resized(_paper_photos(), photos.PAPER_SIZE))
            for protocol in grids:
                metrics |= _scan_grid.scores(Scanned.join([clean, attacked[protocol]]), protocol)
        metrics |= _after_edits(tester, corpora["usual"], benign)
        metrics |= _scan_metrics.limits("lossless", attacked["usual"], benign["lossless"])
        if "tiny" in attacked:
            metrics |= _scan_metrics.limits("side32", attacked["tiny"], benign["side32"])
        error, bins = _scan_metrics.calibration(pooled, attacked["usual"])
        return metrics | {"calibration_error": error}, {"calibration": bins}

    def _lossless(self, attacked: dict[str, Scanned]) -> Metrics:
        sampled = Scanned.join([x for kind, x in attacked.items() if kind not in self.grid_views])
        apart = (*self.grid_views, "tiny", *_test_attacks.UNSEEN)
        ordinary = [x for kind, x in attacked.items() if kind not in apart]
        usual, every = attacked["usual"], Scanned.join(ordinary)
        named = np.isin(usual.true("victim"), list(recipe.NAMED_VICTIMS))
        visible = usual.strengths >= VISIBLE
        groups = {
            **attacked,
            "all": sampled,
            "attacks": every.where(every.strengths >= VISIBLE),
            "usual": usual.where(visible),
            "faint": usual.where(~visible),
            "known": usual.where(visible & named),
            "unseen": usual.where(visible & ~named),
            **{x: usual.where(visible & (usual.true("family") == x)) for x in _test_attacks.USUAL},
            **{x: usual.where(visible & (usual.true("victim") == x)) for x in recipe.NAMED_VICTIMS},
        }
        # Attacks that change the victim's answer only now and then count where they do.
        for kind in attacked.keys() & {*_test_attacks.UNSEEN, *MINIMAL, "coarse_grey", "border"}:
            groups[kind] = attacked[kind].where(attacked[kind].working)
        for group, kinds in {"novel": _test_attacks.UNSEEN, "minimal": MINIMAL}.items():
            if parts := [groups[kind] for kind in kinds if kind in groups]:
                groups[group] = Scanned.join(parts)
        metrics = _scan_metrics.estimation(groups["known"])
        for group, scanned in groups.items():
            metrics |= attribution(group, scanned)
        return metrics

    def _regions(self, tester: "_Tester", benign: Scanned) -> Metrics:
        """Verdicts on the sampler's working attacks, by region and in all left-out regions."""
        images = sampling.sample(tester.photos, self.sampled, VARIETY, sampling.FULL_SIDE)
        images = images.where(images.column("fooled").astype(bool))
        scanned, regions = tester.attacked(images), [*map(recipe.regions, images.records)]
        groups = {f"region_{name}": {name} for name in REGIONS} | {"left_out": {*self.leave_out}}
        strong = scanned.strengths >= CLEAR
        metrics = verdicts("sampled", scanned.where(strong))
        for group, names in groups.items():
            inside = np.array([not names.isdisjoint(each) for each in regions])
            metrics |= verdicts(group, scanned.where(strong & inside))
        return metrics | _scan_metrics.limits("sampled", scanned, benign)


def _paper_photos() -> list[Photo]:
    return photos.split(photos.find(catalogue.locate("imagenet"))).test


@dataclass(frozen=True)
class _Tester:
    """A saved scanner, and the test photos."""

    model: Path
    photos: Sequence[Photo]

    def benign(self, pictures: Sequence[Picture]) -> Scanned:
        return Scanned.benign(self._scan(pictures), [picture.photo for picture in pictures])

    def attacked(self, images: Corpus, *in_turn: Edit) -> Scanned:
        pictures = _test_images.edited(_pictures(images), *in_turn or [np.asarray])
        scanned = Scanned.attacked(self._scan(pictures), images)
        truths = [
            replace(x, victim=autoencoder.NAME) if x.victim == _test_attacks.ENCODER else x
            for x in scanned.truths
        ]
        return replace(scanned, truths=np.array(truths))

    def _scan(self, pictures: Sequence[Picture]) -> list[Verdict]:
        found = fan_out(partial(_scan_one, self.model), pictures)
        return list(progress.track(found, "Scanning", len(pictures)))


def _scan_one(model: Path, picture: Picture) -> Verdict:
    return scan(picture.pixels(), model)


def _pictures(images: Corpus) -> list[Picture]:
    folder = images.manifest.parent
    return [Picture(partial(read_image, folder / x.file), x.photo) for x in images.records]


def _after_edits(tester: _Tester, usual: Corpus, benign: dict[str, Scanned]) -> Metrics:
    usual = usual.where(np.array([strength(record) >= VISIBLE for record in usual.records]))
    few = usual.where(np.random.default_rng(0).permutation(len(usual))[:MOST_LARGE])
    pastes = [partial(_test_images.pasted, into=photo) for photo in tester.photos]
    after = {name: tester.attacked(usual, edit) for name, edit in EDITS.items()}
    after["enlarged"] = tester.attacked(few, *_test_images.ENLARGEMENTS)
    after["pasted"] = tester.attacked(few, *pastes)
    metrics = attribution("edited", Scanned.join([*after.values()]))
    for name, scanned in after.items():
        metrics |= verdicts(f"{name}_any", scanned)
        metrics |= verdicts(f"{name}_weak", scanned.where(scanned.strengths < STRONG))
        metrics |= verdicts(f"{name}_four", scanned.where(scanned.strengths.round() == CLEAR))
        metrics |= verdicts(f"{name}_strong", scanned.where(scanned.strengths >= STRONG))
        if name in EDITS and name in benign:
            metrics |= _scan_metrics.limits(name, scanned, benign[name])

    survivors = {name: after[name].where(_survive(usual, EDITS[name])) for name in SURVIVED}
    for name, scanned in survivors.items():
        metrics |= verdicts(f"{name}_survivors", scanned)
    return metrics | verdicts("survivors", Scanned.join([*survivors.values()]))


def _survive(images: Corpus, edit: Edit) -> np.ndarray:
    """(n,) whether each attack is of `CLEAR` or more, and still fools its victim after the edit."""
    items = list(zip(images.records, _test_images.edited(_pictures(images), edit), strict=True))
    return np.array(list(progress.track(fan_out(_still_fools, items), "Classifying", len(items))))


def _still_fools(item: tuple[Record, Picture]) -> bool:
    record, picture = item
    if not (record.victim and record.fooled and strength(record) >= CLEAR):
        return False
    pixels = picture.pixels()
    shown = _test_images.scaled((record.view["size"] or 1) / len(pixels), pixels)
    with torch.no_grad():
        return int(victims.load(record.victim)(as_tensor(shown[None])).argmax()) != record.before
