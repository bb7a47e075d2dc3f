import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays

from attack_attribution import front_ends

images = arrays(np.uint8, st.tuples(st.integers(1, 7), st.integers(1, 7), st.just(3)))


@given(images)
def test_cooccurrence_counts_every_pair(pixels):
    pixels = pixels[::-1]  # not contiguous
    expected = np.zeros((6, 256, 256), int)
    for (y, x, channel), value in np.ndenumerate(pixels):
        if y + 1 < pixels.shape[0]:
            expected[channel, value, pixels[y + 1, x, channel]] += 1
        if x + 1 < pixels.shape[1]:
            expected[channel + 3, value, pixels[y, x + 1, channel]] += 1
    assert np.array_equal(front_ends.cooccurrence(pixels), expected)


@pytest.mark.parametrize("pixels", [np.zeros((4, 4, 3)), np.zeros((4, 4), np.uint8)])
def test_cooccurrence_refuses_what_it_would_count_out_of_bounds(pixels):
    with pytest.raises(ValueError, match="uint8"):
        front_ends.cooccurrence(pixels)


@given(images)
def test_the_laplacian_is_equation_1(pixels):
    planes = pixels.transpose(2, 0, 1).astype(int)
    padded = np.pad(planes, [(0, 0), (1, 1), (1, 1)], "symmetric")
    windows = np.lib.stride_tricks.sliding_window_view(padded, (3, 3), axis=(1, 2))
    expected = windows.sum(axis=(3, 4)) - 9 * planes
    assert np.array_equal(front_ends.laplacian(pixels), expected)
    assert np.array_equal(front_ends.wrapped_laplacian(pixels), -expected % 256)
