import numpy as np
import pytest
import torch
import toy_images
from toy_images import smooth_pixels

from attack_attribution import protocols, victims
from attack_attribution.attacks import Attack, Attacker, as_tensor
from attack_attribution.classes import AttackClass
from forensic_core.errors import UserError

PIXELS = np.stack([smooth_pixels(seed) for seed in range(2)])
CLASSES, SEEDS = [1, 3], [10, 11]


def attacked(attack, rows=slice(None)):
    attacker = Attacker(victims.load(toy_images.VICTIM), PIXELS[rows])
    return attacker.run(attack, CLASSES[rows], SEEDS[rows])


@pytest.mark.parametrize(("goal", "direction"), [("away", 1), ("targeted", -1)])
def test_fgsm_is_one_signed_step(goal, direction):
    victim = victims.load(toy_images.VICTIM)
    signs = victims.loss_gradient(victim, as_tensor(PIXELS), torch.tensor(CLASSES)).sign()
    fgsm = Attack(family="fgsm", epsilon=3, step_size=3, steps=1, random_start=False, goal=goal)
    np.testing.assert_array_equal(
        attacked(fgsm), PIXELS + 3 * direction * signs.permute(0, 2, 3, 1).cpu().numpy()
    )


def test_the_described_grid_shares_gradients_and_changes_no_pixel_by_it():
    victim, passes = toy_images.victim().eval(), []
    victim.register_forward_hook(lambda *_: passes.append(1))
    attacker = Attacker(victim, PIXELS)
    for attack in protocols.grid("described"):
        np.testing.assert_array_equal(attacker.run(attack, CLASSES, SEEDS), attacked(attack))
    assert len(passes) == 1 + 3 * 15


def test_a_random_start_fills_the_budget_whatever_the_batch():
    (attack,) = protocols.grid("released", [{"family": "pgd", "step_size": 1, "steps": 8}])
    change = attacked(attack).astype(int) - PIXELS
    assert set(range(-8, 9)) <= set(change.flat) <= set(range(-9, 9))  # truncation rounds down
    np.testing.assert_array_equal(attacked(attack, slice(1, 2)), attacked(attack)[1:])


def test_truncation_leaves_an_unchanged_image_alone():
    levels = np.resize(np.arange(256, dtype=np.uint8), (1, 32, 32, 3))
    fgsm = protocols.grid("released")[0]
    result = Attacker(victims.load(toy_images.BLIND), levels).run(fgsm, [0], [0])
    np.testing.assert_array_equal(result, levels)


def test_any_foolbox_attack_runs_within_its_budget():
    row = {"family": "deepfool", "method": "LinfDeepFoolAttack", "epsilon": 4, "steps": 3}
    (attack,) = protocols.grid("described", [row | {"options": {"candidates": 3}}])
    victim = victims.load(toy_images.VICTIM)
    answer = victim(as_tensor(PIXELS[:1])).argmax(1).tolist()
    change = Attacker(victim, PIXELS[:1]).run(attack, answer, [0]).astype(int) - PIXELS[:1]
    assert 0 < np.abs(change).max() <= 4


def test_the_grid_is_table_1():
    assert len(protocols.grid("released")) == 12
    trained = protocols.grid("released", trained_only=True)
    assert {(a.step_size, a.steps) for a in trained} == {(s, n) for s in (1, 3) for n in (1, 8, 16)}
    assert AttackClass.parse(trained[-1].label("vgg16")) == AttackClass("vgg16", "pgd", 48, 3, 16)


@pytest.mark.parametrize(
    ("row", "message"),
    [
        ({"family": "pgd", "stepsize": 1}, "Unknown attack setting 'stepsize'"),
        ({"step_size": 1}, "needs a family"),
        ({"family": "pgd", "step_size": 0}, "above 0"),
        ({"family": "pgd", "step_size": "big"}, "above 0"),
        ({"family": "pgd", "step_size": 1, "steps": 2.5}, "whole number"),
        ({"family": "my pgd", "step_size": 1}, "one word"),
        ({"family": "x", "method": "Nope", "epsilon": 1}, "Choose from.*LinfPGD"),
        ({"family": "x", "method": "FGSM", "epsilon": 1, "steps": 2}, "refuses these settings"),
        ({"family": "pgd", "step_size": 1, "goal": "up"}, "Unknown goal"),
    ],
)
def test_a_wrong_setting_is_explained(row, message):
    with pytest.raises(UserError, match=message):
        protocols.grid("released", [row])
