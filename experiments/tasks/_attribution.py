"""The base classes of the image tasks that attack photos with a grid of settings."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Annotated, Any, ClassVar, Literal

from pydantic import Field, PositiveInt

from attack_attribution import corpus, protocols, recipe, victims
from attack_attribution.attacks import Attack
from attack_attribution.corpus import Corpus
from attack_attribution.detector import Detector
from attack_attribution.detectors import DETECTORS, residual
from attack_attribution.images import photos
from attack_attribution.images.photos import Photo, View
from experiments.cell import Data, Task
from forensic_core import cache, catalogue, progress
from forensic_core.errors import UserError
from forensic_core.estimator import added_setting

SAMPLES = "samples"


def photos_of(data: Data) -> list[Photo]:
    """Return the photos of a named set or of a folder."""
    if data == Data(SAMPLES):
        return photos.samples()
    return photos.find(data.path or catalogue.locate(data.name))


def held_out_photos(data: Data) -> list[Photo]:
    """All photos of a set or, if the shipped scanner learned from it, those kept for testing."""
    shares = None if data.path else recipe.PHOTO_SETS.get(data.name)
    source = sorted(photos_of(data), key=lambda photo: photo.digest)
    return photos.split(source, *shares).test if shares else source


def views_of(sources: Sequence[Photo], size: int, count: int | None) -> list[View]:
    """Return `count` views of `size` px, or one of each photo, with a note if there are fewer."""
    found = photos.tiles(sources, size, count)
    if count and len(found) < count:
        progress.note(f"{len(sources)} photos give {len(found)} views of {size} px, not {count}.")
    return found


def attacked_corpus(jobs: Sequence[corpus.Job]) -> Corpus:
    """Return the images of the distinct jobs, without the attacks that changed no pixel."""
    images = corpus.generate(list(dict.fromkeys(jobs)))
    victims.unload()  # they take gigabytes, and training comes next
    if not images.column("linf").any():
        raise UserError("The attacks left the images unchanged. Give them a larger epsilon.")
    return images.without_failures()


@dataclass(kw_only=True)
class GridTask(Task):
    """A task that runs each attack of a grid on each victim.

    Settings:
        attacks: Rows as in `protocols.TABLE_1`, which is the default.
        corpus_seed: Seeds the attacks. It is apart from `seed`, so that detectors share a corpus.
    """

    fans_out: ClassVar[bool] = True

    protocol: Literal["released", "described"] = "released"
    victims: Annotated[list[str], Field(min_length=1)] = field(
        default_factory=lambda: [*protocols.VICTIMS]
    )
    attacks: Annotated[list[dict[str, Any]], Field(min_length=1)] | None = None
    corpus_seed: int = 0

    def fingerprint(self, data: Data) -> str:
        identities = [victims.identity(name) for name in self.victims]
        return cache.key(self.photos_fingerprint(data), identities)

    def photos_fingerprint(self, data: Data) -> str:
        """Return a digest of a set's photos."""
        if data == Data(SAMPLES):
            return cache.key([photo.digest for photo in photos.samples()])
        return super().fingerprint(data)

    def grid(self, *, trained_only: bool = False) -> list[Attack]:
        """Return the grid's attacks, under the task's protocol."""
        rows = self.attacks or protocols.TABLE_1
        return protocols.grid(self.protocol, rows, trained_only=trained_only)

    def jobs(self, views: Sequence[View], *, trained_only: bool = False) -> list[corpus.Job]:
        """Return the jobs for each view, clean and under each attack on each victim."""
        attacks = self.grid(trained_only=trained_only)
        return corpus.every_attack(views, self.victims, attacks, self.corpus_seed)


@dataclass(kw_only=True)
class TrainingTask(GridTask):
    """A task that trains a detector on the grid.

    Settings:
        train_views: Images of each class, for training and validation. None takes one a photo.
        train_size: Their side, in pixels.
        most_photos: A limit on the photos to learn from, attacked or not.
    """

    models = DETECTORS

    train_views: PositiveInt | None = None
    train_size: int = photos.PAPER_SIZE
    most_photos: Annotated[int | None, Field(gt=0)] = added_setting(None, before=None)

    def training_corpus(self, detector: Detector, split: photos.Split) -> Corpus:
        """Return the attacked views and, for a detector that `transplants`, spare clean ones."""
        if not self.grid(trained_only=True):
            raise UserError("Every row of task.attacks has `trained: false`. Train on one or more.")
        sources = (split.train + split.validation)[: self.most_photos]
        attacked = views_of(sources, self.train_size, self.train_views)
        spare_photos = split.train[: self.most_photos]
        hosts = list(dict.fromkeys([*spare_photos, *(view.photo for view in attacked)]))
        # Spare views must give tiles of the same size, or the size would tell them from attacks.
        size = photos.PAPER_SIZE if self.train_size >= residual.TILE else self.train_size
        spare = photos.tiles(hosts, size) if detector.transplants else []
        return attacked_corpus([*self.jobs(attacked, trained_only=True), *map(corpus.Job, spare)])
