from itertools import islice

import numpy as np
import pytest
from toy_images import VICTIM, write_photos

from attack_attribution import corpus, protocols
from attack_attribution.classes import AttackClass
from attack_attribution.corpus import pasting
from attack_attribution.detectors import DETECTORS
from attack_attribution.images import photos
from forensic_core.errors import UserError

FGSM = protocols.grid("described")[:3]


@pytest.fixture(scope="module")
def images(tmp_path_factory):
    """Four photos attacked at 32 px, and twelve left clean at 80 px."""
    folder = tmp_path_factory.mktemp("twins")
    source = write_photos(folder / "photos", 12)
    jobs = corpus.every_attack(photos.tiles(source[:4], 32), [VICTIM], FGSM)
    return corpus.generate([*jobs, *map(corpus.Job, photos.tiles(source, 80))], folder, workers=1)


@pytest.mark.parametrize("side", [24, 32, 72])
def test_twins_differ_from_their_clean_crop_by_their_own_attack(images, side):
    drawn = list(islice(pasting.twins(np.random.default_rng(0), images, images.labels, side), 9))
    for first in range(0, len(drawn), 3):
        (host, label), *others = drawn[first : first + 3]
        assert (host.shape, label) == ((side, side, 3), "clean")
        for pixels, label in others:
            assert np.median(np.abs(pixels.astype(int) - host)) == AttackClass.parse(label).epsilon
    assert np.unique([label for _, label in drawn], return_counts=True)[1].tolist() == [3, 2, 2, 2]


def test_a_crop_larger_than_every_clean_view_is_refused(images):
    with pytest.raises(UserError, match="96 px or more"):
        next(pasting.twins(np.random.default_rng(0), images, images.labels, 96))


def test_a_papers_detector_learns_from_twins_and_holds_out_both_kinds_of_photo(images):
    settings = {"examples": 120, "epochs": 6, "crop": 48, "batch_size": 12}
    detector = DETECTORS.create("laplacian", backbone="small", validation_share=0.25, **settings)
    held_out = images.where(detector._held_out(images))
    assert len(set(held_out.column("photo"))) == 3
    assert np.count_nonzero(held_out.column("linf")) == len(FGSM)
    assert detector.fit(images, images.labels).tile_ == 48
    drawn = islice(pasting.twins(np.random.default_rng(1), held_out, held_out.labels, 48), 30)
    crops, labels = zip(*drawn, strict=True)
    assert np.mean((detector.predict(crops) == "clean") == (np.array(labels) == "clean")) > 0.75


def test_attacks_in_turn_reach_more_photos_at_the_same_cost():
    views = photos.tiles(photos.samples(), 32)
    jobs = corpus.in_turn(views, ["a", "b"], FGSM, 2)
    assert len(set(jobs)) == 2 * len(FGSM) * 2
    assert {job.view for job in jobs} == set(views)
    assert len(corpus.in_turn(views, ["a"], FGSM[:1], 99)) == len(views)
