from dataclasses import replace

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from toy_images import VICTIM, smooth_pixels

from attack_attribution import victims
from attack_attribution.attacks import Attack, Attacker, as_tensor
from attack_attribution.classes import AttackClass
from attack_attribution.images import photos
from attack_attribution.recipe import bank, climbing, harmless, transplanting
from attack_attribution.recipe.shards import NO_LABEL, Described
from attack_attribution.recipe.targets import targets
from attack_attribution.recipe.training import hold_back
from forensic_core import training

HOST = np.random.default_rng(0).integers(60, 200, size=(16, 16, 3), dtype=np.uint8)


@given(st.integers(0, 10_000))
def test_every_stop_keeps_to_the_budget_in_its_label(seed):
    rng = np.random.default_rng(seed)
    climb, stops = climbing.Climb.sample(rng, HOST, 16), []
    for done in range(1, 17):
        climb.advance(rng.normal(size=HOST.shape).astype(np.float32))
        stops += climb.stops("victim", done, 16)
    assert stops[-1][0].steps == 16
    for meaning, change in stops:
        if meaning.family == "l2":
            assert 0 < np.sqrt(np.mean(change**2)) <= climb.epsilon * 1.0001
        else:
            assert 0 < np.abs(change).max() <= meaning.epsilon * 1.0001


def test_momentum_keeps_its_course_where_pgd_turns():
    def after_a_reversal(family):
        climb = climbing.Climb(family, 8, 1, False, False, HOST, np.zeros(HOST.shape, np.float32))
        for sign in (1, 1, -1):
            climb.advance(np.full(HOST.shape, sign, np.float32))
        return climb.change.mean()

    assert (after_a_reversal("pgd"), after_a_reversal("momentum")) == (1, 3)


@pytest.mark.parametrize(
    ("family", "method"),
    [("pgd", "LinfPGD"), ("momentum", "LinfMomentumIterativeFastGradientMethod"), ("l2", "L2PGD")],
)
def test_a_climb_ends_where_foolbox_does(family, method):
    victim, label = victims.load(VICTIM), torch.tensor([3], device=training.device())
    climb = climbing.Climb(family, 6, 2, False, True, HOST, np.zeros(HOST.shape, np.float32))
    for _ in range(5):
        gradient = victims.loss_gradient(victim, as_tensor(climb.image[None]), label)
        climb.advance(gradient[0].permute(1, 2, 0).cpu().numpy())

    unit = np.sqrt(HOST.size) if family == "l2" else 1
    sizes = {"epsilon": 6 * unit, "step_size": 2 * unit, "steps": 5}
    attack = Attack(family=family, method=method, random_start=False, **sizes)
    (theirs,) = Attacker(victim, HOST[None]).run(attack, [3], [0])
    assert np.mean(climb.image.round() == theirs) > 0.99 > np.mean(theirs == HOST)


def test_the_bank_grows_without_redoing_anything():
    sources, victim = photos.samples()[1:3], VICTIM
    (first,) = bank.fill(sources, {victim: bank.BATCH}, seed=0)
    written = first.stat().st_mtime_ns
    assert bank.fill(sources, {victim: 2 * bank.BATCH}, seed=0)[0] == first
    assert first.stat().st_mtime_ns == written
    assert all(item.change.any() for item in bank.read(first))


@given(st.integers(0, 10_000))
def test_a_transplant_covers_its_host_and_is_whole(seed):
    change = np.full((8, 8, 3), 4, np.float32)
    result = transplanting.apply(np.random.default_rng(seed), HOST.astype(np.float32), change)
    assert set(np.unique(result - HOST)) <= {3, 4}


def test_rescaling_rescales_the_label():
    meaning = AttackClass("v", "pgd", 8, 2, 10)
    halved = transplanting.rescaled(bank.Perturbation(meaning, np.full(3, 8.0), HOST), 0.5)
    assert halved.meaning == replace(meaning, epsilon=4, step_size=1)
    assert halved.change.tolist() == [4, 4, 4]


@pytest.mark.parametrize("noise", harmless.NOISES)
def test_each_noise_changes_an_image(noise):
    noisy = noise(np.random.default_rng(0), HOST.astype(np.float32), 8)
    assert noisy.shape == HOST.shape
    assert 0 < np.abs(noisy - HOST).mean() < 60


@given(st.integers(0, 10_000))
def test_requantising_keeps_a_smooth_picture_nearly_as_it_was(seed):
    smooth = smooth_pixels(seed).astype(np.float32)
    assert np.abs(harmless.requantise(np.random.default_rng(seed), smooth) - smooth).mean() < 8


def test_targets_ask_only_what_an_example_can_answer():
    labels = np.array(["clean", "odd sparse eps=4 ss=1 ns=8", "v fgsm eps=2 ss=2 ns=1", NO_LABEL])
    examples = Described(np.empty(4), labels, labels == NO_LABEL, np.ones(4, bool))
    wanted = targets(examples, {"family": ["fgsm", "unknown"], "victim": ["v", "unknown"]})
    assert wanted["attacked"].tolist() == [[1, 0], [0, 1], [0, 1], [0, 0]]
    assert (
        wanted["victim"].tolist() == wanted["family"].tolist() == [[0, 0], [0, 1], [1, 0], [0, 0]]
    )
    assert wanted["steps"].sum(axis=1).tolist() == [0, 1, 0, 0]


def test_validation_shares_no_photo_with_training():
    split = hold_back(photos.samples() * 2)
    assert (len(split.train), len(split.validation)) == (8, 2)
    assert not set(split.train) & set(split.validation)
