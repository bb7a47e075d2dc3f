"""The README's examples, run on the files that it describes, give the output that it shows."""

import re
import shlex
from pathlib import Path

import attacked_images
import numpy as np
import pytest
from PIL import Image
from typer.testing import CliRunner

from telltrace.app import app
from traffic_fingerprinting import datasets

ROOT = Path(__file__).parents[1]
README = (ROOT / "README.md").read_text(encoding="utf-8")


def blocks(language):
    return re.findall(rf"```{language}\n(.*?)```", README, re.DOTALL)


def write_example_files(folder):
    (folder / "suspects").mkdir()
    Image.fromarray(attacked_images.clean()).save(folder / "suspects/cat.png")
    Image.fromarray(attacked_images.attacked()).save(folder / "suspects/cat-attacked.png")
    traces = datasets.load("lab_tls")
    pages = np.unique(traces.labels)
    for page in pages[:10]:
        (folder / "sites" / page).mkdir(parents=True)
        for visit, (sizes, times) in enumerate(traces.take(traces.labels == page)):
            path = folder / "sites" / page / f"{visit}.txt"
            np.savetxt(path, np.column_stack([times, sizes]), "%.6f\t%d")
    (folder / "sites" / pages[0] / "19.txt").rename(folder / "visit.txt")
    sizes, times = traces.take(traces.labels == pages[10])[0]
    np.savetxt(folder / "other.txt", np.column_stack([times, sizes]), "%.6f\t%d")


@pytest.fixture
def examples(tmp_path, monkeypatch):
    write_example_files(tmp_path)
    monkeypatch.chdir(tmp_path)


def words(text):
    """Without the figures, whose last digits differ between processors."""
    return re.sub(r"\d[\d.e-]*", "", text).split()


def test_the_commands_print_what_is_shown(examples):
    sessions = [part for block in blocks("console") for part in block.split("$ telltrace ")[1:]]
    assert len(sessions) == 3
    for session in sessions:
        command, _, shown = session.partition("\n")
        result = CliRunner().invoke(app, shlex.split(command), catch_exceptions=False)
        assert words(result.stdout) == words(shown)


def test_the_python_example_runs(examples, capsys):
    (code,) = blocks("python")
    exec(code, {})
    assert capsys.readouterr().out.strip() == code.rpartition("# ")[2].strip()


def test_the_manual_links_to_files_that_exist():
    for page in [ROOT / "README.md", *ROOT.glob("docs/**/*.md")]:
        text = page.read_text(encoding="utf-8")
        for target in re.findall(r"\]\((?!http)([\w./-]+)", text):
            assert (page.parent / target).exists(), f"{page.name} links to {target}"
