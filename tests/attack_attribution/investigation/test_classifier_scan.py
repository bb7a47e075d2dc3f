import csv
import json
from pathlib import Path

import numpy as np
import pytest
import torch
import toy_images
from attacked_images import attacked, clean
from PIL import Image
from skimage import data
from typer.testing import CliRunner

from attack_attribution import victims
from attack_attribution.attacks import Attack, Attacker, as_tensor
from attack_attribution.investigation import opening
from attack_attribution.investigation.classifier import Classifier
from attack_attribution.investigation.investigator import Investigator
from attack_attribution.investigation.witness import Reaction, Restoration, Witness
from attack_attribution.scanning import Verdict, scan_files
from forensic_core.errors import UserError
from telltrace.app import app

ESPRESSO, OSTRICH = 967, 9
HERE = __name__
passes = []


def scan(*arguments):
    return CliRunner().invoke(app, ["image", "scan", *map(str, arguments)], catch_exceptions=False)


def just_across(network, pixels):
    """The least step along one gradient that still changes the class after rounding."""
    image = as_tensor(pixels[None]).requires_grad_()
    best, second = network(image)[0].topk(2).values
    slope = torch.autograd.grad(second - best, image)[0][0].permute(1, 2, 0).cpu().numpy()
    for strength in 0.2 * 1.3 ** np.arange(10):
        moved = (pixels + strength * slope / slope.std()).round().clip(0, 255).astype(np.uint8)
        if network(as_tensor(moved[None])).argmax() != ESPRESSO:
            return moved
    raise AssertionError("the attack failed")


@pytest.fixture(scope="module")
def uploads(tmp_path_factory):
    folder, network = tmp_path_factory.mktemp("uploads"), victims.load("resnet18")
    cup = victims.preprocessing_of("resnet18")(data.coffee())
    pgd = Attack(family="pgd", epsilon=4, step_size=1, steps=6, random_start=False, goal="targeted")
    fgsm = Attack(family="fgsm", epsilon=8, step_size=8, steps=1, random_start=False)
    images = {
        "photo": data.coffee(),
        "faint": just_across(network, cup),
        "aimed": Attacker(network, cup[None]).run(pgd, [OSTRICH], [0])[0],
        "foreign": Attacker(victims.load("resnet50"), cup[None]).run(fgsm, [ESPRESSO], [0])[0],
    }
    for name, pixels in images.items():
        Image.fromarray(pixels).save(folder / f"{name}.png")
    return folder


def test_an_incident_with_a_real_classifier(uploads, tmp_path):
    options = ["--classifier", "resnet18", "--format", "json", "--report", tmp_path / "r.html"]
    rows = map(json.loads, scan(uploads, *options).stdout.splitlines())
    found = {Path(row["path"]).stem: row for row in rows}
    assert {row["restored_prediction_name"] for row in found.values()} == {"espresso"}
    photo, faint, aimed, foreign = map(found.get, ("photo", "faint", "aimed", "foreign"))
    assert (photo["prediction"], photo["target"], photo["evidence"]) == (ESPRESSO, None, [])
    assert (faint["verdict"], faint["evidence"][-1]) == ("adversarial", "classifier")
    assert (aimed["target"], aimed["target_name"]) == (OSTRICH, "ostrich")
    blamed = [row["own_network"] for row in (photo, aimed, foreign)]
    assert blamed == [None, "yes", "cannot tell"]
    assert "it says <strong>espresso (967)" in (tmp_path / "r.html").read_text()


class Wrapped(torch.nn.Module):
    def __init__(self, finish):
        super().__init__()
        self.network, self.finish = toy_images.victim(), finish

    def forward(self, images):
        passes.append(len(images) * (1 + images.requires_grad))
        return self.finish(self.network(images))


def named():
    network = Wrapped(lambda logits: logits)
    network.class_names = [f"kind-{letter}" for letter in "abcde"]
    return network


def resizing():
    network = named()
    network.input_size = (48, 64)
    return network


def with_softmax():
    return Wrapped(lambda logits: logits.softmax(1))


def without_gradient():
    return Wrapped(lambda logits: torch.from_numpy(logits.numpy()))


def one_output():
    return Wrapped(lambda logits: logits[:, 0])


def failing():
    return Wrapped(lambda logits: logits.view(7, 7))


@pytest.fixture
def suspect(tmp_path):
    Image.fromarray(attacked(8)).save(path := tmp_path / "suspect.png")
    return path


def test_an_image_costs_at_most_twelve_passes_backward_ones_included(suspect):
    passes.clear()
    (row,) = csv.DictReader(
        scan(suspect, "--classifier", f"{HERE}:named", "--format", "csv").stdout.splitlines()
    )
    assert (row["verdict"], row["prediction_name"][:5], sum(passes)) == ("adversarial", "kind-", 12)
    assert row["prediction_name"] in scan(suspect, "--classifier", f"{HERE}:named").stdout


def test_probabilities_and_networks_without_a_gradient_are_read_alike():
    plain, shares, opaque = (
        Witness(Classifier(f"{HERE}:{name}")).question(clean())
        for name in ("named", "with_softmax", "without_gradient")
    )
    assert (shares.instability, shares.alignment, opaque.instability) == pytest.approx(
        (plain.instability, plain.alignment, plain.instability), abs=0.05
    )
    assert opaque.alignment == 0 != plain.alignment


@pytest.mark.parametrize(
    ("name", "message"), [("one_output", "must return"), ("failing", "fails on an image of 160")]
)
def test_a_broken_classifier_is_explained(name, message, suspect):
    result = scan(suspect, "--classifier", f"{HERE}:{name}", "--format", "json")
    assert result.exit_code == 1
    assert message in json.loads(result.stdout)["error"]


def test_a_huge_image_needs_an_input_size():
    huge = np.zeros((2049, 2048, 3), np.uint8)
    assert Classifier(f"{HERE}:resizing").receive(huge).shape == (48, 64, 3)
    with pytest.raises(UserError, match="input_size"):
        Classifier(f"{HERE}:named").receive(huge)


def test_a_calibration_leaves_out_attacks_and_needs_enough_images(suspect, tmp_path, notes):
    crops = [clean()[top : top + 96, :96] for top in range(19)]
    np.save(batch := tmp_path / "clean.npy", [*crops, attacked(8)[:96, :96]])
    with pytest.raises(UserError, match=r"needs 20 .* gave 19"):
        scan_files(suspect, classifier=f"{HERE}:named", clean=batch)
    assert notes[-1].startswith("1 of the clean images")
    with pytest.raises(UserError, match="Give --classifier"):
        scan(suspect, "--clean", batch)


def test_a_calibration_draws_from_all_of_a_large_set(tmp_path, monkeypatch):
    monkeypatch.setattr(opening, "MOST_CLEAN", 4)
    numbered = np.arange(11, dtype=np.uint8)[:, None, None, None] * np.ones((8, 8, 3), np.uint8)
    np.save(tmp_path / "a.npy", numbered[:7])
    for number in range(7, 11):
        Image.fromarray(numbered[number]).save(tmp_path / f"b{number:02}.png")
    assert [pixels[0, 0, 0] for pixels in opening._sample(tmp_path)] == [0, 3, 6, 9]


class Scripted(Witness):
    """It is as unstable as the image's first value says."""

    def question(self, pixels):
        class Unstable(Reaction):
            instability = float(pixels[0, 0, 0]) / 10

        return Unstable(np.arange(1000.0), np.zeros((4, 1000)), 0)

    def restore(self, pixels, reaction):
        return Restoration(3, 0)


class Exact:
    """A scanner whose chance of a false alarm is known for each height of image."""

    def __init__(self, chances):
        self.chances = chances

    def scan(self, pixels, fpr):
        return Verdict("adversarial" if self.chances[len(pixels)] <= fpr else "clean", 0.1)

    def examine_all(self, images, fpr):
        return [(self.scan(pixels, fpr), None) for pixels in images]


def filled(instability):
    return np.full((100, 100, 3), 10 * instability, np.uint8)


@pytest.mark.parametrize(
    ("in_file", "received", "instability", "evidence"),
    [
        (0.001, 0.5, 0, ("pixels",)),
        (0.5, 0.001, 0, ("received",)),
        (0.5, 0.5, 6, ("classifier",)),
        (0.5, 0.02, 3, ("received", "classifier")),
        (0.5, 0.5, 3, ()),
        (0.005, 0.005, 0, ()),
    ],
)
def test_one_rate_of_false_alarms_is_shared(in_file, received, instability, evidence):
    investigator = Investigator(Scripted(Classifier(f"{HERE}:resizing")))
    scanner = Exact({100: in_file, 48: received})
    verdict, _, said = investigator.examine(scanner, filled(instability), 0.01)
    assert said.evidence == evidence
    expected = ("adversarial", 3, 999) if evidence else ("clean", 999, None)
    assert (verdict.verdict, said.restored_prediction, said.target) == expected


def test_a_calibration_learns_that_a_classifier_is_always_unstable():
    investigator, scanner = Investigator(Scripted(Classifier(f"{HERE}:named"))), Exact({100: 1})
    calibrated = investigator.calibrated(scanner, [filled(5), filled(7)] * 10)
    said = [calibrated.examine(scanner, filled(level), 0.01)[2].evidence for level in (7, 12)]
    assert said == [(), ("classifier",)]
