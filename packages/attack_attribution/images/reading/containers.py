"""The images in folders, archives and arrays, told by content. Nothing is unpacked to disk."""

import bz2
import gzip
import hashlib
import io
import lzma
import tarfile
import zipfile
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, replace
from pathlib import Path
from typing import IO, Any

from attack_attribution.images.reading import kinds, limits, tensors
from attack_attribution.images.reading.limits import Allowance, NotAnImage
from attack_attribution.images.reading.parts import Origin, Part
from attack_attribution.images.reading.tensors import Tensor
from forensic_core.errors import UserError
from forensic_core.files import AnyPath, Skipped, as_paths, unreachable, walk

_VERSION_CONTROL = {".git", ".hg", ".svn"}
_DECOMPRESSORS: dict[str, Callable[[IO[bytes]], Any]] = {
    "gzip": gzip.open,
    "bzip2": bz2.open,
    "xz": lzma.open,
}


def find_parts(paths: AnyPath | Iterable[AnyPath], skipped: Skipped) -> Iterator[Part]:
    """The parts of every image at or under `paths`, lazily and in order.

    What cannot be read is a part with an error, as is a path that holds no image. Whatever else is
    passed over is counted in `skipped`.
    """
    for top in as_paths(paths):
        parts = (
            part
            for path, error in walk(top, skipped, _VERSION_CONTROL.__contains__)
            for part in _read_file(path, error, skipped, named=path == top)
        )
        kind = "folder" if top.is_dir() else "file"
        yield next(parts, Part(Origin(str(top)), UserError(f"The {kind} holds no images.")))
        yield from parts


def parts_of(data: bytes) -> Iterator[Part]:
    """The parts of a file that is in memory."""
    return _Source(Origin(""), Allowance(len(data)), Skipped()).read(io.BytesIO(data), named=True)


def find_photos(folder: AnyPath) -> list[Path]:
    """The files under a folder that `read_pixels` takes, in order. The rest are counted aloud."""
    skipped, photos = Skipped(), []
    for path, error in walk(folder, skipped):
        try:
            if error:
                skipped.add(path, "that cannot be read")
                continue
            with path.open("rb") as file:
                kind = kinds.kind_of(file.read(kinds.START_BYTES))
            if kind in ("picture", "npy") or path.suffix.lower() in kinds.SUFFIXES:
                photos.append(path)
            else:
                skipped.add(path, "not a photo")
        except OSError:
            skipped.add(path, "that cannot be read")
    skipped.note()
    return photos


def _read_file(path: Path, error: str | None, skipped: Skipped, named: bool) -> Iterator[Part]:
    origin = Origin(str(path))
    try:
        if not error:
            with path.open("rb") as file:
                # A video is large, and is not worth a digest.
                if kinds.kind_of(file.peek(kinds.START_BYTES)):
                    origin = Origin(str(path), hashlib.file_digest(file, "sha256").hexdigest())
                    file.seek(0)
                source = _Source(origin, Allowance(path.stat().st_size), skipped, path)
                yield from source.read(file, named)
    except OSError as failure:
        error = unreachable(path, failure)
    if error:
        yield Part(origin, UserError(error))


@dataclass(frozen=True)
class _Source:
    """A file, or a member of one."""

    origin: Origin
    allowance: Allowance
    skipped: Skipped
    #: Set where this is a whole file on disk, which can be read in any order.
    file: Path | None = None
    depth: int = 0

    def read(self, stream: Any, named: bool = False) -> Iterator[Part]:
        return self._accounting(self._read(stream), named)

    def _accounting(self, parts: Iterator[Part], named: bool = False) -> Iterator[Part]:
        """Turn a failure into a part or a count, so that the rest go on."""
        try:
            yield from parts
        except Exception as error:
            if self.allowance.is_spent and self.depth:
                raise  # it is said once, of the whole file
            if isinstance(error, NotAnImage) and not named:
                self.skipped.add(self.origin.path, error.counted_as)
            else:
                yield Part(self.origin, limits.as_user_error(error))

    def _member(self, name: str) -> "_Source":
        if self.depth >= limits.MOST_DEPTH:
            raise UserError(f"Archives are nested past the limit of {self.depth}. Unpack some.")
        origin = self.origin / (name and f"#{name}")
        return _Source(origin, self.allowance, self.skipped, None, self.depth + 1)

    def _read(self, stream: Any) -> Iterator[Part]:
        # Going back in a compressed stream starts it again, so look ahead instead.
        stream = stream if self.file else io.BufferedReader(stream)
        match kind := kinds.kind_of(start := stream.peek(kinds.START_BYTES)):
            case "picture":
                yield self._picture(self.allowance.read_whole(stream))
            case "npy":
                yield from self._blocks(tensors.from_npy(stream, self.allowance))
            case "safetensors":
                yield from self._tensors(tensors.from_safetensors(stream, self.allowance))
            case "old_torch":
                yield from self._tensors(tensors.from_torch(self._held(stream), self.allowance))
            case "zip":
                yield from self._zip(stream if self.file else self._held(stream))
            case "tar":
                yield from self._tar(stream)
            case str() if kind in _DECOMPRESSORS:
                yield from self._member("")._read(_DECOMPRESSORS[kind](stream))
            case _:
                raise kinds.refusal(start, self.origin.path.rpartition("#")[2])

    def _held(self, stream: IO[bytes]) -> IO[bytes]:
        return io.BytesIO(self.allowance.read_whole(stream))

    def _picture(self, data: bytes) -> Part:
        digest = hashlib.sha256(data).hexdigest() if self.depth else None
        return Part(replace(self.origin, member_sha256=digest), data)

    def _blocks(self, tensor: Tensor) -> Iterator[Part]:
        for block in tensor.blocks(among_others=self.depth > 0):
            yield Part(self.origin, block)

    def _tensors(self, found: Iterable[tuple[str, Tensor]]) -> Iterator[Part]:
        for name, tensor in found:
            member = self._member(name) if name else self
            yield from member._accounting(member._blocks(tensor))

    def _zip(self, stream: IO[bytes]) -> Iterator[Part]:
        with zipfile.ZipFile(stream) as archive:
            entries = [entry for entry in archive.infolist() if not entry.is_dir()]
            self.allowance.spend(size := sum(entry.file_size for entry in entries))
            if any(entry.filename.endswith("/data.pkl") for entry in entries[:1]):
                packed = any(entry.compress_type != zipfile.ZIP_STORED for entry in entries)
                if packed:
                    limits.check_held(size)
                stream.seek(0)
                file = self.file if self.file and not packed else stream
                yield from self._tensors(tensors.from_torch(file, self.allowance))
                return
            for entry in entries:
                member = self._member(entry.filename)
                yield from member._accounting(member._unzip(archive, entry))

    def _unzip(self, archive: zipfile.ZipFile, entry: zipfile.ZipInfo) -> Iterator[Part]:
        if entry.flag_bits & 1:
            raise UserError("It is locked with a password. Unpack it first.")
        with archive.open(entry) as stream:
            yield from self._read(stream)

    def _tar(self, stream: IO[bytes]) -> Iterator[Part]:
        with tarfile.open(fileobj=stream, mode="r:") as archive:
            while entry := archive.next():
                archive.members.clear()  # type: ignore[attr-defined]  # or it keeps every entry
                self.allowance.spend(tarfile.BLOCKSIZE + entry.size)
                member = self._member(entry.name)
                if entry.isfile():
                    yield from member.read(archive.extractfile(entry))
                elif not entry.isdir():
                    self.skipped.add(member.origin.path, "not a regular file")
            # tarfile takes a damaged or cut header for the end, which should be blocks of zeros.
            cut = stream.tell() < archive.offset + tarfile.BLOCKSIZE
            if cut or stream.read(tarfile.RECORDSIZE).strip(b"\0"):
                raise tarfile.ReadError("it breaks off after its last readable member")
