import pytest
from toy_images import VICTIM

from attack_attribution.corpus import Corpus
from attack_attribution.images import photos


@pytest.fixture
def run(image_cell):
    def run(*overrides):
        sizes = "task.test_size=32", "task.test_views=2"
        cell = image_cell(*sizes, *overrides, f"task.victims=['{VICTIM}']")
        return cell.task.run(cell)

    return run


def test_a_detector_is_tested_on_other_photos_and_on_settings_it_never_saw(run, tmp_path):
    outcome = run(
        *("+exp=pgd_attrib", "model=laplacian", "model.epochs=1"),
        *("task.train_size=32", "task.train_views=6", "task.clean_views=5"),
    )
    manifests = (tmp_path / "cache" / "corpus").glob("*.jsonl")
    test, train = sorted(map(Corpus.open, manifests), key=len)
    assert not set(train.column("photo")) & set(test.column("photo"))
    assert set(train.labels) < set(test.labels)
    assert outcome.details["confusion"].sum(axis=1).tolist() == [5] + [2] * 6
    assert outcome.metrics["unseen_detected_n"] == 4
    assert outcome.metrics["clean_flagged_n"] == outcome.metrics["uniform_noise_flagged_n"] == 5
    assert outcome.metrics["fgsm_step_size_constant_rmse"] == pytest.approx((2 / 3) ** 0.5)


def test_our_detector_also_learns_from_spare_photos_but_no_test_photo(run, tmp_path):
    outcome = run(
        *("+exp=pgd_attrib", "model.epochs=1", "model.copies=1", "task.clean_views=2"),
        *("task.train_size=64", "task.train_views=2", "task.test_size=64"),
    )
    one, other = map(Corpus.open, (tmp_path / "cache" / "corpus").glob("*.jsonl"))
    assert not set(one.column("photo")) & set(other.column("photo"))
    assert (outcome.metrics["train_photos"], outcome.metrics["clean_train_photos"]) == (2, 5)


@pytest.mark.parametrize("attacked", [1, 6])
def test_twins_need_few_photos_and_settings_rotate_over_the_test_photos(run, attacked):
    outcome = run(
        *("+exp=pgd_attrib", "model=direct", "model.epochs=1", "model.examples=8"),
        *("model.crop=112", "task.train_size=96", f"task.train_views={attacked}"),
        "task.attacks=[{family:fgsm,step_size:1},{family:fgsm,step_size:3}]",
        *("task.rotate_views=true", "task.clean_views=4"),
    )
    counts = (outcome.metrics[f"attacked_test_{what}"] for what in ("views", "photos"))
    assert tuple(counts) == (2, 4)


def test_settings_are_chosen_on_validation_photos_that_are_not_learned(run, tmp_path):
    outcome = run(
        *("+exp=pgd_attrib", "model=direct", "model.epochs=1", "task.train_size=32"),
        *("task.attacks=[{family:fgsm,step_size:3}]", "task.train_views=4"),
        *("task.scored_on=validation", "task.most_photos=2", "task.clean_views=2"),
    )
    split = photos.split(photos.find(tmp_path / "photos"))
    corpora = map(Corpus.open, (tmp_path / "cache" / "corpus").glob("*.jsonl"))
    used = {frozenset(images.column("photo")) for images in corpora}
    assert used == {
        frozenset(x.digest for x in part) for part in (split.train[:2], split.validation)
    }
    assert outcome.details["attacks"][f"{VICTIM} fgsm eps=3 ss=3 ns=1"]["detected_n"] == 2


def test_success_is_reported_for_each_setting(run):
    outcome = run("+exp=pgd_success", "task.protocol=described")
    assert outcome.metrics["fooled_n"] == 16
    assert outcome.details[f"{VICTIM} pgd eps=12 ss=3 ns=4"]["linf"] == 12
