import contextlib
import io
import struct
import zlib

import imagecodecs
import numpy as np
import pillow_heif
import pytest
import tifffile
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image, ImageOps

from attack_attribution.images.reading import limits, read_image, read_images, read_pixels
from forensic_core.errors import UserError

RGB = np.random.default_rng(0).integers(256, size=(10, 12, 3), dtype=np.uint8)
GREY = RGB[..., 0]
same = np.testing.assert_array_equal


def saved(picture, format, **options):
    buffer = io.BytesIO()
    picture = picture if isinstance(picture, Image.Image) else Image.fromarray(picture)
    picture.save(buffer, format, **options)
    return buffer.getvalue()


def tiff(values, **options):
    buffer = io.BytesIO()
    tifffile.imwrite(buffer, values, **options)
    return buffer.getvalue()


@pytest.mark.parametrize("format", ["PNG", "TIFF", "BMP", "WEBP", "PPM", "QOI", "JPEG2000"])
@pytest.mark.parametrize("mode", ["RGB", "RGBA"])
def test_lossless_containers_give_the_same_pixels_under_any_name(tmp_path, format, mode):
    data = saved(Image.fromarray(RGB).convert(mode), format, lossless=True)
    (tmp_path / "upload.npy").write_bytes(data)
    same(read_pixels(tmp_path / "upload.npy"), RGB)


def test_the_formats_of_phones():
    smooth = np.array(Image.fromarray(RGB[:2, :2]).resize((64, 48)))
    heic = io.BytesIO()
    pillow_heif.from_pillow(Image.fromarray(smooth)).save(heic, quality=-1, chroma=444)
    for data in (heic, saved(smooth, "AVIF", quality=100, subsampling="4:4:4")):
        np.testing.assert_allclose(read_image(data), smooth, atol=3)


def test_cmyk_and_palette():
    picture, indexed = Image.fromarray(RGB), Image.fromarray(RGB).quantize()
    same(read_image(saved(picture.convert("CMYK"), "TIFF")), RGB)
    for format in ("PNG", "GIF", "TIFF"):
        same(read_image(saved(indexed, format)), indexed.convert("RGB"))
    red = read_image(saved(Image.new("CMYK", (8, 8), (0, 255, 255, 0)), "JPEG"))
    np.testing.assert_allclose(red[0, 0], [255, 0, 0], atol=2)


@pytest.mark.parametrize("pixels", [RGB, RGB // 5, RGB // 20])
@pytest.mark.parametrize("factor", [1, 4, 16, 64, 256, 257])
def test_deep_pictures(pixels, factor):
    deep = pixels * np.uint16(factor)
    planar = {"photometric": "rgb", "planarconfig": "separate"}
    for data in (
        imagecodecs.png_encode(deep),
        imagecodecs.jpeg2k_encode(deep),
        tiff(deep, compression="lzw"),
        tiff(deep.transpose(2, 0, 1), **planar),
        b"P6 12 10 65535\n" + deep.astype(">u2").tobytes(),
    ):
        same(read_image(data), pixels)
    same(read_image(Image.open(io.BytesIO(imagecodecs.png_encode(deep)))), pixels)
    same(read_image(saved(deep[..., 0], "PNG"))[..., 2], pixels[..., 0])


@pytest.mark.parametrize("white", [np.uint8(255), np.uint16(65535)])
def test_a_tiff_in_which_zero_is_white(white):
    data = tiff(white - GREY * (white // 255), photometric="miniswhite")
    same(read_image(data)[..., 0], GREY)


def test_floating_point_tiff():
    same(read_image(tiff(RGB / 255, photometric="rgb")), RGB)
    same(read_image(saved(GREY / np.float32(255), "TIFF")), np.dstack([GREY] * 3))


@pytest.mark.parametrize("format", ["PNG", "TIFF", "WEBP"])
@pytest.mark.parametrize("orientation", range(1, 9))
def test_exif_rotation_is_applied(format, orientation):
    exif = Image.Exif()
    exif[0x0112] = orientation
    expected = ImageOps.exif_transpose(Image.open(io.BytesIO(saved(RGB, "PNG", exif=exif))))
    same(read_image(saved(RGB, format, exif=exif, lossless=True)), expected)


@pytest.mark.parametrize("at", [33, -12])
def test_bad_metadata_does_not_hide_the_pixels(at):
    for format in ("PNG", "WEBP"):
        same(read_image(saved(RGB, format, exif=b"Exif\0\0junkjunk", lossless=True)), RGB)
    body = b"zTXtkey\0\0" + zlib.compress(bytes(2**21))  # more text than Pillow takes
    chunk = struct.pack(">I", len(body) - 4) + body + struct.pack(">I", zlib.crc32(body))
    whole = saved(RGB, "PNG")
    same(read_image(whole[:at] + chunk + whole[at:]), RGB)


def test_a_broken_colour_profile_does_not_hide_a_jpeg():
    whole = saved(RGB, "JPEG")
    same(read_image(whole[:2] + b"\xff\xe2\0\x0eICC_PROFILE\0" + whole[2:]), read_image(whole))


@pytest.mark.parametrize("format", ["TIFF", "PNG", "WEBP", "GIF"])
def test_later_frames_are_not_passed_over(format):
    later = Image.fromarray(255 - RGB)
    data = saved(RGB, format, save_all=True, append_images=[later], lossless=True)
    for source in (data, Image.open(io.BytesIO(data))):
        same(list(read_images(source)), [RGB, 255 - RGB])
    with pytest.raises(UserError, match="several frames"):
        read_image(data)


@pytest.mark.parametrize("format", ["PNG", "TIFF", "BMP"])
def test_an_oversized_file_is_refused_before_it_is_decoded(monkeypatch, format):
    monkeypatch.setattr(limits, "MOST_PIXELS", 100)
    with pytest.raises(UserError, match="past the limit"):
        read_image(saved(RGB, format)[:-100])


FORMATS = st.sampled_from(["PNG", "JPEG", "WEBP", "TIFF", "BMP", "GIF", "PPM"])


@given(FORMATS, st.integers(0, 200), st.binary(max_size=8), st.booleans())
def test_damage_gives_pixels_or_a_user_error(format, at, junk, truncated):
    whole = saved(RGB, format)
    with contextlib.suppress(UserError):
        pixels = read_image(whole[:at] + junk + (b"" if truncated else whole[at + len(junk) :]))
        assert (pixels.dtype, pixels.shape[2]) == (np.uint8, 3)
