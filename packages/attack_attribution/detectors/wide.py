"""The scanner's detector: fixed statistics and a fine-tuned trunk, pooled over an image's tiles."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING, ClassVar, Self

import numpy as np
from scipy.special import log_softmax, logsumexp

from attack_attribution.classes import CLEAN, NOISE_SHARES, AttackClass
from attack_attribution.detector import Images, Reading, answers_for, meanings_of, targets
from attack_attribution.detectors._features import statistics
from attack_attribution.detectors._networks.pooling import Bags, TilePooling
from attack_attribution.detectors._networks.trunk import Trunk
from attack_attribution.detectors._tile_detector import TileDetector
from attack_attribution.estimates import shared_between
from attack_attribution.images.cropping import TILE
from attack_attribution.images.storage import MOST_COMPRESSION
from forensic_core import cache, progress
from forensic_core.estimator import State, as_labels
from forensic_core.fanout import fan_out
from forensic_core.files import atomic

if TYPE_CHECKING:  # these import torch, which scanning does without
    from attack_attribution.corpus.dataset import Shard

#: The weight of the loss on whether an image is attacked, for the trunk and for the pooling
#: network. Each other output's weight is 1.
TRUNK_DETECTION_WEIGHT, DETECTION_WEIGHT = 8, 8
#: The weight of the loss on which kind of noise a benign image carries.
NOISE_WEIGHT = 2


@dataclass(kw_only=True)
class WideAndDeep(TileDetector):
    """A detector with one output for each of: attacked, family, victim, parameters, compression.

    Fixed statistics (the wide part) see faint lossless attacks and name them. A pretrained trunk
    (the deep part) sees those that were compressed, or that have no fine detail.

    Training shows it far more noisy benign images than it will meet, so that it learns what is
    adversarial in an attack. `read` corrects the odds for that label shift (Saerens et al., 2002).

    Settings:
        examples: About how many tiles the pooling network learns from.
        trunk_examples: About how many other tiles the trunk is fine-tuned on, once each.
        epochs: The pooling network's passes over its tiles.
        width: Of the pooling network's hidden layers.
        victims: The victims to name; None for all. The others teach it to say `unknown`.
    """

    version: ClassVar[int] = 4

    examples: int = 20_000
    trunk_examples: int = 10_000
    epochs: int = 5
    width: int = 384
    victims: list[str] | None = None

    @classmethod
    def migrate(cls, version: int, settings: State, learned: State) -> tuple[State, State]:
        return settings, {"noise_weights_": None} | learned

    @property
    def transplants(self) -> bool:
        return True

    def fit(self, inputs: Images, labels: np.ndarray) -> Self:
        """Learn from a `Corpus`, whose perturbations are moved among its photos, or from images."""
        from attack_attribution.corpus import Corpus, dataset

        labels = as_labels(labels)
        tiles: Sequence[Shard]
        images: Sequence[Shard]
        if isinstance(inputs, Corpus):
            sources = [inputs.clean_photos()]
            tiles = dataset.tile_shards(inputs, sources, self.trunk_examples, self.seed)
            images = dataset.shards(inputs, sources, dataset.IMAGES, self.examples, self.seed)
        else:
            tiles = dataset.crop_shards(inputs, labels, TILE, self.trunk_examples, self.seed)
            images = dataset.crop_shards(inputs, labels, 2 * TILE, self.examples, self.seed)
        return self.fit_shards(labels, tiles, images)

    def fit_shards(
        self,
        labels: Sequence[str] | np.ndarray,
        tiles: Sequence["Shard"],
        images: Sequence["Shard"],
        start: "WideAndDeep | None" = None,
    ) -> Self:
        """Fine-tune the trunk on `tiles`, and then train the pooling network on `images`.

        Args:
            labels: Those of the attacks in the shards.
            start: A fitted detector, whose trunk is kept and whose pooling network is fine-tuned.
        """
        self.classes_ = np.unique(labels)
        self.answers_ = {
            **answers_for(meanings_of(self.classes_), self.victims),
            "compression": np.arange(MOST_COMPRESSION + 1.0),
            "noise": [*NOISE_SHARES],
        }
        self.trunk_: Trunk = start.trunk_ if start else self._fit_trunk(tiles)
        self.network_: TilePooling = self._fit_pooling(images, start)
        return self

    def features(self, tiles: np.ndarray) -> np.ndarray:
        return np.hstack([statistics.describe(tiles), self.trunk_.describe(tiles)])

    def read(self, images: Images) -> list[Reading]:
        readings = [self.network_.read(hidden) for hidden in self.hidden(images)]
        if self.noise_weights_ is None:
            return readings
        return [reweighted(reading, self.noise_weights_) for reading in readings]

    def _fit_trunk(self, shards: Sequence["Shard"]) -> Trunk:
        trunk, sizes = Trunk(seed=self.seed), self._head_sizes()
        recipe = trunk.revision(), trunk.get_params(), self.victims, [x.key for x in shards]
        checkpoint = cache.cache_dir("checkpoints") / f"{cache.key(recipe)}.pt"
        return trunk.fit(shards, self._labelled_tiles, sizes, checkpoint)

    def _labelled_tiles(self, shard: "Shard") -> tuple[list[np.ndarray], np.ndarray]:
        examples = shard.examples()
        meanings, levels = [x.meaning for x in examples], [x.compression for x in examples]
        wanted = self._targets(meanings, np.array(levels), TRUNK_DETECTION_WEIGHT)
        return [x.pixels for x in examples], np.hstack([*wanted.values()])

    def _fit_pooling(self, shards: Sequence["Shard"], start: "WideAndDeep | None") -> TilePooling:
        trunk = cache.key(self.revision(), self.trunk_.layers_)
        files = [cache.cache_dir("features") / f"{cache.key(trunk, x.key)}.npz" for x in shards]
        parts = [cache.read(file, _arrays) for file in files]
        missing = [
            (x, file) for x, file, part in zip(shards, files, parts, strict=True) if not part
        ]
        made = iter(progress.track(fan_out(self._describe, missing), "Describing", len(missing)))
        whole = [part or next(made) for part in parts]
        stored = {name: np.concatenate([part.pop(name) for part in whole]) for name in [*whole[0]]}
        wanted = self._targets(
            meanings_of(stored["labels"]), stored["compressions"], DETECTION_WEIGHT
        )
        noises = (stored["noises"][:, None] == [*NOISE_SHARES]) & (
            stored["labels"][:, None] == CLEAN
        )
        wanted["noise"] = np.float32(NOISE_WEIGHT) * noises
        ratios = np.array([*NOISE_SHARES.values()]) / (noises.sum(axis=0) + 1)
        #: How common each kind of benign image is in use, as a share of how common it was here.
        self.noise_weights_: np.ndarray | None = np.minimum(1, ratios / ratios[0])
        network = TilePooling(width=self.width, epochs=self.epochs, seed=self.seed)
        bags = Bags(stored["features"], stored["counts"], stored["uniform"])
        if start is None:
            return network.fit_bags(bags, wanted)
        kept = {q: np.array_equal(start.answers[q], self.answers[q]) for q in wanted}
        return network.fit_bags(bags, wanted, start.network_, kept)

    def _describe(self, job: tuple["Shard", Path]) -> dict[str, np.ndarray]:
        shard, file = job
        examples = shard.examples()
        grids = self.tile_features([example.pixels for example in examples])
        bags = [grid.reshape(-1, grid.shape[-1]) for grid in grids]
        with atomic(file) as draft:
            np.savez(
                draft,
                features=np.concatenate(bags, dtype=np.float16),
                counts=[len(bag) for bag in bags],
                uniform=[
                    len(bag) == 1 or not x.is_local for bag, x in zip(bags, examples, strict=True)
                ],
                labels=[example.meaning.label for example in examples],
                compressions=[example.compression for example in examples],
                noises=[example.noise for example in examples],
            )
        return _arrays(file)

    def _head_sizes(self) -> list[int]:
        return [x.shape[1] for x in self._targets([AttackClass()], np.zeros(1), 1).values()]

    def _targets(
        self, meanings: Sequence[AttackClass], compressions: np.ndarray, detection: float
    ) -> dict[str, np.ndarray]:
        wanted = targets(meanings, self.answers_)
        wanted["attacked"] *= detection
        levels = shared_between(self.answers_["compression"], compressions).astype(np.float32)
        return wanted | {"compression": levels}


def reweighted(reading: Reading, weights: np.ndarray) -> Reading:
    """Return the reading as if each kind of benign image had been `weights` times as common."""
    shift = logsumexp(log_softmax(reading.logits["noise"]), b=weights)
    attacked = reading.logits["attacked"] + np.array([shift, 0])
    return replace(reading, logits=reading.logits | {"attacked": attacked})


def _arrays(file: Path) -> dict[str, np.ndarray]:
    with np.load(file) as stored:
        return dict(stored)
