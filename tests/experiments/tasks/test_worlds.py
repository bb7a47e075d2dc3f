import pytest
from page_loads import page_loads

from experiments import config
from experiments.schema import build_cell
from forensic_core.errors import UserError
from traffic_fingerprinting.formats import write_wang


@pytest.fixture
def run(tmp_path):
    write_wang(page_loads(12, 6), tmp_path / "traces")

    def run(*overrides):
        own = [f"data.path={tmp_path / 'traces'}", "model.topics=16"]
        cell = build_cell(config.compose([*overrides, *own]))
        return cell.task.run(cell)

    return run


def test_the_closed_world_on_a_folder(run):
    outcome = run("+exp=pf_closed", "task.visits=2")
    assert (outcome.metrics["train_traces"], outcome.metrics["n"]) == (24, 24)
    assert outcome.metrics["accuracy"] == outcome.metrics["macro_f1"] == 1
    assert len(outcome.model.classes_) == 12


def test_folds_are_pooled_and_a_defense_is_costed(run):
    padded = "defense=padding", "defense.probability=1"
    metrics = run("+exp=pf_closed", "task.split=folds", *padded).metrics
    assert metrics["n"] == 72
    assert metrics["bandwidth_overhead"] > 1
    assert metrics["accuracy"] < 0.3


def test_a_threshold_from_training_cuts_false_positives(run):
    outcome = run("+exp=pf_open", "task.base_rate=0.1")
    metrics = outcome.metrics
    assert (metrics["tpr"], metrics["fpr_n"], metrics["base_rate"]) == (1, 18, 0.1)
    assert metrics["calibrated_0.01_fpr"] < metrics["fpr"]
    assert metrics["curve_0.01_tpr"] == outcome.details["curve"]["recall"][-1] == 1


def test_a_rate_in_per_cent_is_refused(run):
    with pytest.raises(UserError, match="fractions"):
        run("+exp=pf_open", "task.fprs=[5]")
