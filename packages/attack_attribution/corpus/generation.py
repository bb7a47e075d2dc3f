"""Make the images that a list of jobs asks for, skipping those that exist."""

import functools
from collections.abc import Sequence
from dataclasses import asdict, dataclass, replace
from pathlib import Path

import numpy as np
import torch

from attack_attribution import victims
from attack_attribution.attacks import Attacker, as_tensor
from attack_attribution.classes import CLEAN
from attack_attribution.corpus import store, worker
from attack_attribution.corpus.jobs import Batch, Job, batches
from attack_attribution.corpus.store import Corpus, Record
from attack_attribution.images.photos import View
from forensic_core import cache, progress
from forensic_core.fanout import fan_out

#: Raise this when the same job would give other pixels, so that stored images are not reused.
RECIPE_VERSION = 1


def generate(jobs: Sequence[Job], folder: Path | None = None, workers: int | None = None) -> Corpus:
    """The corpus of `jobs`, in their order, under `folder` or else in the cache.

    Files are named after what made them, so corpora that share a folder share their images.
    """
    workers = workers or worker.most_workers()
    names = {job.victim for job in jobs if job.victim}
    maker = _Maker(
        (folder or cache.cache_dir("corpus")).absolute(),
        {name: victims.identity(name) for name in names},
    )
    views = [view for view in dict.fromkeys(job.view for job in jobs) if maker.lacks(Job(view))]
    for _ in progress.track(fan_out(maker.cut, views, workers), "Reading photos", len(views)):
        pass
    # A batch is run whole even if it is partly stored: its size can change a gradient's last bit.
    unfinished = [
        replace(batch, attacks=attacks)
        for batch in batches(jobs)
        if (attacks := tuple(a for a in batch.attacks if any(map(maker.lacks, batch.jobs(a)))))
    ]
    for _ in progress.track(
        fan_out(maker.attack, unfinished, workers), "Attacking", len(unfinished)
    ):
        pass

    files = [maker.file(job) for job in jobs]
    manifest = maker.folder / f"{cache.key(files)}.jsonl"
    store.write_manifest(manifest, (store.read_record(maker.folder / file) for file in files))
    return Corpus.open(manifest)


@dataclass(frozen=True)
class _Maker:
    """The part of the work that is sent to workers, which write their own files."""

    folder: Path
    victim_identities: dict[str, str]

    def key(self, job: Job) -> str:
        recipe: list[object] = [RECIPE_VERSION, job.view.identity]
        if job.victim and job.attack:
            recipe += [self.victim_identities[job.victim], asdict(job.attack), job.seed]
        return cache.key(*recipe)

    def file(self, job: Job) -> str:
        key = self.key(job)
        return f"images/{key[:2]}/{key}.png"

    def lacks(self, job: Job) -> bool:
        return not (self.folder / self.file(job)).exists()

    def cut(self, view: View) -> None:
        store.write_image(self.folder, view.pixels(), self._clean_record(view))

    @worker.reproducibly()
    @worker.reusing_memory()
    def attack(self, batch: Batch) -> None:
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
                change = attacked[row].astype(np.int64) - clean[row]
                record = replace(
                    self._clean_record(job.view),
                    file=self.file(job),
                    label=attack.label(batch.victim) if change.any() else CLEAN,
                    victim=batch.victim,
                    attack=asdict(attack),
                    seed=batch.seed,
                    target=wrong[row] if aimed else None,
                    before=before[row],
                    after=after[row],
                    fooled=after[row] != before[row],
                    linf=int(np.abs(change).max()),
                    l2=float(np.linalg.norm(change)),
                )
                if self.lacks(job):
                    store.write_image(self.folder, attacked[row], record)

    def _clean_record(self, view: View) -> Record:
        file = self.file(Job(view))
        return Record(
            file=file,
            original=file,
            source=view.photo.path.name,
            photo=view.photo.digest,
            view={"size": view.size, "left": view.left, "top": view.top, "resize": view.resize},
            label=CLEAN,
        )


def _wrong_class(answer: int, classes: int, key: str) -> int:
    return (answer + 1 + int(key, 16) % (classes - 1)) % classes


def _classify(victim: str, pixels: np.ndarray) -> np.ndarray:
    with torch.no_grad():
        return victims.load(victim)(as_tensor(pixels)).cpu().numpy()


@functools.lru_cache(maxsize=4)
def _classify_files(victim: str, paths: tuple[Path, ...]) -> tuple[np.ndarray, np.ndarray]:
    """Pixels and logits, kept because the next batches are other attacks on the same views."""
    pixels = np.stack([store.read_image(path) for path in paths])
    return pixels, _classify(victim, pixels)
