import numpy as np

from attack_attribution import corpus, protocols
from attack_attribution.detectors import DETECTORS
from attack_attribution.images import photos
from forensic_core.conformance import check_classifier


def test_it_conforms_and_tells_stripes_from_noise():
    rng = np.random.default_rng(0)
    labels = np.array(["noise", "stripes"] * 10)
    images = [
        np.uint8(
            rng.integers(100, 120, (64, 72, 3))
            + (label == "stripes") * (np.arange(72) % 2 * 9)[:, None]
        )
        for label in labels
    ]
    detector = DETECTORS.create("residual", copies=1, epochs=30, width=64)
    fitted = check_classifier(detector, images[:14], labels[:14], images[14:])
    assert list(fitted.predict(images[14:])) == list(labels[14:])


def test_from_a_corpus_it_estimates_a_step_that_it_was_never_given():
    def attacked(*sizes):
        grid = protocols.grid(
            "described", [{"family": "fgsm", "step_size": size} for size in sizes]
        )
        views = photos.tiles(photos.samples()[:3], 64, 6)
        return corpus.generate(corpus.every_attack(views, ["resnet50"], grid))

    train, test = attacked(2, 4), attacked(2, 3, 4)
    detector = DETECTORS.create("residual", copies=8, epochs=60, width=64).fit(train, train.labels)
    estimates = detector.predict_record(test).estimates["step_size"]
    means = [estimates[test.column("linf") == size].mean() for size in (2, 3, 4)]
    np.testing.assert_allclose(means, [2, 3, 4], atol=0.5)
