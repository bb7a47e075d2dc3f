from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from toy_images import VICTIM, write_photos

from attack_attribution import protocols
from attack_attribution.classes import AttackClass
from attack_attribution.corpus import every_attack, generate, reference, sampling, scenes
from attack_attribution.corpus.transplanting import Donors, Perturbation, transplant
from attack_attribution.images import photos
from attack_attribution.images.storage import Storage

HOST = np.random.default_rng(0).integers(60, 200, size=(32, 32, 3), dtype=np.uint8)
FOUR = Perturbation(AttackClass("v", "pgd", 4, 2, 10), np.full((16, 16, 3), 4.0), HOST[:16, :16])
SEEDS = st.integers(0, 10_000)


@pytest.fixture(scope="module")
def donors():
    return Donors(reference.corpus())


def test_a_sample_grows_without_redoing_anything():
    source = photos.samples()[1:3]
    few = sampling.sample(source, {VICTIM: 1})
    first = few.manifest.parent / few.records[0].file
    written = first.stat().st_mtime_ns
    more = sampling.sample(source, {VICTIM: sampling.BATCH + 1})
    assert set(few.column("file")) < set(more.column("file"))
    assert first.stat().st_mtime_ns == written
    np.testing.assert_allclose(few[0] - few.original(0).astype(float), few.change(0), atol=0.6)


@given(SEEDS)
def test_a_transplant_covers_its_host_and_is_whole(seed):
    result = transplant(np.random.default_rng(seed), HOST.astype(np.float32), FOUR, own=False)
    assert set(np.unique(result - HOST)) <= {3, 4}


def test_rescaling_rescales_the_label():
    halved = FOUR.rescaled(0.5)
    assert halved.meaning == replace(FOUR.meaning, epsilon=2, step_size=1)
    assert set(halved.change.flat) == {2}


@given(seed=SEEDS, side=st.sampled_from([32, 48, 64]))
def test_a_lesson_has_the_side_that_was_asked_for(donors, seed, side):
    host = scenes.Host.open(photos.samples()[1])
    pixels = scenes.lesson(np.random.default_rng(seed), host, side, donors).pixels
    assert (pixels.shape, pixels.dtype) == ((side, side, 3), np.uint8)


@given(SEEDS)
def test_twins_differ_by_the_attack_alone(seed):
    rng = np.random.default_rng(seed)
    scene = scenes.Scene.sample(rng, scenes.Host.open(photos.samples()[1]), 64)
    scene = replace(scene, storage=Storage())
    change = scene.attacked(rng, FOUR).pixels.astype(int) - scene.honest().pixels
    assert change.min() >= 0
    assert change.max() in (3, 4, 5)


def test_hosts_are_spread_over_every_source():
    first, second = photos.samples()[:8], photos.samples()[8:]
    hosts = scenes.spread([first, second], 100)
    assert set(hosts) == {*first, *second}
    assert sum(host in first for host in hosts) == 100 * scenes.FIRST_SOURCE_SHARE


@given(seed=SEEDS)
def test_a_square_never_carries_a_patch(donors, seed):
    host = scenes.Host.open(photos.samples()[1])
    made = scenes.lesson(np.random.default_rng(seed), host, 128, donors, scenes.USUAL)
    assert made.pixels.shape == (128, 128, 3)
    assert made.meaning.family != "patch"


def test_a_large_perturbation_is_laid_from_several_runs_at_one_size(tmp_path):
    views = photos.tiles(write_photos(tmp_path / "photos", 4), 32)
    attacks = protocols.grid("described")[:3:2]  # FGSM of 1 and of 3
    donors = Donors(generate(every_attack(views, [VICTIM], attacks), tmp_path, workers=1))
    item = next(each for each in donors.items if each.meaning.epsilon == 3)
    laid = donors.covering(np.random.default_rng(0), item, 60)
    quarters = [laid.change[y : y + 32, x : x + 32] for y in (0, 32) for x in (0, 32)]
    assert len({np.sign(each).tobytes() for each in quarters}) > 1
    assert [np.abs(each).max() for each in quarters] == [3] * 4
    assert laid.meaning == item.meaning


def test_an_epsilon_beyond_the_usual_ones_is_left_as_it_is(donors, monkeypatch):
    huge = replace(FOUR, meaning=AttackClass("v", "l2", 500, 50, 10))
    monkeypatch.setattr(donors, "items", [huge] * len(donors.items))
    rng = np.random.default_rng(0)
    assert {donors.draw(rng).meaning.epsilon for _ in range(20)} == {500}


def test_a_focused_sample_has_only_its_families_at_its_side():
    focus = sampling.Focus(["momentum"], [4], 112)
    made = sampling.sample(photos.samples()[1:3], {VICTIM: 1}, focus=focus)
    assert {meaning.family for meaning in made.column("meaning")} == {"momentum"}
    assert min(len(image) for image in made) == 112
