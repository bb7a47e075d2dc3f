import contextlib
import io

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image

from attack_attribution.images import reading
from attack_attribution.images.reading import from_array, read_pixels
from forensic_core.errors import UserError

RGB = np.random.default_rng(0).integers(256, size=(10, 12, 3), dtype=np.uint8)
GREY = RGB[..., 0]


def read_back(tmp_path, picture, name, **options):
    picture.save(tmp_path / name, **options)
    return read_pixels(tmp_path / name)


@pytest.mark.parametrize("name", ["a.png", "a.TIFF", "a.bmp", "a.webp"])
@pytest.mark.parametrize("mode", ["RGB", "RGBA"])
def test_lossless_containers_give_the_same_pixels(tmp_path, name, mode):
    found = read_back(tmp_path, Image.fromarray(RGB).convert(mode), name, lossless=True)
    np.testing.assert_array_equal(found, RGB)


def test_cmyk_and_palette(tmp_path):
    picture = Image.fromarray(RGB)
    np.testing.assert_array_equal(read_back(tmp_path, picture.convert("CMYK"), "a.tif"), RGB)
    indexed = picture.quantize()
    np.testing.assert_array_equal(read_back(tmp_path, indexed, "a.png"), indexed.convert("RGB"))
    red = read_back(tmp_path, Image.new("CMYK", (8, 8), (0, 255, 255, 0)), "a.jpg")
    np.testing.assert_allclose(red[0, 0], [255, 0, 0], atol=2)


@pytest.mark.parametrize(
    ("values", "name"),
    [(GREY, "a.png"), (GREY * np.uint16(257), "a.png"), (GREY / np.float32(255), "a.tif")],
)
def test_grey_of_any_depth_is_not_clipped(tmp_path, values, name):
    found = read_back(tmp_path, Image.fromarray(values), name)
    np.testing.assert_array_equal(found, np.dstack([GREY] * 3))


@pytest.mark.parametrize("name", ["a.png", "a.tif", "a.webp"])
def test_exif_rotation_is_applied(tmp_path, name):
    exif = Image.Exif()
    exif[0x0112] = 6
    found = read_back(tmp_path, Image.fromarray(np.rot90(RGB)), name, exif=exif, lossless=True)
    np.testing.assert_array_equal(found, RGB)


@pytest.mark.parametrize(
    "array",
    [
        RGB.astype(np.int64),
        RGB.astype(np.float32),
        RGB / 255,
        (RGB / 255).astype(np.float16),
        (RGB * np.uint16(257)).astype(">u2"),
        RGB.transpose(2, 0, 1)[None] / 255,
        np.asfortranarray(RGB),
        np.dstack([RGB, GREY]),
    ],
)
def test_arrays_as_people_save_them(tmp_path, array):
    np.save(tmp_path / "a.npy", array)
    np.testing.assert_array_equal(read_pixels(tmp_path / "a.npy"), RGB)


@pytest.mark.parametrize(
    ("array", "cause"),
    [
        ((RGB - 120.0) / 58, "normalisation"),
        (RGB / 127.5 - 1, "normalisation"),
        (RGB * np.nan, "no range of pixels"),
        (np.stack([RGB, RGB]), "not one image"),
        (np.zeros((0, 5, 3)), "not one image"),
        (RGB.astype(str), "integers or floats"),
    ],
)
def test_arrays_that_are_no_image(array, cause):
    with pytest.raises(UserError, match=cause):
        from_array(array)


def test_pickles_are_never_loaded(tmp_path):
    np.save(tmp_path / "a.npy", np.array([{}], dtype=object))
    with pytest.raises(UserError, match="cannot be read"):
        read_pixels(tmp_path / "a.npy")


def test_later_frames_are_not_passed_over(tmp_path):
    first, second = Image.fromarray(RGB), Image.fromarray(255 - RGB)
    with pytest.raises(UserError, match="several frames"):
        read_back(tmp_path, first, "a.tif", save_all=True, append_images=[second])


def test_an_oversized_file_is_refused_before_it_is_decoded(tmp_path, monkeypatch):
    Image.fromarray(RGB).save(tmp_path / "a.png")
    (tmp_path / "a.png").write_bytes((tmp_path / "a.png").read_bytes()[:60])
    monkeypatch.setattr(reading, "MOST_PIXELS", 100)
    with pytest.raises(UserError, match="past the limit"):
        read_pixels(tmp_path / "a.png")


@given(st.sampled_from(reading.FORMATS), st.integers(0, 200), st.binary(max_size=8), st.booleans())
def test_damage_gives_pixels_or_a_user_error(tmp_path, format, at, junk, truncated):
    buffer = io.BytesIO()
    Image.fromarray(RGB).save(buffer, format)
    whole = buffer.getvalue()
    (tmp_path / "a").write_bytes(
        whole[:at] + junk + (b"" if truncated else whole[at + len(junk) :])
    )
    with contextlib.suppress(UserError):
        pixels = read_pixels(tmp_path / "a")
        assert (pixels.dtype, pixels.shape[2]) == (np.uint8, 3)
