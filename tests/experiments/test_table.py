import io

import pandas as pd
import pytest
from scipy import stats

from experiments.records import RunRecord, write_records
from experiments.reporting import formats
from experiments.reporting.latex import latex
from experiments.reporting.sections import Table, number, value
from experiments.reporting.sweep import Summary
from experiments.table import TableFormat, table
from forensic_core.errors import UserError

ACCURACIES = [0.50, 0.60, 0.55]


def record(accuracy, model="pf", seed=0, margin=0.01, data="digest", **task):
    config = {
        "task": {"name": "closed_world"} | task,
        "data": {"name": "lab_ssh"},
        "model": {"name": model, "seed": seed, f"{model}_only": 1},
        "defense": None,
        "seed": seed,
    }
    metrics = {"accuracy": accuracy, "fit_seconds": 0.5}
    metrics |= {"accuracy_low": accuracy - margin, "accuracy_high": accuracy + margin}
    return RunRecord("key", config, "finished", "", metrics, {}, f"run{seed}", "", data)


@pytest.fixture
def sweep(tmp_path):
    """A folder as `-m model=pf,kfp task.visits=1,4 seed=0,1,2` leaves it."""
    runs = [
        record(accuracy + visits / 100, model, seed, visits=visits)
        for model in ("pf", "kfp")
        for visits in (1, 4)
        for seed, accuracy in enumerate(ACCURACIES)
    ]
    for job, run in enumerate(runs):
        write_records(tmp_path / "sweep" / f"{job:02}" / "record.json", [run])
    return tmp_path / "sweep"


def test_csv_holds_the_mean_and_students_interval_as_numbers(sweep, capsys):
    table([sweep], TableFormat.csv)
    frame = pd.read_csv(io.StringIO(capsys.readouterr().out), index_col="model")
    low, high = stats.t.interval(0.95, 2, 59, stats.sem([54, 64, 59]))
    row = frame.loc["kfp"]
    assert list(frame.index) == ["pf", "kfp"]
    assert [row[f"visits=4{end}"] for end in ("", "_low", "_high", "_sd")] == pytest.approx(
        [59, low, high, 5]
    )
    assert row["visits=4_runs"] == "run0 run1 run2"
    assert {path.name for path in sweep.glob("curve*")} == {
        "curve-task.visits.pdf",
        "curve-task.visits.png",
    }


def test_seeds_that_agree_keep_the_interval_of_their_test_sample():
    entry = value([record(0.5, seed=seed, margin=0.1) for seed in range(3)], "accuracy")
    assert (entry.low, entry.high, entry.sd) == pytest.approx((40, 60, 0))


def test_a_curve_has_a_line_for_each_other_setting():
    runs = [record(x / 10, model, visits=x) for model in ("pf", "kfp") for x in (4, 1, 2)]
    (axes,) = Summary([*runs, record(0.9, visits=None)]).figures()["task.visits"].axes
    assert [line.get_label() for line in axes.lines] == ["pf", "kfp"]
    assert axes.lines[0].get_xydata().ravel() == pytest.approx([1, 10, 2, 20, 4, 40])
    assert not Summary([record(0.5, retrain=x) for x in (True, False)]).figures()


def test_a_setting_that_a_record_leaves_out_has_its_earlier_value():
    rows = Summary([record(0.9), record(0.5, load_share=0.5)]).table().rows
    assert [row[0] for row in rows] == ["1.0", "0.5"]


def test_other_metrics_and_columns_can_be_chosen(sweep, capsys):
    table([sweep], metric=["fit_seconds"], columns="model")
    assert "| task.visits | pf | kfp |\n|---|---|---|\n| 1 | 0.5 " in capsys.readouterr().out
    with pytest.raises(UserError, match="accuracy, fit_seconds"):
        table([sweep], metric=["acuracy"])
    with pytest.raises(UserError, match=r"model, task\.visits"):
        table([sweep], columns="data")


def test_repeats_other_data_and_unfinished_runs_are_not_taken_for_seeds(tmp_path, capsys, notes):
    runs = [record(0.1), record(0.2), record(0.9, seed=1, data="edited")]
    write_records(tmp_path / "records.jsonl", runs)
    (tmp_path / "failed" / ".hydra").mkdir(parents=True)
    table([tmp_path], TableFormat.csv)
    assert pd.read_csv(io.StringIO(capsys.readouterr().out))["accuracy"].tolist() == [20, 90]
    assert "did not finish" in notes[0] and "repeated" in notes[1]


def test_a_folder_without_records_is_refused(tmp_path):
    with pytest.raises(UserError, match="no finished run"):
        table([tmp_path])
    (tmp_path / "record.json").write_text("[1")
    with pytest.raises(UserError, match="damaged"):
        table([tmp_path])


def test_csv_guards_text_and_not_signed_numbers():
    missing = RunRecord("key", {}, "missing")
    rows = [["=1+1", number(23.9, "+.1f")], ["-2", value(missing, "accuracy")]]
    assert formats.csv(Table("", ["@name", "lead"], rows)).splitlines() == [
        "'@name,lead,lead_note",
        "'=1+1,23.9,",
        "-2,,missing",
    ]


@pytest.mark.slow
def test_latex_fits_the_page_whatever_the_size_and_the_labels(sweep, capsys, compile_latex):
    table([sweep], TableFormat.latex, label="few visits")
    small = capsys.readouterr().out
    assert r"\label{tab:few-visits}" in small and "per cent" in small and "interval" in small
    names = [r"*[\input{x}] 50% & $_#", "WWWWWWWWWW" * 9]
    rows = [[names[row % 2], *[value(record(0.5), "accuracy")] * 12] for row in range(20)]
    large = latex(Table("Table 5: large", ["", *"abcdefghijkl"], rows, ["A note."] * 50))
    assert large.count("(49.0--51.0)") == 12 * 20
    assert r"\caption{Large, after Table 5" in large
    compile_latex(small, large)
