"""Finding the images in folders, archives and arrays, by content. Nothing is unpacked to disk."""

import bz2
import gzip
import hashlib
import io
import lzma
import math
import re
import tarfile
import zipfile
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, replace
from itertools import islice
from pathlib import Path, PurePosixPath
from typing import IO, Any

from attack_attribution.images.reading import arrays, limits, pictures
from attack_attribution.images.reading.arrays import ArrayReader, Block
from attack_attribution.images.reading.frames import Frame
from attack_attribution.images.reading.limits import (
    DEFAULT_OPTIONS,
    ByteBudget,
    MayHoldImages,
    NotAnImage,
    ReadOptions,
    as_user_error,
)
from forensic_core import progress
from forensic_core.errors import UserError
from forensic_core.files import AnyPath, FoundFile, Skipped, as_paths, is_stray, unreachable, walk

START_BYTES = 512
#: A file with one of these suffixes that cannot be read gives an error, and is never skipped.
SUFFIXES = (
    *(".png", ".jpg", ".jpeg", ".jpe", ".jfif", ".webp", ".tif", ".tiff", ".bmp", ".gif", ".heic"),
    *(".heif", ".avif", ".ppm", ".pgm", ".pbm", ".pnm", ".jp2", ".qoi", ".npy"),
)
_OTHER_SUFFIXES = (".npz", ".safetensors", ".pt", ".zip", ".tar", ".tgz", ".tar.gz", ".tga", ".pcx")
_CONTAINERS = re.compile(
    rb"(?P<tar>.{257}ustar)|(?P<npy>\x93NUMPY)|(?P<zip>PK\x03\x04|PK\x05\x06)"
    rb"|(?P<gzip>\x1f\x8b\x08)|(?P<bzip2>BZh\d1AY)|(?P<xz>\xfd7zXZ\0)"
    rb"|(?P<safetensors>...[\0-\x05]\0{4}\{)|(?P<old_torch>\x80.{1,12}l\xfc\x9cF\xf9 j\xa8P\x19)",
    re.DOTALL,
)
_CONVERT, _UNPACK = "which is not read. Save it as PNG.", "which is not read. Unpack it first."
_EXPORT = "which is not opened. Save its images as PNG files or an npy array."
#: The signatures of formats that are not read. A `NotAnImage` in a folder is skipped and counted.
_REFUSALS: dict[bytes, tuple[type[UserError], str]] = {
    rb"\xff\x0a|\0\0\0\x0cJXL ": (UserError, f"a JPEG XL picture, {_CONVERT}"),
    rb"8BPS\0": (UserError, f"a Photoshop picture, {_CONVERT}"),
    rb"v/1\x01": (UserError, f"an OpenEXR picture, {_CONVERT}"),
    rb".{128}DICM": (UserError, f"a DICOM picture, {_CONVERT}"),
    rb"P7\nWIDTH|PF\n\d": (UserError, f"a PAM or PFM picture, {_CONVERT}"),
    rb"7z\xbc\xaf|Rar!\x1a|\x28\xb5\x2f\xfd": (UserError, f"a 7z, RAR or zstd archive, {_UNPACK}"),
    rb"PAR1|\x89HDF|MATLAB 5|%PDF": (
        MayHoldImages,
        f"a Parquet, HDF5, MATLAB or PDF file, {_EXPORT}",
    ),
    rb"....ftyp|\x1aE\xdf\xa3|RIFF....AVI": (MayHoldImages, f"a video, {_EXPORT}"),
    rb"version https://git-lfs": (NotAnImage, "a Git LFS pointer. Fetch it with `git lfs pull`."),
}
_VERSION_CONTROL = {".git", ".hg", ".svn"}
_DECOMPRESSORS: dict[str, Callable[[IO[bytes]], Any]] = {
    "gzip": gzip.open,
    "bzip2": bz2.open,
    "xz": lzma.open,
}


@dataclass(frozen=True)
class Origin:
    """Where an image is from."""

    #: The file, then `#` and a name for each member, then any index: `set.zip#train.npy[3]`.
    path: str
    #: Of the file on disk, and of a picture file that lies inside it.
    sha256: str | None = None
    member_sha256: str | None = None

    @property
    def key(self) -> int:
        """A 64-bit hash that identifies the image."""
        return int.from_bytes(hashlib.blake2b(repr(self).encode(), digest_size=8).digest())

    def __truediv__(self, suffix: str) -> "Origin":
        return Origin(self.path + suffix, self.sha256, self.member_sha256)


@dataclass(frozen=True)
class Part:
    """A picture file or a block of an array, not yet decoded, as it is sent to a worker."""

    origin: Origin
    #: An error stands for an input that cannot be read.
    content: bytes | Block | UserError
    options: ReadOptions = DEFAULT_OPTIONS

    @property
    def size(self) -> int:
        """The size of the content, in bytes."""
        if isinstance(self.content, Block):
            return self.content.values.nbytes
        return len(self.content) if isinstance(self.content, bytes) else 0

    @property
    def count(self) -> int:
        """The number of images. An animation counts as one."""
        return len(self.content.labels) if isinstance(self.content, Block) else 1

    def frames(self) -> Iterator[tuple[Origin, Frame | UserError]]:
        """Yield each decoded image, or the error that decoding it gave."""
        if isinstance(self.content, UserError):
            yield self.origin, self.content
        elif isinstance(self.content, Block):
            likely = self.content.likely_scale
            for label, values in zip(self.content.labels, self.content.values, strict=True):
                try:
                    yield self.origin / label, Frame.of(values, self.options.scale, likely=likely)
                except UserError as error:
                    yield self.origin / label, error
        else:
            try:
                for label, frame in pictures.frames(self.content, self.options):
                    yield self.origin / label, frame
            except Exception as error:
                yield self.origin, as_user_error(error)


def find_parts(
    paths: AnyPath | Iterable[AnyPath], skipped: Skipped, options: ReadOptions = DEFAULT_OPTIONS
) -> Iterator[Part]:
    """Yield the parts of every image at or under `paths`, lazily and in order.

    What cannot be read is a part with an error, as is a path that holds no image. Whatever else is
    passed over is counted in `skipped`.
    """
    for top in as_paths(paths):
        files = walk(top, skipped, _VERSION_CONTROL.__contains__)
        parts = (part for file in files for part in _read_file(file, skipped, options, top))
        kind = "folder" if top.is_dir() else "file"
        yield next(parts, Part(Origin(str(top)), UserError(f"The {kind} holds no images.")))
        yield from parts


def parts_of(data: bytes, options: ReadOptions) -> Iterator[Part]:
    """Yield the parts of a file that is in memory."""
    source = _Source(Origin(""), ByteBudget(len(data)), Skipped(), options)
    return source.read(io.BytesIO(data), named=True)


def find_photos(folder: AnyPath) -> list[Path]:
    """Return the files under a folder that `read_pixels` takes. A note counts the others."""
    skipped, photos = Skipped(), []
    for path, error in walk(folder, skipped):
        kind = "unreadable" if error else _kind_of_file(path)
        if kind == "unreadable":
            skipped.add(path, "that cannot be read")
        elif kind in ("picture", "npy") or path.suffix.lower() in SUFFIXES:
            photos.append(path)
        else:
            skipped.add(path, "not a photo")
    skipped.note()
    return photos


def sample_frames(folder: AnyPath, most: int, options: ReadOptions) -> Iterator[Frame]:
    """Yield at most `most` evenly spaced images of a folder. Unreadable ones are noted."""
    skipped, top = Skipped(), Path(folder)

    def count(file: FoundFile) -> int:
        if file.error or _kind_of_file(file.path) == "picture":
            return 1
        return sum(part.count for part in _read_file(file, skipped, options, top))

    counts = {file: count(file) for file in walk(top, skipped, _VERSION_CONTROL.__contains__)}
    stride, start = max(1, math.ceil(sum(counts.values()) / most)), 0
    for file, total in counts.items():
        first, start = -start % stride, start + total
        for part in _read_file(file, Skipped(), options, top) if first < total else ():
            # The slice of a part that has no chosen image decodes nothing.
            stop = part.count if first < part.count else 0
            for origin, frame in islice(part.frames(), min(first, stop), stop, stride):
                if isinstance(frame, UserError):
                    progress.note(f"{origin.path}: {frame}")
                else:
                    yield frame
            first = (first - part.count) % stride
    skipped.note()


def _kind_of_file(path: Path) -> str | None:
    try:
        with path.open("rb") as file:
            return _kind_of(file.read(START_BYTES))
    except OSError:
        return "unreadable"


def _kind_of(start: bytes) -> str | None:
    """What a file's first bytes show: a name in `_CONTAINERS`, "picture", or None."""
    if match := _CONTAINERS.match(start):
        return match.lastgroup
    return "picture" if pictures.format_of(start) else None


def _refusal(start: bytes) -> UserError:
    """Why a file of no kind that is read is refused."""
    if re.match(rb"\x80[\x02-\x05]", start):
        return limits.pickled()
    for signature, (error, what) in _REFUSALS.items():
        if re.match(signature, start, re.DOTALL):
            return error(f"This is {what}")
    return NotAnImage("This is not a picture, an array or an archive of a kind that is read.")


def _read_file(
    found: FoundFile, skipped: Skipped, options: ReadOptions, top: Path
) -> Iterator[Part]:
    path, error = found
    origin = Origin(str(path))
    try:
        if not error:
            with path.open("rb") as file:
                # A video is large, and is not worth a digest.
                if _kind_of(file.peek(START_BYTES)):
                    origin = Origin(str(path), hashlib.file_digest(file, "sha256").hexdigest())
                    file.seek(0)
                source = _Source(origin, ByteBudget(path.stat().st_size), skipped, options, path)
                yield from source.read(file, named=path == top)
    except OSError as failure:
        error = unreachable(path, failure)
    if error:
        yield Part(origin, UserError(error))


@dataclass(frozen=True)
class _Source:
    """A file, or a member of one."""

    origin: Origin
    budget: ByteBudget
    skipped: Skipped
    options: ReadOptions
    #: Set where this is a whole file on disk, which can be read in any order.
    file: Path | None = None
    depth: int = 0

    def read(self, stream: Any, named: bool = False) -> Iterator[Part]:
        """Yield its parts. `named` says that the user gave this file, and not its folder."""
        return self._catching(self._read(stream), named)

    def _catching(self, parts: Iterator[Part], named: bool = False) -> Iterator[Part]:
        """Turn an exception into an error part or a skip, so that other inputs are still read."""
        try:
            yield from parts
        except Exception as error:
            if self.budget.is_spent and self.depth:
                raise  # it is said once, of the whole file
            lone_array = self.file and self.file.suffix == ".npy"
            expected = named or (lone_array and isinstance(error, MayHoldImages))
            if isinstance(error, NotAnImage) and not expected:
                self.skipped.add(self.origin.path, error.skip_reason)
            else:
                yield Part(self.origin, limits.as_user_error(error))

    def _member(self, name: str) -> "_Source":
        if self.depth >= limits.MAX_DEPTH:
            raise UserError(f"Archives are nested past the limit of {self.depth}. Unpack some.")
        origin = self.origin / (name and f"#{name}")
        return replace(self, origin=origin, file=None, depth=self.depth + 1)

    def _read(self, stream: Any) -> Iterator[Part]:
        # Going back in a compressed stream starts it again, so look ahead instead.
        stream = stream if self.file else io.BufferedReader(stream)
        match kind := _kind_of(start := stream.peek(START_BYTES)):
            case "picture":
                yield self._picture(self.budget.read_whole(stream))
            case "npy":
                yield from self._blocks(arrays.from_npy(stream, self.budget))
            case "safetensors":
                yield from self._tensors(arrays.from_safetensors(stream, self.budget))
            case "old_torch":
                yield from self._tensors(arrays.from_torch(self._held(stream), self.budget))
            case "zip":
                yield from self._zip(stream if self.file else self._held(stream))
            case "tar":
                yield from self._tar(stream)
            case str() if kind in _DECOMPRESSORS:
                yield from self._member("")._read(_DECOMPRESSORS[kind](stream))
            case _:
                name = PurePosixPath(self.origin.path.rpartition("#")[2]).name.lower()
                expected = name.endswith(SUFFIXES + _OTHER_SUFFIXES) and not is_stray(name)
                raise UserError(str(_refusal(start))) if expected else _refusal(start)

    def _held(self, stream: IO[bytes]) -> IO[bytes]:
        return io.BytesIO(self.budget.read_whole(stream))

    def _picture(self, data: bytes) -> Part:
        digest = hashlib.sha256(data).hexdigest() if self.depth else None
        return Part(replace(self.origin, member_sha256=digest), data, self.options)

    def _blocks(self, tensor: ArrayReader) -> Iterator[Part]:
        for block in tensor.blocks(self.options.max_pixels, among_others=self.depth > 0):
            yield Part(self.origin, block, self.options)

    def _tensors(self, found: Iterable[tuple[str, ArrayReader]]) -> Iterator[Part]:
        for name, tensor in found:
            member = self._member(name) if name else self
            yield from member._catching(member._blocks(tensor))

    def _zip(self, stream: IO[bytes]) -> Iterator[Part]:
        with zipfile.ZipFile(stream) as archive:
            entries = [entry for entry in archive.infolist() if not entry.is_dir()]
            self.budget.spend(size := sum(entry.file_size for entry in entries))
            if any(entry.filename.endswith("/data.pkl") for entry in entries[:1]):
                packed = any(entry.compress_type != zipfile.ZIP_STORED for entry in entries)
                if packed:
                    limits.check_held(size)
                stream.seek(0)
                file = self.file if self.file and not packed else stream
                yield from self._tensors(arrays.from_torch(file, self.budget))
                return
            for entry in entries:
                member = self._member(entry.filename)
                yield from member._catching(member._unzip(archive, entry))

    def _unzip(self, archive: zipfile.ZipFile, entry: zipfile.ZipInfo) -> Iterator[Part]:
        if entry.flag_bits & 1:
            raise UserError("It is locked with a password. Unpack it first.")
        with archive.open(entry) as stream:
            yield from self._read(stream)

    def _tar(self, stream: IO[bytes]) -> Iterator[Part]:
        with tarfile.open(fileobj=stream, mode="r:") as archive:
            while entry := archive.next():
                archive.members.clear()  # type: ignore[attr-defined]  # or it keeps every entry
                self.budget.spend(tarfile.BLOCKSIZE + entry.size)
                member = self._member(entry.name)
                if entry.isfile():
                    yield from member.read(archive.extractfile(entry))
                elif not entry.isdir():
                    self.skipped.add(member.origin.path, "not a regular file")
            # tarfile takes a damaged or cut header for the end, which should be blocks of zeros.
            cut = stream.tell() < archive.offset + tarfile.BLOCKSIZE
            if cut or stream.read(tarfile.RECORDSIZE).strip(b"\0"):
                raise tarfile.ReadError("it breaks off after its last readable member")
