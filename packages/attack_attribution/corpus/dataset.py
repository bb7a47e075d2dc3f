"""Attacked images and their benign twins, made by moving perturbations onto augmented photos."""

import functools
import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Self, TypeAlias

import numpy as np
from numpy.random import Generator
from PIL import Image

from attack_attribution.classes import AttackClass
from attack_attribution.corpus.perturbations import Perturbation, PerturbationPool
from attack_attribution.corpus.store import Corpus
from attack_attribution.draws import draw, log_uniform, pick
from attack_attribution.images import edits
from attack_attribution.images.cropping import GRID, TILE, random_box, require_size, tile_side
from attack_attribution.images.photos import Photo
from attack_attribution.images.storage import Storage, compression_of_file, to_values
from forensic_core import cache, progress

#: Raise this when the same dataset would give other images.
VERSION = 1
#: The most pairs that are cut from a photo each time that it is decoded.
PAIRS = 10
#: The photos in a shard of pairs; the crops in a shard of crops, and the most from one image.
SHARD_PHOTOS, SHARD_CROPS, MOST_CROPS = 64, 1024, 32
#: A source with fewer photos than this is drawn from less often, in proportion.
LARGE_SOURCE = 400
#: Larger files are decoded once in each process, and this many pixels a side of them are kept.
LARGE_BYTES, LARGEST_SIDE = 2**20, 1536


@dataclass(frozen=True)
class Example:
    """One labelled image.

    Attributes:
        pixels: (side, side, 3) uint8.
        compression: Its `Storage.compression`, or NaN where that is not known.
        strength: The attack's epsilon or, where it has none, twice its root mean square.
        is_local: Whether the attack leaves parts of the image untouched.
        noise: What a benign image carries in the attack's place: a key of `NOISE_SHARES`.
    """

    pixels: np.ndarray
    meaning: AttackClass = field(default_factory=AttackClass)
    compression: float = np.nan
    strength: float = 0
    is_local: bool = False
    noise: str = "none"


@dataclass(frozen=True)
class Mixture:
    """What a dataset holds. All but `sides` and `visibility` are shares of its pairs.

    Attributes:
        sides: How often each image side is drawn, in pixels.
        edited: Photos that were scanned, compressed, retouched or made grey before the attack.
        noisy: Photos that also carry noise, dither or a watermark, on both sides of the pair.
        twins: Benign images that carry the attack's shuffled twin.
        noisy_benign: Benign images that carry noise of another kind.
        own_photo: Pairs on the photo that the attack was made for.
        resized: Pairs that are resized after the attack.
        compressed: Pairs that are saved as JPEG or WebP.
        pasted: Attacks that cover only a part of a larger image.
        visibility: The faintest attack that is drawn, as a multiple of the faintest that outlasts
            the saving.
        retouched: Pairs that are retouched, or have their levels clipped, after the attack.
    """

    sides: Mapping[int, float]
    edited: float = 0.6
    noisy: float = 0.08
    twins: float = 0.2
    noisy_benign: float = 0.18
    own_photo: float = 0.15
    resized: float = 0.2
    compressed: float = 0.55
    pasted: float = 0.06
    visibility: float = 1
    retouched: float = field(default=0, repr=False)

    @property
    def key(self) -> str:
        """Its fields as text, for seeds and cache keys. `retouched` counts only where it is set."""
        return f"{self!r} {self.retouched}" if self.retouched else repr(self)


@dataclass(frozen=True)
class PairDataset(Sequence[list[tuple[Example, Example]]]):
    """Item i is `pairs` (benign, attacked) pairs cut from photo i, so that it is decoded once.

    The two images of a pair went through the same augmentation. An item depends only on the
    dataset's fields and its index, so any process can make it.
    """

    manifest: Path
    photos: Sequence[Photo]
    mixture: Mixture
    pairs: int = 4
    seed: int = 0

    def __len__(self) -> int:
        return len(self.photos)

    def __getitem__(self, index):  # type: ignore[no-untyped-def]
        photo = self.photos[index]
        rng = np.random.default_rng([self.seed, index, int(photo.digest, 16)])
        picture, compression = (
            _decoded_once if photo.path.stat().st_size > LARGE_BYTES else _decoded
        )(photo)
        return [self._pair(rng, picture, compression) for _ in range(self.pairs)]

    def split(self, photos: int) -> Iterator[Self]:
        """Yield it in parts of so many photos, each with a seed of its own."""
        for first in range(0, len(self), photos):
            seed = int(cache.key(self.seed, first), 16)
            yield replace(self, photos=self.photos[first : first + photos], seed=seed)

    def examples(self) -> list[Example]:
        """Return all its images in random order, with those of a pair together."""
        pairs = [pair for item in self for pair in item]
        order = np.random.default_rng(self.seed).permutation(len(pairs))
        return [example for row in order for example in pairs[row]]

    @property
    def key(self) -> str:
        """A digest of all that decides its images."""
        digests = [photo.digest for photo in self.photos]
        return cache.key(
            VERSION, self.manifest.name, digests, self.mixture.key, self.pairs, self.seed
        )

    def _pair(
        self, rng: Generator, picture: Image.Image, compression: float
    ) -> tuple[Example, Example]:
        mixture, pool = self.mixture, PerturbationPool.of_manifest(self.manifest)
        fitting = {x: share for x, share in mixture.sides.items() if x <= 1.5 * min(picture.size)}
        saving = _Saving.sample(rng, draw(rng, fitting or {min(mixture.sides): 1}), mixture)
        noise = log_uniform(rng, 0.5, 8) * (rng.random() < mixture.noisy)
        attack = pool.draw(rng, max(saving.weakest, noise) * mixture.visibility)
        if saving.first_side > attack.side and rng.random() < mixture.pasted:
            attack = replace(attack, pasted=True)
        saving = saving.suited_to(rng, attack)

        place = attack.placement(rng, saving.first_side)
        if attack.side >= saving.first_side and rng.random() < mixture.own_photo:
            plain, compression = place(attack.photo()).astype(np.float32), 0
        else:
            plain, compression = _crop(rng, picture, compression, saving.first_side)
            if noise or rng.random() < mixture.edited:
                plain, compression = _edited(rng, plain, compression, noise, saving.grey)
            if not attack.replaces_pixels and rng.random() < 0.5:
                # A gradient's opposite is as likely a gradient, and makes it harder to memorize.
                attack = replace(attack, variables=-attack.variables)

        attacked, benign, added, choice = attack.apply(plain, place), plain, "none", rng.random()
        if choice < mixture.twins:
            benign, added = attack.shuffled(rng).apply(plain, place), "twin"
        elif choice < mixture.twins + mixture.noisy_benign:
            benign, added = edits.add_noise(rng, plain, log_uniform(rng, 0.5, 25)), "other"
        if rng.random() < 0.3:
            attacked, benign = _truncated(rng, attacked), np.floor(benign + 1e-3)

        strength = attack.meaning.epsilon or 2 * float(np.sqrt(np.mean((attacked - plain) ** 2)))
        strength *= min(1, saving.scale)  # shrinking averages an attack away
        after = np.nan if saving.reduction > 1 else saving.storage.compression
        # Noise or a resize hides an earlier compression, to a degree that is not known.
        intact = saving.scale == 1 and added == "none"
        before = compression if intact or compression == 0 else np.nan
        meaning = attack.meaning
        if saving.retouched:  # which changes its size
            meaning = replace(meaning, epsilon=None, step_size=None)
        return (
            Example(saving(benign), compression=float(np.maximum(before, after)), noise=added),
            Example(saving(attacked), meaning, after, strength, attack.is_local),
        )


@dataclass(frozen=True)
class Crops:
    """Crops of labelled images as they are, for attacks whose perturbation is not known."""

    pixels: Sequence[np.ndarray]
    labels: Sequence[str]

    def examples(self) -> list[Example]:
        """Return the crops with their classes."""
        return [*map(Example, self.pixels, map(AttackClass.parse, self.labels))]

    @property
    def key(self) -> str:
        """A digest of its images."""
        return cache.key(self.pixels, self.labels)


#: The part of a training set that one job makes.
Shard: TypeAlias = PairDataset | Crops
#: What a pooling network learns from. Small images are cheap, and large ones add up evidence.
IMAGES = Mixture({32: 0.1, 48: 0.02, 64: 0.25, 128: 0.43, 256: 0.18, 448: 0.02})


def shards(
    corpus: Corpus, sources: Sequence[Sequence[Photo]], mixture: Mixture, tiles: int, seed: int = 0
) -> list[PairDataset]:
    """Return about `tiles` tiles' worth of the corpus's perturbations on the sources."""
    each = np.average(
        [math.ceil(x / TILE) ** 2 for x in mixture.sides], weights=[*mixture.sides.values()]
    )
    pairs = min(PAIRS, math.ceil(PAIRS * 2 / each))
    photos = balanced(sources, math.ceil(tiles / each / 2 / pairs), cache.key(mixture.key, seed))
    whole = PairDataset(Corpus.join([corpus]).manifest, photos, mixture, pairs, seed)
    return list(whole.split(SHARD_PHOTOS))


def tile_shards(
    corpus: Corpus, sources: Sequence[Sequence[Photo]], tiles: int, seed: int = 0
) -> list[PairDataset]:
    """Return shards of single tiles, for a trunk. In every tenth shard they have half the side.

    They are a curriculum: the first hold only plain attacks, and later ones fainter attacks too.
    """
    made = shards(corpus, sources, Mixture({TILE: 1}), tiles, seed)
    levels = np.interp(np.linspace(0, 1, len(made)), [0, 0.1, 0.6], [3.5, 2.2, 1.2]).round(2)
    return [
        replace(shard, mixture=Mixture({TILE // (1 + (row % 10 == 5)): 1}, visibility=float(level)))
        for row, (shard, level) in enumerate(zip(made, levels, strict=True))
    ]


def crop_shards(
    images: Sequence[np.ndarray],
    labels: Sequence[str] | np.ndarray,
    side: int,
    tiles: int,
    seed: int = 0,
) -> list[Crops]:
    """Return about `tiles` tiles' worth of random crops of up to `side` pixels, in random order."""
    rng, copies = np.random.default_rng(seed), math.ceil(tiles / (side / TILE) ** 2 / len(images))
    crops = []
    for image, label in zip(progress.track(images, "Cutting tiles"), labels, strict=True):
        require_size(image, TILE // 2)
        sides = (tile_side(min(image.shape[:2]), side),) * 2
        boxes = (random_box(rng, image.shape, sides) for _ in range(min(copies, MOST_CROPS)))
        crops += [(image[box].copy(), str(label)) for box in boxes]
    parts = np.array_split(rng.permutation(len(crops)), math.ceil(len(crops) / SHARD_CROPS))
    return [Crops(*zip(*(crops[row] for row in rows), strict=True)) for rows in parts]


def balanced(sources: Sequence[Sequence[Photo]], count: int, key: str) -> list[Photo]:
    """Return `count` photos in random order, equally many from each source that is large enough."""
    rng = np.random.default_rng(int(key, 16))
    shares = np.minimum([len(source) for source in sources], LARGE_SOURCE)
    cycles = [_shuffled_forever(rng, source) for source in sources]
    return [next(cycles[i]) for i in rng.choice(len(sources), count, p=shares / shares.sum())]


@dataclass(frozen=True)
class _Saving:
    """What is done to both images of a pair after the attack, in the order of its fields."""

    retouched: bool
    side: int
    scale: float
    grey: bool
    storage: Storage
    #: A scanner also reads a large image reduced to a victim's size.
    reduction: float
    #: Whether it may be cropped off JPEG's grid, turned or mirrored.
    moved: bool
    seed: int

    @classmethod
    def sample(cls, rng: Generator, side: int, mixture: Mixture) -> Self:
        scale = pick(rng, [log_uniform(rng, 0.45, 1), log_uniform(rng, 1, 3.2)])
        scale = scale if rng.random() < mixture.resized else 1
        undone = scale > 1.4 and side <= 128 and rng.random() < 0.4
        reduction = scale * pick(rng, [1, log_uniform(rng, 0.8, 1.2)]) if undone else 1
        grey, moved = rng.random() < 0.18 * mixture.edited, rng.random() < 0.25
        seed = int(rng.integers(2**62))
        storage = Storage.sample(rng) if rng.random() < mixture.compressed else Storage()
        retouched = np.random.default_rng([seed, 1]).random() < mixture.retouched
        return cls(retouched, side, scale, grey, storage, reduction, moved, seed)

    def suited_to(self, rng: Generator, attack: Perturbation) -> Self:
        if attack.shrink > 1 and self.scale == 1 and self.side <= 128 and rng.random() < 0.5:
            return replace(self, reduction=attack.shrink)
        return replace(self, moved=False) if attack.is_local else self

    @property
    def weakest(self) -> float:
        """About the faintest root mean square, in grey levels, of which this leaves a trace."""
        level = self.storage.compression
        compressed = 0.45 * 2 ** (level / 2) / self.reduction if level else 0
        resized = 1.1 / min(self.scale, 1) ** 1.3 if self.scale != 1 else 0
        return max(0.3, compressed, resized) * (1.6 if self.grey else 1)

    @property
    def first_side(self) -> int:
        """The side before any resize."""
        last = self.side + GRID * self.moved
        return max(2 * GRID, GRID * round(last * self.reduction / self.scale / GRID))

    def __call__(self, values: np.ndarray) -> np.ndarray:
        rng, last = np.random.default_rng(self.seed), self.side + GRID * self.moved
        if self.retouched:
            edit = draw(rng, {edits.retouch: 0.6, edits.clip_levels: 0.4})
            values = edit(rng, values.round().clip(0, 255))
        if self.scale != 1:
            values = edits.resized(rng, values, round(last * self.reduction))
        pixels = self.storage(edits.greyscale(values) if self.grey else values)
        if len(pixels) != last:
            pixels = np.asarray(Image.fromarray(pixels).resize((last, last), edits.REDUCING))
        if not self.moved:
            return pixels
        top, left = rng.integers(GRID + 1, size=2) * (rng.random() < 0.5)
        pixels = pixels[top : top + self.side, left : left + self.side]
        return np.rot90(pixels, pick(rng, [0, 0, 1, 2, 3]))[:, :: pick(rng, [1, -1])]


def _decoded(photo: Photo) -> tuple[Image.Image, float]:
    pixels = photo.pixels()
    top, left = (max(0, length - LARGEST_SIDE) // 32 * 16 for length in pixels.shape[:2])
    middle = pixels[top : top + LARGEST_SIDE, left : left + LARGEST_SIDE]
    return Image.fromarray(middle), compression_of_file(photo.path)


_decoded_once = functools.lru_cache(maxsize=128)(_decoded)


def _crop(
    rng: Generator, picture: Image.Image, compression: float, side: int
) -> tuple[np.ndarray, float]:
    """A square at the photo's own scale or another, and the compression that still shows in it."""
    zoom = draw(rng, {1: 0.33, log_uniform(rng, 0.7, 4): 0.57, log_uniform(rng, 4, 14): 0.1})
    span = min(round(side * zoom), *picture.size)
    left, top = (16 * int(rng.integers((length - span) // 16 + 1)) for length in picture.size)
    crop = picture.crop((left, top, left + span, top + span))
    values = to_values(crop.resize((side, side), draw(rng, edits.FILTERS)))
    return values, compression if span == side else 0 if span > 0.8 * side else np.nan


def _edited(
    rng: Generator, values: np.ndarray, compression: float, noise: float, grey: bool
) -> tuple[np.ndarray, float]:
    """The photo as a scanner, a codec or an editor leaves it. Retouching amplifies any grain."""
    scanned = rng.random() < 0.25
    if scanned or noise:
        values = edits.add_noise(rng, values, noise) if noise else edits.requantise(rng, values)
        compression = np.nan if compression else 0
    elif rng.random() < 0.1:
        earlier = Storage("JPEG", int(rng.integers(70, 98)))
        values, compression = earlier(values), float(np.fmax(compression, earlier.compression))
    if rng.random() < (0.7 if scanned else 0.5):
        values = edits.retouch(rng, values.astype(np.float32))
    values = edits.greyscale(values) if grey or rng.random() < 0.03 else values
    return values.round().astype(np.float32), compression


def _truncated(rng: Generator, values: np.ndarray) -> np.ndarray:
    """Cast to 8 bits without rounding. In floating point, whole steps often land just short."""
    short = rng.random(values.shape, np.float32) < rng.uniform(0, 0.6)
    return np.floor(values + 1e-3 - 2e-3 * short)


def _shuffled_forever(rng: Generator, source: Sequence[Photo]) -> Iterator[Photo]:
    while True:
        yield from map(source.__getitem__, rng.permutation(len(source)))
