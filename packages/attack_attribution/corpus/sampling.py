"""A corpus of attacks whose families and settings are drawn at random, to learn from."""

import copy
import functools
from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass
from itertools import cycle
from pathlib import Path

import numpy as np
from numpy.random import Generator

from attack_attribution.attacks import FAMILIES, Family
from attack_attribution.attacks.adapter import Goal
from attack_attribution.attacks.running import Run, advance
from attack_attribution.chance import draw, log_uniform, pick
from attack_attribution.corpus import store, worker
from attack_attribution.corpus.store import Corpus, Record
from attack_attribution.images.photos import Photo, View
from attack_attribution.victims import autoencoder, rough
from forensic_core import cache, progress
from forensic_core.fanout import fan_out

#: Raise this when the same batch would give other perturbations.
SAMPLING_VERSION = 1
BATCH = 16
#: A photo is squashed to one of these before a view is cut from it.
PHOTO_SIZES = (128, 224, 224, 256)
#: A victim's batches take these in turn, so that even a few batches cover the range.
STEPS = (10, 16, 5, 12, 20, 8, 40, 10, 16, 7, 100, 10, 16, 12, 10)
#: A batch of more steps than this has fewer runs, so that it costs no more.
LONG_RUN = 20
GOALS: dict[Goal, float] = {"untargeted": 0.48, "targeted": 0.38, "away": 0.14}
#: The share of attacks that go through the victim's resize, and by how much that shrinks.
RESIZED_SHARE, RESIZE_FACTORS = 0.14, (1.14, 4.8)
#: The most further attacks of one step in a batch. They cost next to nothing.
SINGLE_STEPS = 12
#: In grey levels. Rounding leaves nothing to find of a fainter change.
FAINTEST = 0.2


@dataclass(frozen=True)
class Focus:
    """Only some families, for a detector that has too few of them."""

    families: Sequence[str]
    steps: Sequence[int] = STEPS
    #: What the victim is shown, where that should be more than `rough.SIDE`.
    side: int = 0


@dataclass(frozen=True)
class _Batch:
    manifest: Path
    #: None for the families that ask no network.
    victim: str | None
    steps: int
    focus: Focus | None


def sample(
    photos: Sequence[Photo], attacks: Mapping[str, int], seed: int = 0, focus: Focus | None = None
) -> Corpus:
    """About `attacks[victim]` runs on each victim, each giving a few images. More reuse fewer."""
    folder, kinds = cache.cache_dir("corpus"), asdict(focus) if focus else FAMILIES.names()
    source = cache.key(SAMPLING_VERSION, kinds, [p.digest for p in photos], seed)
    counts = [*attacks.items(), (None, 0 if focus else sum(attacks.values()) // 30 + 1)]
    batches = [
        _Batch(folder / f"{cache.key(source, name, first)}.jsonl", victim, steps, focus)
        for victim, count in counts
        for name in [victim and rough.identity(victim)]
        for first, steps in zip(range(0, count, BATCH), cycle(focus.steps if focus else STEPS))
    ]
    missing = [batch for batch in batches if not batch.manifest.exists()]
    work = fan_out(functools.partial(_make, photos), missing, worker.most_workers())
    for _ in progress.track(work, "Attacking", len(missing)):
        pass
    return Corpus.join([Corpus.open(batch.manifest) for batch in batches])


@worker.reusing_memory()
def _make(photos: Sequence[Photo], batch: _Batch) -> None:
    rng = np.random.default_rng(int(batch.manifest.stem, 16))
    network, side = rough.load(batch.victim) if batch.victim else (None, rough.SIDE)
    side = max(side, batch.focus.side) if batch.focus else side
    families = _families(rng, batch)
    views = [_view(rng, photos, side, family) for family in families]
    runs = [
        Run(family, view.pixels().astype(np.float32), draw(rng, GOALS), rng.random() < 0.65)
        for family, view in zip(families, views, strict=True)
    ]
    folder = batch.manifest.parent
    originals = [
        store.write_view(folder, view, run.clean) for view, run in zip(views, runs, strict=True)
    ]
    records = []
    for row, steps in advance(rng, network, runs, side):
        run, file = runs[row], store.image_file(cache.key(batch.manifest.name, row, steps))
        record = _record(originals[row], file, batch.victim, run, steps, side)
        if record.linf and run.change.std() > FAINTEST:
            store.write_change(folder, run.clean, run.change, record)
            records.append(record)
    store.write_manifest(batch.manifest, records)


def _families(rng: Generator, batch: _Batch) -> list[Family]:
    """Runs of one step give one image where others give four, so there are more of them."""
    names = batch.focus.families if batch.focus else FAMILIES.names()
    found = map(FAMILIES.find, names)  # an installed attack may be no family
    kinds = [kind for kind in found if isinstance(kind, type) and issubclass(kind, Family)]
    kinds = [kind for kind in kinds if kind.needs_victim == bool(batch.victim)]
    if batch.victim == autoencoder.NAME:
        kinds = [kind for kind in kinds if kind.resizable]
    weights = {kind: kind.weight for kind in kinds}
    families: list[Family] = []
    runs = min(BATCH, round(BATCH * LONG_RUN / batch.steps))
    while sum(family.steps > 1 for family in families) < runs:
        families.append(draw(rng, weights).sample(rng, batch.steps))
    single = [family for family in families if family.steps == 1]
    return families + [copy.copy(family) for family in single * 2][:SINGLE_STEPS]


def _view(rng: Generator, photos: Sequence[Photo], side: int, family: Family) -> View:
    resized = family.resizable and rng.random() < RESIZED_SHARE
    factor = log_uniform(rng, *RESIZE_FACTORS) if resized else 1
    side, size = round(factor * side), round(factor * max(side, pick(rng, PHOTO_SIZES)))
    left, top = rng.integers(size - side + 1, size=2).tolist()
    return View(pick(rng, photos), side, left, top, size)


def _record(
    original: Record, file: str, victim: str | None, run: Run, steps: int, side: int
) -> Record:
    settings = {
        **run.family.get_params(),
        "family": type(run.family).__module__.rpartition(".")[2],
        "steps": steps,
        "goal": run.goal,
        "weight": run.family.weight,
        "shrunk_by": len(run.clean) / side,
    }
    meaning = run.family.meaning(victim or "", steps)
    return original.attacked(file, meaning, run.change.round(), victim=victim, attack=settings)
