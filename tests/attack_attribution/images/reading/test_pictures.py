import contextlib
import io
import struct
import tracemalloc
import zlib

import imagecodecs
import numpy as np
import pillow_heif
import pytest
import tifffile
from hypothesis import given
from hypothesis import strategies as st
from image_files import encoded, turned
from PIL import Image, ImageCms, ImageOps

from attack_attribution.images.reading import (
    ReadOptions,
    read_frame,
    read_image,
    read_images,
    read_pixels,
)
from forensic_core.errors import UserError

RGB = np.random.default_rng(0).integers(256, size=(10, 12, 3), dtype=np.uint8)
GREY = RGB[..., 0]
SRGB = ImageCms.ImageCmsProfile(ImageCms.createProfile("sRGB")).tobytes()
SWAPPED = SRGB.replace(b"rXYZ", b"....").replace(b"bXYZ", b"rXYZ").replace(b"....", b"bXYZ")
same = np.testing.assert_array_equal


def readings(data):
    return dict(read_frame(data).readings())


def tiff(values, **options):
    buffer = io.BytesIO()
    tifffile.imwrite(buffer, values, **options)
    return buffer.getvalue()


@pytest.mark.parametrize("format", ["PNG", "TIFF", "BMP", "WEBP", "PPM", "QOI", "JPEG2000"])
@pytest.mark.parametrize("mode", ["RGB", "RGBA"])
def test_lossless_containers_give_the_same_pixels_under_any_name(tmp_path, format, mode):
    data = encoded(Image.fromarray(RGB).convert(mode), format, lossless=True)
    (tmp_path / "upload.npy").write_bytes(data)
    same(read_pixels(tmp_path / "upload.npy"), RGB)


def test_the_formats_of_phones():
    smooth = np.array(Image.fromarray(RGB[:2, :2]).resize((64, 48)))
    heic = io.BytesIO()
    pillow_heif.from_pillow(Image.fromarray(smooth)).save(heic, quality=-1, chroma=444)
    for data in (heic, encoded(smooth, "AVIF", quality=100, subsampling="4:4:4")):
        np.testing.assert_allclose(read_image(data), smooth, atol=3)


def test_cmyk_and_palette():
    picture, indexed = Image.fromarray(RGB), Image.fromarray(RGB).quantize()
    for format in ("TIFF", "JPEG2000"):
        same(read_image(encoded(picture.convert("CMYK"), format)), RGB)
    for format in ("PNG", "GIF", "TIFF"):
        same(read_image(encoded(indexed, format)), indexed.convert("RGB"))
    red = read_image(encoded(Image.new("CMYK", (8, 8), (0, 255, 255, 0)), "JPEG"))
    np.testing.assert_allclose(red[0, 0], [255, 0, 0], atol=2)


def deep_files(deep):
    yield imagecodecs.png_encode(deep)
    yield imagecodecs.jpeg2k_encode(deep, bitspersample=16)
    yield tiff(deep, compression="lzw")
    yield tiff(deep.transpose(2, 0, 1), photometric="rgb", planarconfig="separate")


@pytest.mark.parametrize("pixels", [RGB, RGB // 20])
def test_a_16_bit_picture_is_as_bright_as_it_says(pixels):
    deep = pixels * np.uint16(256) + RGB[::-1]
    for data in deep_files(deep):
        same(read_image(data), pixels)
    same(read_image(Image.open(io.BytesIO(imagecodecs.png_encode(deep)))), pixels)
    same(read_image(Image.fromarray(deep[..., 0]))[..., 2], pixels[..., 0])


@pytest.mark.parametrize("factor", [1, 4, 16, 64])
def test_fewer_bits_than_declared_are_another_reading_and_can_be_stated(factor):
    for data in deep_files(RGB * np.uint16(factor)):
        same(readings(data)["stretched",], RGB)
        same(read_image(data, ReadOptions(scale=f"0..{255 * factor}")), RGB)


@pytest.mark.parametrize("white", [15, 255, 1000, 4095, 65535])
@pytest.mark.parametrize(("magic", "pixels"), [(6, RGB // 40 * 17), (5, GREY // 40 * 17)])
def test_a_ppm_is_scaled_by_its_maximum(white, magic, pixels):
    values = np.round(pixels / 255 * white).astype(">u2" if white > 255 else "u1")
    plain = b"P%d 12 10 %d\n" % (magic - 3, white) + " ".join(map(str, values.flat)).encode()
    for data in (b"P%d 12 10 %d\n" % (magic, white) + values.tobytes(), plain):
        same(read_image(data), np.broadcast_to(np.atleast_3d(pixels), RGB.shape))


def test_jpeg_2000_declares_its_depth():
    same(
        read_image(imagecodecs.jpeg2k_encode(RGB // 20 * np.uint16(16), bitspersample=12)),
        RGB // 20,
    )


@pytest.mark.parametrize("white", [np.uint8(255), np.uint16(65535)])
def test_a_tiff_in_which_zero_is_white(white):
    data = tiff(white - GREY * (white // 255), photometric="miniswhite")
    same(read_image(data)[..., 0], GREY)


def test_floating_point_tiff():
    same(read_image(tiff(RGB / 255, photometric="rgb")), RGB)
    same(read_image(encoded(GREY / np.float32(255), "TIFF")), np.dstack([GREY] * 3))


@pytest.mark.parametrize("format", ["PNG", "TIFF", "WEBP"])
@pytest.mark.parametrize("orientation", range(1, 9))
def test_exif_rotation_is_applied(format, orientation):
    exif = turned(orientation)
    expected = ImageOps.exif_transpose(Image.open(io.BytesIO(encoded(RGB, "PNG", exif=exif))))
    same(read_image(encoded(RGB, format, exif=exif, lossless=True)), expected)


@pytest.mark.parametrize("at", [33, -12])
def test_bad_metadata_does_not_hide_the_pixels(at):
    for format in ("PNG", "WEBP"):
        same(read_image(encoded(RGB, format, exif=b"Exif\0\0junkjunk", lossless=True)), RGB)
    body = b"zTXtkey\0\0" + zlib.compress(bytes(2**21))  # more text than Pillow takes
    chunk = struct.pack(">I", len(body) - 4) + body + struct.pack(">I", zlib.crc32(body))
    whole = encoded(RGB, "PNG")
    same(read_image(whole[:at] + chunk + whole[at:]), RGB)


def test_a_broken_colour_profile_does_not_hide_a_jpeg():
    whole = encoded(RGB, "JPEG")
    same(read_image(whole[:2] + b"\xff\xe2\0\x0eICC_PROFILE\0" + whole[2:]), read_image(whole))


@pytest.mark.parametrize("format", ["TIFF", "PNG", "WEBP", "GIF"])
def test_later_frames_are_not_passed_over(format):
    later = Image.fromarray(255 - RGB)
    data = encoded(RGB, format, save_all=True, append_images=[later], lossless=True)
    for source in (data, Image.open(io.BytesIO(data))):
        same(list(read_images(source)), [RGB, 255 - RGB])
    with pytest.raises(UserError, match="several frames"):
        read_image(data)


STACK = np.stack([GREY, GREY // 2, GREY // 3, GREY // 4])


@pytest.mark.parametrize("options", [{"imagej": True}, {"photometric": "minisblack"}])
@pytest.mark.parametrize("truncate", [False, True])
def test_a_stack_gives_every_page_or_an_error(options, truncate):
    whole = tiff(STACK, truncate=truncate, **options)  # with `truncate`, only one page is listed
    same(np.array(list(read_images(whole)))[..., 0], STACK)
    with pytest.raises(UserError, match="damaged"):
        list(read_images(whole[: whole.index(STACK[2].tobytes())]))


@pytest.mark.parametrize("format", ["TIFF", "PNG", "WEBP"])  # a GIF states no number of frames
def test_an_animation_that_is_cut_anywhere_never_passes_for_a_shorter_one(format):
    first, *later = map(Image.fromarray, STACK[:3, :2, :2])
    whole = encoded(first, format, save_all=True, append_images=later)
    for length in range(len(whole)):
        with contextlib.suppress(UserError):
            assert len(list(read_images(whole[:length]))) == 3


@pytest.mark.parametrize("format", ["PNG", "JPEG", "TIFF", "BMP", "GIF", "ICO"])
def test_an_oversized_file_is_refused_before_it_is_decoded(format):
    whole = encoded(np.tile(RGB, (4, 4, 1)), format)
    for source in (whole[:-100], RGB, Image.fromarray(RGB)):
        with pytest.raises(UserError, match="past the limit"):
            read_image(source, ReadOptions(max_pixels=119))


def test_a_large_picture_is_held_once():
    picture = Image.fromarray(GREY > 127).resize((3000, 2000))
    data = encoded(picture, "PNG")
    tracemalloc.start()
    pixels = read_image(data)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert np.array_equal(pixels[..., 1] > 0, picture)
    assert peak < 1.7 * pixels.nbytes


@pytest.mark.parametrize(
    ("data", "others"),
    [
        (encoded(RGB, "JPEG"), []),
        (encoded(RGB, "TIFF"), []),
        (encoded(Image.fromarray(RGB).convert("RGBA"), "PNG"), []),
        (encoded(RGB, "PNG", icc_profile=SRGB), []),
        (encoded(RGB, "PNG", icc_profile=b"junk"), []),
        (encoded(RGB, "PNG", icc_profile=SWAPPED), ["colour profile"]),
        (encoded(RGB, "JPEG", exif=turned()), ["rotated"]),
        (encoded(RGB, "TIFF", exif=turned()), ["exact"]),
        (encoded(GREY * np.uint16(257), "PNG"), ["exact"]),
        (encoded(GREY, "GIF", transparency=int(GREY[0, 0])), ["on white", "on black"]),
    ],
    ids=lambda value: "+".join(value) if isinstance(value, list) else "",
)
def test_the_first_reading_is_torchvisions_and_only_distinct_ones_follow(data, others):
    (steps, first), *rest = readings(data).items()
    same(first, Image.open(io.BytesIO(data)).convert("RGB"))
    assert [steps, *(name for name, _ in rest)] == [(), *((name,) for name in others)]


def test_readings_combine_rotation_and_transparency():
    found = readings(encoded(np.dstack([RGB, GREY]), "PNG", exif=turned()))
    opacity = GREY[..., None] / 255
    on_white = np.rot90(RGB * opacity + 255 * (1 - opacity), -1)
    assert len(found) == 6
    np.testing.assert_allclose(found["on white", "rotated"], on_white, atol=1)
    np.testing.assert_allclose(found["on black",], RGB * opacity, atol=1)


FORMATS = st.sampled_from(["PNG", "JPEG", "WEBP", "TIFF", "BMP", "GIF", "PPM"])


@given(FORMATS, st.integers(0, 200), st.binary(max_size=8), st.booleans())
def test_damage_gives_pixels_or_a_user_error(format, at, junk, truncated):
    whole = encoded(RGB, format)
    with contextlib.suppress(UserError):
        pixels = read_image(whole[:at] + junk + (b"" if truncated else whole[at + len(junk) :]))
        assert (pixels.dtype, pixels.shape[2]) == (np.uint8, 3)
