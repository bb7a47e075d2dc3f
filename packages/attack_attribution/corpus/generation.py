"""Making a corpus from jobs, each of which describes one image. Existing images are reused."""

import functools
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import asdict, dataclass, replace
from pathlib import Path

import numpy as np
import torch

from attack_attribution import victims
from attack_attribution.attacks import Attack, Attacker, as_tensor
from attack_attribution.attacks.adapter import METHODS
from attack_attribution.corpus import store, worker
from attack_attribution.corpus.store import Corpus
from attack_attribution.images.photos import View
from forensic_core import cache, progress
from forensic_core.fanout import fan_out


@dataclass(frozen=True)
class Job:
    """One image: a view attacked or, with no victim and attack, left clean."""

    view: View
    victim: str | None = None
    attack: Attack | None = None
    #: Decides the wrong class, which a view keeps for all its attacks, and the random start.
    seed: int = 0


@dataclass(frozen=True)
class _AttackBatch:
    """Views of one size that are attacked together, by attacks that may share gradients."""

    views: list[View]
    victim: str
    attacks: tuple[Attack, ...]
    seed: int

    def jobs(self, attack: Attack) -> list[Job]:
        """Return the job of each view under one of the attacks."""
        return [Job(view, self.victim, attack, self.seed) for view in self.views]


def every_attack(
    views: Iterable[View], victims: Sequence[str], attacks: Sequence[Attack], seed: int = 0
) -> list[Job]:
    """Return jobs for each view: clean, and under each attack on each victim."""
    pairs = [(victim, attack) for victim in victims for attack in attacks]
    return [
        job for view in views for job in (Job(view), *(Job(view, *pair, seed) for pair in pairs))
    ]


def in_turn(
    views: Sequence[View],
    victims: Sequence[str],
    attacks: Sequence[Attack],
    count: int,
    seed: int = 0,
) -> list[Job]:
    """Return `count` jobs for each attack on each victim, taking the views in rotation.

    This costs as much as `every_attack` on `count` views, and covers many more photos.
    """
    pairs = [(victim, attack) for victim in victims for attack in attacks]
    return [
        Job(views[(turn * count + row) % len(views)], *pair, seed)
        for turn, pair in enumerate(pairs)
        for row in range(min(count, len(views)))
    ]


def _batches(jobs: Iterable[Job], pixels: int) -> list[_AttackBatch]:
    """Return the attacked jobs in batches of at most `pixels` pixels, in the order of views."""
    attacks_on: dict[tuple[View, str, int], list[Attack]] = defaultdict(list)
    for job in dict.fromkeys(jobs):
        if job.victim and job.attack:
            attacks_on[job.view, job.victim, job.seed].append(job.attack)

    planned: list[_AttackBatch] = []
    open_batches: dict[object, _AttackBatch] = {}
    for (view, victim, seed), attacks in attacks_on.items():
        for together in _sharing_gradients(attacks):
            kind = (view.size, victim, together, seed)
            most_views = pixels // view.size**2 if together[0].follows_gradient else 1
            if kind not in open_batches or len(open_batches[kind].views) >= most_views:
                open_batches[kind] = _AttackBatch([], victim, together, seed)
                planned.append(open_batches[kind])
            open_batches[kind].views.append(view)
    return planned


def _sharing_gradients(attacks: Sequence[Attack]) -> Iterator[tuple[Attack, ...]]:
    shared = tuple(item for item in attacks if item.follows_gradient and not item.random_start)
    if shared:
        yield shared
    yield from ((attack,) for attack in attacks if attack not in shared)


def generate(jobs: Sequence[Job], folder: Path | None = None, workers: int | None = None) -> Corpus:
    """Run the jobs, and return the corpus of their images in the same order.

    Args:
        folder: Where the files go; by default, the cache. They are named by a digest of their job,
            so corpora in one folder share their images.
        workers: The number of processes; by default, one for each core that memory allows.
    """
    workers = workers or worker.most_workers()
    names = {job.victim for job in jobs if job.victim}
    attacks = {job.attack.method: job.attack for job in jobs if job.attack}
    writer = _Writer(
        (folder or cache.cache_dir("corpus")).absolute(),
        {name: victims.identity(name) for name in names},
        {name: [x.plug_in().source_digest] for name, x in attacks.items() if name not in METHODS},
    )
    views = [x for x in dict.fromkeys(job.view for job in jobs) if writer.is_missing(Job(x))]
    list(progress.track(fan_out(writer.write_view, views, workers), "Reading photos", len(views)))
    # A batch is run whole even if it is partly stored: its size can change a gradient's last bit.
    unfinished = [
        replace(batch, attacks=left)
        for batch in _batches(jobs, worker.batch_pixels())
        if (left := tuple(a for a in batch.attacks if any(map(writer.is_missing, batch.jobs(a)))))
    ]
    attacking = fan_out(writer.write_attacks, unfinished, workers)
    list(progress.track(attacking, "Attacking", len(unfinished)))

    files = [writer.file(job) for job in jobs]
    manifest = writer.folder / f"{cache.key(files)}.jsonl"
    store.write_manifest(manifest, (store.read_record(writer.folder / file) for file in files))
    return Corpus.open(manifest)


@dataclass(frozen=True)
class _Writer:
    """Names the jobs' files and writes them. It is sent to each worker."""

    folder: Path
    victim_identities: dict[str, str]
    #: Part of each key, so that editing a plug-in attack makes its images anew.
    plug_in_digests: dict[str, list[str]]

    def key(self, job: Job) -> str:
        recipe: list[object] = [store.RECIPE_VERSION, job.view.identity]
        if job.victim and job.attack:
            recipe += [self.victim_identities[job.victim], asdict(job.attack), job.seed]
            recipe += self.plug_in_digests.get(job.attack.method, [])
        return cache.key(*recipe)

    def file(self, job: Job) -> str:
        return store.image_file(self.key(job))

    def is_missing(self, job: Job) -> bool:
        return not (self.folder / self.file(job)).exists()

    def write_view(self, view: View) -> None:
        store.write_view(self.folder, view, view.pixels())

    @worker.reproducibly()
    @worker.reusing_memory()
    def write_attacks(self, batch: _AttackBatch) -> None:
        originals = tuple(self.folder / self.file(Job(view)) for view in batch.views)
        clean, logits = _classify_files(batch.victim, originals)
        before = logits.argmax(axis=1).tolist()
        wrong = [
            _wrong_class(answer, logits.shape[1], cache.key(batch.seed, view.identity))
            for view, answer in zip(batch.views, before, strict=True)
        ]
        attacker = Attacker(victims.load(batch.victim), clean)
        for attack in batch.attacks:
            jobs, aimed = batch.jobs(attack), attack.goal != "untargeted"
            seeds = [int(self.key(job), 16) for job in jobs]
            attacked = attacker.run(attack, wrong if aimed else before, seeds)
            after = _classify(batch.victim, attacked).argmax(axis=1).tolist()
            for row, job in enumerate(jobs):
                record = store.view_record(job.view).attacked(
                    self.file(job),
                    attack.meaning(batch.victim),
                    attacked[row].astype(np.int64) - clean[row],
                    victim=batch.victim,
                    attack=asdict(attack),
                    seed=batch.seed,
                    target=wrong[row] if aimed else None,
                    before=before[row],
                    after=after[row],
                    fooled=after[row] != before[row],
                )
                if self.is_missing(job):
                    store.write_image(self.folder, attacked[row], record)


def _wrong_class(answer: int, classes: int, key: str) -> int:
    return (answer + 1 + int(key, 16) % (classes - 1)) % classes


def _classify(victim: str, pixels: np.ndarray) -> np.ndarray:
    with torch.no_grad():
        return victims.load(victim)(as_tensor(pixels)).cpu().numpy()


@functools.lru_cache(maxsize=4)
def _classify_files(victim: str, paths: tuple[Path, ...]) -> tuple[np.ndarray, np.ndarray]:
    """Return pixels and logits, cached since the next batches attack the same views."""
    pixels = np.stack([store.read_image(path) for path in paths])
    return pixels, _classify(victim, pixels)
