"""Reading arrays in memory and in npy, safetensors and PyTorch files, a block of images at a time.

An array does not say which axes are its images, rows and channels, so `find_layout` infers them.
"""

import json
import math
import pickle
from collections.abc import Callable, Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from itertools import product
from pathlib import Path
from typing import IO, Any

import numpy as np

from attack_attribution.images.reading import limits
from attack_attribution.images.reading.limits import ByteBudget, MayHoldImages, NotAnImage
from attack_attribution.images.reading.scales import Scale, find_scale
from forensic_core.errors import UserError

#: The layout is inferred from this many values at the start of an array.
HEAD_VALUES = 2**19
BLOCK_IMAGES, BLOCK_VALUES = 64, 2**19

_BFLOAT16 = np.dtype("V2")
_SAFETENSORS_TYPES = {"BOOL": np.dtype(bool), "BF16": _BFLOAT16} | {
    f"{kind}{8 * size}": np.dtype(f"<{kind.lower()}{size}")
    for kind, sizes in {"F": (2, 4, 8), "I": (1, 2, 4, 8), "U": (1, 2, 4, 8)}.items()
    for size in sizes
}
#: Each list in a PyTorch file costs this much of the budget, since lists can form cycles.
_ITEM_BYTES = 1024

CHANNELS = (1, 2, 3, 4)
#: The length of a row that may be a flattened colour image, as in CIFAR, and that image's side.
FLAT_SIDES = {3 * side**2: side for side in (32, 64, 96, 128, 224, 256)}
#: Anything narrower is more likely a network's kernels, or a list of boxes, than a batch of images.
MIN_SIDE = 20
#: Thresholds on the ratio of two mean differences, below which values count as neighbours.
ALIKE, VERY_ALIKE = 0.9, 0.7


@dataclass(frozen=True)
class Block:
    """Some images of one array, as (n, H, W, C) values of its own type."""

    values: np.ndarray
    labels: list[str]
    #: The scale of the array's first block. One image may be too bright or dark to show it.
    likely_scale: Scale | None


@dataclass(frozen=True)
class ArrayReader:
    """An array whose values are read in order, a part at a time."""

    shape: tuple[int, ...]
    #: Returns the next `count` values, flattened.
    read: Callable[[int], np.ndarray]

    def blocks(self, max_pixels: int, among_others: bool = False) -> Iterator[Block]:
        """Yield its images in blocks. `among_others` is as for `find_layout`."""
        held = self.read(min(math.prod(self.shape), HEAD_VALUES))
        layout = find_layout(self.shape, held, among_others)
        limits.check_size(layout.sides, max_pixels)
        count, size = math.prod(layout.batch), math.prod(layout.image)
        scale = None
        step = max(1, min(BLOCK_IMAGES, BLOCK_VALUES // size))
        for start in range(0, count, step):
            numbers = range(start, min(start + step, count))
            wanted = len(numbers) * size
            if len(held) < wanted:
                held = np.concatenate([held, self.read(wanted - len(held))])
            values, held = layout.arrange(held[:wanted]), held[wanted:]
            if not start and count > 1 and values.dtype != np.uint8:
                with suppress(UserError):  # each image then gets an error of its own
                    scale = find_scale(values[..., :3] if values.shape[3] > 2 else values[..., :1])
            yield Block(values, list(map(layout.label, numbers)), scale)


def from_memory(array: Any) -> ArrayReader:
    """Return a reader of a NumPy array, a tensor of any library on any device, or nested lists."""
    if type(array).__module__.startswith("eagerpy"):  # what Foolbox hands back
        array = array.raw
    if not hasattr(array, "detach"):
        array = _to_numpy(array)
    flat, position = array.reshape(-1), 0

    def read(count: int) -> np.ndarray:
        nonlocal position
        position += count
        return _to_numpy(flat[position - count : position])

    return ArrayReader(tuple(array.shape), read)


def _to_numpy(array: Any) -> np.ndarray:
    if "bfloat16" in str(getattr(array, "dtype", "")):
        array = array.float() if hasattr(array, "detach") else np.asarray(array).astype(np.float32)
    return array.numpy(force=True) if hasattr(array, "detach") else np.asarray(array)


def from_npy(stream: IO[bytes], budget: ByteBudget) -> ArrayReader:
    """Return a reader of an npy file, of which only the header has been read."""
    npy = np.lib.format
    is_old = npy.read_magic(stream) == (1, 0)
    read_header = npy.read_array_header_1_0 if is_old else npy.read_array_header_2_0
    shape, fortran, dtype = read_header(stream)
    if dtype.hasobject:
        raise limits.pickled()
    if min(shape, default=0) < 0:
        raise ValueError("a negative size")
    budget.spend(size := math.prod(shape) * dtype.itemsize)
    if not fortran:
        return ArrayReader(shape, partial(_read_values, stream, dtype))
    limits.check_held(size)
    return from_memory(_read_values(stream, dtype, math.prod(shape)).reshape(shape, order="F"))


def from_safetensors(stream: IO[bytes], budget: ByteBudget) -> Iterator[tuple[str, ArrayReader]]:
    """Yield the name and a reader of each tensor. The safetensors library takes no stream."""
    length = int.from_bytes(stream.read(8), "little")
    header = json.loads(stream.read(length))
    if "telltrace" in (header.pop("__metadata__", None) or {}):
        raise NotAnImage("This is a model file, though its weights have the shapes of images.")
    for name, entry in sorted(header.items(), key=lambda item: item[1]["data_offsets"]):
        start, end = entry["data_offsets"]
        budget.spend(max(end - start, math.prod(entry["shape"])))
        stream.seek(8 + length + start)
        yield name, ArrayReader(tuple(entry["shape"]), partial(_read_named, stream, entry["dtype"]))


def _read_named(stream: IO[bytes], type_name: str, count: int) -> np.ndarray:
    if type_name not in _SAFETENSORS_TYPES:
        raise MayHoldImages(f"An array of {type_name} is not read. Save it as float32.")
    return _read_values(stream, _SAFETENSORS_TYPES[type_name], count)


def _read_values(stream: IO[bytes], dtype: np.dtype, count: int) -> np.ndarray:
    data = stream.read(count * dtype.itemsize)
    if len(data) < count * dtype.itemsize:
        raise EOFError("it ends early")
    if dtype == _BFLOAT16:  # the upper half of a float32
        return (np.frombuffer(data, "<u2").astype(np.uint32) << 16).view(np.float32)
    return np.frombuffer(data, dtype)


def from_torch(file: Path | IO[bytes], budget: ByteBudget) -> Iterator[tuple[str, ArrayReader]]:
    """Yield the name and a reader of each tensor, however deep in lists and dictionaries."""
    import torch

    try:
        with limits.without_warnings():
            whole = torch.load(file, "cpu", weights_only=True, mmap=isinstance(file, Path))
    except pickle.UnpicklingError as error:
        raise UserError(str(limits.pickled())) from error

    def search(item: object, keys: tuple[object, ...]) -> Iterator[tuple[str, ArrayReader]]:
        if isinstance(item, torch.Tensor):
            budget.spend(item.numel() * item.element_size())
            yield "/".join(map(str, keys)), from_memory(item.to_dense())
        elif isinstance(item, Mapping | list | tuple):
            budget.spend(_ITEM_BYTES + len(item))
            for key, inner in item.items() if isinstance(item, Mapping) else enumerate(item):
                yield from search(inner, (*keys, key))

    return search(whole, ())


@dataclass(frozen=True)
class ArrayLayout:
    """How images are stored in an array."""

    #: The axes that count images, and those of one image as it is stored.
    batch: tuple[int, ...]
    image: tuple[int, int, int]
    channels_first: bool = False

    @property
    def sides(self) -> tuple[int, ...]:
        return self.image[1:] if self.channels_first else self.image[:2]

    def arrange(self, values: np.ndarray) -> np.ndarray:
        """Return the flat values of whole images as (n, H, W, C)."""
        images = values.reshape(-1, *self.image)
        return images.transpose(0, 2, 3, 1) if self.channels_first else images

    def label(self, number: int) -> str:
        """Return the index of an image as the user would write it, such as `[2,0]`."""
        if math.prod(self.batch) == 1:
            return ""
        return f"[{','.join(map(str, np.unravel_index(number, self.batch)))}]"


def find_layout(shape: tuple[int, ...], head: np.ndarray, among_others: bool) -> ArrayLayout:
    """Return the layout of an array of this shape, whose first values, flattened, are `head`.

    An array `among_others` in one file may hold labels or weights, so it must look like images.
    """
    if head.dtype.kind not in "biuf":
        refusal = MayHoldImages if head.itemsize > 3 * MIN_SIDE**2 else NotAnImage
        raise refusal(f"An array of {head.dtype} is not an image. Give integers or floats.")
    layout = _by_shape(shape, head, among_others) if head.size else None
    if layout is None or (among_others and not _is_plausible(layout, shape, head)):
        raise (MayHoldImages if _has_room_for_an_image(shape) else NotAnImage)(
            f"An array of shape {shape} is not an image. Give (H, W), (H, W, C) or (C, H, W), "
            "or a batch of those."
        )
    if math.prod(layout.batch) > limits.MAX_IMAGES:
        raise UserError(f"The array is past the limit of {limits.MAX_IMAGES:,} images. Split it.")
    return layout


def _has_room_for_an_image(shape: tuple[int, ...]) -> bool:
    """Whether an array has two long axes, or one as long as a flattened square colour image."""
    long = [length for length in shape if length >= MIN_SIDE]
    return len(long) > 1 or any(
        length == 3 * max(math.isqrt(length // 3), MIN_SIDE) ** 2 for length in long
    )


def _by_shape(shape: tuple[int, ...], head: np.ndarray, among_others: bool) -> ArrayLayout | None:
    match shape:
        case (length,) if length in FLAT_SIDES and not among_others:
            return _flat_rows(1, length, head)
        case (rows, length):
            flat = (_flat_rows if length in FLAT_SIDES else _other_flat_rows)(rows, length, head)
            return flat or ArrayLayout((), (rows, length, 1))
        case (*batch, height, width, channels) if channels in CHANNELS:
            return ArrayLayout(tuple(batch), (height, width, channels))
        case (count, height, width) if count not in (1, 3) and min(height, width) >= MIN_SIDE:
            if count in CHANNELS or count == height != width:
                raise UserError(
                    f"An array of shape {shape} is ambiguous: it may be {count} grey images, or "
                    "one image of several channels. Save a batch as (N, H, W, 1), and one image "
                    "as (H, W, 3)."
                )
            return ArrayLayout((count,), (height, width, 1))
        case (*batch, channels, height, width) if channels in CHANNELS:
            return ArrayLayout(tuple(batch), (channels, height, width), channels_first=True)
    return None


def _flat_rows(count: int, length: int, head: np.ndarray) -> ArrayLayout | None:
    """Rows that are each an image, or None for one grey picture that happens to be as wide.

    In a flattened image, values one line apart are more alike than those half a line apart.
    """
    side, rows = FLAT_SIDES[length], _rows(head, length)
    planar, mixed = (_line_ratio(rows, line) for line in (side, 3 * side))
    if min(planar, mixed) >= ALIKE and count >= side:
        unrelated = max(ALIKE * _difference(rows.T, side), np.abs(rows).mean() / 4)
        if _difference(rows, 1) <= unrelated:
            return None
    if mixed < min(planar, ALIKE):
        return ArrayLayout((count,), (side, side, 3))
    return ArrayLayout((count,), (3, side, side), channels_first=True)


def _other_flat_rows(count: int, length: int, head: np.ndarray) -> ArrayLayout | None:
    """As `_flat_rows`, for other lengths, such as MNIST's. These need firmer evidence."""
    rows = _rows(head, length)
    # In a picture, neighbouring rows are about as alike as neighbouring columns.
    if len(rows) < 2 or length < MIN_SIDE**2 or _difference(rows, 1) < _difference(rows.T, 3):
        return None
    for extra, channels in product((0, 1), (3, 1)):
        side = math.isqrt(length // channels)
        if channels * side**2 + extra != length:
            continue
        planar, mixed = (_line_ratio(rows, line) for line in (side, channels * side))
        if min(planar, mixed) < VERY_ALIKE:
            if extra:
                raise UserError(
                    f"Each row of {length} values seems to hold a label beside an image. "
                    "Save the images without it."
                )
            if mixed <= planar:
                return ArrayLayout((count,), (side, side, channels))
            return ArrayLayout((count,), (channels, side, side), channels_first=True)
    return None


def _line_ratio(rows: np.ndarray, line: int) -> float:
    """How much values one line apart differ, against those half a line apart."""
    return _difference(rows.T, line) / _difference(rows.T, line // 2)


def _is_plausible(layout: ArrayLayout, shape: tuple[int, ...], head: np.ndarray) -> bool:
    if min(layout.sides) < MIN_SIDE:
        return head.dtype == np.uint8 and len(shape) > 2
    if head.dtype == np.uint8 or len(shape) > 2:
        return True
    columns = _rows(head, shape[1]).T
    return _difference(columns, 3) < ALIKE * _difference(columns, MIN_SIDE - 2)


def _rows(head: np.ndarray, length: int) -> np.ndarray:
    length = min(length, len(head))
    return np.nan_to_num(head[: len(head) // length * length].reshape(-1, length).astype(float))


def _difference(values: np.ndarray, lag: int) -> float:
    """The mean difference between values so far apart along the first axis. It is never zero."""
    return float(np.abs(values[lag:] - values[:-lag]).mean()) + 1e-12
