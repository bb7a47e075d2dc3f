"""Methods from outside Telltrace, as docs/adding-a-method.md shows them."""

import json
import re
import runpy
import shlex
import sys
import tomllib
from pathlib import Path

import pytest
from page_loads import page_loads
from typer.testing import CliRunner

from experiments import config
from experiments.results import Results
from experiments.schema import build_cell
from forensic_core import UserError, fanout, model_file
from telltrace.app import app
from traffic_fingerprinting.attack import Attack
from traffic_fingerprinting.attacks import ATTACKS

PAGE = (Path(__file__).parents[1] / "docs" / "adding-a-method.md").read_text(encoding="utf-8")
UNSAVABLE = """
class Unsavable(Count):
    def _fit(self, traces, targets):
        super()._fit(traces, targets)
        self.seen_ = set(targets)
"""


def blocks(language):
    return re.findall(rf"```{language}\n(.*?)```", PAGE, re.DOTALL)


def commands(word):
    return [line for block in blocks("sh") for line in block.splitlines() if word in line]


@pytest.fixture(autouse=True)
def mine(tmp_path, monkeypatch):
    """The page's module, in the working folder and not yet imported."""
    module = tmp_path / "mine.py"
    parts = [block for block in blocks("python") if block.startswith("# mine.py")]
    module.write_text("\n".join([*parts, UNSAVABLE]), encoding="utf-8")
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", [path for path in sys.path if path])
    fanout.stop_workers()  # they keep the folder that they started in
    yield module
    fanout.stop_workers()
    sys.modules.pop("mine", None)


@pytest.fixture
def experiment(monkeypatch):
    def run(*overrides):
        monkeypatch.setattr(sys, "argv", ["run", *overrides, "hydra.run.dir=out"])
        runpy.run_module("experiments.run", run_name="__main__")
        return json.loads(Path("out/record.json").read_text())

    return run


def telltrace(line):
    """As in a new process, which has imported no plug-in."""
    sys.modules.pop("mine", None)
    variables, _, arguments = line.partition("telltrace ")
    env = dict(word.split("=") for word in variables.split())
    result = CliRunner().invoke(app, shlex.split(arguments), env=env, catch_exceptions=False)
    assert result.exit_code == 0, result.output
    return result.stdout


def test_the_commands_run_and_a_model_file_imports_nothing():
    *_, identified = map(telltrace, commands("telltrace "))
    assert "visit.txt" in identified
    with pytest.raises(UserError, match=r"needs the plug-in mine:Count.*TELLTRACE_PLUGINS=mine"):
        telltrace("telltrace traffic identify count.model visit.txt")
    assert "mine" not in sys.modules


@pytest.mark.filterwarnings("ignore:.*found in sys.modules")
@pytest.mark.parametrize("line", commands("experiments.run"))
def test_the_experiments_run_with_their_settings(line, experiment):
    overrides = shlex.split(line)[3:]
    if "Roughness" in line or "pgd_attrib" in line:  # a corpus of images takes minutes
        used = build_cell(config.compose(overrides)).config
    else:
        record = experiment(*overrides)
        assert record["metrics"].get("accuracy", record["metrics"].get("packets")) > 0
        used = record["config"]
    assert re.search(r"mine:\w+", line)[0] in json.dumps(used)
    for part, name, value in re.findall(r"(\w+)\.(\w+)=([\d.]+)", line):
        assert used[part][name] == float(value)


def test_the_python_examples_run(mine, capsys):
    sys.path.append(str(mine.parent))
    names = {}
    for block in blocks("python"):
        if not block.startswith("# mine.py"):
            exec(block, names)
    assert float(capsys.readouterr().out) > 0.1  # of thirty sites
    assert names["packet_count"](Results("quick")).rows[0][0].records


def test_an_installed_plug_in_has_a_plain_name_and_its_models_open(mine):
    ((group, points),) = tomllib.loads(*blocks("toml"))["project"]["entry-points"].items()
    about = mine.with_name("mine-1.dist-info")
    about.mkdir()
    (about / "METADATA").write_text("Name: mine\nVersion: 1\n")
    (about / "entry_points.txt").write_text(f"[{group}]\ncount = {points['count']}\n")
    sys.path.append(str(mine.parent))
    assert "count" in ATTACKS.names()
    model_file.save("model", ATTACKS.create("count", softness=3))
    del sys.modules["mine"]
    assert model_file.load("model", Attack).softness == 3


@pytest.mark.filterwarnings("ignore:.*found in sys.modules")
def test_a_model_that_cannot_be_saved_costs_no_metrics(experiment, capsys):
    unaware = "defense=padding", "task.retrain=false"  # whose model is also kept in the cache
    assert experiment("+exp=pf_closed", "model=mine:Unsavable", *unaware)["metrics"]["accuracy"] > 0
    assert "Unsavable.seen_ holds set" in capsys.readouterr().err
    assert not Path("out/model.safetensors").exists()


def test_editing_a_plug_in_makes_its_runs_and_cached_models_stale(mine):
    def keys():
        cell = build_cell(config.compose(["+exp=pf_closed", "model=mine:Count"]))
        return {cell.key, cell.model.fit_key(page_loads())}

    before = keys()
    assert keys() == before
    mine.write_text(mine.read_text().replace("1 / (", "2 / ("))
    assert not keys() & before


@pytest.mark.parametrize(
    ("name", "message"),
    [
        ("mine.py:Count", "write mine:Count"),
        ("yours:Count", "no module yours"),
        ("mine:Cuont", "nothing called Cuont"),
        ("mine:RoundUp", "must be a subclass of traffic_fingerprinting.attack.Attack"),
        ("mine:Attack", "must define _fit and _scores"),
        ("count", "Choose from: .*kfp.*module:Class"),
    ],
)
def test_a_wrong_name_is_explained(name, message):
    with pytest.raises(UserError, match=message):
        ATTACKS.create(name)
