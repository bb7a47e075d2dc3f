"""What the scanner that comes with Telltrace is trained on."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import replace
from itertools import islice

import numpy as np
from PIL import Image

from attack_attribution import training
from attack_attribution.attacks import protocols
from attack_attribution.corpus import Corpus, every_attack, generate, sample, worker
from attack_attribution.corpus.sampling import Focus
from attack_attribution.detectors.wide import Wide
from attack_attribution.images import debian, photos
from attack_attribution.images.photos import Photo, View
from attack_attribution.scanning.scanner import Scanner
from attack_attribution.victims import autoencoder
from forensic_core import cache, progress
from forensic_core.files import atomic

#: Attacks on each victim that it names, and on each that teaches it to say `unknown`.
VICTIMS = {"resnet50": 640, "vgg16": 368, "vit": 96, autoencoder.NAME: 32}
STRANGERS = {
    "resnet18": 256,
    "resnet34.tv_in1k": 80,
    "resnet50.a1_in1k": 64,
    "mobilenetv2_100.ra_in1k": 80,
    "mobilenetv3_small_100.lamb_in1k": 64,
    "regnety_002.pycls_in1k": 80,
    "convnext_atto.d2_in1k": 64,
    "inception_v3.tv_in1k": 128,
    "deit_tiny_patch16_224.fb_in1k": 48,
}
#: Further attacks. The commonest families, on views so large that a square of tiles holds no
#: piece twice:
LARGE = Focus(("fgsm", "pgd", "momentum", "l2"), (10, 5, 20, 10, 8), 144)
LARGE_VICTIMS = {
    "resnet18": 112,
    "resnet50": 160,
    "vgg16": 48,
    "mobilenetv2_100.ra_in1k": 48,
    "regnety_002.pycls_in1k": 48,
    "resnet34.tv_in1k": 32,
}
#: Long runs, and the paper's grid as its authors ran it, with each one's `Family.weight`.
LONG, LONG_VICTIMS = Focus(("momentum",), (200, 50, 100)), {"resnet18": 96}
LONG_WEIGHTS = {"momentum": 2}
GRID_VIEWS, GRID_SIDE, GRID_WEIGHTS = 64, 128, {"fgsm": 3, "pgd": 7}
EXAMPLES = {
    "examples": 20_000,
    "convolution_examples": 420_000,
    "fresh_examples": 500_000,
    "thumbnails": 95_000,
    "squares": 397_000,
}
EPOCHS, CONVOLUTION_EPOCHS = 8, 5
#: Honest images with the texture of a diffusion model's: their side -> how many.
GENERATED = {96: 96, 144: 48}


def retrain(source: Sequence[Photo], scale: float = 1, leave_out: Sequence[str] = ()) -> Scanner:
    """Train on the training photos of `source`, with `scale` times the attacks and examples.

    `leave_out` withholds families and victims, to measure what becomes of an unfamiliar one.
    """
    split = photos.split(source)
    counts = _scaled(scale, VICTIMS | STRANGERS)
    learned, tried = (_without(leave_out, each) for each in training.sample_attacks(split, counts))
    sources = honest_sources(split)
    named = [victim for victim in VICTIMS if victim not in leave_out]
    further = [_without(leave_out, each) for each in further_attacks(split.train, scale)]
    detector = Wide(epochs=EPOCHS, convolution_epochs=CONVOLUTION_EPOCHS, victims=named)
    detector.set_params(**_scaled(scale, EXAMPLES))
    with worker.reusing_memory():
        training.learn(detector, learned, hosts=[each.train for each in sources], further=further)
    return training.calibrated(detector, tried, [each.validation for each in sources])


def further_attacks(source: Sequence[Photo], scale: float = 1) -> list[Corpus]:
    large, long = (
        sample(source, _scaled(scale, counts), focus=focus)
        for focus, counts in ((LARGE, LARGE_VICTIMS), (LONG, LONG_VICTIMS))
    )
    views = photos.tiles(source, GRID_SIDE, math.ceil(scale * GRID_VIEWS))
    attacks = protocols.grid("released", trained_only=True)
    grid = generate(every_attack(views, protocols.VICTIMS, attacks))
    return [large, _apart(long, "long", LONG_WEIGHTS), _apart(grid, "paper", GRID_WEIGHTS)]


def honest_sources(split: photos.Split) -> list[photos.Split]:
    others = [*(debian.images(*package) for package in debian.TRAINING.items()), photos.samples()]
    drawn, train, validation = [], iter(split.train), iter(split.validation)
    for side, count in GENERATED.items():
        learned = generated([*islice(train, count)], side)
        tried = generated([*islice(validation, count // 8)], side)
        drawn.append(photos.Split(learned, tried, []))
    return [split, *map(training.held_back, others), *drawn]


@worker.reusing_memory()
def generated(source: Sequence[Photo], side: int) -> list[Photo]:
    """A view of each photo as Stable Diffusion's decoder draws it, half with invented detail."""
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


def _without(names: Sequence[str], corpus: Corpus) -> Corpus:
    kept = [not {x.family, x.victim} & set(names) for x in corpus.column("meaning")]
    return Corpus.join([corpus.where(np.array(kept))])


def _scaled(scale: float, counts: Mapping[str, int]) -> dict[str, int]:
    return {name: round(scale * count) for name, count in counts.items()}


def _apart(corpus: Corpus, name: str, weights: Mapping[str, float]) -> Corpus:
    """Its attacks as families of their own, which are drawn with these weights."""
    records = [
        replace(x, attack=x.attack | {"family": f"{name}_{family}", "weight": weights[family]})
        for x in corpus.records
        if x.attack and (family := x.attack["family"])
    ]
    return Corpus(corpus.manifest, records)
