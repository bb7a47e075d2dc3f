"""A piece of the input that is still to be decoded, and can be sent to a worker."""

import hashlib
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from attack_attribution.images.reading import pictures
from attack_attribution.images.reading.levels import to_levels
from attack_attribution.images.reading.limits import as_user_error
from attack_attribution.images.reading.tensors import Block
from forensic_core.errors import UserError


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
        """64 bits that tell this image from any other."""
        return int.from_bytes(hashlib.blake2b(repr(self).encode(), digest_size=8).digest())

    def __truediv__(self, suffix: str) -> "Origin":
        return Origin(self.path + suffix, self.sha256, self.member_sha256)


@dataclass(frozen=True)
class Part:
    origin: Origin
    #: A picture file, some images of an array, or why there is nothing to decode.
    content: bytes | Block | UserError

    @property
    def size(self) -> int:
        """In bytes."""
        if isinstance(self.content, Block):
            return self.content.values.nbytes
        return len(self.content) if isinstance(self.content, bytes) else 0

    @property
    def count(self) -> int:
        """Of images, if a picture has one frame."""
        return len(self.content.labels) if isinstance(self.content, Block) else 1

    def images(self) -> Iterator[tuple[Origin, np.ndarray | UserError]]:
        """The pixels of each image, or why it has none."""
        if isinstance(self.content, UserError):
            yield self.origin, self.content
            return
        labelled: Iterator[tuple[str, np.ndarray]]
        if isinstance(self.content, Block):
            labelled = zip(self.content.labels, self.content.values, strict=True)
            span = self.content.span
        else:
            labelled, span = pictures.frames(self.content), None
        try:
            for label, values in labelled:
                try:
                    yield self.origin / label, to_levels(values, span)
                except UserError as error:
                    yield self.origin / label, error
        except Exception as error:
            yield self.origin, as_user_error(error)
