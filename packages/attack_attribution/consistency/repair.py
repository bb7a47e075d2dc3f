"""A purified copy of an attacked image, chosen so that the model's answer comes back."""

from collections.abc import Iterator
from dataclasses import dataclass
from io import BytesIO
from typing import TYPE_CHECKING

import numpy as np
from PIL import Image

from attack_attribution.consistency import edits
from attack_attribution.consistency.response import Response, output_on
from attack_attribution.images.reading import read_image, to_bytes

if TYPE_CHECKING:
    from attack_attribution.consistency.model import ProtectedModel

#: The formats, by Pillow's names, that a copy can be written in.
FORMATS = ("PNG", "JPEG", "WEBP", "TIFF", "BMP", "GIF", "PPM", "AVIF", "JPEG2000", "QOI")
#: An image is purified at no more than this shorter side, and then enlarged to its own size.
LARGEST_SIDE = 1024


@dataclass(frozen=True)
class Repair:
    """A purified copy, without metadata or transparency.

    Attributes:
        data: The bytes of its file.
        recovered: Whether the model gives that file the restored class in place of the attacked
            one or, for an encoder, an embedding nearer to the edited copies' than to the attacked
            one. It is None without a model.
        prediction: A classifier's class for that file.
    """

    data: bytes
    recovered: bool | None = None
    prediction: int | None = None


def purify(pixels: np.ndarray, format: str) -> Repair:
    """Return a copy under the default edit, for an image that was flagged without a model."""
    return Repair(_encoded(pixels, edits.DEFAULT_PURIFIER, LARGEST_SIDE, format))


def repair(model: "ProtectedModel", pixels: np.ndarray, response: Response, format: str) -> Repair:
    """Return the mildest copy that restores the model's answer, or else the default edit's.

    The model is asked about each file as it is read back. No copy is optimised towards a class.
    """
    size = model.preprocessing.size or (edits.USUAL_SIDE,)
    # An attack that survives the model's resize lies at the model's resolution.
    coarse = round(min(size) / model.preprocessing.crop_share)
    unrecoverable = not response.is_embedding and response.restored == response.prediction
    for edit, side in [] if unrecoverable else _candidates(min(pixels.shape[:2]), coarse):
        if (found := _tried(model, response, _encoded(pixels, edit, side, format))).recovered:
            return found
    return _tried(model, response, _encoded(pixels, edits.DEFAULT_PURIFIER, coarse, format))


def _candidates(own_side: int, coarse: int) -> Iterator[tuple[edits.Edit, int]]:
    if own_side > coarse:
        yield from ((edit, LARGEST_SIDE) for edit in edits.PURIFIERS if edit.zoom == 1)
    yield from ((edit, coarse) for edit in edits.PURIFIERS)


def _tried(model: "ProtectedModel", response: Response, data: bytes) -> Repair:
    """The repair for an encoded copy, with the model's answer on it."""
    output = output_on(model, model.receive(read_image(data)))
    if response.is_embedding:
        ends = response.copies.mean(axis=0), response.output
        to_copies, to_attacked = (np.linalg.norm(output - end) for end in ends)
        return Repair(data, bool(to_copies < to_attacked / 2))
    prediction = int(output.argmax())
    return Repair(data, prediction == response.restored != response.prediction, prediction)


def _encoded(pixels: np.ndarray, edit: edits.Edit, side: int, format: str) -> bytes:
    whole = Image.fromarray(to_bytes(pixels))
    factor = min(1, side / min(whole.size))
    reduced = whole.resize((round(factor * whole.width), round(factor * whole.height)))
    purified = Image.fromarray(edit(np.asarray(reduced))).resize(whole.size)
    purified.save(file := BytesIO(), format, **({"quality": 95} if format != "TIFF" else {}))
    return file.getvalue()
