"""The recipe of the scanner that comes with Telltrace: its photos, victims and sizes."""

import math
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np
from PIL import Image

from attack_attribution import training
from attack_attribution.attacks import sampler
from attack_attribution.attacks.parametrization import REGIONS
from attack_attribution.corpus import Corpus, Record, dataset, sampling, worker
from attack_attribution.detectors.wide import WideAndDeep
from attack_attribution.images import debian, photos
from attack_attribution.images.photos import Photo, Split, View
from attack_attribution.scanning.scanner import Scanner
from attack_attribution.victims import autoencoder
from forensic_core import cache, catalogue, progress
from forensic_core.errors import unknown
from forensic_core.files import atomic

#: The catalogued photo sets that it learns from, with the shares held out to validate and to test.
PHOTO_SETS = {
    "imagenet": (0.1, 0.4),
    "div2k": (0.25, 0.1),
    "art": (0.2, 0.05),
    "clothing": (0.15, 0.05),
    "groceries": (0.15, 0.05),
}
#: Attack runs on the victims that the scanner names. These are mostly textbook attacks.
NAMED_VICTIMS = {"resnet50": 800, "vgg16": 352, "vit": 64, autoencoder.NAME: 32}
#: Runs on cheaper victims, which it calls `unknown`. These cover the rest of the sampler.
OTHER_VICTIMS = {
    "resnet18": 1040,
    "resnet18.a1_in1k": 208,
    "resnet34.tv_in1k": 96,
    "resnet50.a1_in1k": 80,
    "mobilenetv2_100.ra_in1k": 624,
    "mobilenetv3_small_100.lamb_in1k": 416,
    "regnety_002.pycls_in1k": 416,
    "convnext_atto.d2_in1k": 624,
    "inception_v3.tv_in1k": 128,
    "deit_tiny_patch16_224.fb_in1k": 64,
}
NAMED_VARIETY, OTHER_VARIETY = 0.07, 0.22
#: The calibration's attacks are made at full size, and are this share of the training's.
CALIBRATION_SHARE = 0.08
#: Attacks are made on at most this many photos of each set.
ATTACKED_PHOTOS = 700
#: Photos that Stable Diffusion's decoder redraws, for the texture of generated images; their side.
GENERATED, GENERATED_SIDE = 80, 96
#: Tiles that the trunk learns from.
TRUNK_TILES = 480_000
#: Trials for the calibration, and the most photos of each source that they are made on.
TRIALS, CALIBRATION_PHOTOS = 14_000, 400


@dataclass(frozen=True)
class Subset:
    """One part of the pooling network's training set.

    Attributes:
        tiles: About how many tiles it has.
        mixture: How its images are made.
        takes: Whether it draws on an attack, given its record.
    """

    tiles: int
    mixture: dataset.Mixture
    takes: Callable[[Record], bool] = lambda record: True


def _is_named(record: Record) -> bool:
    return record.meaning.victim in NAMED_VICTIMS


def _is_hard_to_name(record: Record) -> bool:
    faint = (record.meaning.epsilon or math.inf) <= 4
    return (faint and _is_named(record)) or record.meaning.victim == autoencoder.NAME


def _is_unconstrained(record: Record) -> bool:
    return sampler.tags(record.attack or {}) <= {"diverse", "smoothing", "universal", "resized"}


def _lacks_fine_colour(record: Record) -> bool:
    stealthy = {"grey", "coarse", "low_pass", "band_pass", "texture", "warp", "border"}
    return bool(regions(record) & stealthy)


def _resembles_content(record: Record) -> bool:
    """Whether it covers the image with a warp, or with smooth changes of brightness."""
    names = regions(record)
    smooth = "grey" in names and not names.isdisjoint(_SMOOTH)
    return (smooth or "warp" in names) and names.isdisjoint(REGIONS)


_SMOOTH = "coarse", "low_pass", "band_pass", "smoothing"
#: The first subset covers everything, and each other one adds what is slowest to learn from it.
SUBSETS = {
    "all": Subset(420_000, dataset.IMAGES),
    "named": Subset(
        140_000,
        replace(dataset.IMAGES, edited=0.15, noisy=0.01, resized=0.03, compressed=0.15),
        _is_named,
    ),
    "stealthy": Subset(
        190_000,
        dataset.Mixture(
            {64: 0.3, 128: 0.6, 256: 0.1}, twins=0.1, noisy_benign=0.1, resized=0.08, compressed=0.3
        ),
        _lacks_fine_colour,
    ),
    "compressed": Subset(
        300_000,
        dataset.Mixture(
            {32: 0.1, 64: 0.15, 128: 0.55, 256: 0.2},
            twins=0.08,
            noisy_benign=0.1,
            resized=0.25,
            compressed=0.75,
            visibility=0.8,
        ),
        _is_unconstrained,
    ),
    "faint": Subset(
        120_000,
        dataset.Mixture(
            {64: 0.1, 128: 0.5, 256: 0.4},
            edited=0.4,
            noisy=0,
            twins=0.08,
            noisy_benign=0.08,
            resized=0.02,
            compressed=0.08,
        ),
        _is_hard_to_name,
    ),
    "smooth": Subset(
        150_000,
        dataset.Mixture(
            {64: 0.1, 128: 0.55, 256: 0.35},
            edited=0.4,
            twins=0.03,
            noisy_benign=0.08,
            resized=0.05,
            compressed=0.2,
            pasted=0,
            visibility=2,
        ),
        _resembles_content,
    ),
    "edited": Subset(
        100_000,
        dataset.Mixture(
            {64: 0.5, 128: 0.45, 256: 0.05},
            edited=1,
            twins=0.05,
            noisy_benign=0.05,
            own_photo=0,
            resized=0.15,
            compressed=0.1,
        ),
    ),
    "retouched": Subset(
        170_000,
        dataset.Mixture(
            {64: 0.1, 128: 0.55, 256: 0.35},
            edited=0.2,
            twins=0.05,
            noisy_benign=0.08,
            resized=0.05,
            compressed=0.2,
            visibility=2,
            retouched=1,
        ),
    ),
}


@worker.reusing_memory()
def build(scale: float = 1, leave_out: Collection[str] = ()) -> Scanner:
    """Train the scanner from public photos and networks. An interrupted call resumes.

    Args:
        scale: How many times the recipe's examples to learn from. Above 1, it also multiplies the
            attacks.
        leave_out: Families, victims, photo sets and regions of the sampler to withhold, such as
            `momentum`, `vgg16`, `art` or `border`.
    """
    sets = photo_sets()
    learned = attacks([x.train for x in sets.values()], max(1, scale))
    tried = attacks([x.validation for x in sets.values()], CALIBRATION_SHARE, sampling.FULL_SIDE)
    known = {*sets, *(name for record in learned.records for name in regions(record))}
    for name in sorted({*leave_out} - known):
        raise unknown("name to leave out", name, sorted(known))
    sources = [split for name, split in sets.items() if name not in leave_out]
    sources += [training.held_out(debian.images(x)) for x in debian.TRAINING.values()]
    sources.append(training.held_out(generated(sets["div2k"].train[:GENERATED], GENERATED_SIDE)))

    withheld = {
        x.digest
        for name in {*sets} & {*leave_out}
        for x in sets[name].train + sets[name].validation
    }
    corpus, tried = (_without(each, leave_out, withheld) for each in (learned, tried))
    detector = WideAndDeep(
        examples=round(scale * sum(subset.tiles for subset in SUBSETS.values())),
        trunk_examples=round(scale * TRUNK_TILES),
        victims=[victim for victim in NAMED_VICTIMS if victim not in leave_out],
    )
    train = [source.train for source in sources]
    images: list[dataset.Shard] = []
    for subset in SUBSETS.values():
        if len(taken := corpus.where(np.array([*map(subset.takes, corpus.records)]))):
            images += dataset.shards(taken, train, subset.mixture, round(scale * subset.tiles))
    tiles = dataset.tile_shards(corpus, train, detector.trunk_examples)
    detector.fit_shards(corpus.labels, tiles, images)
    validation = [photo for source in sources for photo in source.validation[:CALIBRATION_PHOTOS]]
    return training.calibrated(detector, tried, validation, math.ceil(scale * TRIALS))


def photo_sets() -> dict[str, Split]:
    """Return each catalogued set that the recipe learns from, split by photo."""
    return {
        name: photos.split(photos.find(catalogue.locate(name)), *shares)
        for name, shares in PHOTO_SETS.items()
    }


def regions(record: Record) -> set[str]:
    """Return the names under which an attack can be left out."""
    return {record.meaning.family, record.meaning.victim} | sampler.tags(record.attack or {})


def generated(source: Sequence[Photo], side: int) -> list[Photo]:
    """Return a view of each photo redrawn by Stable Diffusion's decoder, half with new detail."""
    made = []
    for photo in progress.track(source, "Generating images"):
        path = cache.cache_dir("generated") / f"{cache.key(photo.digest, side)}.png"
        if not path.exists():
            rng = np.random.default_rng(int(photo.digest, 16))
            size = int(rng.choice([max(side, 224), 384, 512]))
            left, top = rng.integers(size - side + 1, size=2).tolist()
            view = View(photo, side, left, top, size)
            pixels = autoencoder.redrawn(view.pixels(), rng.choice([0, 0, 0.2, 0.4]))
            with atomic(path) as draft:
                Image.fromarray(pixels).save(draft)
        made.append(Photo.at(path))
    return made


def attacks(
    sources: Sequence[Sequence[Photo]], scale: float = 1, side: int = sampling.SIDE
) -> Corpus:
    """Run `scale` times the recipe's attacks, on views of `side` pixels."""
    chosen = [photo for source in sources for photo in source[:ATTACKED_PHOTOS]]
    plans = (OTHER_VICTIMS, OTHER_VARIETY), (NAMED_VICTIMS, NAMED_VARIETY)
    return Corpus.join(
        [sampling.sample(chosen, _scaled(runs, scale), variety, side) for runs, variety in plans]
    )


def _without(corpus: Corpus, names: Collection[str], digests: Collection[str]) -> Corpus:
    kept = [regions(x).isdisjoint(names) and x.photo not in digests for x in corpus.records]
    return corpus.where(np.array(kept))


def _scaled(counts: Mapping[str, int], scale: float) -> dict[str, int]:
    return {name: round(scale * count) for name, count in counts.items()}
