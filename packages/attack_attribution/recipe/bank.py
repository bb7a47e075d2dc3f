"""The bank of perturbations, each of which is later transplanted onto many images."""

import functools
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import cycle
from pathlib import Path

import numpy as np
import torch

from attack_attribution import victims
from attack_attribution.attacks import as_tensor
from attack_attribution.classes import AttackClass
from attack_attribution.corpus import Corpus, worker
from attack_attribution.fingerprint.tiles import TILE
from attack_attribution.images.photos import Photo, View
from attack_attribution.recipe import climbing
from forensic_core import cache, progress
from forensic_core.fanout import fan_out
from forensic_core.files import atomic

#: Raise this when the same batch would give other perturbations.
BANK_VERSION = 2
BATCH = 16
#: A photo is squashed to one of these before a tile is cut from it.
PHOTO_SIZES = (128, 224, 224, 256)


@dataclass(frozen=True)
class Perturbation:
    meaning: AttackClass
    #: (TILE, TILE, 3) in grey levels, and the uint8 pixels that it was made for.
    change: np.ndarray
    clean: np.ndarray


def fill(photos: Sequence[Photo], attacks: Mapping[str, int], seed: int) -> list[Path]:
    """Files holding `attacks[victim]` attacks on each victim. More attacks reuse fewer."""
    identity = cache.key(BANK_VERSION, [photo.digest for photo in photos], seed)
    folder = cache.cache_dir("perturbations")
    names = {victim: victims.identity(victim) for victim in attacks}
    files = {
        folder / f"{cache.key(identity, names[victim], first)}.npz": (victim, steps)
        for victim, count in attacks.items()
        for first, steps in zip(range(0, count, BATCH), cycle(climbing.STEPS))
    }
    missing = [job for job in files.items() if not job[0].exists()]
    work = fan_out(functools.partial(_write_batch, photos), missing)
    for _ in progress.track(work, "Attacking", len(missing)):
        pass
    return list(files)


def adopt(corpus: Corpus) -> Path:
    """A file holding one tile of the perturbation in each of a corpus's images."""
    file = cache.cache_dir("perturbations") / f"{cache.key(BANK_VERSION, corpus.fingerprint)}.npz"
    if not file.exists():
        made = []
        for row, record in enumerate(corpus.records):
            clean = corpus.original(row)[:TILE, :TILE]
            lost = 0.5 if record.attack and record.attack["truncate"] else 0.0
            change = corpus[row][:TILE, :TILE] + lost - clean
            made.append(Perturbation(AttackClass.parse(record.label), change, clean))
        _write(file, made)
    return file


def read(file: Path) -> list[Perturbation]:
    with np.load(file) as stored:
        rows = zip(stored["labels"], stored["changes"], stored["cleans"], strict=True)
        return [Perturbation(AttackClass.parse(label), *pixels) for label, *pixels in rows]


@worker.reusing_memory()
def _write_batch(photos: Sequence[Photo], job: tuple[Path, tuple[str, int]]) -> None:
    file, (victim, steps) = job
    rng = np.random.default_rng(int(file.stem, 16))
    cleans = np.stack([_view(rng, photos).pixels() for _ in range(BATCH)])
    _write(file, list(_attack(rng, victim, cleans, steps)))


def _write(file: Path, made: Sequence[Perturbation]) -> None:
    with atomic(file) as draft:
        np.savez(
            draft,
            labels=[item.meaning.label for item in made],
            changes=np.array([item.change for item in made], np.float16),
            cleans=[item.clean for item in made],
        )


def _view(rng: np.random.Generator, photos: Sequence[Photo]) -> View:
    size = int(rng.choice(PHOTO_SIZES))
    left, top = rng.integers(size - TILE + 1, size=2).tolist()
    return View(photos[int(rng.integers(len(photos)))], TILE, left, top, size)


def _attack(
    rng: np.random.Generator, victim: str, cleans: np.ndarray, steps: int
) -> Iterator[Perturbation]:
    network = victims.load(victim)
    with torch.no_grad():
        logits = network(as_tensor(cleans))
    # Half leave the victim's answer. The rest approach a random class or, a few, leave one.
    goals = rng.choice(["untargeted", "targeted", "away"], len(cleans), p=[0.5, 0.42, 0.08])
    random = rng.integers(logits.shape[1], size=len(cleans))
    classes = np.where(goals == "untargeted", logits.argmax(dim=1).cpu(), random)
    labels = torch.tensor(classes, device=logits.device)
    signs = np.where(goals == "targeted", -1, 1).astype(np.float32).reshape(-1, 1, 1, 1)

    climbs = [climbing.Climb.sample(rng, clean, steps) for clean in cleans]
    for done in range(1, steps + 1):
        images = as_tensor(np.stack([climb.image for climb in climbs]))
        gradients = victims.loss_gradient(network, images, labels).permute(0, 2, 3, 1)
        for climb, gradient in zip(climbs, signs * gradients.cpu().numpy(), strict=True):
            if done == 1 and not climb.random_start:
                fgsm = AttackClass(victim, "fgsm", 1, 1, 1)
                yield Perturbation(fgsm, np.sign(gradient), climb.clean)
            climb.advance(gradient)
            for meaning, change in climb.stops(victim, done, steps):
                yield Perturbation(meaning, change, climb.clean)
