"""A frozen 3 x 3 convolution and its ReLU by Winograd's F(4, 3), on the CPU.

Each 4 x 4 tile of output costs 36 multiplications a pair of channels instead of 144 (Lavin and
Gray, 2016). Numba transforms the tiles, and the products are one batched matrix multiplication.

The gradient is a convolution with mirrored, transposed filters. Transformed filters are four times
the size of the weights, so the backward pass shares them, and mirrors each tile instead.
"""

import math
from typing import Any

import numba
import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, nn

Floats = NDArray[np.float32]

TILES_AT_ONCE = 150  # enough rows for a fast product, few enough to stay in the cache
TIE_TOLERANCE = 1e-4  # of a pixel's mean activation
_FILTER_TRANSFORM = torch.tensor(
    [[6, 0, 0], [-4, -4, -4], [-4, 4, -4], [1, 2, 4], [1, -2, 4], [0, 0, 24]], dtype=torch.float64
).div(24)
_ZERO, _TWO, _FOUR, _EIGHT = (np.float32(value) for value in (0, 2, 4, 8))

_kernel = numba.njit(cache=True, nogil=True, fastmath={"contract", "nnan", "nsz"})
_inlined = numba.njit(inline="always")


@_inlined
def _runs(at: int, length: int, count: int, mirrored: bool) -> tuple[np.uint64, np.uint64]:
    """The start of the first of `count` adjacent runs, and the step to the next, modulo 2**64."""
    start, step = (at + (count - 1) * length, -length) if mirrored else (at, length)
    return np.uint64(start), np.uint64(step)


@_inlined
def _transform_input_axis(
    source: Floats, at: int, target: Floats, to: int, stride: int, length: int, mirrored: bool
) -> None:
    """The input transform along one axis: six runs of `length` floats give six, `stride` apart."""
    a, step = _runs(at, length, 6, mirrored)
    n, t, s = np.uint64(length), np.uint64(to), np.uint64(stride)
    b, c = a + step, a + step + step
    d, e = c + step, c + step + step
    f = e + step
    for i in range(n):
        target[t + i] = _FOUR * (source[a + i] - source[c + i]) + (source[e + i] - source[c + i])
    t += s
    for i in range(n):
        even, odd = source[e + i] - _FOUR * source[c + i], source[d + i] - _FOUR * source[b + i]
        target[t + i], target[t + s + i] = even + odd, even - odd
    t += s + s
    for i in range(n):
        even, odd = source[e + i] - source[c + i], _TWO * (source[d + i] - source[b + i])
        target[t + i], target[t + s + i] = even + odd, even - odd
    t += s + s
    for i in range(n):
        target[t + i] = _FOUR * (source[b + i] - source[d + i]) + (source[f + i] - source[d + i])


@_inlined
def _transform_output_axis(
    source: Floats, at: int, stride: int, target: Floats, to: int, length: int, mirrored: bool
) -> None:
    """The output transform along one axis: six runs, `stride` apart, give four of `length`."""
    t, step = _runs(to, length, 4, mirrored)
    a, s, n = np.uint64(at), np.uint64(stride), np.uint64(length)
    b, c = a + s, a + s + s
    d, e = c + s, c + s + s
    f = e + s
    for i in range(n):
        near, far = source[b + i] + source[c + i], source[d + i] + source[e + i]
        target[t + i], target[t + step + step + i] = source[a + i] + near + far, near + _FOUR * far
    t += step
    for i in range(n):
        near, far = source[b + i] - source[c + i], source[d + i] - source[e + i]
        target[t + i] = near + _TWO * far
        target[t + step + step + i] = near + _EIGHT * far + source[f + i]


@_inlined
def _corner(tile: int, height: int, width: int) -> tuple[int, int, int]:
    """The image, top row and left column of an output tile."""
    across, down = (width + 3) // 4, (height + 3) // 4
    return tile // (across * down), tile // across % down * 4, tile % across * 4


@_kernel
def _transform_inputs(images: Floats, gate: Floats | None, first: int, tiles: Floats) -> None:
    """Fill `tiles` (36, T, C) from `images` (N, H, W, C), starting at tile number `first`.

    In the backward pass, `gate` is the ReLU's output, and pixels count only where it is above 0.
    """
    backward = gate is not None
    _, height, width, channels = images.shape
    plane, row = tiles.shape[1] * channels, 6 * channels
    patch, half = np.empty(6 * row, np.float32), np.empty(6 * row, np.float32)
    pixels, out = images.reshape(-1), tiles.reshape(-1)
    if gate is not None:
        gates = gate.reshape(-1)
    for tile in range(tiles.shape[1]):
        image, top, left = _corner(first + tile, height, width)
        if top == 0 or left == 0 or top + 5 > height or left + 5 > width:
            patch.fill(0)
        start, stop = max(left - 1, 0), min(left + 5, width)
        for y in range(max(top - 1, 0), min(top + 5, height)):
            at = np.uint64(((image * height + y) * width + start) * channels)
            to = np.uint64((y - top + 1) * row + (start - left + 1) * channels)
            for i in range(np.uint64((stop - start) * channels)):
                value = pixels[at + i]
                if gate is not None:
                    value = value if gates[at + i] > 0 else _ZERO
                patch[to + i] = value
        _transform_input_axis(patch, 0, half, 0, row, row, backward)
        for y in range(6):
            _transform_input_axis(
                half, y * row, out, 6 * y * plane + tile * channels, plane, channels, backward
            )


@_kernel
def _transform_outputs(tiles: Floats, bias: Floats | None, first: int, images: Floats) -> None:
    """Write `tiles` (36, T, C) into `images` (N, H, W, C), starting at tile number `first`.

    The forward pass adds a `bias`, and applies the ReLU.
    """
    backward = bias is None
    _, height, width, channels = images.shape
    plane, row = tiles.shape[1] * channels, 4 * channels
    half, patch = np.empty(6 * row, np.float32), np.empty(4 * row, np.float32)
    products, out = tiles.reshape(-1), images.reshape(-1)
    if bias is not None:
        biases = np.concatenate((bias, bias, bias, bias))
    for tile in range(tiles.shape[1]):
        image, top, left = _corner(first + tile, height, width)
        for y in range(6):
            _transform_output_axis(
                products, 6 * y * plane + tile * channels, plane, half, y * row, channels, backward
            )
        _transform_output_axis(half, 0, row, patch, 0, row, backward)
        for y in range(min(4, height - top)):
            at = np.uint64(y * row)
            to = np.uint64(((image * height + top + y) * width + left) * channels)
            for i in range(np.uint64(min(4, width - left) * channels)):
                value = patch[at + i]
                if bias is not None:
                    value = max(value + biases[i], _ZERO)
                out[to + i] = value


@_kernel
def _restore_ties(images: Floats, tolerance: float) -> None:
    """In each 2 x 2 window, make equal the pixels that differ in every channel by rounding alone.

    A direct convolution of a flat region gives exact ties, and max pooling sends the gradient to
    the first of them. Rounding here depends on the place in the tile, and would pick another.
    """
    count, height, width, channels = images.shape
    for image, row, column in np.ndindex(count, height // 2, width // 2):
        top, left = 2 * row, 2 * column
        total = _ZERO
        for channel in range(channels):
            total += images[image, top, left, channel]
        limit = tolerance * total / channels
        for earlier, later in ((0, 1), (0, 2), (1, 2), (0, 3), (1, 3), (2, 3)):
            first = images[image, top + earlier // 2, left + earlier % 2]
            second = images[image, top + later // 2, left + later % 2]
            for channel in range(channels):
                if abs(first[channel] - second[channel]) > limit:
                    break
            else:
                second[:] = first


def _pixels_first(images: Tensor) -> Floats:
    return images.detach().permute(0, 2, 3, 1).contiguous().numpy()


def _convolve(images: Tensor, filters: Tensor, bias: Floats | None, gate: Floats | None) -> Tensor:
    pixels = _pixels_first(images)
    count, height, width, _ = pixels.shape
    _, inputs, outputs = filters.shape
    result = np.empty((count, height, width, outputs), np.float32)
    total = count * math.ceil(height / 4) * math.ceil(width / 4)
    at_once = math.ceil(total / math.ceil(total / TILES_AT_ONCE))
    before, after = (torch.empty(36 * at_once * size) for size in (inputs, outputs))
    for first in range(0, total, at_once):
        size = min(at_once, total - first)
        tiles = before[: 36 * size * inputs].view(36, size, inputs)
        products = after[: 36 * size * outputs].view(36, size, outputs)
        _transform_inputs(pixels, gate, first, tiles.numpy())
        torch.bmm(tiles, filters, out=products)
        _transform_outputs(products.numpy(), bias, first, result)
    return torch.from_numpy(result).permute(0, 3, 1, 2)


def _transform_filters(weight: Tensor) -> Tensor:
    """(outputs, inputs, 3, 3) to (36, inputs, outputs)."""
    both_axes = torch.kron(_FILTER_TRANSFORM, _FILTER_TRANSFORM)
    taps = weight.detach().permute(2, 3, 1, 0)
    return (both_axes @ taps.reshape(9, -1).double()).float().view(36, *taps.shape[2:])


class _ConvReLU(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, images: Tensor, layer: "WinogradConvReLU") -> Tensor:
        output = _convolve(images, layer.filters, layer.bias, None)
        if layer.pooled:
            _restore_ties(_pixels_first(output), TIE_TOLERANCE)
        ctx.filters = layer.filters
        ctx.save_for_backward(output)
        return output

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor, None]:
        (output,) = ctx.saved_tensors
        return _convolve(gradient, ctx.filters.mT, None, _pixels_first(output)), None


class WinogradConvReLU(nn.Module):
    """`relu(conv(x))` for a convolution that `suits`, differentiable in `x` alone."""

    def __init__(self, conv: nn.Conv2d, *, pooled: bool = False) -> None:
        """`pooled` says that 2 x 2 max pooling follows."""
        super().__init__()
        self.direct, self.pooled = conv, pooled
        self.filters = _transform_filters(conv.weight)
        bias = torch.zeros(conv.out_channels) if conv.bias is None else conv.bias
        self.bias = bias.detach().numpy()

    @staticmethod
    def suits(layer: nn.Module) -> bool:
        """Whether `layer` is a plain 3 x 3 convolution, wide enough to repay the transforms."""
        return (
            type(layer) is nn.Conv2d
            and layer.kernel_size == (3, 3)
            and layer.stride == layer.padding == layer.dilation == (1, 1)
            and layer.padding_mode == "zeros"
            and layer.groups == 1
            and min(layer.in_channels, layer.out_channels) >= 32
        )

    def forward(self, images: Tensor) -> Tensor:
        if torch.is_autocast_enabled("cpu"):  # matrix units in bfloat16 are quicker still
            return self.direct(images).relu_()
        return _ConvReLU.apply(images, self)
