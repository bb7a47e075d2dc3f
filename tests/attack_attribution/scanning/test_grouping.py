import numpy as np
import pytest
from image_files import encoded
from PIL import Image

from attack_attribution.images import photos
from attack_attribution.images.reading import read_image
from attack_attribution.scanning import grouping
from attack_attribution.scanning.grouping import Group, find_groups
from attack_attribution.scanning.sketches import sketch

RNG = np.random.default_rng(0)


@pytest.fixture(scope="module")
def originals():
    return [
        np.array(Image.fromarray(each.pixels()).resize((192, 192))) for each in photos.samples()
    ]


def grouped(images):
    groups = find_groups(enumerate(map(sketch, images)))
    return [groups.get(key) for key in range(len(images))]


def random_signs(shape):
    return 8 * RNG.choice([-1, 1], shape)


def added(image, change):
    return (image + change).clip(0, 255).astype(np.uint8)


def pasted(image, patch, at):
    image = image.copy()
    image[at : at + len(patch), 2 * at : 2 * at + len(patch)] = patch
    return image


def as_jpeg(image):
    return read_image(encoded(image, "JPEG", quality=90))


@pytest.mark.parametrize("save", [np.asarray, as_jpeg])
def test_each_kind_of_group_is_found_and_named(originals, save):
    universal, patch = random_signs((192, 192, 3)), RNG.integers(256, size=(40, 40, 3))
    images = [added(image, universal) for image in originals[:3]]
    images += [pasted(image, patch, 23 * at) for at, image in enumerate(originals[3:5])]
    images += [
        added(image, random_signs(universal.shape)) for image in [originals[5], *originals[5:]]
    ]
    assert grouped(list(map(save, images))) == [
        *[Group(1, ("perturbation",), 3)] * 3,
        *[Group(2, ("patch",), 2)] * 2,
        *[Group(3, ("source",), 2)] * 2,
        *[None] * 4,
    ]


def test_plainness_and_borders_make_no_group(originals):
    flat = [np.full((100, 100, 3), level, np.uint8) for level in (0, 99, 255)]
    boxed = [np.pad(image, ((32, 32), (0, 0), (0, 0))) for image in originals]
    grey = [image[::6, ::6, [1, 1, 1]].copy() for image in originals[:1]]
    assert not any(grouped([*flat, *boxed[1:], *grey, np.zeros((5, 900, 3), np.uint8)]))


def framed(image):
    return as_jpeg(np.pad(image[21:-21, 13:-13], ((21, 21), (13, 13), (0, 0)), constant_values=255))


def round_cut(image):
    return image * (np.hypot(*np.indices(image.shape[:2]) - 95.5) < 80)[..., None]


def striped(image):
    return added(image, random_signs((192, 3)))


def under_a_film_scanners_lattice(image):
    return added(image, np.tile(np.random.default_rng(1).integers(-4, 5, (2, 2, 3)), (96, 96, 1)))


@pytest.mark.parametrize("treat", [framed, round_cut, striped, under_a_film_scanners_lattice])
def test_photos_that_were_only_treated_alike_make_no_group(originals, treat):
    assert not any(grouped(list(map(treat, originals))))


def test_a_dark_corner_on_a_plain_ground_is_no_source():
    corner = np.add(*np.indices((64, 64)))[..., None] < 12
    images = [np.where(corner, 20, [ground] * 3).astype(np.uint8) for ground in (150, 200, 255)]
    assert not any(grouped(images))


def test_a_smooth_perturbation_is_found(originals):
    waves = np.array(Image.fromarray(np.uint8(128 + random_signs((32, 32, 3)))).resize((192, 192)))
    images = [as_jpeg(added(image, waves - 128.0)) for image in originals[:3]]
    assert grouped(images) == [Group(1, ("perturbation",), 3)] * 3


def test_one_photo_under_different_patches_is_one_source(originals):
    patches = RNG.integers(256, size=(3, 40, 40, 3))
    images = [pasted(originals[0], patch, 30 * at) for at, patch in enumerate(patches)]
    assert grouped(images) == [Group(1, ("source",), 3)] * 3


def test_sorting_finds_planted_pairs_at_a_cost_in_step_with_the_count(monkeypatch):
    compared = []

    def counting(first, second, real=grouping.agreement):
        compared.append(first.shape[1])
        return real(first, second)

    monkeypatch.setattr(grouping, "agreement", counting)
    values = RNG.random((5000, 1024)) < 0.5
    values[-50:] = values[:50] ^ (RNG.random((50, 1024)) < 0.2)
    bits = np.packbits(values, axis=1).view(np.uint64)
    pairs = np.hstack(list(grouping.alike_pairs(bits, np.full(5000, 0.22), sorts=64)))
    assert set(map(tuple, np.sort(pairs.T))) == {(row, 4950 + row) for row in range(50)}
    assert sum(compared) < 1.01 * 5000 * 64 * grouping.FOLLOWERS
