"""What a file is, by its first bytes, and what to say of one that is not read."""

import re
from pathlib import PurePosixPath

from attack_attribution.images.reading import pictures
from attack_attribution.images.reading.limits import NotAnImage, Pickled, Unopened
from forensic_core.errors import UserError
from forensic_core.files import is_stray

START_BYTES = 512
#: A file that is named as a picture or an array, and is none, is damaged: it is never just counted.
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
#: What is known and not read. A `NotAnImage` is only counted where it lies among other files.
_REFUSALS: dict[bytes, tuple[type[UserError], str]] = {
    rb"\xff\x0a|\0\0\0\x0cJXL ": (UserError, f"a JPEG XL picture, {_CONVERT}"),
    rb"8BPS\0": (UserError, f"a Photoshop picture, {_CONVERT}"),
    rb"v/1\x01": (UserError, f"an OpenEXR picture, {_CONVERT}"),
    rb".{128}DICM": (UserError, f"a DICOM picture, {_CONVERT}"),
    rb"P7\nWIDTH|PF\n\d": (UserError, f"a PAM or PFM picture, {_CONVERT}"),
    rb"7z\xbc\xaf|Rar!\x1a|\x28\xb5\x2f\xfd": (UserError, f"a 7z, RAR or zstd archive, {_UNPACK}"),
    rb"PAR1|\x89HDF|MATLAB 5|%PDF": (Unopened, f"a Parquet, HDF5, MATLAB or PDF file, {_EXPORT}"),
    rb"....ftyp|\x1aE\xdf\xa3|RIFF....AVI": (Unopened, f"a video, {_EXPORT}"),
    rb"version https://git-lfs": (NotAnImage, "a Git LFS pointer. Fetch it with `git lfs pull`."),
}


def kind_of(start: bytes) -> str | None:
    """A name in `_CONTAINERS`, or "picture", or None for what is not read."""
    if match := _CONTAINERS.match(start):
        return match.lastgroup
    return "picture" if pictures.format_of(start) else None


def refusal(start: bytes, path: str) -> UserError:
    """Why a file of no `kind_of` is not read."""
    reason, name = _reason(start), PurePosixPath(path).name.lower()
    expected = name.endswith(SUFFIXES + _OTHER_SUFFIXES) and not is_stray(name)
    return UserError(str(reason)) if expected else reason


def _reason(start: bytes) -> UserError:
    if re.match(rb"\x80[\x02-\x05]", start):
        return Pickled()
    for signature, (error, what) in _REFUSALS.items():
        if re.match(signature, start, re.DOTALL):
            return error(f"This is {what}")
    return NotAnImage("This is not a picture, an array or an archive of a kind that is read.")
