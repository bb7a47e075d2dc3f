from collections import Counter
from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from toy_images import VICTIM, write_photos

from attack_attribution.attacks.parametrization import Parametrization
from attack_attribution.classes import AttackClass
from attack_attribution.corpus import dataset, reference, sampling
from attack_attribution.corpus.dataset import Mixture, PairDataset
from attack_attribution.corpus.perturbations import Perturbation, PerturbationPool

SEEDS = st.integers(0, 10_000)
SIGNS = np.random.default_rng(0).choice(np.float32([-4, 4]), (32, 32, 3))
FOUR = Perturbation(AttackClass("v", "pgd", 4, 2, 10), SIGNS, 32, None, Parametrization())
PLAIN = Mixture({64: 1}, 0, 0, 0, 0, own_photo=0, resized=0, compressed=0, pasted=0)


def change(perturbation, side, seed=0):
    place = perturbation.placement(np.random.default_rng(seed), side)
    return perturbation.apply(np.full((side, side, 3), 100, np.float32), place) - 100


@pytest.fixture(scope="module")
def manifest():
    return reference.corpus().manifest


@pytest.fixture(scope="module")
def hosts(tmp_path_factory):
    return write_photos(tmp_path_factory.mktemp("photos"), 2)


def test_a_sample_grows_without_redoing_anything(hosts):
    few = sampling.sample(hosts, {VICTIM: 1}, side=32)
    first = few.manifest.parent / few.records[0].file
    written = first.stat().st_mtime_ns
    more = sampling.sample(hosts, {VICTIM: sampling.BATCH + 1}, side=32)
    assert set(few.column("file")) < set(more.column("file"))
    assert first.stat().st_mtime_ns == written


def test_stored_variables_give_the_stored_image_again(hosts):
    corpus = sampling.sample(hosts, {VICTIM: 1}, variety=0.5, side=32)
    pool = PerturbationPool(corpus)
    for row in range(len(corpus)):
        stored = pool.stored(row)[0].scaled(1)
        again = stored.apply(corpus.original(row).astype(np.float32), np.asarray)
        assert np.abs(again - corpus[row]).max() < 0.7


@given(SEEDS, st.sampled_from([16, 32, 80]))
def test_a_perturbation_covers_a_host_of_any_side(seed, side):
    assert set(np.abs(change(FOUR, side, seed)).flat) == {4}


@given(SEEDS, st.sampled_from(["box", "border"]))
def test_a_local_perturbation_is_neither_repeated_nor_cropped_away(seed, mask):
    local = replace(FOUR, parametrization=Parametrization(mask=mask, seed=seed))
    assert np.count_nonzero(change(local, 80, seed)) == np.count_nonzero(change(local, 32))
    assert change(local, 24, seed).any()


def test_rescaling_rescales_the_label():
    halved = FOUR.scaled(0.5)
    assert halved.meaning == replace(FOUR.meaning, epsilon=2, step_size=1)
    assert np.abs(change(halved, 32)).max() == 2


def test_a_twin_has_the_shape_and_strength_of_its_attack_and_none_of_its_pattern():
    shaped = replace(FOUR, parametrization=Parametrization(colour="grey", mask="stripes"))
    attack, twin = (change(x, 32) for x in (shaped, shaped.shuffled(np.random.default_rng(1))))
    np.testing.assert_array_equal(np.abs(twin), np.abs(attack))
    assert not np.ptp(twin, axis=2).any()
    assert abs(np.corrcoef(attack.ravel(), twin.ravel())[0, 1]) < 0.2


def test_a_drawn_perturbation_is_as_strong_as_was_asked(manifest):
    pool, rng = PerturbationPool.of_manifest(manifest), np.random.default_rng(0)
    weakest = [min(pool.draw(rng, floor).meaning.epsilon for _ in range(60)) for floor in (0, 5)]
    assert weakest[0] <= 2 and weakest[1] >= 5


@given(seed=SEEDS, side=st.sampled_from([32, 48, 128]))
def test_every_pair_has_its_side_and_its_labels(manifest, hosts, seed, side):
    mixture = Mixture({side: 1}, noisy=0.3, resized=0.5, pasted=0.3, retouched=0.3)
    ((benign, attacked),) = PairDataset(manifest, hosts, mixture, 1, seed)[0]
    assert {(x.pixels.shape, x.pixels.dtype.name) for x in (benign, attacked)} == {
        ((side, side, 3), "uint8")
    }
    assert (benign.meaning.verdict, attacked.meaning.verdict) == ("clean", "adversarial")


@given(seed=SEEDS)
def test_a_plain_pair_differs_by_its_attack_alone(manifest, hosts, seed):
    ((benign, attacked),) = PairDataset(manifest, hosts, PLAIN, 1, seed)[1]
    difference = np.abs(attacked.pixels.astype(int) - benign.pixels).max()
    assert 0 < difference <= attacked.meaning.epsilon + 1.001


@pytest.mark.parametrize(
    ("shares", "noise"), [({}, "none"), ({"twins": 1}, "twin"), ({"noisy_benign": 1}, "other")]
)
def test_a_benign_image_says_what_noise_it_carries(manifest, hosts, shares, noise):
    pairs = PairDataset(manifest, hosts, replace(PLAIN, **shares))[0]
    assert {benign.noise for benign, _ in pairs} == {noise}


def test_retouching_after_the_attack_changes_both_images_and_drops_its_size(manifest, hosts):
    plain, retouched = (
        PairDataset(manifest, hosts, replace(PLAIN, retouched=share), 6) for share in (0, 1)
    )
    assert plain.key != retouched.key
    before, after = ([x for pair in each[0] for x in pair] for each in (plain, retouched))
    assert not any(np.array_equal(x.pixels, y.pixels) for x, y in zip(before, after, strict=True))
    assert [x.meaning.family for x in before] == [x.meaning.family for x in after]
    assert {x.meaning.epsilon for x in after} == {None}


def test_a_dataset_repeats_and_its_key_follows_its_contents(manifest, hosts):
    first, again, other = (PairDataset(manifest, hosts, PLAIN, 2, seed) for seed in (0, 0, 1))
    pixels = [np.stack([x.pixels for x in each.examples()]) for each in (first, again, other)]
    assert np.array_equal(*pixels[:2]) and not np.array_equal(*pixels[1:])
    assert first.key == again.key != other.key


def test_a_small_source_is_drawn_less_and_a_huge_one_no_more():
    huge, large, small = ([name] * n for name, n in zip("abc", (9000, 400, 40), strict=True))
    drawn = Counter(dataset.balanced([huge, large, small], 4200, "0"))
    assert [drawn[name] for name in "abc"] == pytest.approx([2000, 2000, 200], rel=0.15)


def test_the_reference_perturbations_are_of_many_victims_and_shapes():
    corpus = reference.corpus()
    shapes = {
        tag for x in corpus.records for tag in Parametrization(**x.attack["parametrization"]).tags
    }
    assert len(set(corpus.column("victim"))) > 8
    assert {"grey", "coarse", "low_pass"} <= shapes
