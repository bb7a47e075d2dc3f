import numpy as np
import pytest
from toy_images import VICTIM

from attack_attribution.classes import AttackClass
from attack_attribution.images import debian, photos
from attack_attribution.scanning import Verdict
from experiments.tasks import _scan_grid, _scan_metrics, _test_attacks
from experiments.tasks._scan_metrics import Scanned


def attacked(*verdicts):
    count = len(verdicts)
    truths = np.full(count, AttackClass("vgg16", "pgd", 8, 2, 10))
    return Scanned(
        np.array(verdicts), np.arange(count), truths, np.full(count, 8), np.ones(count, bool)
    )


def said(attack, victim, epsilon):
    intervals = {
        "epsilon": epsilon and (epsilon - 1, epsilon + 1),
        "step_size": None,
        "steps": None,
    }
    return Verdict("adversarial", 1.0, attack, victim, epsilon, intervals=intervals)


def test_unknown_and_withheld_answers_count_as_misses():
    scanned = attacked(
        said("pgd", "vgg16", 9.0),
        said("pgd", "unknown", 11.0),
        said("unknown", "resnet50", None),
        Verdict("inconclusive", 0.1),
    )
    metrics = _scan_metrics.attribution("x", scanned) | _scan_metrics.estimation(scanned)
    expected = {
        "x_flagged": 3 / 4,
        "x_inconclusive": 1 / 4,
        "x_family_right": 2 / 3,
        "x_victim_right": 1 / 3,
        "x_victim_wrong": 1 / 3,
        "x_epsilon_close": 1 / 3,
        "epsilon_given": 2 / 3,
        "epsilon_covered": 1 / 2,
        "steps_given": 0,
    }
    assert {name: metrics[name] for name in expected} == pytest.approx(expected)


def test_a_limit_is_checked_against_the_same_photo_unattacked():
    honest = Scanned.benign([Verdict("clean", limit=x) for x in (2, 6, 8, 12, None)], range(5))
    hit, miss = said("pgd", "vgg16", 8.0), Verdict("clean", 0.1)
    metrics = _scan_metrics.limits("x", attacked(hit, hit, miss, miss, hit), honest)
    rates = [metrics[f"x_{band}_limit"] for band in ("below", "at", "from")]
    assert rates == pytest.approx([0, 1 / 2, 2 / 3])


def test_the_papers_grid_counts_an_unknown_victim_as_wrong():
    truth = AttackClass("vgg16", "pgd", 48, 3, 16)
    found = np.array([said("pgd", "vgg16", 45.0), said("pgd", "unknown", 45.0)])
    pgd = Scanned(found, np.array(["a", "b"]), np.full(2, truth), np.full(2, 48), np.ones(2, bool))
    fgsm = Scanned.benign([Verdict("inconclusive")], ["c"])
    fgsm.truths[0] = AttackClass("vgg16", "fgsm", 1, 1, 1)
    scanned = Scanned.join([Scanned.benign([Verdict("clean")], ["d"]), pgd, fgsm])
    metrics = _scan_grid.scores(scanned, "released")
    assert metrics["released_detection_balanced_accuracy"] == pytest.approx((1 + 2 / 3) / 2)
    assert metrics["released_class_balanced_accuracy"] == pytest.approx((1 + 1 / 2 + 0) / 3)
    assert metrics["released_pgd_steps_rmse"] == pytest.approx(4)


def test_calibration_weighs_both_kinds_alike():
    harmless = Scanned.benign([Verdict("clean", 0.3)] * 9, list("abcdefghi"))
    error, (only,) = _scan_metrics.calibration(harmless, attacked(Verdict("clean", 0.3)))
    assert (error, only["true"], only["images"]) == pytest.approx((0.2, 0.5, 10))


def test_more_test_attacks_extend_fewer():
    few, many = (_test_attacks.jobs(photos.samples(), "usual", "resnet50", n) for n in (8, 16))
    assert many[:8] == few
    assert {job.attack.family for job in few} == set(_test_attacks.USUAL)


def test_no_held_out_package_is_trained_on():
    trained, held_out = (
        {x for kind in part.values() for x in kind} for part in (debian.TRAINING, debian.HELD_OUT)
    )
    assert trained and not trained & held_out


@pytest.mark.slow
def test_the_experiment_gives_each_image_one_verdict(image_cell):
    attacks = f"task.attacks=[{{victim:'{VICTIM}',size:96,count:4}}]"
    cell = image_cell("+exp=scan", attacks, photos=2)
    metrics = cell.task.run(cell).metrics
    assert (metrics["lossless_flagged_n"], metrics["all_flagged_n"]) == (2, 4)
    for group in ("honest", "all", "edited"):
        shares = [metrics[f"{group}_{x}"] for x in ("flagged", "inconclusive", "cleared")]
        assert sum(shares) == pytest.approx(1)
