import numpy as np
import pytest
import toy_images

from attack_attribution.classes import AttackClass
from attack_attribution.investigation.classifier import Classifier
from attack_attribution.investigation.witness import Witness
from attack_attribution.scanning import Verdict
from experiments.tasks import comparison
from experiments.tasks._incident_answers import Remembering


def test_remembered_answers_are_the_classifiers_and_it_is_asked_once(monkeypatch):
    classifier, pixels = Classifier(toy_images.VICTIM), toy_images.smooth_pixels(0)

    def answers(witness):
        reaction = witness.question(pixels)
        return reaction.instability, reaction.alignment, witness.restore(pixels, reaction)

    expected = answers(Witness(classifier))
    assert answers(Remembering(classifier)) == expected
    monkeypatch.delattr(Classifier, "slope")
    assert answers(Remembering(classifier)) == expected


def test_missed_attacks_and_withheld_estimates_count_as_wrong():
    pairs = [(np.zeros(0), np.zeros(0), AttackClass("vgg16", "pgd", 8, 2, 10), x) for x in "abcd"]
    said = [
        Verdict("adversarial", attack="pgd", step_size=2.5, steps=13),
        Verdict("adversarial", attack="pgd", step_size=None, steps=8),
        Verdict("adversarial", attack="unknown"),
        Verdict("clean"),
    ]
    metrics = comparison._scores(said, pairs)
    assert [metrics[x] for x in ("family", "step_size", "steps")] == pytest.approx(
        [0.5, 0.25, 0.25]
    )
