from dataclasses import dataclass, replace

import numpy as np
import pytest
from toy_images import BLIND, VICTIM

from attack_attribution import Detector
from experiments.reporting import formats
from forensic_core.errors import UserError

STRONG = "{family:fgsm,step_size:90,goal:untargeted}"
WEAK = "{family:faint,step_size:1,goal:away}"
OTHER = "{family:other,step_size:90,goal:untargeted}"


@dataclass(kw_only=True)
class Alarmist(Detector):
    """Flags every image, and all with the same score."""

    def fit(self, inputs, labels):
        self.classes_ = np.unique(labels)
        return self

    def predict_proba(self, inputs):
        return np.tile(np.where(self.classes_ == "clean", 0.1, 0.9), (len(inputs), 1))


@pytest.fixture
def cell(image_cell):
    rows = [f"{{victim:'{VICTIM}',count:4,attack:{x}}}" for x in (STRONG, OTHER, WEAK)]
    shared = [
        *(f"task.victims=['{VICTIM}']", "task.attacks=[{family:fgsm,step_size:8}]"),
        *("task.train_size=32", "task.train_views=6", "task.test_size=32"),
        *(f"task.test_attacks=[{','.join(rows)}]", "task.edits=[jpeg75]"),
        *(f"task.baselines.{x}=null" for x in ("direct", "laplacian", "cooccurrence")),
        *("task.baselines.scanner=null", "task.baselines.classifier=null"),
    ]
    return lambda *overrides: image_cell("+exp=image_benchmark", *shared, *overrides)


def finished(cell):
    outcome = cell.task.run(cell)
    return replace(cell.record("finished"), metrics=outcome.metrics, details=outcome.details)


@pytest.mark.slow
def test_each_detector_is_scored_on_the_attacks_that_work(cell):
    run = cell(
        *("model=laplacian", "model.epochs=1", "task.adaptive_epsilon=60"),
        *("task.adaptive_steps=60", f"task.baselines.mine={{name:'{__name__}:Alarmist'}}"),
    )
    record = finished(run)
    for columns in record.details["cells"].values():
        assert columns["mine"]["seen"].items() >= {"auroc": 0.5, "tpr_at_1_fpr": 0}.items()
        assert "adaptive" not in columns["mine"]
    lossless = record.details["cells"]["lossless"]["laplacian"]
    assert lossless["seen"] == lossless[f"fgsm on {VICTIM}"]
    assert lossless["unseen"] == lossless[f"other on {VICTIM}"]
    assert record.metrics["adaptive_positives"] == 2
    assert set(run.task.headline) <= set(record.metrics)
    tables = run.task.report(record)
    assert "mine flags every clean image (lossless, jpeg75)." in tables["summary"].notes
    assert tables["lossless"].notes == [f"None of these works: faint on {VICTIM}."]
    assert "mine_low" in formats.csv(tables["jpeg75"])


def test_a_run_in_which_no_attack_works_still_gives_its_tables(cell):
    run = cell(f"model={__name__}:Alarmist", f"task.test_attacks=[{{victim:'{BLIND}',count:1}}]")
    tables = run.task.report(finished(run))
    assert [row[1] for row in tables["summary"].rows] == ["clean", "clean"]
    assert formats.csv(tables["lossless"]).startswith("Group,")


@pytest.mark.parametrize(
    ("override", "message"),
    [
        ("task.edits=[jpg75]", "jpeg75"),
        ("task.test_attacks=[{victim:vit,count:1,kind:apdg}]", "apgd"),
        ("task.baselines.wid={}", "wide"),
    ],
)
def test_a_misspelt_name_is_refused_before_any_work(cell, override, message):
    with pytest.raises(UserError, match=message):
        cell(override)
