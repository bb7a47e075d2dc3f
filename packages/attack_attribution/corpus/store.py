"""The corpus on disk: PNG files that carry their own record, and manifests that list them."""

import json
from collections.abc import Iterable, Sequence
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import Any, Self

import numpy as np
from PIL import Image
from PIL.PngImagePlugin import PngInfo

from attack_attribution.classes import CLEAN, AttackClass
from attack_attribution.images.photos import Photo, View
from forensic_core import cache
from forensic_core.errors import UserError, require_version
from forensic_core.files import atomic

FORMAT_VERSION = 1
#: Raise this when the same job would give other pixels, so that stored images are not reused.
RECIPE_VERSION = 1
_RECORD_CHUNK = "telltrace"


@dataclass(frozen=True, kw_only=True, slots=True)
class Record:
    """One line of a manifest. Paths are relative to the manifest's folder."""

    file: str
    #: The file of the clean view that this was made from.
    original: str
    #: The photo's file name, and the digest that identifies it.
    source: str
    photo: str
    view: dict[str, int | None]
    label: str
    victim: str | None = None
    attack: dict[str, Any] | None = None
    seed: int | None = None
    #: The wrong class that the attack moved towards or away from.
    target: int | None = None
    #: The victim's class for the clean view, and for the saved 8-bit image.
    before: int | None = None
    after: int | None = None
    fooled: bool | None = None
    #: Measured on the saved image, in grey levels.
    linf: int = 0
    l2: float = 0.0

    @property
    def meaning(self) -> AttackClass:
        return AttackClass.parse(self.label)

    def attacked(self, file: str, meaning: AttackClass, change: np.ndarray, **fields: Any) -> Self:
        """Return the record of an attack that added `change` to this clean view."""
        return replace(
            self,
            file=file,
            label=meaning.label if change.any() else CLEAN,
            linf=int(np.abs(change).max()),
            l2=float(np.linalg.norm(change)),
            **fields,
        )


def image_file(key: str) -> str:
    return f"images/{key[:2]}/{key}.png"


def view_record(view: View) -> Record:
    """Return the record of a clean view."""
    file = image_file(cache.key(RECIPE_VERSION, view.identity))
    return Record(
        file=file,
        original=file,
        source=view.photo.path.name,
        photo=view.photo.digest,
        view={"size": view.size, "left": view.left, "top": view.top, "resize": view.resize},
        label=CLEAN,
    )


def write_view(folder: Path, view: View, pixels: np.ndarray) -> Record:
    record = view_record(view)
    write_image(folder, pixels.astype(np.uint8), record)
    return record


def write_variables(folder: Path, variables: np.ndarray, record: Record) -> None:
    """Write an attack's unrounded variables beside its image, so that they can be rescaled."""
    with atomic((folder / record.file).with_suffix(".npy")) as draft:
        np.save(draft, variables.astype(np.float16))


def write_image(folder: Path, pixels: np.ndarray, record: Record) -> None:
    """Write a PNG that holds its own record, so that neither is found without the other."""
    chunks = PngInfo()
    chunks.add_text(_RECORD_CHUNK, json.dumps(asdict(record)))
    with atomic(folder / record.file) as draft:
        Image.fromarray(pixels).save(draft, pnginfo=chunks, compress_level=1)


def read_image(path: Path) -> np.ndarray:
    with Image.open(path) as image:
        return np.array(image)


def read_record(path: Path) -> Record:
    with Image.open(path) as image:
        return Record(**json.loads(image.info[_RECORD_CHUNK]))


def write_manifest(path: Path, records: Iterable[Record]) -> None:
    with atomic(path) as draft, draft.open("w", encoding="utf-8") as file:
        print(json.dumps({"format_version": FORMAT_VERSION}), file=file)
        for record in records:
            print(json.dumps(asdict(record)), file=file)


@dataclass(frozen=True)
class Corpus(Sequence[np.ndarray]):
    """A sequence of (size, size, 3) uint8 images, each read from disk when it is asked for."""

    manifest: Path
    records: list[Record]

    @classmethod
    def open(cls, manifest: Path) -> Self:
        try:
            with manifest.open(encoding="utf-8-sig") as file:
                header, *rows = (json.loads(line) for line in file if line.strip())
            require_version(str(manifest), header.get("format_version"), FORMAT_VERSION)
            return cls(manifest, [Record(**row) for row in rows])
        except (OSError, ValueError, TypeError, AttributeError) as error:
            raise UserError(f"{manifest} is not a corpus manifest ({error}).") from error

    @classmethod
    def join(cls, parts: Sequence[Self]) -> Self:
        """Return several corpora of one folder as one, with a manifest of its own."""
        records = [record for part in parts for record in part.records]
        name = cache.key([record.file for record in records])
        manifest = parts[0].manifest.with_name(f"{name}.jsonl")
        write_manifest(manifest, records)
        return cls(manifest, records)

    def __len__(self) -> int:
        return len(self.records)

    def __getitem__(self, index: Any) -> Any:
        if isinstance(index, slice):
            return Corpus(self.manifest, self.records[index])
        return read_image(self.manifest.parent / self.records[index].file)

    def original(self, index: int) -> np.ndarray:
        """Return the clean view that an image was made from."""
        return read_image(self.manifest.parent / self.records[index].original)

    def change(self, index: int) -> np.ndarray:
        """Return an image less its clean view, as int16 grey levels."""
        return self[index].astype(np.int16) - self.original(index)

    def variables(self, index: int) -> np.ndarray:
        """Return the attack's stored variables, or else what it added to the original."""
        record = self.records[index]
        exact = (self.manifest.parent / record.file).with_suffix(".npy")
        if exact.exists():
            return np.load(exact)
        lost = 0.5 if record.attack and record.attack.get("truncate") else 0.0
        return (self[index] + lost - self.original(index)).astype(np.float16)

    def clean_photos(self) -> list[Photo]:
        """Return the clean views that its images were made from."""
        files = dict.fromkeys(record.original for record in self.records)
        return [Photo.at(self.manifest.parent / file) for file in files]

    def where(self, rows: np.ndarray) -> "Corpus":
        """Return the images at these positions, or under this mask."""
        return Corpus(self.manifest, [self.records[row] for row in np.arange(len(self))[rows]])

    def column(self, name: str) -> np.ndarray:
        """Return one field of every record, as (n,) values."""
        return np.array([getattr(record, name) for record in self.records])

    @property
    def labels(self) -> np.ndarray:
        return self.column("label")

    @property
    def fingerprint(self) -> str:
        return cache.key(self.column("file"))

    def without_failures(self) -> "Corpus":
        """Return it without the attacks that changed nothing."""
        kept = [record for record in self.records if record.linf or not record.attack]
        return self if len(kept) == len(self) else Corpus(self.manifest, kept)
