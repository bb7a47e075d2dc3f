import numpy as np
import pytest
import torch

from attack_attribution.classes import AttackClass
from attack_attribution.conformance import check_detector
from attack_attribution.detector import Reading, answers_for, targets
from attack_attribution.detectors._networks import modules, muon, pooling, resnet, trunk
from attack_attribution.detectors.wide import WideAndDeep, reweighted
from attack_attribution.images.cropping import tile_grid
from forensic_core.training import seeded


def test_onnx_runs_the_trunk_that_torch_trained():
    pixels = np.random.default_rng(0).integers(256, size=(3, 32, 48, 3), dtype=np.uint8)
    planes = torch.from_numpy(np.concatenate(trunk.inputs(pixels), axis=3)).permute(0, 3, 1, 2)
    with seeded(0):
        trained = resnet.TrunkModule(2)
    trained(planes)  # moves batch norm's statistics
    ours = trunk.Trunk()
    ours.layers_ = trained.folded()
    np.testing.assert_allclose(ours.describe(pixels), trained.features(planes).detach(), atol=0.01)


def test_numpy_pools_as_torch_does():
    with seeded(0):
        trained, features = modules.Pooling(5, 8, [2, 3], 0), torch.randn(63, 5)
    ours, layers = pooling.TilePooling(), modules.linear_layers(trained)
    ours.heads_, ours.layers_, ours.image_layers_ = {"attacked": 2, "x": 3}, layers[:3], layers[3:]
    hidden = trained(features)
    expected = trained.image_logits(hidden, trained.tile[-1](hidden), torch.tensor([3, 60]))
    for tiles, logits in zip(hidden.detach().split([3, 60]), expected.detach(), strict=True):
        found = ours.read(tiles.numpy()[None]).logits
        np.testing.assert_allclose(np.concatenate([*found.values()]), logits, atol=1e-5)


@pytest.mark.parametrize("shape", [(12, 40), (40, 12)])
def test_a_step_of_muon_keeps_the_gradients_directions_and_evens_their_sizes(shape):
    with seeded(0):
        weights, gradient = torch.zeros(shape, requires_grad=True), torch.randn(shape)
    left, _, right = torch.linalg.svd(gradient, full_matrices=False)
    weights.grad = left @ torch.logspace(0, -1.5, 12).diag() @ right
    optimizer = muon.Muon([weights], weight_decay=0)
    optimizer.param_groups[0]["lr"] = 1
    optimizer.step()
    sizes = left.T @ -weights.detach() @ right.T / (muon.SIZE * 40**0.5)
    np.testing.assert_allclose(sizes, np.eye(12), atol=0.35)


def test_targets_ask_only_what_an_example_can_answer():
    labels = ["clean", "odd pgd eps=4 ss=1 ns=8", "v fgsm eps=2 ss=2 ns=1", "patch"]
    meanings = [AttackClass.parse(label) for label in labels]
    wanted = targets(meanings, answers_for(meanings, victims=["v"]))
    assert wanted["attacked"].tolist() == [[1, 0], [0, 1], [0, 1], [0, 1]]
    assert wanted["victim"].tolist() == [[0, 0], [0, 1], [1, 0], [0, 1]]
    assert wanted["epsilon"].sum(axis=1).tolist() == [0, 1, 1, 0]
    assert wanted["steps"].sum(axis=1).tolist() == [0, 1, 0, 0]


def test_reweighting_gives_the_odds_under_other_shares_of_noise():
    likelihoods, attack = np.array([0.1, 2, 0.5]), 3
    in_training, in_use = np.array([0.5, 0.3, 0.2]), np.array([0.9, 0.02, 0.08])
    logits = {
        "attacked": np.log([likelihoods @ in_training, attack]),
        "noise": np.log(likelihoods * in_training),
    }
    found = reweighted(Reading(logits, np.zeros((1, 1))), in_use / in_training)
    assert found.log_odds == pytest.approx(np.log(attack / (likelihoods @ in_use)))


def test_a_large_image_is_sampled_from_corner_to_corner():
    image = np.arange(2048 * 3072).reshape(2048, 3072, 1)
    grid = tile_grid(image, 64, most=100)
    assert len(grid) * len(grid[0]) == pytest.approx(100, rel=0.1)
    assert (grid[0][0].min(), grid[-1][-1].max()) == (image.min(), image.max())


@pytest.mark.slow
def test_conformance():
    check_detector(WideAndDeep(examples=16, trunk_examples=16, epochs=4, width=16))


def test_pooling_finds_an_attack_that_is_faint_all_over_and_one_in_a_single_tile():
    rng = np.random.default_rng(0)

    def images(count):
        kind = rng.integers(3, size=count)
        features = rng.normal(size=(count, 16, 3))
        features[kind == 1, :, 0] += 1
        features[kind == 2, 0, 1] += 6
        return features.astype(np.float32), kind

    features, kind = images(3000)
    bags = pooling.Bags(features.reshape(-1, 3), np.full(len(kind), 16), kind < 2)
    network = pooling.TilePooling(width=16, epochs=6, learning_rate=0.05, weight_decay=0.01)
    network.fit_bags(bags, {"attacked": np.eye(2)[kind.clip(0, 1)]})
    features, kind = images(300)
    flagged = np.array([network.read(network.hidden(x[None])).log_odds > 0 for x in features])
    assert min(np.mean(flagged[kind == each] == (each > 0)) for each in range(3)) > 0.85
