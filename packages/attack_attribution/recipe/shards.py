"""Examples as features, made a few photos at a time and kept in the cache."""

import functools
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from PIL import Image

from attack_attribution.corpus import worker
from attack_attribution.fingerprint.features import CHUNK, describe_images
from attack_attribution.images.photos import Photo
from attack_attribution.recipe import examples
from attack_attribution.recipe.climbing import draw
from attack_attribution.recipe.transplanting import Donors
from forensic_core import cache, progress
from forensic_core.fanout import fan_out
from forensic_core.files import atomic

#: Raise this when the same photos and perturbations would give other examples or features.
SHARD_VERSION = 2
SHARD = 500
NO_LABEL = ""


@dataclass(frozen=True)
class Described:
    """Examples, each with the same number of tiles."""

    #: (n, rows, columns, features)
    features: np.ndarray
    #: (n,) as `classes.AttackClass` writes them, or `NO_LABEL`.
    labels: np.ndarray
    compressed: np.ndarray
    legible: np.ndarray

    @classmethod
    def join(cls, parts: Sequence["Described"]) -> "Described":
        return cls(*map(np.concatenate, zip(*(vars(part).values() for part in parts), strict=True)))

    def take(self, rows: np.ndarray) -> "Described":
        return Described(**{name: values[rows] for name, values in vars(self).items()})


def describe(
    hosts: Sequence[Photo],
    donors: Donors,
    sides: Mapping[int, float],
    seed: int,
    requantised: bool = False,
) -> Described:
    """One example from each entry of `hosts`, of a side drawn from `sides`.

    A photo is read once for all of its entries that stand together.
    """
    recipe = [SHARD_VERSION, [file.name for file in donors.files], donors.named_victims]
    recipe += ["requantised"] * requantised
    jobs = []
    for first in range(0, len(hosts), SHARD):
        photos = hosts[first : first + SHARD]
        key = cache.key(recipe, [photo.digest for photo in photos], sides, seed, first)
        jobs.append((cache.cache_dir("examples") / f"{key}.npz", photos))
    missing = [job for job in jobs if not job[0].exists()]
    work = fan_out(functools.partial(_write_shard, donors, sides, requantised), missing)
    for _ in progress.track(work, "Making examples", len(missing)):
        pass
    return Described.join([Described(**np.load(file)) for file, _ in jobs])


@worker.reusing_memory()
def _write_shard(
    donors: Donors, sides: Mapping[int, float], requantised: bool, job: tuple[Path, Sequence[Photo]]
) -> None:
    file, photos = job
    rng = np.random.default_rng(int(file.stem, 16))
    made, features = [], []
    for first in range(0, len(photos), CHUNK):  # examples of one side are described together
        side, pictures = draw(rng, sides), map(_picture, photos[first : first + CHUNK])
        chunk = [examples.make(rng, picture, side, donors, requantised) for picture in pictures]
        features.append(describe_images([item.pixels for item in chunk]))
        made += chunk
    with atomic(file) as draft:
        np.savez(
            draft,
            features=np.concatenate(features),
            labels=[item.meaning.label if item.meaning else NO_LABEL for item in made],
            compressed=[item.compressed for item in made],
            legible=[item.legible for item in made],
        )


@functools.lru_cache(maxsize=1)
def _picture(photo: Photo) -> Image.Image:
    return Image.fromarray(photo.pixels())
